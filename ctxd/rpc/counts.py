"""Converts a request's count to the wire."""

from msgspec.structs import asdict

from ctxd.contract import enum_value
from ctxd.engine.results import Counted
from ctxd.messages.dialects import Dialect
from ctxd.rpc.requests import dialect_message
from ctxd.v1 import token_pb2 as pb
from ctxd.v1.report_pb2 import Accuracy


def count_message(counted: Counted, dialect: Dialect) -> pb.CountResponse:
    count = counted.count
    return pb.CountResponse(
        tokens=count.tokens,
        accuracy=enum_value(Accuracy, count.accuracy.name),
        tokenizer=counted.tokenizer,
        model=counted.model,
        dialect=dialect_message(dialect),
        by_message=[*counted.leading, *count.by_message],
        by_kind=pb.TokensByKind(**asdict(count.by_kind)),
    )
