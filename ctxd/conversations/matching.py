"""Finds where a request's history stands in the conversation's tree.

The host may have appended, rewound, edited, or sent back a fitted body as its history. Only entries
whose bytes are new get parsed.
"""

from collections.abc import Sequence
from itertools import compress, count, dropwhile, islice, takewhile
from operator import ne

from msgspec import Struct, msgpack

from ctxd.conversations import gaps
from ctxd.conversations.loading import branch
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import PIN_HEADING, State, Turn
from ctxd.fitting.recalling import HEADING as RECALL_HEADING
from ctxd.fitting.references import RECORD_OPENING, record_reference
from ctxd.fitting.view import View
from ctxd.messages.alternation import before_joined
from ctxd.messages.entries import digest, lasting, read_entry
from ctxd.messages.layout import respelled
from ctxd.messages.model import Entry, Kind
from ctxd.messages.request import Request
from ctxd.store import conversations as stored
from ctxd.store import nodes

_MOST_GAPS_TRIED = 200


class Match(Struct, frozen=True):
    """The new history is the first `kept` entries of the old one, then `entries`."""

    kept: int
    entries: list[Entry]
    # Kept entries that the host now spells differently.
    swaps: dict[int, Entry]
    # Whether the request's history is the new history, entry for entry.
    is_whole: bool = False
    # Whether it was a fitted one, or has a gap, so that its indexes are not the history's.
    is_echo: bool = False
    # The host's bytes for entries that ctxd had written, by their identity and source.
    echoes: dict[tuple[bytes, int], bytes] = {}
    # The kept entries that the request itself leaves out.
    gap: range = range(0)


def match_appended(snapshot: Snapshot, entries: list[Entry]) -> Match:
    return Match(len(snapshot.history), entries, _unmarked(snapshot))


def match_whole(
    snapshot: Snapshot, request: Request, unmasked: Request, last: View | None
) -> Match:
    history = snapshot.history
    agreed, swaps = _agreement(snapshot, request, history.raws, history.entries)
    if agreed == len(request.history) or not snapshot.key:
        return Match(agreed, request.entries(agreed), swaps, is_whole=True)
    # After an erasure or an unpinning, the stored plan no longer gives the view that was sent.
    turn = snapshot.last
    was_sent = turn and last and (last is turn.view or last.id == turn.turn.view_id)
    if not was_sent and (earlier := _from_earlier_view(snapshot, agreed, request, unmasked)):
        return earlier
    partly = None
    may_be_view = last and agreed < len(last.items) and last.agreement_with(history) == agreed
    if last and may_be_view:
        sent = [item.entry for item in last.items]
        echoed, swapped = _agreement(snapshot, request, [entry.raw for entry in sent], sent)
        if echoed > agreed:
            partly = _from_view(snapshot, request, last, echoed, swapped)
            if echoed == len(last.items):
                return partly
    if not partly and (shortened := _across_gap(snapshot, request, agreed, swaps)):
        return shortened
    new = request.entries(agreed)
    departs = agreed < len(history) or new[0].identity in snapshot.properties.redactions
    earlier = None
    if was_sent and departs:
        earlier = _from_earlier_view(snapshot, agreed, request, unmasked)
    earlier = earlier or partly or _from_record(snapshot, agreed, new)
    return earlier or Match(agreed, new, swaps, is_whole=True)


def _agreement(
    snapshot: Snapshot,
    request: Request,
    raws: list[bytes],
    known: Sequence[Entry],
    gap: range = range(0),
) -> tuple[int, dict[int, Entry]]:
    """Up to which known entry the request agrees, and those that it spells differently.

    With a gap, only what follows it is compared.
    """
    history = snapshot.history
    swaps: dict[int, Entry] = {}
    sent, own = (request.history[gap.start :], raws[gap.stop :]) if gap else (request.history, raws)
    for index in compress(count(gap.stop), map(ne, sent, own)):
        position = index - len(gap)
        raw = request.history[position]
        if raws is history.raws and history.is_spelled(index, raw):
            continue
        entry = read_entry(request.dialect, raw, position + len(request.frame.leading))
        if not _is_same(snapshot, known[index], entry, history.step_of(index)):
            return index, swaps
        if not known[index].redacted:
            swaps[index] = respelled(known[index], entry)
    return min(len(request.history) + len(gap), len(known)), swaps


def _across_gap(
    snapshot: Snapshot, request: Request, agreed: int, swaps: dict[int, Entry]
) -> Match | None:
    """The request goes on with the history's later entries, as far as their end."""
    history = snapshot.history
    if agreed >= len(history) or history.step_of(agreed) > gaps.LAST_KEPT_STEP:
        return None
    # The first entry after the gap may have got a cache marker.
    stops = (
        index - offset
        for offset, raw in enumerate(request.history[agreed : agreed + 2])
        for index in range(agreed + offset + 1, len(history) - 2)
        if history.is_spelled(index, raw)
    )
    for stop in islice(stops, _MOST_GAPS_TRIED):
        gap = range(agreed, stop)
        kept, later = _agreement(snapshot, request, history.raws, history.entries, gap)
        # Hosts drop a one-turn reminder from the last entry.
        if kept >= len(history) - 1 and gaps.can_bridge(history, snapshot.plan, gap):
            stale = {index: entry for index, entry in _unmarked(snapshot).items() if index in gap}
            new = request.entries(kept - len(gap))
            return Match(kept, new, swaps | stale | later, is_echo=True, gap=gap)
    return None


def _is_same(snapshot: Snapshot, known: Entry, entry: Entry, step: int) -> bool:
    if known.identity in (entry.identity, snapshot.tombstones.identity_of(entry)):
        return True
    if known.redacted:
        return snapshot.tombstones.unless_erased(entry, step).raw == known.raw
    # An earlier ctxd may have stored it under another identity, or a text in it was erased.
    return read_entry(snapshot.history.dialect, known.raw).identity == entry.identity


def _from_view(
    snapshot: Snapshot, request: Request, view: View, echoed: int, swapped: dict[int, Entry]
) -> Match:
    """The request opens with the first entries of the last view."""
    swaps, echoes, kept = _unmarked(snapshot), {}, snapshot.plan.hidden
    for index, item in enumerate(view.items[:echoed]):
        entry = swapped.get(index, item.entry)
        kept = max(kept, item.source + 1)
        if item.intact:
            swaps[item.source] = entry
        elif b'"ctxd"' not in entry.raw and not any(b.ephemeral for b in entry.message.blocks):
            echoes[entry.identity, item.source] = entry.raw
    entries = snapshot.history.entries
    kept = len(entries) if echoed == len(view.items) else kept
    swaps = {i: entry for i, entry in swaps.items() if i < kept and entry is not entries[i]}
    return Match(kept, request.entries(echoed), swaps, is_echo=True, echoes=echoes)


def _from_earlier_view(
    snapshot: Snapshot, agreed: int, request: Request, unmasked: Request
) -> Match | None:
    """A view is known by its entries as they were sent, which may be before an erasure."""
    with snapshot.database.reading() as connection:
        revisions = stored.views_departing_at(connection, snapshot.key, agreed)
        turns = [(msgpack.decode(each.detail, type=Turn), each) for each in revisions]
        sent = snapshot.history.entries[:agreed] + unmasked.entries(agreed) if turns else []
        identities = list(map(snapshot.tombstones.identity_of, sent))
        for turn, revision in sorted(turns, key=lambda pair: (pair[0].view_length, pair[1]))[::-1]:
            length = turn.view_length
            if agreed < length <= len(identities) and digest(*identities[:length]) == turn.view_id:
                state = msgpack.decode(revision.state, type=State)
                earlier = branch(connection, snapshot, state.head, state.length)
                kept = earlier.shared_with(snapshot.history)
                swaps = {i: entry for i, entry in _unmarked(snapshot).items() if i < kept}
                entries = earlier.entries[kept:] + request.entries(length)
                return Match(kept, entries, swaps, is_echo=True)
    return None


def _from_record(snapshot: Snapshot, agreed: int, new: list[Entry]) -> Match | None:
    """A fitted body that was edited or rewound: its record gives way to what it stood for."""
    opening = takewhile(
        lambda message: message.compacts or not message.from_model, (e.message for e in new)
    )
    records = (
        (index, record_reference(block.text))
        for index, message in enumerate(opening)
        for block in message.blocks
        if block.kind is Kind.TEXT
    )
    at, reference = next((pair for pair in records if pair[1]), (0, None))
    if not reference or agreed > snapshot.history.span(0).stop:
        return None
    with snapshot.database.reading() as connection:
        last = nodes.find(connection, snapshot.key, reference.node)
        if not last:
            return None
        originals = branch(connection, snapshot, last.id, last.position + 1).entries
    hidden = list(dropwhile(lambda entry: not entry.message.from_model, originals))
    known = {entry.identity for entry in hidden}
    task = _without_notes(snapshot, new[: at + 1], PIN_HEADING, RECORD_OPENING)
    rest = _without_notes(snapshot, new[at + 1 :], PIN_HEADING, RECALL_HEADING)
    # The provider's summary, if it is from a hidden step, stands before the record.
    if task and task[-1].message.compacts and any(entry.message.compacts for entry in hidden):
        task.pop()
    # Spared entries stand between the record and the first step that was not hidden.
    resumes = (i for i, e in enumerate(rest) if e.message.from_model and e.identity not in known)
    first = next(resumes, None)
    rest = [e for e in rest if e.identity not in known] if first is None else rest[first:]
    entries = task + hidden + rest
    swaps = {index: entry for index, entry in _unmarked(snapshot).items() if index < agreed}
    return Match(agreed, entries, swaps, is_echo=True)


def _without_notes(snapshot: Snapshot, entries: list[Entry], *openings: str) -> list[Entry]:
    dialect = snapshot.history.dialect
    return [own for entry in entries if (own := before_joined(dialect, entry, openings))]


def _unmarked(snapshot: Snapshot) -> dict[int, Entry]:
    """Markers in entries that the host has not sent again are stale, and providers allow few."""
    history = snapshot.history
    stale = {i: lasting(history.dialect, history.entries[i]) for i in history.marked}
    return {index: entry for index, entry in stale.items() if entry is not history.entries[index]}
