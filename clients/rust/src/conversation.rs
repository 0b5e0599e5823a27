//! Conversations: turns, usage, pins, forks and history.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

use crate::bodies::{fit_options, fitted, model_request};
use crate::v1::record_usage_request::Usage;
use crate::v1::*;
use crate::workspace::root_text;
use crate::{Body, Call, Client, Fitted};

/// A handle on a stored conversation, from [`Client::conversation`]. Clones share the last turn.
#[derive(Clone, Debug)]
pub struct Conversation {
    pub(crate) client: Client,
    pub(crate) id: String,
    pub(crate) workspace: String,
    last_turn: Arc<AtomicI32>,
}

impl Conversation {
    pub(crate) fn new(client: Client, id: &str) -> Self {
        Self { client, id: id.into(), workspace: String::new(), last_turn: Arc::default() }
    }

    /// Sets the folder that the conversation's file paths are relative to.
    #[must_use]
    pub fn workspace(self, folder: impl AsRef<Path>) -> Self {
        Self { workspace: root_text(folder.as_ref()), ..self }
    }

    /// The host's name for the conversation.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The request to send for this turn. `body` holds the whole history.
    ///
    /// It fails with [`CannotFit`](crate::ErrorKind::CannotFit) if what must stay is too large.
    pub fn prepare<'a, B: Body + ?Sized>(
        &self,
        body: &'a B,
    ) -> Call<'a, PrepareRequest, Fitted<B::Fitted>> {
        let request = PrepareRequest {
            conversation_id: self.id.clone(),
            request: model_request(body),
            options: fit_options::<B>(),
            ..Default::default()
        };
        let last_turn = self.last_turn.clone();
        Call::new(&self.client.transport, request, move |transport, request| async move {
            let is_dry_run = request.validate_only;
            let reply = transport.unary(request).await?;
            if !is_dry_run {
                last_turn.store(reply.revision, Relaxed);
            }
            fitted(body, reply.fitted, reply.report, reply.revision)
        })
    }

    /// Gives the provider's usage object, or its whole response, for the last prepared request.
    pub fn record_usage(
        &self,
        usage: &Value,
    ) -> Call<'static, RecordUsageRequest, RecordUsageResponse> {
        self.usage(Usage::UsageJson(usage.to_string().into()))
    }

    /// As [`record_usage`](Self::record_usage), for a count. It must include cached tokens, which
    /// Anthropic's `input_tokens` leaves out.
    pub fn record_input_tokens(
        &self,
        tokens: i32,
    ) -> Call<'static, RecordUsageRequest, RecordUsageResponse> {
        self.usage(Usage::InputTokens(tokens))
    }

    fn usage(&self, usage: Usage) -> Call<'static, RecordUsageRequest, RecordUsageResponse> {
        self.client.call(RecordUsageRequest {
            conversation_id: self.id.clone(),
            turn: self.last_turn.load(Relaxed),
            usage: Some(usage),
        })
    }

    /// Gives the provider's error for the last prepared request, best as its response's body.
    ///
    /// If the reply says `retry`, prepare again: the request will be smaller.
    pub fn report_error(
        &self,
        error: impl Display,
        status: Option<u16>,
    ) -> Call<'static, ReportErrorRequest, ReportErrorResponse> {
        self.client.call(ReportErrorRequest {
            conversation_id: self.id.clone(),
            turn: self.last_turn.load(Relaxed),
            text: error.to_string(),
            status: status.unwrap_or(0).into(),
        })
    }

    /// Keeps a text in every request. Gives the pin's id.
    pub fn pin(&self, text: &str) -> Call<'static, PinRequest, String> {
        let subject = Some(pin_request::Subject::Text(text.into()));
        self.client
            .call(PinRequest { conversation_id: self.id.clone(), subject })
            .map(|reply| reply.id)
    }

    /// Removes a pin, by its id or its text. Gives whether there was one.
    pub fn unpin(&self, pin: &str) -> Call<'static, UnpinRequest, bool> {
        let request = UnpinRequest { conversation_id: self.id.clone(), pin: pin.into() };
        self.client.call(request).map(|reply| reply.removed)
    }

    /// Copies the conversation, and gives a handle on the copy.
    pub fn fork(&self, new_id: &str) -> Call<'static, ForkRequest, Conversation> {
        let request = ForkRequest {
            conversation_id: self.id.clone(),
            new_conversation_id: new_id.into(),
            ..Default::default()
        };
        let last_turn = Arc::new(self.last_turn.load(Relaxed).into());
        let copy = Self { id: new_id.into(), last_turn, ..self.clone() };
        self.client.call(request).map(|_| copy)
    }

    /// Goes back to the plan before the last cut or condensation.
    pub fn undo(&self) -> Call<'static, UndoRequest, UndoResponse> {
        self.client.call(UndoRequest { conversation_id: self.id.clone(), ..Default::default() })
    }

    /// The window as it is now, and the pins.
    pub fn describe(&self) -> Call<'static, GetConversationRequest, GetConversationResponse> {
        self.client.call(GetConversationRequest { conversation_id: self.id.clone() })
    }

    /// The full history, with what became of each message.
    pub fn history(&self) -> Call<'static, GetHistoryRequest, GetHistoryResponse> {
        self.client
            .call(GetHistoryRequest { conversation_id: self.id.clone(), ..Default::default() })
    }

    /// Erases the conversation. Gives whether there was one.
    pub fn delete(&self) -> Call<'static, DeleteConversationRequest, bool> {
        let request = DeleteConversationRequest { conversation_id: self.id.clone() };
        self.client.call(request).map(|reply| reply.deleted)
    }
}

impl<'a, T: 'a> Call<'a, PrepareRequest, T> {
    /// Says that the body holds only the messages that came after the turn with this revision.
    pub fn append_since(self, revision: i32) -> Self {
        self.with(|request| request.append_since = revision)
    }

    /// Shows the result, and stores nothing.
    pub fn dry_run(self) -> Self {
        self.with(|request| request.validate_only = true)
    }
}
