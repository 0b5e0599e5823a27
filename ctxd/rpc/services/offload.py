"""OffloadService."""

from collections.abc import AsyncIterator
from functools import partial

from msgspec.structs import asdict

from ctxd.caller import Caller
from ctxd.contract import enum_value, enum_words
from ctxd.messages import jsonio
from ctxd.offload import content, search
from ctxd.offload.best_passages import PASSAGES, best_passages
from ctxd.offload.definitions import DEFINITIONS, GUIDANCE, tools_in
from ctxd.offload.grants import grant
from ctxd.offload.library import LIST_LIMIT, Library
from ctxd.offload.names import ContentKind
from ctxd.offload.outputs import Output, Saving
from ctxd.offload.stored_message import offload_message
from ctxd.offload.tools import call_tool
from ctxd.rpc.arguments import check_not_negative, checked_id, optional_id
from ctxd.rpc.core import Core
from ctxd.rpc.uploads import steps_or, until_last
from ctxd.v1 import message_pb2
from ctxd.v1 import offload_pb2 as pb

_MAX_LISTED = 10_000
_MAX_READ_BYTES = 4 * 2**20


class OffloadService:
    def __init__(self, core: Core) -> None:
        self._core = core

    def offload(self, request: pb.OffloadRequest, caller: Caller) -> pb.OffloadResponse:
        return self._finish(self._saving(request, caller, self._core.on_demand), caller)

    async def upload(
        self, requests: AsyncIterator[pb.UploadRequest], caller: Caller
    ) -> pb.UploadResponse:
        pieces = until_last(requests)
        first = await anext(pieces)
        saving = await self._core.run(self._saving, first.start, caller)
        async with steps_or(self._core, saving.clean_up) as steps:
            await steps.run(saving.add, first.data)
            async for piece in pieces:
                await steps.run(saving.add, piece.data)
            return pb.UploadResponse(result=await steps.run(self._finish, saving, caller))

    def offload_message(
        self, request: pb.OffloadMessageRequest, caller: Caller
    ) -> pb.OffloadMessageResponse:
        conversation = checked_id(request.conversation_id, "conversation_id")
        message = request.message_index if request.HasField("message_index") else request.message_id
        change = partial(offload_message, message=message)
        id, saved = self._core.engine.conversations.apply(caller.tenant, conversation, change)
        return pb.OffloadMessageResponse(id=id, tokens_saved=saved)

    def grant(self, request: pb.GrantRequest, caller: Caller) -> pb.GrantResponse:
        to = checked_id(request.to_conversation_id, "to_conversation_id")
        library = self._library(request.conversation_id, caller)
        return pb.GrantResponse(ids=grant(library, to, request.ids))

    def list_context(
        self, request: pb.ListContextRequest, caller: Caller
    ) -> pb.ListContextResponse:
        check_not_negative(request, "limit")
        wanted = enum_words(pb.ContextKind, request.kind)
        items = self._library(request.conversation_id, caller).items()
        items = [item for item in items if wanted in ("unspecified", item.kind)]
        reply = pb.ListContextResponse(total=len(items))
        for item in items[: min(request.limit or LIST_LIMIT, _MAX_LISTED)]:
            reply.items.add(**item._asdict() | {"kind": enum_value(pb.ContextKind, item.kind)})
        return reply

    def read_context(
        self, request: pb.ReadContextRequest, caller: Caller
    ) -> pb.ReadContextResponse:
        check_not_negative(request, "offset", "limit")
        found = self._library(request.conversation_id, caller).open(request.id)
        page = found.page(request.offset, min(request.limit or content.PAGE_BYTES, _MAX_READ_BYTES))
        return pb.ReadContextResponse(
            data=page.data,
            next_offset=page.stop,
            size=found.size,
            done=page.stop == found.size,
            media_type=found.media_type,
            attachment_ids=found.attachments,
        )

    def tail_context(
        self, request: pb.TailContextRequest, caller: Caller
    ) -> pb.TailContextResponse:
        check_not_negative(request, "lines")
        found = self._library(request.conversation_id, caller).open(request.id)
        page, clipped = found.tail(min(request.lines or content.TAIL_LINES, content.MAX_TAIL_LINES))
        return pb.TailContextResponse(
            data=page.data, offset=page.offset, size=found.size, clipped=clipped
        )

    def grep_context(
        self, request: pb.GrepContextRequest, caller: Caller
    ) -> pb.GrepContextResponse:
        check_not_negative(request, "max_results", "context_lines")
        library = self._library(request.conversation_id, caller)
        found = search.Search(
            request.pattern,
            request.max_results or search.RESULTS,
            request.context_lines,
            case_sensitive=request.case_sensitive,
        )
        id = request.id
        found.run([library.open(id)] if id else library.current_branch(found.may_match))
        matches = [pb.ContextMatch(**match._asdict()) for match in found.matches]
        return pb.GrepContextResponse(matches=matches, total=min(found.total, 2**31 - 1))

    def search_context(
        self, request: pb.SearchContextRequest, caller: Caller
    ) -> pb.SearchContextResponse:
        check_not_negative(request, "max_results")
        library = self._library(request.conversation_id, caller)
        hits = best_passages(library, request.query, request.id, request.max_results or PASSAGES)
        return pb.SearchContextResponse(passages=[pb.ContextPassage(**h._asdict()) for h in hits])

    def get_context_tools(
        self, request: pb.GetContextToolsRequest, caller: Caller
    ) -> pb.GetContextToolsResponse:
        reply = pb.GetContextToolsResponse(guidance=GUIDANCE)
        for name, each in DEFINITIONS.items():
            schema = jsonio.to_text(each.schema())
            reply.tools.add(name=name, description=each.description, parameters_schema=schema)
        if request.dialect:
            dialect = enum_words(message_pb2.Dialect, request.dialect).replace("_", "-")
            reply.tools_json = jsonio.to_text(tools_in(dialect))
        return reply

    def call_tool(self, request: pb.CallToolRequest, caller: Caller) -> pb.CallToolResponse:
        library = self._library(request.conversation_id, caller)
        text, is_error, image = call_tool(library, request.name, request.arguments)
        reply = pb.CallToolResponse(text=text, is_error=is_error)
        if image:
            reply.image.media_type, reply.image.data = image.media_type, image.read(0, image.size)
        return reply

    def _library(self, conversation: str, caller: Caller) -> Library:
        id = checked_id(conversation, "conversation_id")
        return Library(self._core.engine.conversations, caller.tenant, id)

    def _saving(
        self, request: pb.OffloadRequest, caller: Caller, may_retry: bool = False
    ) -> Saving:
        check_not_negative(request, "threshold")
        output = Output(
            caller.tenant,
            optional_id(request.conversation_id, "conversation_id"),
            request.tool,
            request.description,
            ContentKind(enum_words(pb.ContextKind, request.kind or pb.CONTEXT_KIND_ARTIFACT)),
            request.threshold if request.HasField("threshold") else None,
            may_retry,
        )
        settings = self._core.engine.configurations.get(caller.tenant).settings.offload
        saving = Saving(lambda: self._core.engine.conversations, settings, output)
        saving.add(request.output)
        return saving

    def _finish(self, saving: Saving, caller: Caller) -> pb.OffloadResponse:
        saved, engine = saving.finish(), self._core.engine
        if saved.id:
            settings = engine.configurations.get(caller.tenant).settings.offload
            engine.quota.check_soon(caller.tenant, settings)
        return pb.OffloadResponse(**asdict(saved))
