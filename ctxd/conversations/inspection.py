"""The history and the window side by side: what became of each message, and what it costs.

Each label comes from comparing a message with what is sent, and not from what the plan intends.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from ctxd.conversations.pins import message_index, pinned_entries
from ctxd.conversations.snapshot import Snapshot
from ctxd.errors import NotFound
from ctxd.fitting.plan import Loss, Plan
from ctxd.fitting.references import history_reference, message_reference
from ctxd.messages import jsonio
from ctxd.messages.entries import digest
from ctxd.messages.model import Block, Entry, Kind, Message, Role
from ctxd.messages.repair import ADDED, Item

_RECORD_KEY, SYSTEM_KEY = "record", "system"


class Standing(StrEnum):
    KEPT = "kept"
    PINNED = "pinned"
    RETURNING = "returning"
    STUBBED = "stubbed"
    ALTERED = "altered"
    DROPPED = "dropped"
    COMPACTED = "compacted"
    HIDDEN = "hidden"
    SUMMARISED = "summarised"
    REDACTED = "redacted"
    # Written by ctxd: a pin, a notice or a repair; and the record of hidden steps.
    ADDED = "added"
    RECORD = "record"


class Inspected(Struct, frozen=True):
    id: str
    key: str
    # In the host's request, or -1.
    index: int
    entry: Entry
    standing: Standing
    tokens: int
    tokens_in_window: int
    # The blocks that are not sent as written, each with the cut's part in that, if it has one.
    losses: dict[int, Loss | None] = {}
    # Whether it is hidden, and the record has all of the user's words in it.
    quoted: bool = False


def history_from(snapshot: Snapshot, offset: int) -> Iterator[Inspected]:
    return map(Inspector(snapshot).original, range(offset, len(snapshot.history)))


def window_from(snapshot: Snapshot, offset: int) -> Iterator[Inspected]:
    inspector = Inspector(snapshot)
    return (inspector.as_sent(item, tokens) for item, tokens in inspector.sent[offset:])


class Inspector:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._history, self._plan, self._viewer = snapshot.history, snapshot.plan, snapshot.viewer()
        self._pinned = set(pinned_entries(snapshot.history, snapshot.properties.pins).values())
        self._whole: dict[int, int] = {}
        self._losses: dict[int, dict[int, Loss | None]] = {}
        self.sent = snapshot.view().pieces()
        self._pieces: dict[int, list[tuple[Item, int]]] = defaultdict(list)
        for item, tokens in self.sent:
            self._pieces[item.source].append((item, tokens))

    def original(self, index: int) -> Inspected:
        id, entry = message_reference(self._history.ids[index]), self._history.entries[index]
        standing = self._standing(index, entry)
        return Inspected(
            id,
            id,
            index + len(self._viewer.frame.leading),
            entry,
            standing,
            self._whole_tokens(index),
            sum(tokens for _, tokens in self._pieces[index]),
            self.losses(index),
            standing in (Standing.HIDDEN, Standing.SUMMARISED) and self._is_quoted(entry),
        )

    def as_sent(self, item: Item, tokens: int) -> Inspected:
        if item.source != ADDED:
            return replace(self.original(item.source), entry=item.entry, tokens_in_window=tokens)
        plan, entry = self._plan, item.entry
        if plan.record and entry.raw == self._viewer.note(plan.record).items[0].entry.raw:
            id = history_reference(self._history.ids[plan.hidden - 1])
            return Inspected(id, _RECORD_KEY, -1, entry, Standing.RECORD, tokens, tokens)
        key = f"n{digest(entry.raw).hex()[:12]}"
        return Inspected("", key, -1, entry, Standing.ADDED, tokens, tokens)

    def system(self) -> Inspected:
        """The system prompt, as one message."""
        blocks = tuple(block for each in self._viewer.frame.system for block in each.blocks)
        entry, tokens = (
            Entry(b"", Message(Role.SYSTEM, blocks), b""),
            self._viewer.counter.frame_cost,
        )
        return Inspected("", SYSTEM_KEY, -1, entry, Standing.KEPT, tokens.system, tokens.system)

    def added(self) -> list[Inspected]:
        return [self.as_sent(*piece) for piece in self._pieces[ADDED]]

    def find(self, key: str) -> tuple[Inspected, list[Inspected]]:
        """A message as written; and as sent, if that differs."""
        if key.startswith("m"):
            index = message_index(self._snapshot, key)
            pieces = self._pieces[index] if self.losses(index) else []
            return self.original(index), [self.as_sent(*piece) for piece in pieces]
        if found := next((m for m in (self.system(), *self.added()) if m.key == key), None):
            return found, []
        raise NotFound("MESSAGE_NOT_FOUND", "The window no longer has this message.")

    def texts_sent(self, index: int) -> list[str]:
        return [b.text for item, _ in self._pieces[index] for b in item.entry.message.blocks]

    def is_skipped(self, index: int) -> bool:
        """Whether the provider reads its own summary in the place of an entry that is sent."""
        pieces = self._pieces[index]
        return index < self._history.unread and bool(pieces) and not any(t for _, t in pieces)

    def losses(self, index: int) -> dict[int, Loss | None]:
        if index not in self._losses:
            self._compare(self._history.span(self._history.step_of(index)))
        return self._losses[index]

    def _compare(self, step: range) -> None:
        """A repair may move a block to another message of its step, so what is left is shared."""
        left: Counter[object] = Counter()
        missing: list[tuple[int, int, Block]] = []
        for index in step:
            self._losses[index] = {}
            pieces = self._pieces[index]
            own = Counter(_content(b) for item, _ in pieces for b in item.entry.message.blocks)
            for position, block in enumerate(self._history.entries[index].message.blocks):
                if own[content := _content(block)] > 0:
                    own[content] -= 1
                else:
                    missing.append((index, position, block))
            left += own
        for index, position, block in missing:
            loss = planned_loss(self._snapshot, self._plan, index, position)
            if left[content := _content(block)] > 0 and not loss:
                left[content] -= 1
            else:
                self._losses[index][position] = loss

    def _whole_tokens(self, index: int) -> int:
        """A message is counted with its step, since a result's framing depends on the calls."""
        if index not in self._whole:
            span = self._history.span(self._history.step_of(index))
            costs = self._viewer.counter.messages([self._history.entries[i].message for i in span])
            self._whole.update((i, cost.tokens) for i, cost in zip(span, costs, strict=True))
        return self._whole[index]

    def _standing(self, index: int, entry: Entry) -> Standing:
        plan, losses = self._plan, self.losses(index)
        if entry.redacted:
            return Standing.REDACTED
        if self.is_skipped(index):
            return Standing.COMPACTED
        is_sent = bool(self._pieces[index]) or len(losses) < len(entry.message.blocks)
        if is_sent and not losses:
            return Standing.PINNED if index in self._pinned else Standing.KEPT
        if index in self._pinned and self._is_cut(index):
            return Standing.RETURNING
        if is_sent:
            is_stubbed = losses.keys() & plan.edits.get(index, {}).keys()
            return Standing.STUBBED if is_stubbed else Standing.ALTERED
        if not (plan.record and plan.hides(index, self._history)):
            return Standing.DROPPED
        is_summarised = plan.summary and index < plan.summary.before
        return Standing.SUMMARISED if is_summarised else Standing.HIDDEN

    def _is_cut(self, index: int) -> bool:
        plan = self._plan
        return index in plan.edits or (
            plan.hides(index, self._history) and index not in plan.spared
        )

    def _is_quoted(self, entry: Entry) -> bool:
        words = [plain(block.words) for block in entry.message.blocks if block.words.strip()]
        return bool(words) and all(f" {each} " in self._record for each in words)

    @cached_property
    def _record(self) -> str:
        return f" {plain(jsonio.from_utf8(self._plan.record))} "


def planned_loss(snapshot: Snapshot, plan: Plan, index: int, position: int) -> Loss | None:
    """What a plan does to a block."""
    history = snapshot.history
    kind = history.entries[index].message.blocks[position].kind
    if plan.hides(index, history) and (index not in plan.spared or kind is Kind.TOOL_RESULT):
        return Loss.HIDDEN
    if edit := plan.edits.get(index, {}).get(position):
        return edit.loss
    is_old = history.starts[history.step_of(index)] < plan.reasoning_from
    return Loss.REASONING_REMOVED if kind is Kind.REASONING and is_old else None


def plain(text: str) -> str:
    """With each run of white space as one space."""
    return " ".join(text.split())


def _content(block: Block) -> object:
    return block.kind, block.text, block.media, tuple(map(_content, block.attachments))
