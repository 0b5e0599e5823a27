"""LogService."""

import time
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

from ctxd.caller import Caller
from ctxd.contract import enum_value
from ctxd.errors import Unavailable
from ctxd.limits import MAX_ID_LENGTH
from ctxd.logs.reader import Log, empty, naming, read_log
from ctxd.rpc.arguments import optional_id
from ctxd.rpc.core import Core
from ctxd.rpc.counts import count_message
from ctxd.rpc.requests import budget_message, dialect_message, dialect_of, options_of
from ctxd.tokens.tokenizer import tokenizer_for
from ctxd.v1 import log_pb2 as pb
from ctxd.v1.message_pb2 import ModelRequest
from ctxd.v1.report_pb2 import Accuracy
from ctxd.v1.token_pb2 import CountResponse

if TYPE_CHECKING:
    from ctxd.replay.run import Replay

# A replay holds a worker for about this long at a time, and can be cancelled in between.
_SLICE_SECONDS = 0.1


class LogService:
    def __init__(self, core: Core) -> None:
        self._core, self._engine = core, core.engine

    def read_log(self, request: pb.ReadLogRequest, caller: Caller) -> pb.ReadLogResponse:
        log = _log_of(request.file)
        reply = pb.ReadLogResponse(
            format=enum_value(pb.LogFormat, log.reading.format),
            dialect=dialect_message(log.request.dialect),
            notes=log.reading.notes,
        )
        if request.count_only:
            reply.count.CopyFrom(self._count(log, request.file.model, caller))
            return reply
        if log.text is not None and not log.text.strip():
            raise empty(log.name)
        reply.body = log.reading.body
        reply.history_key = log.request.dialect.history_key if log.request.is_list else ""
        for sent, call in log.turns:
            turn = reply.turns.add(messages=len(log.request.frame.leading) + sent, model=call.model)
            turn.time = call.at or 0
            if usage := call.usage:
                turn.input_tokens = usage.tokens
                turn.cache_read_tokens, turn.cache_write_tokens = usage.read, usage.written
        return reply

    async def replay_log(
        self, request: pb.ReplayLogRequest, caller: Caller
    ) -> AsyncIterator[pb.ReplayLogResponse]:
        events = self._replayed(request, caller)
        while event := await self._core.run(next, events, None):
            yield event
            if self._core.stopping.is_set() and not event.HasField("result"):
                raise Unavailable("STOPPING", "The daemon is stopping. Replay the file again.")

    def _replayed(
        self, request: pb.ReplayLogRequest, caller: Caller
    ) -> Iterator[pb.ReplayLogResponse]:
        options, log = options_of(request.file.model, request.options), _log_of(request.file)
        with naming(log.name):
            replay = self._engine.replay(caller, log, options)
            turns = len(replay.turns)
            yield pb.ReplayLogResponse(turns=turns)
            due = time.monotonic() + _SLICE_SECONDS
            for done in replay.play():
                if time.monotonic() > due:
                    yield pb.ReplayLogResponse(turns_done=done, turns=turns)
                    due = time.monotonic() + _SLICE_SECONDS
        yield pb.ReplayLogResponse(turns_done=turns, turns=turns, result=_result_of(log, replay))

    def _count(self, log: Log, model: str, caller: Caller) -> CountResponse:
        if log.text is None:
            with naming(log.name):
                counted = self._engine.count(caller, log.request, model)
            return count_message(counted, log.request.dialect)
        source = self._engine.configurations.get(caller.tenant).tokenizer_source(model)
        tokenizer = tokenizer_for(model, source)
        return CountResponse(
            tokens=tokenizer.count(log.text),
            accuracy=enum_value(Accuracy, tokenizer.accuracy.name),
            tokenizer=tokenizer.name,
            model=model,
        )


def _log_of(file: pb.LogFile) -> Log:
    name = "".join(filter(str.isprintable, file.name[-MAX_ID_LENGTH:])) or "The file"
    dialect = dialect_of(ModelRequest(dialect=file.dialect))
    return read_log(name, file.data, dialect, optional_id(file.model, "model"))


def _result_of(log: Log, replay: "Replay") -> pb.Replay:
    result = pb.Replay(
        name=log.name,
        format=enum_value(pb.LogFormat, log.reading.format),
        model=replay.target.model,
        budget=budget_message(replay.target.budget),
        turns=len(replay.turns),
        edits=replay.edits,
        is_timed=replay.is_timed,
        unlogged_tokens=replay.unlogged,
        recorded_cost=replay.recorded.dollars if replay.recorded_turns else None,
        recorded_turns=replay.recorded_turns,
        notes=log.reading.notes,
    )
    for strategy, score in replay.scores.items():
        result.scores.add(
            strategy=enum_value(pb.ReplayStrategy, strategy),
            cost=score.cost.dollars,
            reread_cost=None if score.cost.dollars is None else score.rereads.dollars,
            weighted_tokens=score.cost.weight,
            input_tokens=score.tokens,
            cache_read_tokens=score.cached_tokens,
            largest_request=score.largest,
            cuts=score.cuts,
            blind_edits=score.blind_edits,
            turns_over_budget=score.unfitted,
        )
    return result
