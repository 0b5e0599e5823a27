"""Puts a request on the wire, and makes the fitted one from the reply."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypedDict

from msgspec.structs import asdict

from ctxd.client.blobs import restore_blobs
from ctxd.client.fitted import Fitted
from ctxd.client.sdk_values import arguments_of, as_json, request_of
from ctxd.contract import enum_value
from ctxd.errors import InvalidArgument
from ctxd.messages import jsonio
from ctxd.messages.origin.conventions import checked
from ctxd.v1 import message_pb2, report_pb2

# A provider's request as a dict or as JSON bytes, or typed messages.
Body = dict[str, Any] | bytes | message_pb2.Prompt

DIALECTS = ("anthropic", "openai-chat", "openai-responses", "gemini", "bedrock-converse")


class _Reply(Protocol):
    @property
    def fitted(self) -> message_pb2.FittedRequest: ...
    @property
    def report(self) -> report_pb2.Report: ...


class MoreOptions(TypedDict, total=False):
    """See `FitOptions` in the protos."""

    budget: int
    economy: bool
    cache: bool
    shorten_user_text: bool
    exempt_tools: Sequence[str]
    read_tools: Sequence[str]
    write_tools: Sequence[str]
    edit_tools: Sequence[str]
    conventions: Mapping[str, Sequence[str]]


def snapshot(body: Body) -> Body:
    """The body with lists of its own.

    A reply names messages by their places, and the host may change its history before the reply
    comes, or append both to it and to the fitted one.
    """
    if not isinstance(body, dict):
        return body
    return {key: list(value) if isinstance(value, list) else value for key, value in body.items()}


def dialect_number(dialect: str | None) -> "message_pb2.Dialect.ValueType":
    if dialect and dialect not in DIALECTS:
        raise InvalidArgument(
            "UNKNOWN_DIALECT", f"The dialect must be one of {', '.join(DIALECTS)}."
        )
    number: message_pb2.Dialect.ValueType = enum_value(
        message_pb2.Dialect, dialect or "unspecified"
    )
    return number


def model_request(
    body: Body | message_pb2.Continuation, model: str | None, dialect: str | None
) -> message_pb2.ModelRequest:
    named = dialect_number(dialect)
    if isinstance(body, message_pb2.Prompt):
        return message_pb2.ModelRequest(prompt=body, model=model or "")
    if isinstance(body, message_pb2.Continuation):
        return message_pb2.ModelRequest(continuation=body, model=model or "", dialect=named)
    sent = request_of(body) if isinstance(body, dict) else body
    data = sent if isinstance(sent, bytes) else as_json(jsonio.dumps, sent)
    return message_pb2.ModelRequest(body=data, model=model or "", dialect=named)


def fit_options(
    body: Body, window: int | None, max_output: int | None, more: MoreOptions
) -> report_pb2.FitOptions:
    given: dict[str, Any] = {**more}
    for unknown in given.keys() - MoreOptions.__optional_keys__:
        known = ", ".join(["window", "max_output", *MoreOptions.__annotations__])
        raise TypeError(f"There is no option {unknown!r}. The options are {known}.")
    if lists := given.pop("conventions", None):
        given["conventions"] = asdict(checked(lists))
    return report_pb2.FitOptions(
        window=window or 0,
        max_output_tokens=max_output or 0,
        accept_splice=isinstance(body, dict),
        **given,
    )


def fitted_of(sent: Body, reply: _Reply, revision: int = 0) -> Fitted:
    report = reply.report
    return Fitted(_fitted_body(sent, reply.fitted), report.tokens_after, report, revision)


def _fitted_body(sent: Body, fitted: message_pb2.FittedRequest) -> Any:
    if fitted.HasField("prompt"):
        return fitted.prompt
    if not isinstance(sent, dict):
        return fitted.body
    if not fitted.HasField("splice"):
        body = jsonio.loads(fitted.body)
        restore_blobs(body, fitted.body, sent)
        return arguments_of(body, sent)
    splice = fitted.splice
    if splice.unchanged:
        return sent
    written = jsonio.loads(splice.entries)
    restore_blobs({splice.history_key: written}, splice.entries, sent)
    own, others = sent[splice.history_key], iter(written)
    history = [own[index] if index >= 0 else next(others) for index in splice.order]
    fields = jsonio.loads(splice.fields) if splice.fields else {}
    restore_blobs(fields, splice.fields, sent)
    return sent | fields | {splice.history_key: history}
