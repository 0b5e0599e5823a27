"""Where a phrase went and what past turns sent, in words."""

import json
from collections.abc import Iterator
from datetime import datetime

import click
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from ctxd.cli.listings import speaker_of
from ctxd.cli.money import dollars
from ctxd.cli.report import change_lines
from ctxd.client.api import Conversation
from ctxd.contract import enum_words
from ctxd.v1 import condense_pb2
from ctxd.v1 import trace_pb2 as pb
from ctxd.v1.conversation_pb2 import STANDING_COMPACTED, STANDING_RETURNING
from ctxd.v1.report_pb2 import ChangeKind, ColdCause

_SIGHTS = {
    pb.SIGHT_IN_PLACE: "seen in place",
    pb.SIGHT_PREVIEW: "seen in its preview",
    pb.SIGHT_QUOTED: "quoted in the record",
    pb.SIGHT_RECALLED: "recalled",
    pb.SIGHT_NOTED: "seen in a pin or a file's copy",
    pb.SIGHT_GONE: "not seen",
}
_CHANGES = {
    "offloaded": "it was too large",
    "superseded": "a later read or change of the file outdated it",
    "stubbed": "it was old, and a stub took its place",
    "hidden": "its step was hidden",
    "shortened": "it was shortened",
    "reasoning_removed": "old reasoning was removed",
    "recall_dropped": "it had been recalled, and a cut dropped that again",
}
_MOMENTS = {
    "turn": "at turn {}",
    "condensation_ended": "in a condensation after turn {}",
    "offload": "on request, after turn {}",
    "redo": "in a redo after turn {}",
}


def show_trace(chat: Conversation, phrase: str, limit: int, *, as_json: bool) -> None:
    found = chat.trace(phrase, limit=limit)
    click.echo(json.dumps(_plain(found)) if as_json else "\n".join(_trace_lines(found)))


def show_turn(chat: Conversation, number: int, *, as_json: bool) -> None:
    turn = chat.turn(number, with_request=False)
    click.echo(json.dumps(_plain(turn)) if as_json else "\n".join(_turn_lines(turn)))


def print_request(chat: Conversation, number: int) -> None:
    turn = chat.turn(number)
    if not turn.request:
        raise click.ClickException(turn.caveat)
    if turn.caveat:
        click.echo(turn.caveat, err=True)
    click.echo(turn.request)


def show_turns(chat: Conversation, *, as_json: bool) -> None:
    revisions, marks = list(chat.watch(replay_only=True)), chat.marks()
    if as_json:
        click.echo(json.dumps({"revisions": list(map(_plain, revisions)), "marks": _plain(marks)}))
    else:
        click.echo("\n".join(_list_lines(revisions, marks)))


def _plain(message: Message) -> object:
    return MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def _trace_lines(found: pb.TracePhraseResponse) -> Iterator[str]:
    if not (found.total or found.saved_total):
        yield "The conversation does not have this phrase."
        return
    yield f"The model {'sees' if found.seen else 'does not see'} this phrase now."
    for hit in found.hits:
        place = f"#{hit.message.index} " * (hit.message.index >= 0)
        yield f"\n{place}{speaker_of(hit.message)}: {_SIGHTS[hit.sight]}{_cause(hit)}"
        yield f"  {_printable(hit.before + hit.text + hit.after)}"
    outputs = {each.id: each for each in found.saved_outputs}
    for line in found.saved:
        output = outputs[line.id]
        when = f"after turn {output.after_turn:,}" if output.after_turn else "before the first turn"
        yield f"\n{output.description} ({line.id}), line {line.line:,}: saved {when}"
        yield f"  {_printable(line.text)}"
    if more := found.total + found.saved_total - len(found.hits) - len(found.saved):
        yield f"\n{more:,} more."


def _cause(hit: pb.Hit) -> str:
    if hit.message.standing == STANDING_RETURNING:
        return "; it is pinned, so the next turn brings it back"
    if why := _CHANGES.get(enum_words(ChangeKind, hit.change)):
        return f"; left {_when(hit.left)}: {why}" if hit.HasField("left") else f"; {why}"
    if hit.message.standing == STANDING_COMPACTED:
        return "; the provider reads its own summary instead"
    return "; a repair took it out" * (hit.sight != pb.SIGHT_IN_PLACE)


def _when(moment: pb.Moment) -> str:
    kind = enum_words(condense_pb2.RevisionKind, moment.kind)
    return _MOMENTS.get(kind, "by turn {}").format(moment.turn_number)


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())))


def _turn_lines(turn: pb.GetTurnResponse) -> Iterator[str]:
    report, when = turn.report, datetime.fromtimestamp(turn.time).astimezone()
    yield f"Turn {turn.number:,}, {when:%Y-%m-%d %H:%M:%S}: {report.model or 'unknown model'}"
    counted = f"; the provider counted {turn.input_tokens:,}" * turn.HasField("input_tokens")
    yield f"{report.tokens_after:,} tokens of a budget of {report.budget.tokens:,}{counted}"
    if turn.caveat:
        yield turn.caveat
    for count, what in (
        (turn.messages_added, "added"),
        (turn.messages_removed, "taken back by the host"),
        (turn.messages_restored, "whole again"),
    ):
        if count:
            yield f"  {count:>5,} messages {what}"
    if turn.frame_changes:
        yield f"        changed: {_printable(', '.join(turn.frame_changes))}"
    yield from change_lines(report)


def _list_lines(
    revisions: list[condense_pb2.WatchConversationResponse], marks: pb.GetMarksResponse
) -> Iterator[str]:
    refusals, number = {each.after_revision: each for each in marks.refusals}, 0
    settled = {each.usage.turn: each.usage for each in revisions if each.HasField("usage")}
    yield f"{'turn':>5} {'tokens':>9} {'cost':>9}"
    for each in revisions:
        undone = " (undone)" * (each.revision in marks.undone)
        if each.HasField("turn"):
            number, turn, paid = number + 1, each.turn, settled.get(each.revision, each.turn)
            notes = [f"cut, freeing {turn.tokens_saved:,}{undone}"] * turn.cut
            if paid.cache.HasField("cold"):
                notes.append(f"cold cache: {enum_words(ColdCause, paid.cache.cold.cause)}")
            cost = dollars(paid.cost, "input")
            yield f"{number:>5} {turn.tokens:>9,} {cost:>9}  {'; '.join(notes)}".rstrip()
        elif each.condensation.state == condense_pb2.CONDENSATION_STATE_APPLIED:
            yield f"{'':>5} {each.condensation.tokens_after:>9,} {'':>9}  condensed{undone}"
        elif each.kind == condense_pb2.REVISION_KIND_OVERFLOW:
            yield f"{'':>25}  the provider refused a request as too long"
        if refusal := refusals.get(each.revision):
            yield f"{'':>25}  refused: {_printable(refusal.message)}"
    for name, moment in (("Undo", marks.undo), ("Redo", marks.redo)):
        if moment.revision:
            yield f"{name} is for the cut {_when(moment)}."
