"""LogService."""

from ctxd.caller import Caller
from ctxd.contract import enum_value
from ctxd.limits import MAX_ID_LENGTH
from ctxd.logs.reader import Log, empty, naming, read_log
from ctxd.rpc.arguments import optional_id
from ctxd.rpc.core import Core
from ctxd.rpc.counts import count_message
from ctxd.rpc.requests import dialect_message, dialect_of
from ctxd.tokens.tokenizer import tokenizer_for
from ctxd.v1 import log_pb2 as pb
from ctxd.v1.message_pb2 import ModelRequest
from ctxd.v1.report_pb2 import Accuracy
from ctxd.v1.token_pb2 import CountResponse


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
            if call.at:
                turn.time.FromMilliseconds(round(1000 * call.at))
            if usage := call.usage:
                turn.input_tokens = usage.tokens
                turn.cache_read_tokens, turn.cache_write_tokens = usage.read, usage.written
        return reply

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
