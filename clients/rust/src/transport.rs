//! Carries calls to the daemon, and brings the daemon back if it has gone.
//!
//! A call whose connection fails is sent again on a new channel, which is safe because each call that
//! changes something is idempotent or carries a request id. A stream that has begun is not resumed.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use prost::Message;
use prost::bytes::Bytes;
use tokio::sync::Mutex;
use tonic::Status;

use crate::connection::Connection;
use crate::rpc::{ClientStreaming, Rpc, ServerStreaming, Unary};
use crate::runtime::{sleep, spawn, timeout};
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
        let message = stream::iter([encode(request)?]);
        let call = self.resend(|connection| only_reply(connection, R::PATH, message.clone()));
        decode(self.in_time(call).await?)
    }

    pub async fn stream<R: ServerStreaming>(
        self,
        request: R,
    ) -> Result<impl Stream<Item = Result<R::Reply>>> {
        let message = stream::iter([encode(request)?]);
        let replies = self.resend(|connection| begun(connection, R::PATH, message.clone())).await?;
        Ok(replies.map(|reply| decode(reply?)))
    }

    /// The pieces cannot be read twice, so the daemon is first brought up by a call that can.
    pub async fn upload<R: ClientStreaming>(
        &self,
        pieces: impl Stream<Item = R> + Send + 'static,
    ) -> Result<R::Reply> {
        let messages = pieces.map(|piece| piece.encode_to_vec().into());
        let call = async {
            self.unary(GetStatusRequest::default()).await?;
            only_reply(self.connect().await?, R::PATH, messages).await
        };
        decode(self.in_time(call).await?)
    }

    /// Holds several calls to one time-out.
    pub async fn in_time<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(limit) = self.timeout else { return call.await };
        timeout(limit, call).await.map_err(|_| {
            let problem = format!("The daemon did not answer in {limit:?}. Allow it more time.");
            Error::new(ErrorKind::DeadlineExceeded, "DEADLINE_EXCEEDED", problem)
        })?
    }

    async fn resend<T, F>(&self, send: impl Fn(Arc<Connection>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut delays = RETRY_DELAYS_MS.into_iter();
        loop {
            let connection = self.connect().await?;
            let error = match send(connection.clone()).await {
                Err(error) if error.is_lost_connection() => error,
                reply => return reply,
            };
            // Another call may have replaced it already.
            self.connection.lock().await.take_if(|shared| Arc::ptr_eq(shared, &connection));
            sleep(Duration::from_millis(delays.next().ok_or(error)?)).await;
        }
    }

    /// Calls that arrive together share one dial, which goes on if one of them gives up.
    async fn connect(&self) -> Result<Arc<Connection>> {
        let mut shared = self.connection.clone().lock_owned().await;
        if let Some(connection) = &*shared {
            return Ok(connection.clone());
        }
        let options = self.options.clone();
        let dial = spawn(async move {
            Ok(shared.insert(Arc::new(Connection::dial(&options).await?)).clone())
        });
        dial.await.map_err(|cause| Error::from_status(Status::cancelled(cause.to_string())))?
    }
}

async fn only_reply(
    connection: Arc<Connection>,
    path: &'static str,
    messages: impl Stream<Item = Bytes> + Send + 'static,
) -> Result<Bytes> {
    let mut replies: Vec<_> = connection.start(path, messages).await?.try_collect().await?;
    replies.pop().ok_or_else(|| Error::malformed_reply("it is missing"))
}

/// The replies, once the first has come. Until then the call can be sent again.
async fn begun(
    connection: Arc<Connection>,
    path: &'static str,
    messages: impl Stream<Item = Bytes> + Send + 'static,
) -> Result<impl Stream<Item = Result<Bytes>>> {
    let mut replies = connection.start(path, messages).await?.peekable();
    match Pin::new(&mut replies).peek().await {
        Some(Err(error)) => Err(error.clone()),
        _ => Ok(replies),
    }
}

fn encode(mut request: impl Rpc) -> Result<Bytes> {
    if let Some(id) = request.request_id().filter(|id| id.is_empty()) {
        *id = new_request_id();
    }
    if request.encoded_len() > MAX_REQUEST_BYTES {
        return Err(Error::too_large("request", "REQUEST_TOO_LARGE", MAX_REQUEST_BYTES));
    }
    Ok(request.encode_to_vec().into())
}

fn decode<M: Message + Default>(message: Bytes) -> Result<M> {
    M::decode(message).map_err(Error::malformed_reply)
}

pub(crate) fn new_request_id() -> String {
    let mut random = [0; 16];
    getrandom::fill(&mut random).expect("the system has random numbers");
    format!("{:032x}", u128::from_le_bytes(random))
}
