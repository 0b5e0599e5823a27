"""Shares out the room of a cut, which is the allowance less all that can never be cut."""

from statistics import median

from ctxd.fitting.choice import worth
from ctxd.fitting.draft import Draft

# The recent steps stay whole up to the first share, and a cut fills at most the second.
_RECENT, _HIGH_WATER = 0.75, 0.82
# This share is kept for older content, however large the newest steps are.
_BESIDE_RECENT = 0.1
_SMALL_WINDOW, _SMALL_ROOM = 10_000, 8000
# In a small window a cut leaves space for so many steps of the usual size, but may fill this share.
_STEPS_TO_NEXT_CUT, _LOW_WATER = 8, 0.5
# Under economy, the price of a token rises as it would in a room of this many.
_ECONOMY_ROOM = 34_000
# The record's lists take a share of the room. Once they have enough tokens to be of use, they take
# no more than a share of those that they stand for.
_RECORD, _MOST_RECORD = 0.1, 8000
_USEFUL_RECORD, _RECORD_OF_HIDDEN = 400, 0.08


class Room:
    def __init__(self, draft: Draft, tokens: int) -> None:
        self._draft, self.tokens = draft, max(0, tokens)
        # Whether a few steps fill it, so that rare cuts come before the recent steps.
        is_tight = draft.goal.allowance < _SMALL_WINDOW or tokens < _SMALL_ROOM
        self.is_small = draft.goal.deep and is_tight
        # What the shares of single things are taken from.
        self.scale = min(self.tokens, _ECONOMY_ROOM) if draft.goal.economical else self.tokens
        self.most_record = min(_MOST_RECORD, int(_RECORD * self.scale))

    @property
    def first_recent(self) -> int:
        """The first of the steps that go before all else. In a small room, the files must too."""
        return self._draft.history.newest_step + 1 - worth.RECENT_STEPS * (not self.is_small)

    def share_out(self) -> tuple[int, int, float]:
        """The first of the steps that stay whole, their weight, and the most that a cut keeps."""
        draft, limit = self._draft, self.high_water()
        for_recent = limit / 2 if self.is_small else _RECENT * self.tokens
        whole, used = self._recent_steps(for_recent if draft.goal.deep else self.tokens)
        # Where the recent steps are large, the record gives way so that the cut stays deep.
        self.most_record = int(min(self.most_record, max(limit - used, self.most_record / 2)))
        if not self.is_small:
            least = used + self.most_record + _BESIDE_RECENT * self.tokens
            limit = min(self.tokens, max(limit, least))
        return whole, used, limit

    def high_water(self) -> float:
        draft = self._draft
        if not self.is_small:
            return _HIGH_WATER * self.tokens if draft.goal.deep else self.tokens
        newest = draft.history.newest_step
        steps = range(max(1, newest - 4 * worth.RECENT_STEPS), newest + 1)
        usual = median([draft.viewer.plain_tokens(range(s, s + 1)) for s in steps] or [0])
        wanted = max(_LOW_WATER * self.tokens, self.tokens - _STEPS_TO_NEXT_CUT * usual)
        return min(_RECENT * self.tokens, wanted)

    def price(self, whole: float, used: float) -> float:
        """Of a token, once so many are used. `whole` of them are in the steps that stay whole."""
        if not self._draft.goal.deep:
            return 0
        # Those steps crowd a window, but make nothing else dearer to send.
        crowding = used - whole if self.scale < self.tokens else used
        return worth.price(crowding / max(1, self.scale))

    def for_record(self, step: int) -> int:
        """The tokens for the lists in a record of the steps before this one."""
        share = _RECORD_OF_HIDDEN * self._draft.viewer.plain_tokens(range(1, step))
        return int(min(self.most_record, max(share, _USEFUL_RECORD)))

    def _recent_steps(self, limit: float) -> tuple[int, int]:
        draft = self._draft
        whole, used = draft.tail.start, sum(map(draft.weight, draft.tail))
        oldest = max(draft.first_shown_step, draft.history.newest_answered + 1 - worth.RECENT_STEPS)
        while whole > oldest and used + draft.weight(whole - 1) <= limit - self.most_record / 2:
            whole -= 1
            used += draft.weight(whole)
        return whole, used
