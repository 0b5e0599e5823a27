"""Converts requests and options from the wire, and fitted requests and reports to it."""

from collections.abc import Iterator
from itertools import compress, count
from weakref import WeakKeyDictionary

from ctxd.contract import enum_value, enum_words
from ctxd.conversations.target import Options
from ctxd.engine.results import Fitted
from ctxd.errors import InvalidArgument
from ctxd.fitting.outcome import Meter, Outcome
from ctxd.messages import jsonio
from ctxd.messages.dialects import DIALECTS, Dialect
from ctxd.messages.origin.conventions import Conventions, checked
from ctxd.messages.request import Request, json_object, read_request
from ctxd.models.budget import Budget
from ctxd.models.caches import MOST_MARKERS
from ctxd.rpc import typed
from ctxd.rpc.arguments import check_not_negative, optional_id
from ctxd.rpc.caching import write_forecast, write_spending
from ctxd.tokens.counter import Counter
from ctxd.v1 import message_pb2 as pb
from ctxd.v1 import report_pb2

_TOOLS: WeakKeyDictionary[Counter, bytes] = WeakKeyDictionary()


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
        cache=options.cache if options.HasField("cache") else None,
    )


def _conventions(given: report_pb2.Conventions) -> Conventions:
    return checked({field.name: list(texts) for field, texts in given.ListFields()})


def write_fitted(
    fitted: pb.FittedRequest, sent: pb.ModelRequest, result: Fitted, *, accept_splice: bool
) -> None:
    request, items, marking = result.request, result.outcome.view.items, result.outlook.marking
    first = len(request.frame.leading)
    if not result.is_whole:
        _write_whole(fitted, result)
        return
    order = [*range(first), *[item.source + first if item.intact else -1 for item in items]]
    for place in marking.entries:
        order[place] = -1
    is_intact = not (request.mended or marking.fields)
    is_all = is_intact and len(items) == len(request.history)
    unchanged = is_all and order == list(range(len(order)))
    # A client that does not know a splice's fields would send the markers that were too many.
    can_splice = request.is_list and not (request.mended or (marking.fields and marking.surplus))
    others = (
        marking.entries.get(place) or items[place - first].entry.raw
        for place in compress(count(), map((-1).__eq__, order))
    )
    if request.dialect.is_typed:
        _write_prompt(fitted.prompt, sent.prompt, result, order, others)
    elif unchanged and accept_splice:
        fitted.splice.unchanged = True
    elif unchanged and sent.HasField("body"):
        fitted.body = sent.body
    elif accept_splice and can_splice:
        fitted.splice.history_key = request.dialect.history_key
        fitted.splice.order.extend(order)
        fitted.splice.entries = b"[%b]" % b",".join(others)
        fitted.splice.fields = json_object(marking.fields) if marking.fields else b""
    else:
        _write_whole(fitted, result)


def write_full_report(report: report_pb2.Report, result: Fitted) -> None:
    """With what the request's markers did, and what it costs."""
    write_report(report, result.outcome)
    first, items = len(result.request.frame.leading), result.outcome.view.items
    write_forecast(report.cache, report.cost, result.outlook.forecast)
    if result.spending:
        write_spending(report.spending, result.spending)
    for name in result.request.added:
        problem = f'Added "{name}", which the provider needs with this history.'
        report.repairs.add(kind=report_pb2.REPAIR_KIND_MISSING_FIELD, description=problem)
    for place in result.outlook.marking.surplus:
        report.repairs.add(
            kind=report_pb2.REPAIR_KIND_SURPLUS_MARKER,
            message_index=max(0, place if place < first else first + items[place - first].source),
            description=f"Removed a cache marker, since the provider takes only {MOST_MARKERS}.",
        )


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
    report.meter.MergeFromString(_tools_message(outcome.view.counter))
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
    _write_frame(fitted.prompt, result)
    for raw in result.entries:
        fitted.prompt.messages.add().MergeFromString(typed.message_bytes(raw))


def _write_frame(prompt: pb.Prompt, result: Fitted) -> None:
    marked = {key: jsonio.loads(raw) for key, raw in result.outlook.marking.fields.items()}
    typed.write_frame(result.request.frame.fields | marked, prompt)


def _write_prompt(
    prompt: pb.Prompt, sent: pb.Prompt, result: Fitted, order: list[int], others: Iterator[bytes]
) -> None:
    if result.outlook.marking.fields:
        _write_frame(prompt, result)
    else:
        prompt.system.extend(sent.system)
        prompt.tools.extend(sent.tools)
    prompt.response_schema, prompt.max_output_tokens = sent.response_schema, sent.max_output_tokens
    for index in order:
        if index >= 0:
            prompt.messages.append(sent.messages[index])
        else:
            prompt.messages.add().MergeFromString(typed.message_bytes(next(others)))


def _tools_message(counter: Counter) -> bytes:
    """A meter with only its tools, made once for all the turns that share a frame."""
    if counter not in _TOOLS:
        tools = (
            report_pb2.ToolTokens(name=jsonio.well_formed(name), tokens=tokens)
            for name, tokens in counter.tool_costs
        )
        _TOOLS[counter] = report_pb2.Meter(by_tool=tools).SerializeToString()
    return _TOOLS[counter]
