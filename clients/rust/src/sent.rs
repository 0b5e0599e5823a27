//! Sends a turn: only what the daemon lacks, and in pieces if that is too large for one request.

use std::fmt;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::history::{Entries, History};
use crate::transport::{Transport, new_request_id};
use crate::v1::model_request::Form;
use crate::v1::{PrepareRequest, PrepareResponse};
use crate::{Body, Result};

const CANNOT_CONTINUE: &str = "CANNOT_CONTINUE";
const TOO_LARGE: &str = "REQUEST_TOO_LARGE";
/// Pieces wait in the daemon's memory, so a restart between two of them means starting again.
const PIECE_RESTARTS: usize = 2;

/// What a handle has sent, so that its next turn can leave that out.
#[derive(Default)]
pub(crate) struct Sent(Mutex<Option<Arc<SentHistory>>>);

/// The history of a turn, which the daemon has too.
struct SentHistory {
    request_id: String,
    key: &'static str,
    entries: Vec<Arc<Entry>>,
}

enum Entry {
    Value(Value),
    Json(Box<str>),
}

impl Sent {
    pub async fn send_turn(
        &self,
        transport: &Transport,
        mut request: PrepareRequest,
        body: &(impl Body + ?Sized),
    ) -> Result<PrepareResponse> {
        if request.request_id.is_empty() {
            request.request_id = new_request_id();
        }
        let turn = Turn { transport, request: &request };
        // A form that the caller has set through `with` goes as it is.
        let has_form = request.request.as_ref().is_some_and(|own| own.form.is_some());
        let Some(history) = body.history().filter(|_| request.append_since == 0 && !has_form)
        else {
            return turn.send(body.form(), &request.request_id).await;
        };
        let last = self.0.lock().unwrap().clone();
        let kept = last.as_ref().map_or(&[][..], |last| last.opening_of(&history));
        let reply = match last.as_ref().filter(|_| !kept.is_empty()) {
            Some(last) => {
                let rest = history.part(kept.len()..history.len(), &last.request_id);
                match turn.send(Form::Continuation(rest), &request.request_id).await {
                    Err(error) if [CANNOT_CONTINUE, TOO_LARGE].contains(&&*error.reason) => {
                        turn.send_whole(body.form(), &history).await?
                    }
                    reply => reply?,
                }
            }
            None => turn.send_whole(body.form(), &history).await?,
        };
        if reply.history_key == history.key {
            let new = (kept.len()..history.len()).map(|index| Entry::copy(&history, index).into());
            let entries = kept.iter().cloned().chain(new).collect();
            let sent = SentHistory { request_id: request.request_id, key: history.key, entries };
            *self.0.lock().unwrap() = Some(Arc::new(sent));
        }
        Ok(reply)
    }
}

/// It leaves out the messages, since a handle may be logged.
impl fmt::Debug for Sent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Sent").finish_non_exhaustive()
    }
}

struct Turn<'a> {
    transport: &'a Transport,
    request: &'a PrepareRequest,
}

impl Turn<'_> {
    async fn send(&self, form: Form, id: &str) -> Result<PrepareResponse> {
        let mut request = PrepareRequest { request_id: id.into(), ..self.request.clone() };
        request.request.get_or_insert_default().form.get_or_insert(form);
        self.transport.unary(request).await
    }

    async fn send_whole(&self, form: Form, history: &History<'_>) -> Result<PrepareResponse> {
        // The transport refuses a request that is too large before it sends any of it.
        match self.send(form, &self.request.request_id).await {
            Err(error) if error.reason == TOO_LARGE => {}
            reply => return reply,
        }
        for _ in 0..PIECE_RESTARTS {
            match self.send_pieces(history).await {
                Err(error) if error.reason == CANNOT_CONTINUE => {}
                reply => return reply,
            }
        }
        self.send_pieces(history).await
    }

    async fn send_pieces(&self, history: &History<'_>) -> Result<PrepareResponse> {
        let mut reply = PrepareResponse::default();
        for (id, piece) in history.pieces(&self.request.request_id) {
            reply = self.send(Form::Continuation(piece), &id).await?;
        }
        Ok(reply)
    }
}

impl SentHistory {
    /// The entries that `history` opens with.
    fn opening_of(&self, history: &History) -> &[Arc<Entry>] {
        let most = if self.key == history.key { self.entries.len().min(history.len()) } else { 0 };
        let kept = (0..most).take_while(|&index| self.entries[index].is_at(history, index));
        &self.entries[..kept.count()]
    }
}

impl Entry {
    fn copy(history: &History, index: usize) -> Self {
        match &history.entries {
            Entries::Values { list, .. } => Self::Value(list[index].clone()),
            Entries::Json { list, .. } => Self::Json(list[index].get().into()),
        }
    }

    fn is_at(&self, history: &History, index: usize) -> bool {
        match (self, &history.entries) {
            (Self::Value(own), Entries::Values { list, .. }) => same(own, &list[index]),
            (Self::Json(own), Entries::Json { list, .. }) => **own == *list[index].get(),
            _ => false,
        }
    }
}

/// Unlike `==`, it minds the order of keys, which the model sees.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.0 == b.0 && same(a.1, b.1))
        }
        _ => a == b,
    }
}
