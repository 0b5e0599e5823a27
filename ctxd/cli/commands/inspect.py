import heapq
import json
import os
import secrets
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import click

from ctxd.cli import inputs, looking_back
from ctxd.cli.listings import all_conversations, all_messages, preview, speaker, speaker_of
from ctxd.cli.money import spending_lines
from ctxd.cli.numbers import COUNT, INDEX
from ctxd.cli.output import json_option
from ctxd.client.api import Client, Conversation
from ctxd.contract import enum_words
from ctxd.errors import CannotFit, NotFound
from ctxd.messages.dialects import DIALECTS
from ctxd.messages.request import read_request
from ctxd.v1.conversation_pb2 import Standing
from ctxd.v1.report_pb2 import Accuracy, Report

_SOURCES = {
    "system": "system prompt",
    "tools": "tools",
    "user": "user",
    "assistant": "assistant",
    "tool_output": "tool output",
}
# What the provider's counts add to ctxd's own.
_CORRECTION = "correction"
_BAR_WIDTH = 40
_NO_CUT = 2**30


class Item(NamedTuple):
    tokens: int
    # Its index in the request, or -1 if ctxd wrote it.
    message: int
    label: str
    text: str


@click.command("inspect")
@click.argument("subject", metavar="[CONVERSATION|FILE]", required=False)
@inputs.model_option
@inputs.dialect_option
@click.option("--top", type=COUNT, help="How many to show. Default: 10 items, or 100 hits.")
@click.option("--trace", "phrase", help="Find a phrase, and say whether the model still sees it.")
@click.option("--turns", is_flag=True, help="List the turns, refusals and undone cuts.")
@click.option("--turn", type=INDEX, help="Show a past turn. The first is 1, and the last -1.")
@click.option(
    "--request", "as_request", is_flag=True, help="Print a turn's request as it was sent."
)
@json_option
def command(
    subject: str | None,
    model: str | None,
    dialect: str | None,
    top: int | None,
    phrase: str | None,
    turns: bool,
    turn: int | None,
    as_request: bool,
    as_json: bool,
) -> None:
    """Show what fills a window, where a phrase went, or a past turn.

    Name a stored conversation, or a FILE that holds a request or an agent's log (- is standard
    input). A file is shown uncut, and is not stored. The default is the conversation that changed
    last.

    \b
    Examples:
      ctxd inspect request.json
      ctxd inspect task-42 --trace "use pnpm"
    """
    questions = (phrase is not None) + turns + (turn is not None or as_request)
    if questions > 1:
        raise click.UsageError("Give only one of --trace, --turns and --turn.")
    if turn == 0:
        raise click.UsageError("The first turn is 1, and the last -1.")
    if questions and (model or dialect):
        raise click.UsageError("--model and --dialect go with a request file, which has no past.")
    with Client() as ctx:
        if questions:
            chat = ctx.conversation(subject or _newest(ctx))
            if phrase is not None:
                looking_back.show_trace(chat, phrase, top or 0, as_json=as_json)
            elif turns:
                looking_back.show_turns(chat, as_json=as_json)
            elif as_request:
                looking_back.print_request(chat, turn or -1)
            else:
                looking_back.show_turn(chat, turn or -1, as_json=as_json)
            return
        if subject and _is_file(subject):
            with click.open_file(subject, "rb") as file:
                body, dialect = inputs.read_body(ctx, file, model, dialect)
            report, items = _of_request(ctx, body, model, dialect)
            counts = f"{len(items):,} messages"
        elif model or dialect:
            raise click.UsageError("--model and --dialect go with a request file that exists.")
        else:
            subject = subject or _newest(ctx)
            chat = ctx.conversation(subject)
            report, items = _of_conversation(chat)
            total = chat.history(limit=1, max_characters=1).total
            counts = f"{total:,} messages, {len(items):,} in the window"
    top = 10 if top is None else top
    largest = heapq.nlargest(top, items, key=lambda item: item.tokens)
    meter = {source: getattr(report.meter, source) for source in _SOURCES}
    if correction := report.tokens_after - sum(meter.values()):
        meter[_CORRECTION] = correction
    if as_json:
        totals = {"tokens": report.tokens_after, "budget": report.budget.tokens, "meter": meter}
        tools = {tool.name: tool.tokens for tool in report.meter.by_tool}
        click.echo(
            json.dumps(totals | {"tools": tools, "largest": [item._asdict() for item in largest]})
        )
    else:
        click.echo("\n".join(_lines(subject, counts, report, meter, largest, top)))


def _is_file(name: str) -> bool:
    """A pipe counts too. `Path` would raise on an id that is too long for a file's name."""
    return name == "-" or (os.path.exists(name) and not os.path.isdir(name))  # noqa: PTH110, PTH112


def _newest(ctx: Client) -> str:
    every = all_conversations(ctx).conversations
    if not every:
        raise click.ClickException("There are no conversations yet. Name a request file.")
    return max(every, key=lambda each: each.update_time).id


def _of_conversation(chat: Conversation) -> tuple[Report, list[Item]]:
    try:
        described = chat.describe()
    except NotFound:
        raise click.ClickException(f'There is no conversation or file "{chat.id}".') from None
    if not described.HasField("report"):
        raise click.ClickException(f'"{chat.id}" has had no turn yet, so it has no window.')
    items = []
    for each in all_messages(chat, window=True).messages:
        label = f"{speaker_of(each)}, {enum_words(Standing, each.standing)}"
        items.append(Item(each.tokens_in_window, each.index, label, preview(each.blocks)))
    return described.report, items


def _of_request(
    ctx: Client, body: bytes, model: str | None, dialect: str | None
) -> tuple[Report, list[Item]]:
    count = ctx.count(body, model=model, dialect=dialect)
    unused = ctx.conversation(secrets.token_hex(12))
    try_out = partial(unused.prepare, body, dialect=dialect, model=model, dry_run=True)
    report = try_out(budget=_NO_CUT).report
    try:
        report.budget.CopyFrom(try_out().report.budget)
    except CannotFit as error:
        report.budget.tokens = int(error.details["budget"])
    request = read_request(body, DIALECTS.get(dialect or ""), model or "")
    messages = [entry.message for entry in (*request.frame.leading, *request.entries())]
    items = []
    for index, (tokens, each) in enumerate(zip(count.by_message, messages, strict=True)):
        label = speaker(each.role, {block.origin for block in each.blocks})
        items.append(Item(tokens, index, label, preview(each.blocks)))
    return report, items


def _lines(
    name: str, counts: str, report: Report, meter: dict[str, int], largest: list[Item], top: int
) -> Iterator[str]:
    tokens, budget = report.tokens_after, report.budget.tokens
    guess = ", a guess" if report.budget.is_guess else ""
    name = "standard input" if name == "-" else name
    yield f"{name}: {report.model or 'unknown model'}, {counts}"
    yield (
        f"{tokens:,} tokens ({enum_words(Accuracy, report.accuracy)}):"
        f" {tokens / (budget or 1):.0%} of the budget of {budget:,}{guess}\n"
    )
    total = sum(meter.values()) or 1
    for source, count in meter.items():
        bar = "#" * round(_BAR_WIDTH * count / total)
        label = _SOURCES.get(source, source)
        yield f"  {label:<13} {count:>9,} {count / total:>4.0%}  {bar}".rstrip()
    if tools := report.meter.by_tool[:top]:
        yield "\nLargest tools"
        yield from (f"  {tool.tokens:>9,}  {json.dumps(tool.name)[1:-1]}" for tool in tools)
    if report.spending.turns:
        yield ""
        yield from spending_lines(report.spending)
    if largest:
        yield "\nLargest items"
    width = max((len(item.label) for item in largest), default=0)
    for item in largest:
        place = f"#{item.message}" if item.message >= 0 else "ctxd"
        yield f"  {item.tokens:>9,}  {place:>6}  {item.label:<{width}}  {item.text}"
