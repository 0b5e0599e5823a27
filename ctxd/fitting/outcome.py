"""A fitted request, with all that the report says about it."""

from msgspec import Struct

from ctxd.errors import InvalidArgument
from ctxd.fitting.changes import Change, changes_between
from ctxd.fitting.history import History
from ctxd.fitting.plan import Plan, Source
from ctxd.fitting.references import block_reference
from ctxd.fitting.view import View
from ctxd.fitting.viewer import Viewer
from ctxd.messages.repair import Repair
from ctxd.models.budget import Budget
from ctxd.tokens.accuracy import Accuracy

_MOST_REPAIRS = 200


class Meter(Struct, frozen=True, array_like=True):
    system: int = 0
    tools: int = 0
    user: int = 0
    assistant: int = 0
    tool_output: int = 0


class Recalled(Struct, frozen=True):
    source: Source
    reference: str


class Outcome(Struct, frozen=True):
    view: View
    model: str
    budget: Budget
    tokens_before: int
    tokens: int
    accuracy: Accuracy
    messages_before: int
    hidden_messages: int
    cached_tokens: int
    changes: list[Change]
    repairs: list[Repair]
    meter: Meter
    recalled: list[Recalled]
    recalled_tokens: int


def outcome_of(
    viewer: Viewer, old: Plan, new: Plan, last_sent: View | None, budget: Budget, model: str
) -> Outcome:
    history, view = viewer.history, viewer.view(new)
    has_context = view.frame.system or view.frame.continues
    if not has_context and not any(item.source >= 0 for item in view.items):
        raise InvalidArgument("EMPTY_HISTORY", "The request has no message to send. Add one.")
    note = new.newest_recall(history)
    return Outcome(
        view,
        model,
        budget,
        viewer.whole_tokens(),
        view.tokens,
        view.accuracy,
        len(history),
        len(new.hidden_entries(history)),
        view.tokens_shared_with(last_sent) if last_sent else 0,
        [] if new is old else changes_between(viewer, old, new),
        viewer.repairs(_MOST_REPAIRS),
        meter_of(view),
        [_recalled(history, source) for source in note.recalled] if note else [],
        viewer.note(note.text).tokens if note else 0,
    )


def _recalled(history: History, source: Source) -> Recalled:
    return Recalled(source, block_reference(history.ids[source.index], source.position))


def meter_of(view: View) -> Meter:
    frame = view.frame_cost
    assistant, output = view.total("assistant") - view.lapsed, view.total("tool_output")
    user = view.tokens - frame.tokens - assistant - output
    return Meter(frame.system + frame.framing, frame.tools, user, assistant, output)
