#![doc = include_str!("../README.md")]

mod bodies;
mod call;
mod client;
mod condense;
mod connection;
mod conversation;
mod error;
mod history;
mod launch;
mod message_ref;
mod offload;
mod options;
mod proxy;
mod redaction;
pub mod rpc;
mod rules;
mod runtime;
mod sent;
mod trace;
mod transport;
mod workspace;

/// The messages of the contract. [`Client::call`] and [`Client::stream`] send any of its requests.
#[allow(missing_docs, clippy::all, rustdoc::all)]
pub mod v1 {
    include!("generated.rs");
}

pub use bodies::{Body, Fitted};
pub use call::{Call, Replies};
pub use client::Client;
pub use conversation::Conversation;
pub use error::{Error, ErrorKind, Result};
pub use message_ref::MessageRef;
pub use offload::is_context_tool;
pub use options::{Options, Tls};
