#![doc = include_str!("../README.md")]

mod bodies;
mod call;
mod client;
mod condense;
mod connection;
mod conversation;
mod error;
mod launch;
mod offload;
mod options;
mod proxy;
pub mod rpc;
mod sent;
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
pub use offload::is_context_tool;
pub use options::{Options, Tls};
