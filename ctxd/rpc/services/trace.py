"""TraceService."""

from msgspec.structs import asdict, replace

from ctxd.caller import Caller
from ctxd.contract import enum_value
from ctxd.conversations import undoing
from ctxd.conversations.inspection import SYSTEM_KEY, Inspected, Inspector
from ctxd.conversations.loading import stored_turn
from ctxd.conversations.past import CAVEATS, Fidelity, snapshot_at
from ctxd.conversations.refusals import refusals_of
from ctxd.conversations.snapshot import Snapshot
from ctxd.errors import FailedPrecondition, NotFound
from ctxd.fitting.outcome import outcome_of
from ctxd.fitting.view import images_in
from ctxd.messages.jsonio import well_formed
from ctxd.offload.library import Library
from ctxd.rpc.arguments import check_not_negative, checked_id
from ctxd.rpc.caching import write_forecast
from ctxd.rpc.condensations import REVISION_KINDS
from ctxd.rpc.core import Core
from ctxd.rpc.history import history_message
from ctxd.rpc.requests import meter_message, write_report
from ctxd.tracing import phrases, turns
from ctxd.tracing.moments import Moment, moments
from ctxd.v1 import report_pb2
from ctxd.v1 import trace_pb2 as pb
from ctxd.v1.condense_pb2 import REVISION_KIND_UNSPECIFIED
from ctxd.v1.conversation_pb2 import HistoryMessage
from ctxd.v1.offload_pb2 import ContextMatch

_HITS, _MOST_HITS = 100, 500
_CHARACTERS, _MOST_CHARACTERS = 20_000, 1_000_000


class TraceService:
    def __init__(self, core: Core) -> None:
        self._conversations = core.engine.conversations

    def trace_phrase(
        self, request: pb.TracePhraseRequest, caller: Caller
    ) -> pb.TracePhraseResponse:
        check_not_negative(request, "offset", "limit")
        id, limit = _id(request.conversation_id), min(request.limit or _HITS, _MOST_HITS)
        with self._conversations.open(caller.tenant, id) as now:
            hits, total, seen = phrases.trace(now, request.phrase, request.offset, limit)
        reply = pb.TracePhraseResponse(
            hits=map(_hit, hits), total=total, seen=seen, revision=now.revision
        )
        if not request.offset:
            library = Library(self._conversations, caller.tenant, id)
            saved, outputs = phrases.in_saved_output(library, now.key, request.phrase)
            reply.saved.extend(ContextMatch(**match._asdict()) for match in saved.matches)
            reply.saved_outputs.extend(pb.SavedOutput(**each._asdict()) for each in outputs)
            reply.saved_total = min(saved.total, 2**31 - 1)
        return reply

    def get_turn(self, request: pb.GetTurnRequest, caller: Caller) -> pb.GetTurnResponse:
        with self._conversations.open(caller.tenant, _id(request.conversation_id)) as now:
            review = turns.review(now, request.revision, request.number)
            past, difference = review.past, review.difference
            reply = pb.GetTurnResponse(
                revision=review.revision,
                number=review.number,
                time=review.time,
                fidelity=enum_value(pb.Fidelity, past.fidelity),
                caveat=CAVEATS[past.fidelity],
                input_tokens=review.usage.reported if review.usage else None,
                request=past.body() if request.with_request else b"",
            )
            _write_report(reply.report, review)
            if past.snapshot and past.marking:
                frame = past.snapshot.target().frame
                reply.system = well_formed(turns.system_text(frame))
                reply.tools.extend(well_formed(tool.name) for tool in frame.tools)
        if difference:
            reply.messages_added, reply.messages_removed = difference.added, difference.removed
            reply.messages_restored = difference.restored
            reply.frame_changes.extend(map(well_formed, difference.frame))
        return reply

    def get_marks(self, request: pb.GetMarksRequest, caller: Caller) -> pb.GetMarksResponse:
        with self._conversations.open(caller.tenant, _id(request.conversation_id)) as now:
            refusals = [pb.Refusal(**asdict(each)) for each in refusals_of(now)]
            with now.database.reading() as connection:
                undo = undoing.cut_to_undo(connection, now)
                redo = undoing.cut_to_redo(connection, now)
                named = moments(connection, now.key, {undo, redo})
                undone = undoing.undone_cuts(connection, now)
        return pb.GetMarksResponse(
            refusals=refusals,
            undone=undone,
            undo=_moment(named.get(undo)),
            redo=_moment(named.get(redo)),
        )

    def get_message(self, request: pb.GetMessageRequest, caller: Caller) -> pb.GetMessageResponse:
        check_not_negative(request, "max_characters")
        with self._conversations.open(caller.tenant, _id(request.conversation_id)) as now:
            original, sent = _find(now, request.key, request.turn)
        return pb.GetMessageResponse(
            original=_with_images(original, request.max_characters or _CHARACTERS),
            sent=[_with_images(each, 2**31) for each in sent],
        )

    def read_block(self, request: pb.ReadBlockRequest, caller: Caller) -> pb.ReadBlockResponse:
        check_not_negative(request, "block", "start", "limit")
        with self._conversations.open(caller.tenant, _id(request.conversation_id)) as now:
            blocks = _find(now, request.key, request.turn)[0].entry.message.blocks
        if request.block >= len(blocks):
            raise NotFound("MESSAGE_NOT_FOUND", f"The message has only {len(blocks)} blocks.")
        text, limit = (
            blocks[request.block].text,
            min(request.limit or _CHARACTERS, _MOST_CHARACTERS),
        )
        part = text[request.start : request.start + limit]
        return pb.ReadBlockResponse(text=well_formed(part), length=len(text))


def _id(text: str) -> str:
    return checked_id(text, "conversation_id")


def _find(now: Snapshot, key: str, turn: int) -> tuple[Inspected, list[Inspected]]:
    if not now.properties.setup:
        raise NotFound("MESSAGE_NOT_FOUND", "The conversation has no messages yet.")
    if turn and key == SYSTEM_KEY and not stored_turn(now, turn).sending:
        raise FailedPrecondition("TURN_NOT_KEPT", CAVEATS[Fidelity.NO_FRAME])
    return Inspector(snapshot_at(now, turn)).find(checked_id(key, "key"))


def _with_images(each: Inspected, characters: int) -> HistoryMessage:
    message = history_message(each, characters, is_typed=False)
    for shown, block in zip(message.blocks, each.entry.message.blocks, strict=True):
        for media in (image.media for image in images_in(block)):
            if media and media.data:
                shown.images.add(
                    media_type=well_formed(media.media_type), base64=well_formed(media.data)
                )
    return message


def _moment(moment: Moment | None) -> pb.Moment | None:
    if not moment:
        return None
    kind = REVISION_KINDS.get(moment.kind, REVISION_KIND_UNSPECIFIED)
    return pb.Moment(revision=moment.revision, kind=kind, turn_number=moment.turn_number)


def _hit(hit: phrases.Hit) -> pb.Hit:
    return pb.Hit(
        message=history_message(hit.message, 1, is_typed=False),
        block=hit.block,
        start=hit.start,
        end=hit.end,
        before=well_formed(hit.before),
        text=well_formed(hit.text),
        after=well_formed(hit.after),
        sight=enum_value(pb.Sight, hit.sight),
        left=_moment(hit.left),
        change=enum_value(report_pb2.ChangeKind, hit.loss or "unspecified"),
    )


def _write_report(report: report_pb2.Report, review: turns.Review) -> None:
    """The figures are those that the turn stored, and not a new count."""
    turn, then = review.past.turn, review.past.snapshot
    if then:
        old = review.difference.plan if review.difference else then.plan
        outcome = outcome_of(then.viewer(), old, then.plan, None, then.target().budget, turn.model)
        write_report(report, replace(outcome, meter=turn.meter))
    if not review.past.marking:
        report.meter.CopyFrom(meter_message(turn.meter))
    report.model, report.tokens_after = turn.model, turn.tokens
    report.tokens_before = turn.tokens_before
    if turn.tokens != turn.counted:
        report.accuracy = report_pb2.ACCURACY_ANCHORED
    report.budget.CopyFrom(
        report_pb2.Budget(tokens=turn.budget, window=turn.window, is_guess=turn.is_guess)
    )
    if turn.time:
        forecast = review.usage.settled if review.usage else turn.forecast
        write_forecast(report.cache, report.cost, forecast)
