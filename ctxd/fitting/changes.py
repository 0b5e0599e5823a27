"""What one plan takes out of the window that an earlier one left in."""

from collections.abc import Iterator

from msgspec import Struct

from ctxd.fitting.plan import Loss, Plan
from ctxd.fitting.references import block_reference, history_reference
from ctxd.fitting.viewer import Viewer
from ctxd.messages import jsonio
from ctxd.messages.model import Kind, Origin


class Change(Struct, frozen=True):
    loss: Loss
    index: int
    count: int
    tokens_saved: int
    reference: str = ""
    # Whether it is a text that the user sent.
    is_users: bool = False


def changes_between(viewer: Viewer, old: Plan, new: Plan) -> list[Change]:
    found = [*_hidden(viewer, old, new), *_edited(viewer, old, new), *_reasoning(viewer, old, new)]
    found += [
        Change(Loss.RECALL_DROPPED, note.after, 1, viewer.note(note.text).tokens)
        for note in old.notes
        if note.recalled and note not in new.notes
    ]
    return sorted(found, key=lambda change: change.index)


def _hidden(viewer: Viewer, old: Plan, new: Plan) -> Iterator[Change]:
    history = viewer.history
    start = old.first_shown(history)
    if new.hidden > start:
        steps = range(history.step_of(start), history.step_of(new.hidden))
        saved = sum(viewer.segment(step, old).tokens for step in steps)
        saved -= viewer.note(new.record).tokens - (
            viewer.note(old.record).tokens if old.record else 0
        )
        reference = history_reference(history.ids[new.hidden - 1])
        yield Change(Loss.HIDDEN, start, new.hidden - start, saved, reference)


def _edited(viewer: Viewer, old: Plan, new: Plan) -> Iterator[Change]:
    history, count = viewer.history, viewer.counter.tokenizer.count
    for index, edits in new.edits.items():
        earlier = old.edits.get(index, {})
        if edits == earlier:
            continue
        (cost,) = viewer.counter.messages([history.entries[index].message])
        for position, edit in edits.items():
            was = earlier.get(position)
            if was != edit and position < len(cost.blocks):
                before = count(jsonio.from_utf8(was.text)) if was else cost.blocks[position]
                saved = before - count(jsonio.from_utf8(edit.text))
                block = history.entries[index].message.blocks[position]
                is_users = block.origin is Origin.USER and block.kind is Kind.TEXT
                reference = block_reference(history.ids[index], position)
                yield Change(edit.loss, index, 1, saved, reference, is_users)


def _reasoning(viewer: Viewer, old: Plan, new: Plan) -> Iterator[Change]:
    entries = viewer.history.entries
    for index in range(max(old.reasoning_from, new.hidden), min(new.reasoning_from, len(entries))):
        message = entries[index].message
        thoughts = [at for at, block in enumerate(message.blocks) if block.kind is Kind.REASONING]
        if thoughts:
            (cost,) = viewer.counter.messages([message])
            saved = sum(cost.blocks[position] for position in thoughts)
            reference = block_reference(viewer.history.ids[index], thoughts[0])
            yield Change(Loss.REASONING_REMOVED, index, 1, saved, reference)
