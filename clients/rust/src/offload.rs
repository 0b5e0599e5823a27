//! Offloading output, reading it back, and the model's context tools.

use std::fmt::Display;
use std::{iter, mem};

use futures_util::stream;
use serde_json::Value;

use crate::transport::Transport;
use crate::v1::*;
use crate::{Call, Client, Conversation, Error, MessageRef, Result};

const TOOLS: [&str; 5] =
    ["context_list", "context_read", "context_tail", "context_grep", "context_search"];
const PIECE_BYTES: usize = 1 << 20;
/// Up to this size, output goes in one call, which is sent again if the connection fails.
const WHOLE_BYTES: usize = 8 * PIECE_BYTES;
const MAX_OUTPUT_BYTES: usize = 256 << 20;

/// Whether a model's call is one for [`Conversation::call_tool`].
pub fn is_context_tool(name: &str) -> bool {
    // MCP hosts put the server's name in front, as in mcp__ctxd__context_read.
    let mut prefixes = TOOLS.iter().filter_map(|tool| name.strip_suffix(tool));
    prefixes.any(|prefix| !prefix.ends_with(char::is_alphanumeric))
}

impl Client {
    /// What to append to the "tools" of a request in a dialect.
    pub fn context_tools(
        &self,
        dialect: Dialect,
    ) -> Call<'static, GetContextToolsRequest, Vec<Value>> {
        self.context_tools_json(dialect)
            .and_then(|json| serde_json::from_str(&json).map_err(Error::malformed_reply))
    }

    /// The same as the text of a JSON array, whose keys keep their order in any build.
    pub fn context_tools_json(
        &self,
        dialect: Dialect,
    ) -> Call<'static, GetContextToolsRequest, String> {
        self.call(GetContextToolsRequest { dialect: dialect.into() }).map(|reply| reply.tools_json)
    }

    /// What to append to the tools of a typed [`Prompt`].
    pub fn typed_context_tools(&self) -> Call<'static, GetContextToolsRequest, Vec<Tool>> {
        self.call(GetContextToolsRequest::default()).map(|reply| reply.tools)
    }

    /// Text for the system prompt, which tells the model when to use the context tools.
    pub fn context_guidance(&self) -> Call<'static, GetContextToolsRequest, String> {
        self.call(GetContextToolsRequest::default()).map(|reply| reply.guidance)
    }
}

impl Conversation {
    /// Saves a tool's output if it is large. Give the model the reply's `text` either way.
    ///
    /// `id` is empty if it was not saved. If saving failed, `text` is truncated and `warning` says why.
    pub fn offload(
        &self,
        output: impl Into<Vec<u8>>,
        tool: &str,
    ) -> Call<'static, OffloadRequest, OffloadResponse> {
        let request = OffloadRequest {
            conversation_id: self.id.clone(),
            output: output.into(),
            tool: tool.into(),
            ..Default::default()
        };
        Call::new(&self.client.transport, request, send_output)
    }

    /// Shows only a preview of a stored message from the next turn on.
    pub fn offload_message(
        &self,
        message: impl Into<MessageRef>,
    ) -> Call<'static, OffloadMessageRequest, OffloadMessageResponse> {
        use offload_message_request::Message::{MessageId, MessageIndex};
        let message = Some(message.into().either(MessageId, MessageIndex));
        self.client.call(OffloadMessageRequest { conversation_id: self.id.clone(), message })
    }

    /// Lets another conversation read `ids` for good; or, with none, all there is so far.
    pub fn grant(
        &self,
        to: &Conversation,
        ids: &[&str],
    ) -> Call<'static, GrantRequest, Vec<String>> {
        let request = GrantRequest {
            conversation_id: self.id.clone(),
            to_conversation_id: to.id.clone(),
            ids: ids.iter().map(|&id| id.into()).collect(),
        };
        self.client.call(request).map(|reply| reply.ids)
    }

    /// Saved output, and the history that has left the window.
    pub fn list_context(&self) -> Call<'static, ListContextRequest, ListContextResponse> {
        self.client
            .call(ListContextRequest { conversation_id: self.id.clone(), ..Default::default() })
    }

    /// A page of the original bytes. Go on from `next_offset` until `done`.
    pub fn read(
        &self,
        id: &str,
        offset: i32,
    ) -> Call<'static, ReadContextRequest, ReadContextResponse> {
        self.client.call(ReadContextRequest {
            conversation_id: self.id.clone(),
            id: id.into(),
            offset,
            ..Default::default()
        })
    }

    /// The last lines.
    pub fn tail(
        &self,
        id: &str,
        lines: i32,
    ) -> Call<'static, TailContextRequest, TailContextResponse> {
        self.client.call(TailContextRequest {
            conversation_id: self.id.clone(),
            id: id.into(),
            lines,
        })
    }

    /// The lines that match an RE2 pattern. With an empty `id`, all on the current branch is searched.
    pub fn grep(
        &self,
        pattern: &str,
        id: &str,
    ) -> Call<'static, GrepContextRequest, GrepContextResponse> {
        self.client.call(GrepContextRequest {
            conversation_id: self.id.clone(),
            id: id.into(),
            pattern: pattern.into(),
            ..Default::default()
        })
    }

    /// The passages that best match some words. With an empty `id`, the whole branch is searched.
    pub fn search(
        &self,
        query: &str,
        id: &str,
    ) -> Call<'static, SearchContextRequest, SearchContextResponse> {
        self.client.call(SearchContextRequest {
            conversation_id: self.id.clone(),
            id: id.into(),
            query: query.into(),
            ..Default::default()
        })
    }

    /// The text to hand back for a model's call. If the call is wrong, it says what to do.
    ///
    /// `arguments` is a JSON object, as a [`Value`] or as the text that the model wrote.
    pub fn call_tool(
        &self,
        name: &str,
        arguments: impl Display,
    ) -> Call<'static, CallToolRequest, String> {
        self.tool_result(name, arguments).map(|reply| reply.text)
    }

    /// As [`call_tool`](Self::call_tool), with `is_error`, and with the `image` if one was read.
    pub fn tool_result(
        &self,
        name: &str,
        arguments: impl Display,
    ) -> Call<'static, CallToolRequest, CallToolResponse> {
        self.client.call(CallToolRequest {
            conversation_id: self.id.clone(),
            name: name.into(),
            arguments: arguments.to_string(),
        })
    }
}

async fn send_output(transport: Transport, mut request: OffloadRequest) -> Result<OffloadResponse> {
    let size = request.output.len();
    if size <= WHOLE_BYTES {
        return transport.unary(request).await;
    }
    if size > MAX_OUTPUT_BYTES {
        return Err(Error::too_large("output", "OUTPUT_TOO_LARGE", MAX_OUTPUT_BYTES));
    }
    let output = mem::take(&mut request.output);
    let first = UploadRequest { start: Some(request), ..Default::default() };
    let rest = (0..size).step_by(PIECE_BYTES).map(move |start| {
        let end = size.min(start + PIECE_BYTES);
        UploadRequest { start: None, data: output[start..end].to_vec(), last: end == size }
    });
    let reply = transport.upload(stream::iter(iter::once(first).chain(rest))).await?;
    Ok(reply.result.unwrap_or_default())
}
