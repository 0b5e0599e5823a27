"""Converts requests and options from the wire, and fitted requests and reports to it."""

from ctxd.contract import enum_value, enum_words
from ctxd.conversations.target import Options
from ctxd.engine.results import Fitted
from ctxd.errors import InvalidArgument
from ctxd.fitting.outcome import Meter, Outcome
from ctxd.fitting.view import View
from ctxd.messages import jsonio
from ctxd.messages.dialects import DIALECTS, Dialect
from ctxd.messages.origin.conventions import Conventions, checked
from ctxd.messages.request import Request, read_request
from ctxd.models.budget import Budget
from ctxd.rpc import typed
from ctxd.rpc.arguments import check_not_negative, optional_id
from ctxd.v1 import message_pb2 as pb
from ctxd.v1 import report_pb2


def request_of(message: pb.ModelRequest) -> Request:
    if message.HasField("prompt"):
        return typed.read_prompt(message.prompt, appended=False)
    return read_request(body_of(message), dialect_of(message), message.model)


def body_of(message: pb.ModelRequest) -> bytes:
    if not message.HasField("body"):
        raise InvalidArgument("MALFORMED_REQUEST", "The request needs a body or a prompt.")
    return message.body


def dialect_of(message: pb.ModelRequest) -> Dialect | None:
    name = enum_words(pb.Dialect, message.dialect).replace("_", "-") if message.dialect else None
    return DIALECTS[name] if name else None


def dialect_message(dialect: Dialect) -> "pb.Dialect.ValueType":
    name = "unspecified" if dialect.is_typed else dialect.name
    number: pb.Dialect.ValueType = enum_value(pb.Dialect, name)
    return number


def options_of(model: str, options: report_pb2.FitOptions, endpoint: str = "") -> Options:
    check_not_negative(options, "window", "max_output_tokens", "budget")
    return Options(
        optional_id(model, "model"),
        optional_id(endpoint, "endpoint"),
        options.window,
        options.max_output_tokens,
        options.budget,
        not options.shorten_user_text if options.HasField("shorten_user_text") else None,
        tuple(options.exempt_tools),
        tuple(options.read_tools),
        tuple(options.write_tools),
        tuple(options.edit_tools),
        _conventions(options.conventions),
        economy=options.economy if options.HasField("economy") else None,
    )


def _conventions(given: report_pb2.Conventions) -> Conventions:
    return checked({field.name: list(texts) for field, texts in given.ListFields()})


def write_fitted(
    fitted: pb.FittedRequest, sent: pb.ModelRequest, result: Fitted, *, accept_splice: bool
) -> None:
    request, view = result.request, result.outcome.view
    items, first = view.items, len(request.frame.leading)
    if not result.is_whole:
        _write_whole(fitted, result)
        return
    order = [*range(first), *[item.source + first if item.intact else -1 for item in items]]
    unchanged = not request.mended and order == list(range(first + len(request.history)))
    if request.dialect.is_typed:
        _write_prompt(fitted.prompt, sent.prompt, order, view)
    elif unchanged and accept_splice:
        fitted.splice.unchanged = True
    elif unchanged and sent.HasField("body"):
        fitted.body = sent.body
    elif accept_splice and request.is_list and not request.mended:
        fitted.splice.history_key = request.dialect.history_key
        fitted.splice.order.extend(order)
        fitted.splice.entries = b"[%b]" % b",".join([i.entry.raw for i in items if not i.intact])
    else:
        _write_whole(fitted, result)


def write_report(report: report_pb2.Report, outcome: Outcome) -> None:
    first = len(outcome.view.frame.leading)
    report.MergeFrom(
        report_pb2.Report(
            tokens_before=outcome.tokens_before,
            tokens_after=outcome.tokens,
            accuracy=enum_value(report_pb2.Accuracy, outcome.accuracy.name),
            budget=budget_message(outcome.budget),
            model=outcome.model,
            messages_before=first + outcome.messages_before,
            messages_after=first + len(outcome.view.items),
            hidden_messages=outcome.hidden_messages,
            cached_prefix_tokens=min(outcome.cached_tokens, outcome.tokens),
            meter=meter_message(outcome.meter),
            recalled_tokens=outcome.recalled_tokens,
        )
    )
    for change in outcome.changes:
        report.changes.add(
            kind=enum_value(report_pb2.ChangeKind, change.loss),
            message_index=first + change.index,
            message_count=change.count,
            tokens_saved=change.tokens_saved,
            reference=change.reference,
            is_users=change.is_users,
        )
    for each in outcome.recalled:
        source = each.source
        report.recalled.add(
            message_index=first + source.index,
            reference=each.reference,
            path=jsonio.well_formed(source.path),
            start=source.start,
            end=source.stop,
        )
    for repair in outcome.repairs:
        kind = enum_value(report_pb2.RepairKind, repair.kind)
        report.repairs.add(
            kind=kind, message_index=first + repair.index, description=repair.description
        )


def budget_message(budget: Budget) -> report_pb2.Budget:
    return report_pb2.Budget(
        tokens=budget.tokens,
        window=budget.window,
        reserve=budget.reserve,
        is_guess=budget.is_guess,
        is_learned=budget.is_learned,
    )


def meter_message(meter: Meter) -> report_pb2.Meter:
    return report_pb2.Meter(
        system=meter.system,
        tools=meter.tools,
        user=meter.user,
        assistant=meter.assistant,
        tool_output=meter.tool_output,
    )


def _write_whole(fitted: pb.FittedRequest, result: Fitted) -> None:
    request = result.request
    if not request.dialect.is_typed:
        fitted.body = result.body
        return
    typed.write_frame(request.frame.fields, fitted.prompt)
    for raw in [*(entry.raw for entry in request.frame.leading), *result.entries]:
        fitted.prompt.messages.add().MergeFromString(typed.message_bytes(raw))


def _write_prompt(prompt: pb.Prompt, sent: pb.Prompt, order: list[int], view: View) -> None:
    prompt.system.extend(sent.system)
    prompt.tools.extend(sent.tools)
    prompt.response_schema, prompt.max_output_tokens = sent.response_schema, sent.max_output_tokens
    others = (item.entry.raw for item in view.items if not item.intact)
    for index in order:
        if index >= 0:
            prompt.messages.append(sent.messages[index])
        else:
            prompt.messages.add().MergeFromString(typed.message_bytes(next(others)))
