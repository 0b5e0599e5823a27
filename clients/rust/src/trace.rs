//! Looking back: where a phrase went, and what a past turn sent.

use crate::v1::get_turn_request::Turn;
use crate::v1::*;
use crate::{Call, Conversation};

impl Conversation {
    /// Each place where a phrase stands, whether the model sees it now, and when it left.
    pub fn trace(&self, phrase: &str) -> Call<'static, TracePhraseRequest, TracePhraseResponse> {
        self.client.call(TracePhraseRequest {
            conversation_id: self.id.clone(),
            phrase: phrase.into(),
            ..Default::default()
        })
    }

    /// A past turn, with its `request` as it was sent. The first is 1, and the last -1.
    pub fn turn(&self, number: i32) -> Call<'static, GetTurnRequest, GetTurnResponse> {
        self.client.call(GetTurnRequest {
            conversation_id: self.id.clone(),
            turn: Some(Turn::Number(number)),
            with_request: true,
        })
    }

    /// The refused turns, the undone cuts, and what `undo` and `redo` would do.
    pub fn marks(&self) -> Call<'static, GetMarksRequest, GetMarksResponse> {
        self.client.call(GetMarksRequest { conversation_id: self.id.clone() })
    }

    /// One message as it was written, and as it is sent.
    pub fn message(&self, key: &str) -> Call<'static, GetMessageRequest, GetMessageResponse> {
        self.client.call(GetMessageRequest {
            conversation_id: self.id.clone(),
            key: key.into(),
            ..Default::default()
        })
    }

    /// A block's text as it was written, from the character `start` on.
    pub fn read_block(
        &self,
        key: &str,
        block: i32,
        start: i32,
    ) -> Call<'static, ReadBlockRequest, ReadBlockResponse> {
        self.client.call(ReadBlockRequest {
            conversation_id: self.id.clone(),
            key: key.into(),
            block,
            start,
            ..Default::default()
        })
    }
}

impl Call<'static, GetTurnRequest, GetTurnResponse> {
    /// Names the turn by the revision that `prepare` gave it, in place of its number.
    pub fn revision(self, revision: i32) -> Self {
        self.with(|request| request.turn = Some(Turn::Revision(revision)))
    }
}
