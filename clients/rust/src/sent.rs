//! What a handle has sent, so that its next turn can leave that out.

use std::fmt;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::bodies::{to_json, with_history};
use crate::v1::Continuation;

/// The history of a turn, which the daemon has too.
pub(crate) struct SentHistory {
    request_id: String,
    key: String,
    entries: Vec<Arc<Value>>,
}

impl SentHistory {
    /// `kept` are the entries that the body opens with, which need no new copy.
    pub fn new(
        request_id: String,
        key: String,
        body: &Map<String, Value>,
        kept: &[Arc<Value>],
    ) -> Option<Self> {
        let new = body.get(&key)?.as_array()?.get(kept.len()..)?.iter().cloned().map(Arc::new);
        Some(Self { request_id, key, entries: kept.iter().cloned().chain(new).collect() })
    }

    /// The body without the entries that it opens with, if any are these; and those entries.
    pub fn continuation(&self, body: &Map<String, Value>) -> Option<(Continuation, &[Arc<Value>])> {
        let entries = body.get(&self.key)?.as_array()?;
        let kept = entries.iter().zip(&self.entries).take_while(|(a, b)| same(a, b)).count();
        let continuation = Continuation {
            request_id: self.request_id.clone(),
            kept: i32::try_from(kept).ok().filter(|&kept| kept > 0)?,
            body: to_json(&with_history(body, &self.key, entries[kept..].into())),
            ..Continuation::default()
        };
        Some((continuation, &self.entries[..kept]))
    }
}

/// It leaves out the messages, since a handle may be logged.
impl fmt::Debug for SentHistory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SentHistory").finish_non_exhaustive()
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
