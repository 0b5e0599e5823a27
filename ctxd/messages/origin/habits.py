"""What a conversation has shown of its host so far, in a value of bounded size.

Each fact has the index of the entry that showed it, and counts only for later entries. So an entry
is read the same way whenever it is loaded, and a rewind forgets what it should.
"""

from bisect import bisect_left

from blake3 import blake3
from msgspec import Struct
from msgspec.structs import replace

from ctxd.messages import jsonio
from ctxd.messages.origin.conventions import Conventions
from ctxd.messages.origin.hosts import Host, host_with

_MOST_TEXTS = 500
_MOST_SIGHTINGS = 2


class Habits(Struct, frozen=True, omit_defaults=True):
    # What the host declares.
    conventions: Conventions = Conventions()
    # The first entries that showed each habit. A text is known by its hash.
    seen: dict[bytes, tuple[int, ...]] = {}

    @property
    def host(self) -> Host:
        return host_with(self.conventions)

    def times(self, habit: bytes, before: int) -> int:
        """How often it was seen: never, once, or twice and more."""
        return bisect_left(self.seen.get(habit, ()), before)

    def noting(self, habit: bytes, index: int) -> "Habits":
        earlier = self.seen.get(habit, ())
        is_full = not earlier and habit.startswith(b"#") and len(self.seen) >= _MOST_TEXTS
        if is_full or len(earlier) == _MOST_SIGHTINGS or (earlier and earlier[-1] >= index):
            return self
        return replace(self, seen=self.seen | {habit: (*earlier, index)})

    def until(self, length: int) -> "Habits":
        """As they were when the history had so many entries."""
        seen = {habit: at[: bisect_left(at, length)] for habit, at in self.seen.items()}
        return Habits(self.conventions, {habit: at for habit, at in seen.items() if at})


def habit_of(kind: str, text: str) -> bytes:
    return b"#" + blake3(jsonio.utf8(f"{kind} {text}")).digest(8)
