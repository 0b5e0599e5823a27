//! Carries calls to the daemon, and brings the daemon back if it has gone.
//!
//! A call whose connection fails is sent again on a new channel, which is safe because each call that
//! changes something is idempotent or carries a request id. Streams and uploads are not resumed.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use prost::Message;
use prost::bytes::Bytes;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use crate::connection::Connection;
use crate::launch::{Endpoint, ensure};
use crate::rpc::{ClientStreaming, Rpc, ServerStreaming, Unary};
use crate::v1::GetStatusRequest;
use crate::{Error, ErrorKind, Options, Result};

const RETRY_DELAYS_MS: [u64; 4] = [0, 100, 500, 1000];
const MAX_REQUEST_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(crate) struct Transport {
    pub timeout: Option<Duration>,
    options: Arc<Options>,
    connection: Arc<Mutex<Option<Arc<Connection>>>>,
}

impl Transport {
    pub fn new(options: Options) -> Self {
        Self { timeout: options.timeout, options: Arc::new(options), connection: Arc::default() }
    }

    pub async fn unary<R: Unary>(&self, request: R) -> Result<R::Reply> {
        decode(self.resend(R::PATH, encode(request)?).await?.1)
    }

    pub async fn stream<R: ServerStreaming>(
        self,
        request: R,
    ) -> Result<impl Stream<Item = Result<R::Reply>>> {
        let message = stream::iter([encode(request)?]);
        let replies = self.live_connection().await?.start(R::PATH, message).await?;
        Ok(replies.map(|reply| decode(reply.map_err(Error::from_status)?)))
    }

    pub async fn upload<R: ClientStreaming>(
        &self,
        pieces: impl Stream<Item = R> + Send + 'static,
    ) -> Result<R::Reply> {
        let messages = pieces.map(|piece| piece.encode_to_vec().into());
        let connection = self.live_connection().await?;
        decode(self.only_reply(&connection, R::PATH, messages).await?)
    }

    /// A call that cannot be sent twice follows one that can.
    async fn live_connection(&self) -> Result<Arc<Connection>> {
        Ok(self.resend(GetStatusRequest::PATH, Bytes::new()).await?.0)
    }

    async fn resend(&self, path: &'static str, message: Bytes) -> Result<(Arc<Connection>, Bytes)> {
        let mut delays = RETRY_DELAYS_MS.into_iter();
        loop {
            let connection = self.connect().await?;
            let error =
                match self.only_reply(&connection, path, stream::iter([message.clone()])).await {
                    Err(error) if error.is_lost_connection() => error,
                    reply => return reply.map(|reply| (connection, reply)),
                };
            // Another call may have replaced it already.
            self.connection.lock().await.take_if(|shared| Arc::ptr_eq(shared, &connection));
            sleep(Duration::from_millis(delays.next().ok_or(error)?)).await;
        }
    }

    async fn connect(&self) -> Result<Arc<Connection>> {
        // Calls that arrive together queue here, so that only the first runs `ctxd ensure`.
        let mut shared = self.connection.lock().await;
        if let Some(connection) = &*shared {
            return Ok(connection.clone());
        }
        let Options { address, token, tls, .. } = &*self.options;
        let endpoint = match address.clone() {
            Some(address) => Endpoint { address, token: token.clone().unwrap_or_default() },
            None => ensure(&self.options).await?,
        };
        Ok(shared.insert(Arc::new(Connection::new(&endpoint, tls.as_ref())?)).clone())
    }

    async fn only_reply(
        &self,
        connection: &Connection,
        path: &'static str,
        messages: impl Stream<Item = Bytes> + Send + 'static,
    ) -> Result<Bytes> {
        let call = async {
            let replies = connection.start(path, messages).await?;
            let mut replies: Vec<_> = replies.try_collect().await.map_err(Error::from_status)?;
            replies.pop().ok_or_else(|| Error::malformed_reply("it is missing"))
        };
        let Some(limit) = self.timeout else { return call.await };
        timeout(limit, call).await.map_err(|_| {
            let problem = format!("The daemon did not answer in {limit:?}. Allow it more time.");
            Error::new(ErrorKind::DeadlineExceeded, "DEADLINE_EXCEEDED", problem)
        })?
    }
}

fn encode(mut request: impl Rpc) -> Result<Bytes> {
    if let Some(id) = request.request_id().filter(|id| id.is_empty()) {
        *id = new_request_id()?;
    }
    if request.encoded_len() > MAX_REQUEST_BYTES {
        return Err(Error::too_large("request", "REQUEST_TOO_LARGE", MAX_REQUEST_BYTES));
    }
    Ok(request.encode_to_vec().into())
}

fn decode<M: Message + Default>(message: Bytes) -> Result<M> {
    M::decode(message).map_err(Error::malformed_reply)
}

fn new_request_id() -> Result<String> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|cause| {
        Error::new(ErrorKind::Internal, "INTERNAL", format!("No random numbers: {cause}."))
    })?;
    Ok(format!("{:032x}", u128::from_le_bytes(random)))
}
