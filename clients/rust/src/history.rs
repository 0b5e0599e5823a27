//! The list of messages in a body, and bodies that hold only a part of it.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::bodies::{to_json, with_history};
use crate::transport::new_request_id;
use crate::v1::Continuation;

const KEYS: [&str; 3] = ["messages", "input", "contents"];
const PIECE_BYTES: usize = 16 << 20;

/// The history of a body, and the field that holds it.
pub struct History<'a> {
    pub(crate) key: &'static str,
    pub(crate) entries: Entries<'a>,
}

pub(crate) enum Entries<'a> {
    Values {
        body: &'a Map<String, Value>,
        list: &'a [Value],
    },
    /// Slices of the host's own bytes, so that nothing is reordered or respelled.
    Json {
        before: &'a [u8],
        list: Vec<&'a RawValue>,
        after: &'a [u8],
    },
}

impl<'a> History<'a> {
    pub(crate) fn of_value(body: &'a Value) -> Option<Self> {
        let body = body.as_object()?;
        KEYS.into_iter().find_map(|key| {
            Some(Self { key, entries: Entries::Values { body, list: body.get(key)?.as_array()? } })
        })
    }

    pub(crate) fn of_json(body: &'a [u8]) -> Option<Self> {
        let fields: HashMap<String, &RawValue> = serde_json::from_slice(body).ok()?;
        KEYS.into_iter().find_map(|key| {
            let text = fields.get(key)?.get();
            let list = serde_json::from_str(text).ok()?;
            let (before, rest) = body.split_at(text.as_ptr().addr() - body.as_ptr().addr());
            Some(Self { key, entries: Entries::Json { before, list, after: &rest[text.len()..] } })
        })
    }

    pub(crate) fn len(&self) -> usize {
        match &self.entries {
            Entries::Values { list, .. } => list.len(),
            Entries::Json { list, .. } => list.len(),
        }
    }

    /// The body with these entries alone, to follow the earlier ones in the request `after_id`.
    pub(crate) fn part(&self, range: Range<usize>, after_id: &str) -> Continuation {
        let (kept, more) = (range.start.try_into().unwrap_or(i32::MAX), range.end < self.len());
        let body = match &self.entries {
            Entries::Values { body, list } => {
                to_json(&with_history(body, self.key, list[range].into()))
            }
            Entries::Json { before, list, after } => {
                [before, &*serde_json::to_vec(&list[range]).expect("it is JSON"), after].concat()
            }
        };
        Continuation { request_id: after_id.into(), kept, body, more }
    }

    /// Parts that each fit in a request, with that request's id.
    pub(crate) fn pieces(&self, last_id: &str) -> impl Iterator<Item = (String, Continuation)> {
        let (mut ranges, mut start, mut size) = (Vec::new(), 0, 0);
        for index in 0..self.len() {
            let own = match &self.entries {
                Entries::Values { list, .. } => to_json(&list[index]).len(),
                Entries::Json { list, .. } => list[index].get().len(),
            };
            if size > 0 && size + own > PIECE_BYTES {
                ranges.push(start..index);
                (start, size) = (index, 0);
            }
            size += own;
        }
        ranges.push(start..self.len());
        ranges.into_iter().scan(String::new(), move |id, range| {
            let piece = self.part(range, id);
            *id = if piece.more { new_request_id() } else { last_id.into() };
            Some((id.clone(), piece))
        })
    }
}
