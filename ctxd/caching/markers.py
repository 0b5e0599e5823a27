"""Places cache markers in a request on its way out. Nothing that is stored ever has them.

The rules:
- The host's markers stay, unless there are more than the provider takes.
- ctxd's take the slots that are left, in this order: the end of the request; the end of the last
  one, if the provider would not look back so far; the start of reasoning that the next turn drops;
  the end of the task, which no cut touches; the end of the frame, which other conversations share.
- No marker lives longer than one before it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from ctxd.caching.prefix import SYSTEM, TOOLS, prompt_length, system_tokens
from ctxd.fitting.history import History
from ctxd.fitting.view import View
from ctxd.messages import jsonio
from ctxd.messages.dialects.parts import Marker, locate, peek
from ctxd.messages.frame import Frame
from ctxd.messages.model import Json, Role
from ctxd.messages.repair import Item
from ctxd.models.caches import CacheRules

# How far from a place ctxd looks for an entry that can take a marker.
_REACH = 4
_MOST_REMEMBERED = 16
_TAG_BYTES = 8


class Mark(NamedTuple):
    # TOOLS, SYSTEM, or an index among the frame's leading entries and then the view's items.
    place: int
    # The tokens up to it, and the seconds for which it keeps them.
    tokens: int
    lifetime: int


class Wish(Struct, frozen=True):
    """What ctxd's own markers should do."""

    lifetime: int = 0
    # The place at which the cache can be read, if there is one.
    resume: int | None = None
    # The place from which the host changes every request, so that caching it only costs.
    unstable: int | None = None


class Marking(Struct, frozen=True):
    # Every marker that the request leaves with, in order.
    marks: Sequence[Mark] = ()
    # JSON to send in the place of entries, by their place, and of the frame's fields.
    entries: Mapping[int, bytes] = {}
    fields: Mapping[str, bytes] = {}
    own: tuple[bytes, ...] = ()
    placed: int = 0
    # The places of the host's markers that were too many.
    surplus: Sequence[int] = ()


class Markable:
    """A frame's side of marking, which is worked out once for all the turns that share it."""

    def __init__(self, frame: Frame, rules: CacheRules) -> None:
        self.frame, self.rules, dialect = frame, rules, frame.dialect
        self._fields: Json = {}
        if paths := dialect.marked_fields:
            self._fields = {p[0]: frame.fields[p[0]] for p in paths if frame.fields.get(p[0])}
        # By place: for each of its markers, the system prompt's characters up to it, and its ttl.
        self.found: dict[int, list[tuple[int, str]]] = {}
        # By place: those characters up to its end.
        self.ends: dict[int, int] = {}
        characters = 0
        for place in (TOOLS, SYSTEM, *range(len(frame.leading))):
            if not (opened := self._opened(place)):
                continue
            holder = opened[0]
            lengths = [prompt_length(peek(part, "text", str)) for part in dialect.parts(holder)]
            for parts, ttl in dialect.markers_in(holder):
                self.found.setdefault(place, []).append((characters + sum(lengths[:parts]), ttl))
            self.ends[place] = characters = characters + sum(lengths)
        self._written: dict[tuple[int, int, Marker | None], tuple[str, bytes] | None] = {}

    def written(self, place: int, drop: int, marker: Marker | None) -> tuple[str, bytes] | None:
        """A field's name, or none for a leading entry, and its JSON. None: it takes no marker."""
        key = (place, drop, marker)
        if key not in self._written:
            self._written[key] = self._write(place, drop, marker)
        return self._written[key]

    def _write(self, place: int, drop: int, marker: Marker | None) -> tuple[str, bytes] | None:
        dialect, opened = self.frame.dialect, self._opened(place)
        if not opened:
            return None
        holder, fields = opened
        dialect.unmark(holder, drop)
        if marker and not dialect.mark(holder, marker):
            return None
        name, value = "", holder
        if place < 0:
            path = dialect.marked_fields[place - TOOLS]
            locate(fields, path[:-1])[path[-1]] = holder[dialect.content_key]
            name, value = path[0], fields[path[0]]
        return name, jsonio.well_formed_json(jsonio.dumps(value))

    def _opened(self, place: int) -> tuple[Json, Json] | None:
        """A copy of what stands at a place, as an entry; and the fields that it is part of."""
        dialect = self.frame.dialect
        if place >= 0:
            entry = jsonio.loads(self.frame.leading[place].raw)
            if not dialect.is_typed:
                dialect.strip_annotations(entry)
            return entry, {}
        path = dialect.marked_fields[place - TOOLS] if self._fields else ("",)
        if path[0] not in self._fields:
            return None
        fields = jsonio.copied({path[0]: self._fields[path[0]]})
        dialect.mend_frame(fields)
        parts = locate(fields, path[:-1]).get(path[-1])
        is_usable = isinstance(parts, str | list) and parts
        return ({dialect.content_key: parts}, fields) if is_usable else None


def marking(
    markable: Markable,
    history: History,
    view: View,
    wish: Wish | None,
    own: Set[bytes],
    spellings: Mapping[int, bytes],
) -> Marking:
    """Without a wish, ctxd places none.

    `own` has the tags of its earlier markers, which are not the host's if they come back.
    `spellings` are other bytes for items, by their index.
    """
    wish = wish if markable.rules.markers else None
    if not (wish or history.marked or spellings or markable.found):
        return Marking()
    return _Draft(markable, history, view, spellings).finished(wish, own)


def presumed_own(markable: Markable, history: History, view: View) -> Sequence[bytes]:
    """With no memory: the marker that may move, if all stand as ctxd left them a step ago."""
    draft, first = _Draft(markable, history, view, {}), len(view.frame.leading)
    head, places = draft.end_of_task, [mark.place for mark in draft.marks]
    usual = [*sorted(markable.ends)[-1:], head]
    if len(places) != markable.rules.slots or places[: len(usual)] != usual or not view.items:
        return ()
    newest = view.items[places[-1] - first].source
    is_a_step_ago = newest >= 0 and history.step_of(newest) == history.newest_step - 1
    return draft.tags(draft.marks[len(usual)]) if is_a_step_ago else ()


def marked_again(
    markable: Markable, history: History, view: View, markers: Sequence[tuple[int, int]]
) -> Marking:
    """For a past request: a marker with its lifetime at the end of each place that lacks one."""
    return _Draft(markable, history, view, {}).restored(markers)


def is_in_reach(rules: CacheRules, view: View, start: int, place: int) -> bool:
    """Whether a marker at `place` finds a prefix that ends at `start`."""
    if not rules.look_back or place < start:
        return place >= start
    first = len(view.frame.leading)
    between = view.items[max(0, start + 1 - first) : max(0, place + 1 - first)][: rules.look_back]
    return sum(len(item.entry.message.blocks) for item in between) < rules.look_back


class _Draft:
    def __init__(
        self, markable: Markable, history: History, view: View, spellings: Mapping[int, bytes]
    ) -> None:
        self._ids, self._task = history.ids, history.span(0).stop
        self._markable, self._view, self._spellings = markable, view, spellings
        self._rules, self._dialect = markable.rules, view.frame.dialect
        self._first = len(view.frame.leading)
        self._end = self._first + len(view.items) - 1
        # By place: how many of its markers go.
        self._dropped: dict[int, int] = {}
        self._entries: dict[int, bytes] = {}
        self._fields: dict[str, bytes] = {}
        self._rewritten: set[int] = set()
        items = view.items if history.marked else ()
        marked = {index for index, item in enumerate(items) if item.entry.marked}
        self.marks = list(self._found(sorted(marked | spellings.keys())))

    def finished(self, wish: Wish | None, own: Set[bytes]) -> Marking:
        echoed = self._take_back(own)
        surplus = self._drop_surplus() if self._rules.refuses_surplus else []
        placed = self._place(wish) if wish else []
        for place in self._dropped.keys() - self._rewritten:
            self._write(place, None)
        tags = (tag for mark in placed + echoed[::-1] for tag in self.tags(mark))
        kept = tuple(dict.fromkeys(tags))[:_MOST_REMEMBERED]
        return Marking(sorted(self.marks), self._entries, self._fields, kept, len(placed), surplus)

    def restored(self, markers: Sequence[tuple[int, int]]) -> Marking:
        rules, present = self._rules, {mark.place for mark in self.marks}
        for place, lifetime in markers:
            if rules.markers and place not in present:
                self._write(place, rules.markers[-1 if lifetime > rules.lifetime else 0])
        return Marking([Mark(at, 0, lasts) for at, lasts in markers], self._entries, self._fields)

    def tags(self, mark: Mark) -> list[bytes]:
        """They name the history's entries, since a marker stays on an entry that a cut edits."""
        lifetime = b"%d" % mark.lifetime
        if mark.place < self._first:
            is_at_end = mark.tokens == self._tokens(mark.place)
            return [b"%d:%b" % (mark.place, lifetime)] * is_at_end
        item: Item = self._view.items[mark.place - self._first]
        pieces = item.pieces or (item,)
        names = (self._ids[p.source] if p.source >= 0 else p.entry.identity for p in pieces)
        return [name[:_TAG_BYTES] + lifetime for name in names]

    @cached_property
    def end_of_task(self) -> int:
        items = self._view.items
        end = 0 if items else -1
        for index, item in enumerate(items):
            source = (item.pieces or (item,))[0].source
            if source >= self._task or (index and item.entry.message.from_model):
                break
            end = index if source >= 0 else end
        return self._first + end

    def _found(self, marked: list[int]) -> Iterator[Mark]:
        view, lifetime_of = self._view, self._rules.lifetime_of
        for place, found in self._markable.found.items():
            for characters, ttl in found:
                yield Mark(place, self._frame_tokens(place, characters), lifetime_of(ttl))
        for index in marked:
            raw = self._raw(index)
            if self._dialect.marker_sign in raw or b"\\u00" in raw:
                for _, ttl in self._dialect.markers_in(jsonio.loads(raw)):
                    yield Mark(self._first + index, view.tokens_in(index + 1), lifetime_of(ttl))

    def _take_back(self, own: Set[bytes]) -> list[Mark]:
        """ctxd puts one marker in a place, so a place with more is the host's."""
        counts = Counter(mark.place for mark in self.marks)
        echoed = [m for m in self.marks if counts[m.place] == 1 and own & {*self.tags(m)}]
        self._dropped = {mark.place: 1 for mark in echoed}
        self.marks = [mark for mark in self.marks if mark.place not in self._dropped]
        return echoed

    def _drop_surplus(self) -> list[int]:
        """The oldest of the history go first, then the frame's. The newest of each stay longest."""
        count = len(self.marks) - self._rules.slots
        if count <= 0:
            return []
        framed = sum(mark.place < self._first for mark in self.marks)
        order = [*range(framed, len(self.marks) - 1), *range(framed)]
        going = set(order[:count])
        places = [self.marks[index].place for index in sorted(going)]
        self.marks = [mark for index, mark in enumerate(self.marks) if index not in going]
        for place in places:
            self._dropped[place] = self._dropped.get(place, 0) + 1
        return places

    def _place(self, wish: Wish) -> list[Mark]:
        placed = []
        for wanted in self._wanted(wish):
            if len(self.marks) >= self._rules.slots:
                break
            if wish.unstable is not None and wanted >= wish.unstable:
                continue
            lowest = max(wanted - _REACH, self._first - 1) if wanted >= self._first else wanted - 1
            for place in range(wanted, lowest, -1):
                if any(mark.place == place for mark in self.marks):
                    break
                marker = self._marker(place, wish.lifetime)
                if self._write(place, marker):
                    lifetime = self._rules.lifetime_of(marker.ttl)
                    self.marks.append(Mark(place, self._tokens(place), lifetime))
                    placed.append(self.marks[-1])
                    break
        return placed

    def _wanted(self, wish: Wish) -> Iterator[int]:
        rules, view, ends = self._rules, self._view, self._markable.ends
        end = self._end
        # A marker of the provider's own at the end has the request's lifetime.
        if not rules.end_lifetime or (wish.lifetime > rules.end_lifetime and not rules.look_back):
            yield end
        # OpenAI reads only at the markers that a request has.
        if wish.resume is not None and not (
            is_in_reach(rules, view, wish.resume, end) and (rules.look_back or rules.end_lifetime)
        ):
            yield wish.resume
        # The user's next turn changes all that follows this turn's first reasoning.
        if lapsing := view.first_lapsing():
            yield self._first + lapsing - 1
        yield self.end_of_task
        framed = [place for place in ends if wish.unstable is None or place < wish.unstable]
        if framed and not any(mark.place < self._first for mark in self.marks):
            yield framed[-1]
        # Should the host change its newest message, the prefix before that is still read.
        if wish.resume is not None and not rules.end_lifetime:
            yield wish.resume

    def _marker(self, place: int, lifetime: int) -> Marker:
        rules = self._rules
        if rules.look_back and rules.end_lifetime and place == self._end:
            # Claude refuses a marker on the last block that differs from the request's own.
            lifetime = rules.end_lifetime
        later = [mark.lifetime for mark in self.marks if mark.place > place]
        earlier = [mark.lifetime for mark in self.marks if mark.place < place]
        lifetime = min([max([lifetime, rules.end_lifetime, *later]), *earlier])
        return rules.markers[-1 if lifetime > rules.lifetime else 0]

    def _write(self, place: int, marker: Marker | None) -> bool:
        drop = self._dropped.get(place, 0)
        if place < self._first:
            if not (written := self._markable.written(place, drop, marker)):
                return False
            if written[0]:
                self._fields[written[0]] = written[1]
            else:
                self._entries[place] = written[1]
        else:
            index = place - self._first
            if marker and not self._may_mark(index):
                return False
            value = jsonio.loads(self._raw(index))
            self._dialect.unmark(value, drop)
            passed = _unlasting(self._view.items[index], self._task)
            if marker and not self._dialect.mark(value, marker, passed):
                return False
            self._entries[place] = jsonio.dumps(value)
        self._rewritten.add(place)
        return True

    def _may_mark(self, index: int) -> bool:
        items = self._view.items
        if items[index].entry.message.role not in (Role.USER, Role.TOOL):
            return False
        # The results of calls that the model's own code made are no part of the prompt.
        return not (index and any(call.parent_id for call in items[index - 1].entry.message.calls))

    def _raw(self, index: int) -> bytes:
        return self._spellings.get(index) or self._view.items[index].entry.raw

    def _tokens(self, place: int) -> int:
        if place < self._first:
            return self._frame_tokens(place, self._markable.ends[place])
        index = place - self._first
        is_task = place == self.end_of_task
        return (
            self._view.tokens_before_joined(index) if is_task else self._view.tokens_in(index + 1)
        )

    def _frame_tokens(self, place: int, characters: int) -> int:
        view = self._view
        return view.frame_cost.tools if place == TOOLS else system_tokens(view, characters)


def _unlasting(item: Item, task: int) -> set[int]:
    """The parts that a later request may lack: reminders, and a record joined to the task."""
    blocks = item.entry.message.blocks
    passing = [block for block in blocks if block.ephemeral]
    if item.pieces and 0 <= item.pieces[0].source < task:
        passing += blocks[sum(not b.ephemeral for b in item.pieces[0].entry.message.blocks) :]
    return {block.path[1] for block in passing if block.path[1:] and isinstance(block.path[1], int)}
