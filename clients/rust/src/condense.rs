//! Condensation, and following a conversation.

use crate::bodies::model_request;
use crate::transport::new_request_id;
use crate::v1::*;
use crate::{Body, Call, Client, Conversation, Replies};

impl Client {
    /// Condenses a request, and stores nothing. Dropping the stream cancels it.
    ///
    /// The last event has the request to send in `fitted`, and a `checkpoint` that spares the next
    /// call from reading it all again.
    pub fn condense(
        &self,
        body: &(impl Body + ?Sized),
    ) -> Replies<CondenseStatelessRequest, CondenseEvent> {
        let request =
            CondenseStatelessRequest { request: model_request(body), ..Default::default() };
        Replies::new(&self.transport, request, |reply| reply.event.unwrap_or_default())
    }

    /// As on a conversation, for an event of this client's own [`condense`](Self::condense).
    pub fn answer_prompt(
        &self,
        event: &CondenseEvent,
        text: &str,
    ) -> Call<'static, AnswerPromptRequest, ()> {
        self.conversation("").answer_prompt(event, text)
    }

    /// The names that a condensation's `summariser` takes, and the default.
    pub fn summarisers(&self) -> Call<'static, ListSummarisersRequest, ListSummarisersResponse> {
        self.call(ListSummarisersRequest {})
    }
}

impl Conversation {
    /// Replaces old steps with a summary. It starts when the first event is asked for.
    ///
    /// An event's `text` is the next piece of the summary, or empty. The last event has the `result`.
    /// Dropping the stream does not stop the condensation: [`Self::cancel_condensation`] does.
    pub fn condense(&self) -> Replies<CondenseRequest, CondenseEvent> {
        let request = CondenseRequest {
            conversation_id: self.id.clone(),
            // With a name, a call that is sent twice follows the condensation that it started.
            name: new_request_id(),
            ..Default::default()
        };
        Replies::new(&self.client.transport, request, |reply| reply.event.unwrap_or_default())
    }

    /// The events of the newest condensation, from its start.
    pub fn watch_condensation(&self) -> Replies<WatchCondensationRequest, CondenseEvent> {
        let request =
            WatchCondensationRequest { conversation_id: self.id.clone(), ..Default::default() };
        Replies::new(&self.client.transport, request, |reply| reply.event.unwrap_or_default())
    }

    /// Waits until no condensation is running, for up to 100 seconds. Gives the newest.
    pub fn wait_for_condensation(
        &self,
    ) -> Call<'static, WaitForCondensationRequest, Option<Condensation>> {
        let request =
            WaitForCondensationRequest { conversation_id: self.id.clone(), ..Default::default() };
        self.client.call(request).map(|reply| reply.condensation)
    }

    /// Stops the newest condensation. Gives how it ended.
    pub fn cancel_condensation(&self) -> Call<'static, CancelCondensationRequest, Condensation> {
        let request =
            CancelCondensationRequest { conversation_id: self.id.clone(), ..Default::default() };
        self.client.call(request).map(|reply| reply.condensation.unwrap_or_default())
    }

    /// Gives what your own model wrote for an event's `prompt`, or nothing if it failed.
    pub fn answer_prompt(
        &self,
        event: &CondenseEvent,
        text: &str,
    ) -> Call<'static, AnswerPromptRequest, ()> {
        let request = AnswerPromptRequest {
            conversation_id: self.id.clone(),
            name: event.name.clone(),
            number: event.prompt.as_ref().map_or(0, |prompt| prompt.number),
            text: text.into(),
            ..Default::default()
        };
        self.client.call(request).map(drop)
    }

    /// A page of the messages that a summary stands for. With an empty `reference`, the window's.
    pub fn expand_summary(
        &self,
        reference: &str,
    ) -> Call<'static, ExpandSummaryRequest, ExpandSummaryResponse> {
        self.client.call(ExpandSummaryRequest {
            conversation_id: self.id.clone(),
            reference: reference.into(),
            ..Default::default()
        })
    }

    /// Every revision after the given one, as it happens: turns, cuts and condensations.
    pub fn watch(
        &self,
        after_revision: i32,
    ) -> Replies<WatchConversationRequest, WatchConversationResponse> {
        self.client.stream(WatchConversationRequest {
            conversation_id: self.id.clone(),
            after_revision,
            ..Default::default()
        })
    }
}

macro_rules! condense_setters {
    ($($request:ty),*) => {$(
        impl Replies<$request, CondenseEvent> {
            /// "built-in", "host", or a name from the daemon's settings. Default: their choice.
            pub fn summariser(self, name: &str) -> Self {
                self.with(|call| call.options.get_or_insert_default().summariser = name.into())
            }

            /// What the summary should dwell on.
            pub fn focus(self, focus: &str) -> Self {
                self.with(|call| call.options.get_or_insert_default().focus = focus.into())
            }
        }
    )*};
}

condense_setters!(CondenseRequest, CondenseStatelessRequest);
