"""Decides what a turn should recall, if anything."""

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from ctxd.fitting.goal import Goal
from ctxd.fitting.history import History
from ctxd.fitting.plan import Plan
from ctxd.fitting.recalling import Offer, Quote
from ctxd.fitting.step_reader import StepReader
from ctxd.fitting.viewer import Viewer
from ctxd.offload.recall.concerns import Concern, models_concern, users_concern
from ctxd.offload.recall.files import Changes, file_quotes, is_in_view
from ctxd.offload.recall.history_index import Found, HistoryIndex
from ctxd.offload.recall.passages import passage_quotes
from ctxd.offload.recall.ranking import first_term

# Shares of the budget: for one note, and for all those that no question has asked for.
_SHARE, _UNASKED_SHARE = 0.1, 0.15
# A small budget gives this much, up to a larger share.
_USEFUL_TOKENS, _LARGEST_SHARE = 900, 0.15
_MOST_TOKENS, _MOST_PASSAGE_TOKENS = 10_000, 3000
_FEWEST_TOKENS = 100


class _Bar(NamedTuple):
    """How well passages must match."""

    # The best one's strength: at the least, and as a share of the best that the window shows.
    least: float
    of_shown: float
    # The others' strength as a share of its own, and how many there may be.
    of_best: float
    passages: int


_FEW_PASSAGES = 4
# A question wants an answer from wherever it is, though amid tool calls it is mostly about the work
# at hand. A remark only touches on things.
_IN_CHAT = _Bar(0.25, 0.25, 0.25, 40)
_AT_WORK = _Bar(0.3, 0.75, 0.6, 6)
_FOR_A_REMARK = _Bar(0.7, 1, 0.7, _FEW_PASSAGES)
# A weaker match may be one word by chance. A stronger one says no more about the others.
_SURE_STRENGTH, _FULL_STRENGTH = 0.45, 1.2
_CANDIDATES = 40
# Outputs are long and many, so they match by chance more often than what was said.
_OUTPUT_WEIGHT = 0.7
# A cut drops the notes of recall, so the user's message counts again if it is this recent.
_STEPS_AFTER_CUT = 3
# A name in the model's own text is not worth indexing more entries than this.
_MOST_BACKLOG = 1000


class Recaller:
    """It keeps an index of one conversation, and none of its text."""

    def __init__(self) -> None:
        self.index = HistoryIndex()
        self._changes = Changes()
        # Files of which the window lacks nothing, or has something, until the next cut or rewind.
        self._complete: set[str] = set()
        self._in_view: set[str] = set()
        self._complete_since: tuple[object, int, bytes] = (None, 0, b"")

    @property
    def held_bytes(self) -> int:
        return self.index.held_bytes

    def offer(self, viewer: Viewer, plan: Plan, goal: Goal) -> Offer | None:
        history, reader = viewer.history, viewer.reader(goal.policy.file_tools)
        users = users_concern(history, _STEPS_AFTER_CUT if plan.length == len(history) else 1)
        share = max(_SHARE * goal.budget, min(_USEFUL_TOKENS, _LARGEST_SHARE * goal.budget))
        tokens, is_asked = min(int(share), _MOST_TOKENS), bool(users and users.questions)
        if not is_asked:
            spent = sum(viewer.note(note.text).tokens for note in plan.notes if note.recalled)
            # Filling the room that is left would bring a cut, which drops the note again.
            room = goal.allowance - viewer.view(plan).tokens
            tokens = min(tokens, int(_UNASKED_SHARE * goal.budget) - spent, room // 3)
            if tokens < _FEWEST_TOKENS:
                return None
        if not any(concern := users or models_concern(reader)):
            return None
        passages = self._passages(viewer, plan, reader, concern)
        files = self._files(reader, plan, concern)
        if not files:
            tokens = min(tokens, _MOST_PASSAGE_TOKENS)
        quotes = [*passages[:_FEW_PASSAGES], *files, *passages[_FEW_PASSAGES:]]
        return Offer(quotes, tokens, is_urgent=is_asked and bool(passages)) if quotes else None

    def answer(self, viewer: Viewer, goal: Goal, plan: Plan) -> Offer | None:
        """An offer for a question only. Nothing else is worth an index that is used once."""
        users = users_concern(viewer.history, 1)
        return self.offer(viewer, plan, goal) if users and users.questions else None

    def _passages(
        self, viewer: Viewer, plan: Plan, reader: StepReader, concern: Concern
    ) -> list[Quote]:
        history = viewer.history
        if not concern.words:
            found = self._about(history, _unknown(viewer, plan, concern.identifiers))
        elif not concern.questions:
            found = self._matching(history, plan, concern.query, _FOR_A_REMARK)
        else:
            is_chat = not viewer.view(plan).total("tool_output")
            found = self._matching(history, plan, concern.query, _IN_CHAT if is_chat else _AT_WORK)
        return list(passage_quotes(reader, (each.passage for each in found), self._changes))

    def _matching(
        self, history: History, plan: Plan, query: Mapping[str, int], bar: _Bar
    ) -> list[Found]:
        """The passages that have left the window and are good enough, the best first."""
        found = self.index.search(history, query, _CANDIDATES) if query else []
        gone, rivals = [], [0.0]
        for passage, strength in found:
            strength *= 1 if passage.is_speech else _OUTPUT_WEIGHT
            if plan.hides(passage.index, history) or passage.position in plan.edits.get(
                passage.index, ()
            ):
                gone.append(Found(passage, strength))
            else:
                rivals.append(strength)
        gone.sort(key=lambda each: -each.strength)
        best = min(gone[0].strength, _FULL_STRENGTH) if gone else 0
        if best < max(bar.least, bar.of_shown * min(max(rivals), _FULL_STRENGTH)):
            return []
        most = bar.passages if max(best, *rivals) >= _SURE_STRENGTH else _FEW_PASSAGES
        return [each for each in gone if each.strength >= bar.of_best * best][:most]

    def _about(self, history: History, identifiers: list[str]) -> list[Found]:
        """The passages that say most about some identifiers."""
        if not identifiers or self.index.backlog(history) > _MOST_BACKLOG:
            return []
        query = dict.fromkeys(map(first_term, identifiers), 1)
        found = self.index.search(history, query, _CANDIDATES, neighbours=False)
        newest = history.starts[history.newest_answered]
        return [each for each in found if each.passage.index < newest][:_FEW_PASSAGES]

    def _files(self, reader: StepReader, plan: Plan, concern: Concern) -> list[Quote]:
        history, (edits, length, head) = reader.history, self._complete_since
        if edits != (plan.length, plan.hidden, len(plan.edits)) or not history.has(length, head):
            self._complete, self._in_view = set(), set()
        self._complete_since = (
            (plan.length, plan.hidden, len(plan.edits)),
            len(history) - 1,
            history.head,
        )
        new = set(concern.mentioned) - self._in_view - self._complete
        self._in_view.update(name for name in new if is_in_view(reader, plan, name))
        names = concern.files + [name for name in concern.mentioned if name not in self._in_view]
        found = {n: file_quotes(reader, plan, n) for n in names if n not in self._complete}
        self._complete.update(name for name, quotes in found.items() if not quotes)
        return list(chain.from_iterable(found.values()))


def _unknown(viewer: Viewer, plan: Plan, identifiers: list[str]) -> list[str]:
    """Those that the window has only in the newest step's own text, a stub or the record."""
    wanted = [name.encode() for name in identifiers]
    history = viewer.history
    newest, edits = history.starts[history.newest_answered], plan.edits
    record = viewer.note(plan.record).items[0] if plan.record else None
    for item in reversed(viewer.view(plan).items if wanted else ()):
        is_own = item.source >= newest and item.entry.message.from_model
        if not (is_own or item is record or item.source in edits):
            wanted = [name for name in wanted if name not in item.entry.raw]
            if not wanted:
                break
    return [name.decode() for name in wanted]
