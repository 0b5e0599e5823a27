"""The context tools of one conversation, or of those of a group of base URLs, as an MCP server."""

import base64
from collections.abc import Sequence
from typing import Any

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ctxd import __version__
from ctxd.client.api import AsyncClient
from ctxd.errors import CtxdError
from ctxd.v1.offload_pb2 import CallToolResponse

_READ_ONLY = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
_MOST_JOINED = 3
_RECENT_EDITS = types.Tool(
    name="recent_edits",
    description="Shows what the user has just changed in their editor, saved or not, as diffs."
    " Use it when they speak of their changes, or when a file is not as you saw it.",
    input_schema={"type": "object", "properties": {}},
    annotations=_READ_ONLY,
)
_MOST_EDITS = 10


async def serve(conversation: str, group: str = "", workspace: str = "") -> None:
    async with AsyncClient() as ctx:
        chat = ctx.conversation(conversation)
        definitions = await ctx.context_tools("anthropic")
        tools = [types.Tool(**each, annotations=_READ_ONLY) for each in definitions]
        tools += [_RECENT_EDITS] if workspace else []

        async def list_tools(*_: Any) -> types.ListToolsResult:
            return types.ListToolsResult(tools=tools)

        async def call_tool(_: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
            # MCP has a tool's own errors in its result, but this one as an error of the protocol.
            wants_edits = workspace and call.name == _RECENT_EDITS.name
            if not (wants_edits or chat.is_context_tool(call.name)):
                raise MCPError(types.INVALID_PARAMS, "There is no such tool. See tools/list.")
            try:
                if wants_edits:
                    return await _recent_edits(ctx, workspace)
                ids = (await ctx.base_urls(group)).conversation_ids if group else [conversation]
                reply = await _reply_from(ctx, ids, call)
            except CtxdError as error:
                failure = types.TextContent(text=f"Error: {error.message}")
                return types.CallToolResult(content=[failure], is_error=True)
            content: list[types.ContentBlock] = [types.TextContent(text=reply.text)]
            # Providers refuse an image whose type is not known.
            if reply.image.data and "*" not in reply.image.media_type:
                data = base64.b64encode(reply.image.data).decode()
                content.append(types.ImageContent(data=data, mime_type=reply.image.media_type))
            return types.CallToolResult(content=content, is_error=reply.is_error)

        server = Server(
            "ctxd",
            version=__version__,
            instructions=await ctx.context_guidance(),
            on_list_tools=list_tools,
            on_call_tool=call_tool,
        )
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())


async def _recent_edits(ctx: AsyncClient, workspace: str) -> types.CallToolResult:
    edits = await ctx.edit_context(
        workspace=workspace, max_edits=_MOST_EDITS, diffs=True, from_enclosing=True
    )
    text = edits.markdown or "No editor has reported a recent edit in this folder."
    return types.CallToolResult(content=[types.TextContent(text=text)])


async def _reply_from(
    ctx: AsyncClient, conversations: Sequence[str], call: types.CallToolRequestParams
) -> CallToolResponse:
    """An agent does not say which conversation is calling, so the most recent ones answer."""
    wanted = 1 if (call.arguments or {}).get("id") else _MOST_JOINED
    found: list[CallToolResponse] = []
    empty: list[CallToolResponse] = []
    for id in conversations:
        reply = await ctx.conversation(id).tool_result(call.name, call.arguments)
        # A search that finds nothing replies with one line, its footer.
        has_find = not reply.is_error and (wanted == 1 or "\n" in reply.text)
        (found if has_find else empty).append(reply)
        if len(found) == wanted:
            break
    if len(found) > 1:
        return CallToolResponse(text="\n\nIn another conversation:\n".join(r.text for r in found))
    return next(iter(found + empty), CallToolResponse(text="Nothing has been saved yet."))
