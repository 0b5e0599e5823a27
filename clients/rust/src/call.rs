//! Calls that can be adjusted until they are sent.

use std::iter;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt};

use crate::Result;
use crate::rpc::{ServerStreaming, Unary};
use crate::runtime::block_on;
use crate::transport::Transport;

type Sender<'a, R, T> = Box<dyn FnOnce(Transport, R) -> BoxFuture<'a, Result<T>> + Send + 'a>;

/// A request `R` that gives a `T` when it is awaited, on any executor, or waited for. Dropping the
/// future cancels the call.
#[must_use = "a call is sent by `.await` or `.wait()`"]
pub struct Call<'a, R, T> {
    transport: Transport,
    request: R,
    send: Sender<'a, R, T>,
}

impl<'a, R: Unary> Call<'a, R, R::Reply> {
    pub(crate) fn unary(transport: &Transport, request: R) -> Self {
        Call::new(
            transport,
            request,
            |transport, request| async move { transport.unary(request).await },
        )
    }
}

impl<'a, R: 'a, T: 'a> Call<'a, R, T> {
    /// Sets any field of the request.
    pub fn with(mut self, change: impl FnOnce(&mut R)) -> Self {
        change(&mut self.request);
        self
    }

    /// Sets this call's time-out, in the place of the client's.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.transport.timeout = Some(timeout);
        self
    }

    /// Sends the call, and blocks this thread until it ends.
    pub fn wait(self) -> Result<T> {
        block_on(self.into_future())
    }

    pub(crate) fn new<F: Future<Output = Result<T>> + Send + 'a>(
        transport: &Transport,
        request: R,
        send: impl FnOnce(Transport, R) -> F + Send + 'a,
    ) -> Self {
        let send: Sender<R, T> = Box::new(|transport, request| send(transport, request).boxed());
        Self { transport: transport.clone(), request, send }
    }

    pub(crate) fn map<U: 'a>(self, convert: impl FnOnce(T) -> U + Send + 'a) -> Call<'a, R, U> {
        self.and_then(|reply| Ok(convert(reply)))
    }

    pub(crate) fn and_then<U: 'a>(
        self,
        convert: impl FnOnce(T) -> Result<U> + Send + 'a,
    ) -> Call<'a, R, U> {
        Call::new(&self.transport, self.request, |transport, request| {
            (self.send)(transport, request).map(|reply| reply.and_then(convert))
        })
    }
}

impl<'a, R, T> IntoFuture for Call<'a, R, T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'a, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        (self.send)(self.transport, self.request)
    }
}

/// A [`Stream`] of `T`s in reply to a request `R`. It starts when the first is asked for, has no
/// time-out, and is cancelled when it is dropped.
#[must_use = "a stream starts when it is read"]
pub struct Replies<R: ServerStreaming, T> {
    transport: Transport,
    request: R,
    convert: fn(R::Reply) -> T,
    started: Option<BoxStream<'static, Result<R::Reply>>>,
}

impl<R: ServerStreaming, T> Replies<R, T> {
    /// Sets any field of the request. It changes nothing once the stream has started.
    pub fn with(mut self, change: impl FnOnce(&mut R)) -> Self {
        change(&mut self.request);
        self
    }

    /// The next reply, or `None` after the last. It is safe to cancel.
    pub async fn message(&mut self) -> Result<Option<T>> {
        self.try_next().await
    }

    /// The replies as an iterator, which blocks this thread for each.
    pub fn wait(mut self) -> impl Iterator<Item = Result<T>> {
        iter::from_fn(move || block_on(self.next()))
    }

    pub(crate) fn new(transport: &Transport, request: R, convert: fn(R::Reply) -> T) -> Self {
        Self { transport: transport.clone(), request, convert, started: None }
    }
}

impl<R: ServerStreaming, T> Stream for Replies<R, T> {
    type Item = Result<T>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let Self { transport, request, convert, started } = self.get_mut();
        let replies = started.get_or_insert_with(|| {
            transport.clone().stream(std::mem::take(request)).try_flatten_stream().boxed()
        });
        replies.poll_next_unpin(context).map_ok(convert)
    }
}
