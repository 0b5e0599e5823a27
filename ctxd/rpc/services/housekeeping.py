"""HousekeepingService."""

import math
from collections.abc import AsyncGenerator, AsyncIterator

from ctxd.caller import Caller
from ctxd.errors import InvalidArgument
from ctxd.housekeeping.collection import collect
from ctxd.housekeeping.exports import exported
from ctxd.housekeeping.imports import Import
from ctxd.housekeeping.redaction import redact
from ctxd.housekeeping.text_erasure import allow_text, erase_text
from ctxd.offload.library import Library
from ctxd.rpc.arguments import check_not_negative, checked_id, optional_id
from ctxd.rpc.core import Core
from ctxd.rpc.uploads import steps_or, until_last
from ctxd.v1 import housekeeping_pb2 as pb


class HousekeepingService:
    def __init__(self, core: Core) -> None:
        self._core, self._conversations = core, core.engine.conversations

    def collect_garbage(
        self, request: pb.CollectGarbageRequest, caller: Caller
    ) -> pb.CollectGarbageResponse:
        check_not_negative(request, "unused_seconds", "max_bytes")
        if math.isnan(request.unused_seconds):
            raise InvalidArgument("INVALID_NUMBER", "unused_seconds must be a number.")
        deleted, kept = collect(
            self._conversations,
            caller.tenant,
            unused_seconds=request.unused_seconds
            if request.HasField("unused_seconds")
            else math.inf,
            max_bytes=request.max_bytes if request.HasField("max_bytes") else math.inf,
            dry_run=request.validate_only,
        )
        reply = pb.CollectGarbageResponse(
            freed_bytes=sum(each.size for each in deleted),
            kept_bytes=sum(each.size for each in kept),
            kept_conversations=len(kept),
        )
        for each in deleted:
            reply.deleted.add(id=each.id, use_time=each.used, freed_bytes=each.size)
        return reply

    def redact(self, request: pb.RedactRequest, caller: Caller) -> pb.RedactResponse:
        id, only_here = request.conversation_id, request.only_here
        if request.HasField("text"):
            id = (checked_id if only_here else optional_id)(id, "conversation_id")
            erased = erase_text(
                self._conversations, caller.tenant, request.text, id, only_here=only_here
            )
        elif request.HasField("allowed_text"):
            if id or only_here:
                problem = "A text is allowed in all conversations or in none. Name no conversation."
                raise InvalidArgument("MALFORMED_REQUEST", problem)
            erased = allow_text(self._conversations, caller.tenant, request.allowed_text)
        else:
            by_index = request.HasField("message_index")
            message = request.message_index if by_index else request.message_id
            erased = redact(self._library(id, caller), message, only_here=only_here)
        return pb.RedactResponse(conversation_ids=erased.conversations, erased_ids=erased.ids)

    async def export_conversation(
        self, request: pb.ExportConversationRequest, caller: Caller
    ) -> AsyncGenerator[pb.ExportConversationResponse]:
        pieces = exported(self._library(request.conversation_id, caller))
        while piece := await self._core.run(lambda: next(pieces, None)):
            yield pb.ExportConversationResponse(piece=pb.FilePiece(path=piece[0], data=piece[1]))

    async def import_conversation(
        self, requests: AsyncIterator[pb.ImportConversationRequest], caller: Caller
    ) -> pb.ImportConversationResponse:
        importing, wanted = Import(self._conversations, caller.tenant), ""

        def chosen_id(own: str) -> str:
            return checked_id(wanted or own, "conversation_id")

        async with steps_or(self._core, importing.clean_up) as steps:
            async for request in until_last(requests):
                wanted = wanted or request.conversation_id
                await steps.run(importing.add, request.piece.path, request.piece.data)
            imported = await steps.run(importing.finish, chosen_id)
        return pb.ImportConversationResponse(**imported._asdict())

    def _library(self, conversation: str, caller: Caller) -> Library:
        id = checked_id(conversation, "conversation_id")
        return Library(self._conversations, caller.tenant, id)
