//! Erasing messages and texts for good.

use crate::v1::redact_request::Message;
use crate::v1::{RedactRequest, RedactResponse};
use crate::{Call, Client, Conversation, MessageRef};

impl Client {
    /// Erases a text wherever it stands. There is no undo.
    ///
    /// It is masked in later requests too, until [`Client::allow_text`].
    pub fn erase_text(&self, text: &str) -> Call<'static, RedactRequest, RedactResponse> {
        self.call(RedactRequest { message: Some(Message::Text(text.into())), ..Default::default() })
    }

    /// Stops masking a text that was erased by mistake.
    pub fn allow_text(&self, text: &str) -> Call<'static, RedactRequest, RedactResponse> {
        let message = Some(Message::AllowedText(text.into()));
        self.call(RedactRequest { message, ..Default::default() })
    }
}

impl Conversation {
    /// Erases a message and all that was derived from it. There is no undo.
    ///
    /// It also goes from the forks and grantees that share it.
    pub fn redact(
        &self,
        message: impl Into<MessageRef>,
    ) -> Call<'static, RedactRequest, RedactResponse> {
        self.client.call(RedactRequest {
            conversation_id: self.id.clone(),
            message: Some(message.into().either(Message::MessageId, Message::MessageIndex)),
            only_here: false,
        })
    }
}

impl Call<'static, RedactRequest, RedactResponse> {
    /// Leaves all other conversations alone.
    pub fn only_in(self, conversation: &Conversation) -> Self {
        self.with(|call| (call.conversation_id, call.only_here) = (conversation.id.clone(), true))
    }
}
