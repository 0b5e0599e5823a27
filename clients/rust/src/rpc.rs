//! What each request of [`v1`](crate::v1) says about its RPC.

use prost::Message;

/// A request. Its type names the RPC: each has a request message of its own.
pub trait Rpc: Message + Default + Unpin + 'static {
    /// What the daemon answers with.
    type Reply: Message + Default + 'static;
    /// The gRPC method.
    const PATH: &'static str;

    /// The field that makes it safe to send twice, if it needs one.
    fn request_id(&mut self) -> Option<&mut String> {
        None
    }
}

/// A request for [`Client::call`](crate::Client::call).
pub trait Unary: Rpc {}

/// A request for [`Client::stream`](crate::Client::stream).
pub trait ServerStreaming: Rpc {}

/// A piece for [`Client::upload`](crate::Client::upload).
pub trait ClientStreaming: Rpc {}
