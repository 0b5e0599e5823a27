"""ConversationService."""

from functools import partial
from itertools import islice

from msgspec.structs import asdict

from ctxd.caller import Caller
from ctxd.conversations import goals, inspection, learning, past, pins, undoing
from ctxd.conversations.asks import Body, TurnRequest, hold
from ctxd.conversations.snapshot import Snapshot
from ctxd.messages import jsonio
from ctxd.messages.request import Request
from ctxd.models.budget import MAX_TOKENS
from ctxd.rpc import typed
from ctxd.rpc.arguments import check_not_negative, checked_id, optional_id
from ctxd.rpc.caching import write_forecast, write_spending
from ctxd.rpc.core import Core
from ctxd.rpc.history import history_page
from ctxd.rpc.requests import (
    body_of,
    dialect_message,
    dialect_of,
    meter_message,
    options_of,
    write_fitted,
    write_full_report,
    write_report,
)
from ctxd.v1 import conversation_pb2 as pb
from ctxd.v1.message_pb2 import ModelRequest
from ctxd.workspace.boundary import workspace_of
from ctxd.workspace.files.draft import roots_of

_MAX_PAGE = 1000


class ConversationService:
    def __init__(self, core: Core) -> None:
        self._engine, self._conversations = core.engine, core.engine.conversations

    def prepare(self, request: pb.PrepareRequest, caller: Caller) -> pb.PrepareResponse:
        id, sent = checked_id(request.conversation_id, "conversation_id"), request.request
        asked = TurnRequest(
            _content(sent, appended=bool(request.append_since)),
            options_of(sent.model, request.options, request.endpoint),
            request.append_since,
            request.validate_only,
            optional_id(request.request_id, "request_id"),
            request.workspace,
        )
        if sent.continuation.more:
            self._conversations.apply(caller.tenant, id, partial(hold, asked=asked), create=True)
            return pb.PrepareResponse()
        fitted = self._engine.prepare(caller, id, asked)
        reply = pb.PrepareResponse(revision=fitted.revision)
        if fitted.continuable:
            reply.history_key = fitted.request.dialect.history_key
        write_fitted(reply.fitted, sent, fitted, accept_splice=request.options.accept_splice)
        write_full_report(reply.report, fitted)
        return reply

    def record_usage(
        self, request: pb.RecordUsageRequest, caller: Caller
    ) -> pb.RecordUsageResponse:
        id = checked_id(request.conversation_id, "conversation_id")
        given = request.usage_json if request.HasField("usage_json") else request.input_tokens
        usage = self._engine.record_usage(caller, id, given, request.turn)
        reply = pb.RecordUsageResponse(
            predicted_tokens=usage.predicted,
            input_tokens=usage.reported,
            silently_truncated=usage.silently_truncated,
            predicted_cache_read_tokens=usage.predicted_read,
            cache_read_tokens=usage.settled.split.read if usage.gives_read else None,
        )
        write_forecast(reply.cache, reply.cost, usage.settled)
        return reply

    def report_error(
        self, request: pb.ReportErrorRequest, caller: Caller
    ) -> pb.ReportErrorResponse:
        id = checked_id(request.conversation_id, "conversation_id")
        recovery = self._engine.report_error(caller, id, request.text, request.status, request.turn)
        return pb.ReportErrorResponse(**asdict(recovery))

    def pin(self, request: pb.PinRequest, caller: Caller) -> pb.PinResponse:
        id = checked_id(request.conversation_id, "conversation_id")
        if request.HasField("message_index"):
            pin = partial(pins.pin_message, message=request.message_index)
        elif request.HasField("message_id"):
            pin = partial(pins.pin_message, message=request.message_id)
        else:
            pin = partial(pins.pin_text, text=request.text, name=optional_id(request.name, "name"))
        return pb.PinResponse(id=self._conversations.apply(caller.tenant, id, pin, create=True))

    def unpin(self, request: pb.UnpinRequest, caller: Caller) -> pb.UnpinResponse:
        id = checked_id(request.conversation_id, "conversation_id")
        unpin = partial(pins.unpin, id_or_text=request.pin)
        return pb.UnpinResponse(removed=self._conversations.apply(caller.tenant, id, unpin))

    def fork(self, request: pb.ForkRequest, caller: Caller) -> pb.ForkResponse:
        self._conversations.fork(
            caller.tenant,
            checked_id(request.conversation_id, "conversation_id"),
            checked_id(request.new_conversation_id, "new_conversation_id"),
            optional_id(request.request_id, "request_id"),
        )
        return pb.ForkResponse()

    def undo(self, request: pb.UndoRequest, caller: Caller) -> pb.UndoResponse:
        id = checked_id(request.conversation_id, "conversation_id")
        request_id = optional_id(request.request_id, "request_id")
        undo = partial(undoing.undo, request_id=request_id, cut=request.cut)
        revision, tokens = self._conversations.apply(caller.tenant, id, undo)
        return pb.UndoResponse(tokens=tokens, revision=revision)

    def redo(self, request: pb.RedoRequest, caller: Caller) -> pb.RedoResponse:
        id = checked_id(request.conversation_id, "conversation_id")
        request_id = optional_id(request.request_id, "request_id")
        redo = partial(undoing.redo, request_id=request_id, cut=request.cut)
        revision, tokens = self._conversations.apply(caller.tenant, id, redo)
        return pb.RedoResponse(tokens=tokens, revision=revision)

    def reset_learning(
        self, request: pb.ResetLearningRequest, caller: Caller
    ) -> pb.ResetLearningResponse:
        id = checked_id(request.conversation_id, "conversation_id")
        was_reset = self._conversations.apply(caller.tenant, id, learning.reset)
        return pb.ResetLearningResponse(was_reset=was_reset)

    def get_conversation(
        self, request: pb.GetConversationRequest, caller: Caller
    ) -> pb.GetConversationResponse:
        id = checked_id(request.conversation_id, "conversation_id")
        with self._conversations.open(caller.tenant, id) as snapshot:
            reply = pb.GetConversationResponse(
                revision=snapshot.revision, can_undo=snapshot.plan_header.parent is not None
            )
            for pin in snapshot.properties.pins:
                text = jsonio.well_formed(jsonio.from_utf8(pin.text))
                reply.pins.add(id=pin.id, text=text, name=pin.name)
            reply.learned.extend(_learned(snapshot, key) for key in snapshot.properties.learned)
            if snapshot.properties.setup:
                reply.dialect = dialect_message(snapshot.history.dialect)
                write_report(reply.report, goals.present_outcome(snapshot))
                write_spending(reply.report.spending, snapshot.state.spending)
            if snapshot.last and (turn := snapshot.last.turn).time:
                learned = learning.learned_for(snapshot, turn.model, turn.endpoint)
                last = learning.forecast_of(learned, snapshot.state.turn, turn)
                write_forecast(reply.report.cache, reply.report.cost, last)
        return reply

    def get_history(self, request: pb.GetHistoryRequest, caller: Caller) -> pb.GetHistoryResponse:
        check_not_negative(request, "offset", "limit", "max_characters")
        id = checked_id(request.conversation_id, "conversation_id")
        with self._conversations.open(caller.tenant, id) as now:
            snapshot = past.snapshot_at(now, request.turn)
            reply = pb.GetHistoryResponse(revision=snapshot.revision)
            if snapshot.properties.setup:
                reply.total = len(snapshot.view().pieces() if request.window else snapshot.history)
                listing = inspection.window_from if request.window else inspection.history_from
                listed = islice(listing(snapshot, request.offset), request.limit or None)
                reply.messages.extend(history_page(snapshot, listed, request.max_characters))
        return reply

    def list_conversations(
        self, request: pb.ListConversationsRequest, caller: Caller
    ) -> pb.ListConversationsResponse:
        check_not_negative(request, "page_size")
        size = min(request.page_size or _MAX_PAGE, _MAX_PAGE)
        after = optional_id(request.page_token, "page_token")
        if request.workspace:
            workspace = workspace_of(caller, request.workspace)
            roots = roots_of(self._engine.database, caller.tenant)
            ids = [id for id, root in roots.items() if workspace.holds(root)]
            ids = ids[ids.index(after) + 1 if after in ids else 0 :][: size + 1]
            page = self._conversations.listed(caller.tenant, "", size + 1, ids)
            page.sort(key=lambda each: ids.index(each.id))
        else:
            page = self._conversations.listed(caller.tenant, after, size + 1)
            roots = roots_of(self._engine.database, caller.tenant, [each.id for each in page])
        reply = pb.ListConversationsResponse(
            next_page_token=page[size - 1].id if page[size:] else ""
        )
        for each in page[:size]:
            reply.conversations.add(
                id=each.id,
                revision=each.revision,
                messages=each.messages,
                create_time=each.created,
                update_time=each.updated,
                model=each.turn.model,
                tokens=each.turn.tokens,
                budget=each.turn.budget,
                meter=meter_message(each.turn.meter),
                window_changed=each.is_replanned,
                workspace=roots.get(each.id, ""),
            )
        return reply

    def delete_conversation(
        self, request: pb.DeleteConversationRequest, caller: Caller
    ) -> pb.DeleteConversationResponse:
        id = checked_id(request.conversation_id, "conversation_id")
        return pb.DeleteConversationResponse(deleted=self._conversations.delete(caller.tenant, id))


def _learned(snapshot: Snapshot, key: str) -> pb.LearnedInfo:
    model, _, endpoint = key.partition("\n")
    learned = learning.learned_for(snapshot, model, endpoint)
    return pb.LearnedInfo(
        model=model,
        endpoint=endpoint,
        window=min(learned.window, MAX_TOKENS),
        max_input_tokens=min(learned.input_limit, MAX_TOKENS),
        inferred_limit=learned.ceiling * learned.unexplained,
        accepted_tokens=learned.accepted,
        offset_tokens=min(learned.calibration.reported - learned.calibration.counted, MAX_TOKENS),
    )


def _content(sent: ModelRequest, *, appended: bool) -> Body | Request:
    if sent.HasField("prompt"):
        return typed.read_prompt(sent.prompt, appended=appended)
    if sent.HasField("continuation") and not appended:
        rest = sent.continuation
        return Body(rest.body, dialect_of(sent), (rest.request_id, rest.kept))
    return Body(body_of(sent), dialect_of(sent))
