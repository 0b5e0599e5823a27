"""Converts what is asked of a condensation from the wire, and what is seen of one to it."""

import re
import secrets
from collections.abc import Iterator
from typing import Any

from msgspec import msgpack
from msgspec.structs import asdict

from ctxd.condense.values import Answer, Ask, Condensation, Content, Piece, RunState
from ctxd.contract import enum_value
from ctxd.conversations.learning import UsageReport
from ctxd.conversations.state import Event, State, Turn
from ctxd.errors import InvalidArgument, ResourceExhausted
from ctxd.rpc.arguments import check_not_negative, checked_id
from ctxd.rpc.caching import write_forecast
from ctxd.rpc.requests import meter_message
from ctxd.settings.condense import MAX_PROMPT_CHARACTERS, MIN_WINDOW
from ctxd.store.conversations import Revision
from ctxd.v1 import condense_pb2 as pb

_MOST_CHARACTERS = {"focus": 2000, "prompt": MAX_PROMPT_CHARACTERS}
_MAX_ANSWER_CHARACTERS = 2**20
_PARAGRAPH_END = re.compile(r"(?<=\n\n)(?=[^\n])")
REVISION_KINDS = {
    name.removeprefix("REVISION_KIND_").lower(): n for name, n in pb.RevisionKind.items()
}


def ask_of(options: pb.CondenseOptions, name: str = "", *, dry_run: bool = False) -> Ask:
    for field, most in _MOST_CHARACTERS.items():
        if len(getattr(options, field)) > most:
            problem = f"{field} may have {most:,} characters. Shorten it."
            raise InvalidArgument("TEXT_TOO_LONG", problem, field=field, limit=most)
    if options.HasField("keep_last") and options.keep_last < 1:
        raise InvalidArgument("INVALID_NUMBER", "keep_last must be at least 1.", field="keep_last")
    if options.host_window and options.host_window < MIN_WINDOW:
        problem = f"host_window must be at least {MIN_WINDOW:,}."
        raise InvalidArgument("INVALID_NUMBER", problem, field="host_window")
    extent = options.WhichOneof("extent")
    return Ask(
        name=checked_id(name, "name") if name else secrets.token_hex(12),
        summariser=options.summariser,
        focus=options.focus.strip(),
        prompt=options.prompt.strip(),
        keep_last=options.keep_last,
        before_message=getattr(options, extent) if extent and extent != "keep_last" else None,
        no_fallback=options.no_fallback,
        fresh=options.fresh,
        host_window=options.host_window,
        dry_run=dry_run,
    )


def answer_of(request: pb.AnswerPromptRequest) -> Answer:
    check_not_negative(request, "number", "input_tokens", "output_tokens")
    if len(request.text) > _MAX_ANSWER_CHARACTERS:
        problem = "An answer may have 1 MiB. Give the model the prompt's max_output_tokens."
        raise ResourceExhausted("SUMMARY_TOO_LARGE", problem, limit=_MAX_ANSWER_CHARACTERS)
    finish = "length" if request.cut_short else "stop"
    piece = Piece(request.text, finish, request.input_tokens, request.output_tokens)
    return Answer(request.number, piece)


def events_since(seen: Content, now: RunState) -> Iterator[pb.CondenseEvent]:
    """What brings a reader up to date. Text that has piled up comes a paragraph at a time."""
    name, content = now.condensation.name, now.content
    extends = content.text.startswith(seen.text)
    if not extends:
        yield pb.CondenseEvent(name=name, restart=True)
    for each in content.progress[len(seen.progress) :]:
        stage = enum_value(pb.CondenseStage, each.stage)
        progress = pb.CondenseProgress(stage=stage, part=each.part, parts=each.parts)
        yield pb.CondenseEvent(name=name, progress=progress)
    for text in filter(None, _PARAGRAPH_END.split(content.text[len(seen.text) * extends :])):
        yield pb.CondenseEvent(name=name, text=text)
    if content.prompt and content.prompt != seen.prompt:
        yield pb.CondenseEvent(name=name, prompt=pb.SummaryPrompt(**asdict(content.prompt)))
    if now.ended:
        yield pb.CondenseEvent(name=name, result=condensation_message(now))


def condensation_message(run_state: RunState) -> pb.Condensation:
    condensation = run_state.condensation
    fields: dict[str, Any] = asdict(condensation) | {
        "state": enum_value(pb.CondensationState, condensation.state),
        "usage": pb.SummariserUsage(**asdict(condensation.usage)),
    }
    del fields["code"]
    return pb.Condensation(summary=run_state.content.summary, **fields)


def revision_message(revision: Revision, *, is_newest: bool) -> pb.WatchConversationResponse:
    message = pb.WatchConversationResponse(
        revision=revision.revision,
        kind=REVISION_KINDS.get(revision.kind, pb.REVISION_KIND_UNSPECIFIED),
        time=revision.created,
        messages=msgpack.decode(revision.state, type=State).length,
        is_newest=is_newest,
    )
    if revision.kind == Event.TURN:
        turn = msgpack.decode(revision.detail, type=Turn)
        message.turn.CopyFrom(_turn_message(turn))
        if turn.time:
            write_forecast(message.turn.cache, message.turn.cost, turn.forecast)
    elif revision.kind == Event.USAGE:
        usage = msgpack.decode(revision.detail, type=UsageReport)
        message.usage.turn = usage.turn
        message.usage.predicted_tokens, message.usage.input_tokens = usage.predicted, usage.reported
        if usage.settled.split.tokens:
            write_forecast(message.usage.cache, message.usage.cost, usage.settled)
    elif revision.kind in (Event.CONDENSATION_STARTED, Event.CONDENSATION_ENDED):
        condensation = msgpack.decode(revision.detail, type=Condensation)
        message.condensation.CopyFrom(condensation_message(RunState(condensation)))
    return message


def _turn_message(turn: Turn) -> pb.TurnInfo:
    return pb.TurnInfo(
        model=turn.model,
        tokens=turn.tokens,
        tokens_before=turn.tokens_before,
        budget=turn.budget,
        window=turn.window,
        meter=meter_message(turn.meter),
        cut=turn.cut,
        tokens_saved=turn.tokens_saved,
    )
