//! How a call names a stored message.

/// A stored message. Give its id as a text, or its index as a number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MessageRef {
    /// Its id.
    Id(String),
    /// Its index in the host's request. A negative one counts from the end.
    Index(i32),
}

impl MessageRef {
    /// Each request has an enum of its own for the two.
    pub(crate) fn either<T>(self, by_id: fn(String) -> T, by_index: fn(i32) -> T) -> T {
        match self {
            Self::Id(id) => by_id(id),
            Self::Index(index) => by_index(index),
        }
    }
}

impl From<&str> for MessageRef {
    fn from(id: &str) -> Self {
        Self::Id(id.into())
    }
}

impl From<&String> for MessageRef {
    fn from(id: &String) -> Self {
        Self::Id(id.clone())
    }
}

impl From<i32> for MessageRef {
    fn from(index: i32) -> Self {
        Self::Index(index)
    }
}
