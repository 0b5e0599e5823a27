//! The client, and the calls that need no conversation.

use std::fmt::{self, Display};
use std::path::Path;

use futures_util::Stream;

use crate::bodies::{fit_options, fitted, model_request};
use crate::rpc::{ClientStreaming, ServerStreaming, Unary};
use crate::transport::Transport;
use crate::v1::*;
use crate::workspace::root_text;
use crate::{Body, Call, Conversation, Fitted, Options, Replies, Result};

/// A connection to ctxd, made on first use. Clones share it.
#[derive(Clone)]
pub struct Client {
    pub(crate) transport: Transport,
}

impl Client {
    /// Uses the daemon at `CTXD_ADDRESS`; else the user's own, which is started on demand.
    pub fn new() -> Self {
        Self::with_options(Options::default())
    }

    /// Uses the daemon that `options` names.
    pub fn with_options(options: Options) -> Self {
        Self { transport: Transport::new(options.or_environment()) }
    }

    /// A handle on a stored conversation. The first call that writes to it creates it.
    pub fn conversation(&self, id: &str) -> Conversation {
        Conversation::new(self.clone(), id)
    }

    /// A page of the stored conversations, in the order of their ids.
    pub fn conversations(
        &self,
    ) -> Call<'static, ListConversationsRequest, ListConversationsResponse> {
        self.call(ListConversationsRequest::default())
    }

    /// Sends any request that has one reply. An empty `request_id` is filled in.
    pub fn call<'a, R: Unary>(&self, request: R) -> Call<'a, R, R::Reply> {
        Call::unary(&self.transport, request)
    }

    /// Sends any request that has a stream of replies.
    pub fn stream<R: ServerStreaming>(&self, request: R) -> Replies<R, R::Reply> {
        Replies::new(&self.transport, request, |reply| reply)
    }

    /// Sends any stream of pieces. It is not sent again if the connection fails midway.
    pub async fn upload<R: ClientStreaming>(
        &self,
        pieces: impl Stream<Item = R> + Send + 'static,
    ) -> Result<R::Reply> {
        self.transport.upload(pieces).await
    }

    /// Counts a text with no message framing. With an empty `model`, the count is an estimate.
    pub fn count_text(
        &self,
        text: &str,
        model: &str,
    ) -> Call<'static, CountTextRequest, CountTextResponse> {
        self.call(CountTextRequest { text: text.into(), model: model.into() })
    }

    /// Counts many texts in one call.
    pub fn count_batch(
        &self,
        texts: impl IntoIterator<Item = impl Into<String>>,
        model: &str,
    ) -> Call<'static, CountBatchRequest, CountBatchResponse> {
        let texts = texts.into_iter().map(Into::into).collect();
        self.call(CountBatchRequest { texts, model: model.into() })
    }

    /// Counts a whole request as its provider does.
    pub fn count(&self, body: &(impl Body + ?Sized)) -> Call<'static, CountRequest, CountResponse> {
        self.call(CountRequest { request: model_request(body) })
    }

    /// A model's limits, however a host spells it. See `is_guess` for an unknown one.
    pub fn limits(&self, model: &str) -> Call<'static, GetLimitsRequest, GetLimitsResponse> {
        self.call(GetLimitsRequest { model: model.into() })
    }

    /// The models whose names hold all the words of `query`.
    pub fn models(&self, query: &str) -> Call<'static, ListModelsRequest, ListModelsResponse> {
        self.call(ListModelsRequest { query: query.into(), ..Default::default() })
    }

    /// How many input tokens a request to a model may have, under the size policy.
    pub fn budget(&self, model: &str) -> Call<'static, GetBudgetRequest, Budget> {
        self.call(GetBudgetRequest { model: model.into(), ..Default::default() })
            .map(|reply| reply.budget.unwrap_or_default())
    }

    /// Whether a provider's error, best given as its response's body, is a context overflow.
    pub fn classify_error(
        &self,
        error: impl Display,
        status: Option<u16>,
    ) -> Call<'static, ClassifyErrorRequest, ClassifyErrorResponse> {
        self.call(ClassifyErrorRequest {
            text: error.to_string(),
            status: status.unwrap_or(0).into(),
        })
    }

    /// Repairs a request and cuts as little as will make it fit. Nothing is stored.
    ///
    /// For an agent's loop use [`Conversation::prepare`], which keeps the prompt cache warm and lets
    /// what was cut be read back.
    pub fn fit<'a, B: Body + ?Sized>(
        &self,
        body: &'a B,
    ) -> Call<'a, TruncateRequest, Fitted<B::Fitted>> {
        let request = TruncateRequest {
            request: model_request(body),
            options: fit_options::<B>(),
            ..Default::default()
        };
        self.call(request).and_then(|reply| fitted(body, reply.fitted, reply.report, 0))
    }

    /// Keeps the newest lines of a terminal or log that fit: by default, 500 lines and 4,000 tokens.
    pub fn truncate_text(
        &self,
        text: &str,
        model: &str,
    ) -> Call<'static, TruncateTextRequest, TruncateTextResponse> {
        self.call(TruncateTextRequest {
            text: text.into(),
            model: model.into(),
            ..Default::default()
        })
    }

    /// The daemon's version and limits.
    pub fn status(&self) -> Call<'static, GetStatusRequest, GetStatusResponse> {
        self.call(GetStatusRequest::default())
    }

    /// Asks the daemon to stop once its calls have ended. The next call starts it again.
    pub fn stop(&self) -> Call<'static, StopRequest, ()> {
        self.call(StopRequest {}).map(drop)
    }
}

impl Default for Client {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Client").finish_non_exhaustive()
    }
}

impl Call<'static, ListConversationsRequest, ListConversationsResponse> {
    /// Lists only those in a folder or below it, the one with the newest turn first.
    pub fn workspace(self, folder: impl AsRef<Path>) -> Self {
        self.with(|request| request.workspace = root_text(folder.as_ref()))
    }
}
