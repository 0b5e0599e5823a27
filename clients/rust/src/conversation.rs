//! Conversations: turns, usage, pins, forks and history.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

use crate::bodies::{fit_options, fitted};
use crate::sent::Sent;
use crate::v1::record_usage_request::Usage;
use crate::v1::*;
use crate::workspace::root_text;
use crate::{Body, Call, Client, Fitted, MessageRef};

/// A handle on a stored conversation, from [`Client::conversation`]. Clones share the last turn.
#[derive(Clone, Debug)]
pub struct Conversation {
    pub(crate) client: Client,
    pub(crate) id: String,
    pub(crate) workspace: String,
    last_turn: Arc<AtomicI32>,
    sent: Arc<Sent>,
}

impl Conversation {
    pub(crate) fn new(client: Client, id: &str) -> Self {
        let (last_turn, sent) = Default::default();
        Self { client, id: id.into(), workspace: String::new(), last_turn, sent }
    }

    /// Sets the folder of the conversation's files. With one, `prepare` tracks those that it uses.
    #[must_use]
    pub fn workspace(self, folder: impl AsRef<Path>) -> Self {
        Self { workspace: root_text(folder.as_ref()), ..self }
    }

    /// The host's name for the conversation.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The request to send for this turn. `body` holds the whole history. Of JSON, only what
    /// differs from this handle's last turn goes to the daemon.
    ///
    /// It fails with [`CannotFit`](crate::ErrorKind::CannotFit) if what must stay is too large.
    pub fn prepare<'a, B: Body + ?Sized>(
        &self,
        body: &'a B,
    ) -> Call<'a, PrepareRequest, Fitted<B::Fitted>> {
        let request = PrepareRequest {
            conversation_id: self.id.clone(),
            workspace: self.workspace.clone(),
            request: Some(ModelRequest::default()),
            options: fit_options::<B>(),
            ..Default::default()
        };
        let handle = self.clone();
        Call::new(&self.client.transport, request, move |transport, request| async move {
            let is_dry_run = request.validate_only;
            let reply = transport.in_time(handle.sent.send_turn(&transport, request, body)).await?;
            if !is_dry_run {
                handle.last_turn.store(reply.revision, Relaxed);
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
            .call(PinRequest { conversation_id: self.id.clone(), subject, ..Default::default() })
            .map(|reply| reply.id)
    }

    /// Keeps a stored message in every request. Gives the pin's id.
    pub fn pin_message(&self, message: impl Into<MessageRef>) -> Call<'static, PinRequest, String> {
        use pin_request::Subject::{MessageId, MessageIndex};
        let subject = message.into().either(MessageId, MessageIndex);
        self.pin("").with(|request| request.subject = Some(subject))
    }

    /// Removes a pin, by its id, its name or its text. Gives whether there was one.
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
        let copy = Self { id: new_id.into(), last_turn, sent: Arc::default(), ..self.clone() };
        self.client.call(request).map(|_| copy)
    }

    /// Goes back to the plan before the last cut or condensation.
    pub fn undo(&self) -> Call<'static, UndoRequest, UndoResponse> {
        self.client.call(UndoRequest { conversation_id: self.id.clone(), ..Default::default() })
    }

    /// Takes back the last undo.
    pub fn redo(&self) -> Call<'static, RedoRequest, RedoResponse> {
        self.client.call(RedoRequest { conversation_id: self.id.clone(), ..Default::default() })
    }

    /// Forgets the limits and counts that were learned. Gives whether there were any.
    pub fn reset_learning(&self) -> Call<'static, ResetLearningRequest, bool> {
        let request = ResetLearningRequest { conversation_id: self.id.clone() };
        self.client.call(request).map(|reply| reply.was_reset)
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

impl Call<'static, PinRequest, String> {
    /// Has the text take the place of the one that was pinned under this name.
    pub fn name(self, name: &str) -> Self {
        self.with(|request| request.name = name.into())
    }
}
