"""Finds a phrase in a conversation, and tells for each hit whether the model sees it."""

import re
from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from msgspec import Struct, msgpack
from msgspec.structs import replace

from ctxd.conversations.inspection import Inspected, Inspector, plain, planned_loss
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event
from ctxd.errors import InvalidArgument
from ctxd.fitting.plan import Loss, Plan
from ctxd.messages import jsonio
from ctxd.offload.library import Library
from ctxd.offload.search import MAX_RESULTS, Search
from ctxd.pacing import paced
from ctxd.store import artifacts, plans
from ctxd.store import conversations as stored
from ctxd.tracing.moments import Moment, moments

# As a pattern, it is still within the limit of a search of saved output.
MAX_PHRASE = 300
MOST_COUNTED = 100_000
_SPECIAL = re.compile(r"[][\\.+*?(){}|^$]")
_SHOWN = 80
# A copy counts as this hit, and not as the same phrase said elsewhere, if it has the line around
# it. A preview or a quote may be cut off, so there this much on one side will do.
_TELLING = 24


class Sight(StrEnum):
    IN_PLACE = "in_place"
    PREVIEW = "preview"
    QUOTED = "quoted"
    RECALLED = "recalled"
    NOTED = "noted"
    GONE = "gone"


class Hit(Struct, frozen=True):
    message: Inspected
    block: int
    start: int
    end: int
    before: str
    text: str
    after: str
    sight: Sight
    left: Moment | None
    loss: Loss | None


class Trace(NamedTuple):
    hits: list[Hit]
    total: int
    seen: bool


class SavedOutput(NamedTuple):
    id: str
    description: str
    after_turn: int


class _Found(NamedTuple):
    # An index into the history, or a message that is not in it.
    message: int | Inspected
    block: int
    match: re.Match[str]


def trace(snapshot: Snapshot, phrase: str, offset: int, limit: int) -> Trace:
    if not phrase.strip() or len(phrase) > MAX_PHRASE:
        problem = f"A phrase must have 1 to {MAX_PHRASE:,} characters besides white space."
        raise InvalidArgument("INVALID_PHRASE", problem, limit=MAX_PHRASE)
    if not snapshot.properties.setup:
        return Trace([], 0, seen=False)
    pattern = re.compile(r"\s+".join(map(re.escape, phrase.split())), re.IGNORECASE)
    inspector = Inspector(snapshot)
    found = list(islice(_matches(snapshot, inspector, pattern), MOST_COUNTED))
    page = found[offset : offset + limit]
    notes = _notes(snapshot, inspector)
    hits = [_hit(inspector, each, notes) for each in page]
    cut = {
        number: (each.message, hit)
        for number, (each, hit) in enumerate(zip(page, hits, strict=True))
        if isinstance(each.message, int) and hit.loss
    }
    for number, (left, loss) in _departures(snapshot, cut).items():
        hits[number] = replace(hits[number], left=left, loss=loss)
    read = [item.entry for item, _ in inspector.sent if not inspector.is_skipped(item.source)]
    blocks = (b for entry in (inspector.system().entry, *read) for b in entry.message.blocks)
    return Trace(hits, len(found), any(pattern.search(block.text) for block in blocks))


def in_saved_output(library: Library, key: int, phrase: str) -> tuple[Search, list[SavedOutput]]:
    """Line by line, since saved output may be far larger than memory."""
    pattern = r"\s+".join(_SPECIAL.sub(r"\\\g<0>", word) for word in phrase.split())
    search = Search(pattern, MAX_RESULTS, 0, case_sensitive=False)
    with library.database.reading() as connection:
        saved = artifacts.listed(connection, key)
        turns = stored.revisions_of(connection, key, Event.TURN) if saved else []
    search.run(library.stored(each) for each in saved if each.blob)
    found = {match.id for match in search.matches}
    return search, [
        SavedOutput(each.id, each.description, sum(turn.created <= each.saved for turn in turns))
        for each in saved
        if each.id in found
    ]


def _matches(
    snapshot: Snapshot, inspector: Inspector, pattern: re.Pattern[str]
) -> Iterator[_Found]:
    def within(message: int | Inspected) -> Iterator[_Found]:
        entry = entries[message] if isinstance(message, int) else message.entry
        for position, block in enumerate(entry.message.blocks):
            yield from (_Found(message, position, each) for each in pattern.finditer(block.text))

    entries = snapshot.history.entries[:]
    yield from within(inspector.system())
    for index in paced(range(len(entries))):
        yield from within(index)
    for message in inspector.added():
        yield from within(message)


def _notes(snapshot: Snapshot, inspector: Inspector) -> list[tuple[Sight, str]]:
    """The texts of ctxd's own that are sent, the most telling first."""
    kinds = _planned_notes(snapshot.plan)
    texts = (block.text for each in inspector.added() for block in each.entry.message.blocks)
    notes = [(kinds.get(text, Sight.NOTED), plain(text)) for text in texts]
    return sorted(notes, key=lambda note: list(Sight).index(note[0]))


def _planned_notes(plan: Plan) -> dict[str, Sight]:
    """The record and the notes, each with how the model sees what it quotes."""
    notes = {n.text: Sight.RECALLED if n.recalled else Sight.NOTED for n in plan.notes}
    notes = {plan.record: Sight.QUOTED} | notes
    return {jsonio.from_utf8(text): sight for text, sight in notes.items()}


def _hit(inspector: Inspector, found: _Found, notes: list[tuple[Sight, str]]) -> Hit:
    message, position, match = found
    (start, end), text = match.span(), match.string
    before = text[max(0, start - _SHOWN) : start].rpartition("\n")[2]
    after = text[end : end + _SHOWN].partition("\n")[0]
    sight, loss = Sight.IN_PLACE, None
    if isinstance(index := message, int):
        if inspector.is_skipped(index):
            sight = _sight_of_copy(before, match[0], after, notes)
        elif position in (losses := inspector.losses(index)):
            # A repair may send a block's text in another form.
            own = Sight.PREVIEW if losses[position] else Sight.IN_PLACE
            sent = [(own, plain(each)) for each in inspector.texts_sent(index)]
            sight = _sight_of_copy(before, match[0], after, sent + notes)
            loss = losses[position]
    shown = inspector.original(message) if isinstance(message, int) else message
    return Hit(shown, position, start, end, before, match[0], after, sight, None, loss)


def _sight_of_copy(before: str, text: str, after: str, sent: list[tuple[Sight, str]]) -> Sight:
    line = plain(before + text + after)
    sides = [plain(before[-_TELLING:] + text)] * (len(before.strip()) >= _TELLING)
    sides += [plain(text + after[:_TELLING])] * (len(after.strip()) >= _TELLING)
    for sight, copy in sent:
        may_be_cut = sight in (Sight.PREVIEW, Sight.QUOTED)
        if line in copy or (may_be_cut and any(side in copy for side in sides)):
            return sight
    return Sight.GONE


def _departures(
    snapshot: Snapshot, hits: dict[int, tuple[int, Hit]]
) -> dict[int, tuple[Moment | None, Loss]]:
    """For each hit, given with its entry: the plan since which it is cut, and what that one did.

    A hit that is gone is dated by its last copy: in a preview, the record or a recalled passage.
    """
    if not hits:
        return {}
    since: dict[int, tuple[int, Loss]] = {}
    gone_since: dict[int, tuple[int, Loss]] = {}
    earlier_sights: dict[int, Sight] = {}
    with snapshot.database.reading() as connection:
        for header, data in plans.every(connection, snapshot.key):
            if header.id > snapshot.state.plan:
                break
            if header.reach and not snapshot.history.has(header.reach - 1, header.anchor):
                continue
            plan = msgpack.decode(data, type=Plan)
            notes = [(sight, plain(text)) for text, sight in _planned_notes(plan).items()]
            for number, (index, hit) in hits.items():
                if not (loss := planned_loss(snapshot, plan, index, hit.block)):
                    since.pop(number, None)
                    gone_since.pop(number, None)
                    earlier_sights.pop(number, None)
                    continue
                since.setdefault(number, (header.id, loss))
                copies = list(notes)
                if loss is not Loss.HIDDEN and (edit := plan.edits.get(index, {}).get(hit.block)):
                    copies.append((Sight.PREVIEW, plain(jsonio.from_utf8(edit.text))))
                sight = _sight_of_copy(hit.before, hit.text, hit.after, copies)
                if sight is hit.sight is Sight.GONE:
                    was_recalled = earlier_sights.get(number) is Sight.RECALLED
                    cause = Loss.RECALL_DROPPED if was_recalled else loss
                    gone_since.setdefault(number, (header.id, cause))
                else:
                    gone_since.pop(number, None)
                earlier_sights[number] = sight
        since |= gone_since
        named = moments(connection, snapshot.key, {id for id, _ in since.values()})
    return {number: (named.get(id), loss) for number, (id, loss) in since.items()}
