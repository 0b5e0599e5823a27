"""Offloading output, reading it back, and the model's context tools."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import IO, Any

from ctxd.client.bodies import DIALECTS
from ctxd.client.calls import Call, OnConversation, call, unary
from ctxd.contract import enum_value
from ctxd.errors import InvalidArgument
from ctxd.messages import jsonio
from ctxd.offload.names import PIECE_BYTES, ContentKind, check_output_size, context_tool
from ctxd.v1 import message_pb2
from ctxd.v1 import offload_pb2 as pb

# Up to this size, output goes in one call, which is sent again if the connection fails.
_WHOLE_BYTES = 8 * PIECE_BYTES


class OffloadCalls(OnConversation):
    @unary
    def offload(
        self,
        output: str | bytes | IO[bytes],
        tool: str = "",
        *,
        description: str = "",
        kind: str = "",
        threshold: int | None = None,
    ) -> Call[pb.OffloadResponse]:
        """Save a tool's output if it is large. Give the model the reply's `text` either way.

        `id` is empty if it was not saved. If saving failed, `text` is truncated and `warning` says
        why. `threshold` is in bytes, and by default follows from `tool`.
        """
        request = pb.OffloadRequest(
            conversation_id=self.id,
            tool=jsonio.well_formed(tool),
            description=jsonio.well_formed(description),
            kind=_kind(kind),
            threshold=threshold,
        )
        pieces, first, size = _pieces(output), [], 0
        for piece in pieces:
            first.append(piece)
            if (size := size + len(piece)) > _WHOLE_BYTES:
                rest = (pb.UploadRequest(data=data) for data in chain(first, pieces))
                stream = chain(rest, [pb.UploadRequest(last=True)])
                upload = call(pb.UploadRequest(start=request), pb.UploadResponse, stream)
                return upload.then(lambda reply: reply.result)
        request.output = b"".join(first)
        return call(request, pb.OffloadResponse)

    @unary
    def offload_message(self, message: str | int) -> Call[pb.OffloadMessageResponse]:
        """Show only a preview of a stored message, by id or index, from the next turn on."""
        request = pb.OffloadMessageRequest(conversation_id=self.id)
        if isinstance(message, int):
            request.message_index = message
        else:
            request.message_id = message
        return call(request, pb.OffloadMessageResponse)

    @unary
    def grant(self, to: str | OnConversation, *ids: str) -> Call[list[str]]:
        """Let another conversation read these ids for good; or, with none, all there is so far."""
        other = to if isinstance(to, str) else to.id
        request = pb.GrantRequest(conversation_id=self.id, to_conversation_id=other, ids=ids)
        return call(request, pb.GrantResponse).then(lambda reply: list(reply.ids))

    @unary
    def list_context(self, kind: str = "", limit: int = 0) -> Call[pb.ListContextResponse]:
        """Saved output, and the history that has left the window."""
        request = pb.ListContextRequest(conversation_id=self.id, kind=_kind(kind), limit=limit)
        return call(request, pb.ListContextResponse)

    @unary
    def read(self, id: str, offset: int = 0, limit: int = 0) -> Call[pb.ReadContextResponse]:
        """A page of the original bytes. Go on from `next_offset` until `done`."""
        request = pb.ReadContextRequest(conversation_id=self.id, id=id, offset=offset, limit=limit)
        return call(request, pb.ReadContextResponse)

    @unary
    def tail(self, id: str, lines: int = 0) -> Call[pb.TailContextResponse]:
        """The last lines: by default, 200."""
        request = pb.TailContextRequest(conversation_id=self.id, id=id, lines=lines)
        return call(request, pb.TailContextResponse)

    @unary
    def grep(
        self,
        pattern: str,
        id: str = "",
        *,
        max_results: int = 0,
        context_lines: int = 0,
        case_sensitive: bool = False,
    ) -> Call[pb.GrepContextResponse]:
        """The lines that match an RE2 pattern. With no id, the whole branch is searched."""
        request = pb.GrepContextRequest(
            conversation_id=self.id,
            id=id,
            pattern=jsonio.well_formed(pattern),
            max_results=max_results,
            context_lines=context_lines,
            case_sensitive=case_sensitive,
        )
        return call(request, pb.GrepContextResponse)

    @unary
    def search(
        self, query: str, id: str = "", *, max_results: int = 0
    ) -> Call[pb.SearchContextResponse]:
        """The passages that best match some words. With no id, the whole branch is searched."""
        request = pb.SearchContextRequest(
            conversation_id=self.id, id=id, query=jsonio.well_formed(query), max_results=max_results
        )
        return call(request, pb.SearchContextResponse)

    @staticmethod
    def is_context_tool(name: str) -> bool:
        """Whether a model's call is one for `call_tool`."""
        return context_tool(name) is not None

    @unary
    def call_tool(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> Call[str]:
        """The text to hand back for a model's call. If the call is wrong, it says what to do."""
        return self._call_tool(name, arguments).then(lambda reply: reply.text)

    @unary
    def tool_result(
        self, name: str, arguments: Mapping[str, Any] | str | None = None
    ) -> Call[pb.CallToolResponse]:
        """As `call_tool`, with `is_error`, and with the `image` if one was read."""
        return self._call_tool(name, arguments)

    def _call_tool(self, name: str, arguments: object) -> Call[pb.CallToolResponse]:
        text = jsonio.to_text(dict(arguments) if isinstance(arguments, Mapping) else arguments)
        request = pb.CallToolRequest(
            conversation_id=self.id,
            name=jsonio.well_formed(name),
            arguments=jsonio.well_formed(text),
        )
        return call(request, pb.CallToolResponse)


class ContextToolCalls:
    @unary
    def context_tools(self, dialect: str) -> Call[list[Any]]:
        """What to append to a request's "tools": dicts, or `Tool`s for the dialect "typed"."""
        if dialect == "typed":
            typed = call(pb.GetContextToolsRequest(), pb.GetContextToolsResponse)
            return typed.then(lambda reply: list(reply.tools))
        if dialect not in DIALECTS:
            problem = f"The dialect must be one of {', '.join(DIALECTS)}, typed."
            raise InvalidArgument("UNKNOWN_DIALECT", problem)
        request = pb.GetContextToolsRequest(dialect=enum_value(message_pb2.Dialect, dialect))
        return call(request, pb.GetContextToolsResponse).then(lambda r: jsonio.loads(r.tools_json))

    @unary
    def context_guidance(self) -> Call[str]:
        """Text for the system prompt, which tells the model when to use the context tools."""
        reply = call(pb.GetContextToolsRequest(), pb.GetContextToolsResponse)
        return reply.then(lambda reply: reply.guidance)


def file_pieces(file: IO[bytes]) -> Iterable[bytes]:
    return iter(partial(file.read, PIECE_BYTES), b"")


def _pieces(output: str | bytes | IO[bytes]) -> Iterator[bytes]:
    data = jsonio.utf8(output) if isinstance(output, str) else output
    if isinstance(data, bytes | bytearray | memoryview):
        check_output_size(len(data))
        return (bytes(data[at : at + PIECE_BYTES]) for at in range(0, len(data), PIECE_BYTES))
    if not (hasattr(data, "read") and isinstance(data.read(0), bytes)):
        problem = 'The output must be a str, bytes or a file opened with "rb".'
        raise InvalidArgument("MALFORMED_REQUEST", problem)
    return iter(file_pieces(data))


def _kind(kind: str) -> "pb.ContextKind.ValueType":
    if kind and kind not in list(ContentKind):
        raise InvalidArgument("UNKNOWN_KIND", f"The kind must be one of {', '.join(ContentKind)}.")
    number: pb.ContextKind.ValueType = enum_value(pb.ContextKind, kind or "unspecified")
    return number
