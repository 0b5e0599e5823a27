"""What a conversation stores besides its history and plans, as MessagePack.

A field that is added needs a default, so that stored conversations keep opening.
"""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from ctxd.caching.forecast import Forecast, Memory
from ctxd.caching.money import Spending
from ctxd.conversations.target import Options
from ctxd.fitting.economy import Account
from ctxd.fitting.outcome import Meter
from ctxd.messages.masking import Needle, longest_first
from ctxd.messages.origin.conventions import Conventions
from ctxd.messages.request import Fields
from ctxd.messages.traces import Trace
from ctxd.tokens.calibration import Calibration

PIN_HEADING = "[Pinned. This holds for the whole conversation.]\n"


class Event(StrEnum):
    """What made a revision."""

    CREATED = "created"
    TURN = "turn"
    USAGE = "usage"
    OVERFLOW = "overflow"
    REASONING_REFUSED = "reasoning_refused"
    LEARNING_RESET = "learning_reset"
    MARKERS_REFUSED = "markers_refused"
    FAILED = "failed"
    PINS = "pins"
    UNDO = "undo"
    REDO = "redo"
    OFFLOAD = "offload"
    REDACTION = "redaction"
    TEXT_ALLOWED = "text_allowed"
    FILES = "files"
    CONDENSATION_STARTED = "condensation_started"
    CONDENSATION_ENDED = "condensation_ended"


class State(Struct, frozen=True, omit_defaults=True):
    """Written with every revision."""

    head: bytes = b""
    length: int = 0
    # The revisions that made the plan, that last changed the history, and that were the last turn.
    plan: int = 0
    history_revision: int = 0
    turn: int = 0
    # Grows whenever a request does not extend the one before it.
    epoch: int = 0
    # Overflows reported since the history last changed or a request succeeded.
    overflows: int = 0
    spending: Spending = Spending()


class Sending(Struct, frozen=True, array_like=True):
    """What a turn's request had besides its view. It holds no text, so erasures can pass it by."""

    # The place and the lifetime of each cache marker.
    markers: tuple[tuple[int, int], ...]
    # Tells whether a rebuilt request is spelled as this one was.
    spelling: bytes
    # Where the provider held the start of the view: how many entries came after it.
    unsent: int | None = None


class Turn(Struct, frozen=True, omit_defaults=True):
    """The detail of a TURN revision."""

    model: str = ""
    endpoint: str = ""
    # ctxd's own count, and the count after what usage had taught it.
    counted: int = 0
    tokens: int = 0
    doubt: int = 0
    tokens_before: int = 0
    budget: int = 0
    window: int = 0
    is_guess: bool = False
    tokens_saved: int = 0
    cut: bool = False
    meter: Meter = Meter()
    epoch: int = 0
    # How many user turns had opened.
    user_turns: int = 0
    # Whether the host sent a fitted body back, so that its indexes are not the history's.
    echoed: bool = False
    view_id: bytes = b""
    view_length: int = 0
    # In seconds since 1970.
    time: float = 0.0
    forecast: Forecast = Forecast()
    memory: Memory = Memory()
    account: Account = Account()
    # None for a turn from before these, and earlier frames, were stored.
    sending: Sending | None = None


class Setup(Struct, frozen=True):
    """The last request's frame and options."""

    dialect: str
    fields: Fields
    leading: tuple[bytes, ...]
    options: Options
    # Those of the options and the settings together, by which the history was read.
    conventions: Conventions = Conventions()


class Pin(Struct, frozen=True):
    id: str
    text: bytes
    # For a pinned message: its identity, and where it was.
    identity: bytes = b""
    index: int = 0
    # A text that is pinned under a name takes the place of the one before.
    name: str = ""

    @property
    def note(self) -> bytes:
        return PIN_HEADING.encode() + self.text


class Learned(Struct, frozen=True):
    """What usage and overflows have shown about one model at one endpoint."""

    calibration: Calibration = Calibration()
    # The last turn whose usage was recorded, with its cost by that usage, its epoch and user turns.
    usage_turn: int = 0
    settled: Forecast | None = None
    epoch: int = 0
    user_turns: int = 0
    overflow_turn: int = 0
    # The last turn that got any error. It cost nothing, and left nothing in the cache.
    failed_turn: int = 0
    # The turn whose cache markers the provider refused. ctxd has placed none since.
    markers_refused: int = 0
    # The provider's own figures. Zero: none was given.
    window: int = 0
    input_limit: int = 0
    # A count of ctxd's below that of the request that overflowed, and the window then assumed.
    ceiling: int = 0
    assumed_window: int = 0
    # Whether the figures do not account for the overflow, so that the ceiling outlasts the retry.
    unexplained: bool = False
    # The time and the step from which the limits age, and the overflows that had no figures.
    limited_at: float = 0
    limited_step: int = 0
    failures: int = 0
    # The largest request that the provider took, in its own count.
    accepted: int = 0
    # The last prediction and count, if the count was too far above it to be believed alone.
    doubted: tuple[int, int] | None = None


class Link(Struct, frozen=True, array_like=True):
    """A request that went on from history which the provider holds."""

    # The id that named that history, and how many entries it has.
    id: str
    length: int
    # Whether ctxd has seen all of them.
    is_whole: bool
    # Whether the provider holds what the plan has since cut, so that a new chain must start.
    is_left: bool = False


class Reply(Struct, frozen=True, omit_defaults=True):
    """What the usage of the last turn showed of the model's reply."""

    turn: int = 0
    tokens: int = 0
    id: str = ""
    entries: tuple[bytes, ...] = ()


class Chain(Struct, frozen=True, omit_defaults=True):
    links: tuple[Link, ...] = ()
    reply: Reply = Reply()


class Erased(Struct, frozen=True):
    """Hashes by which erased messages, and erased texts, are known if they come again."""

    traces: tuple[Trace, ...] = ()
    needles: tuple[Needle, ...] = ()
    # The ids of erased output.
    outputs: tuple[str, ...] = ()
    # The identity that a message was stored with, by that of its bytes since they were masked.
    aliases: dict[bytes, bytes] = {}

    def with_needles(self, more: Iterable[Needle]) -> "Erased":
        return replace(self, needles=longest_first((*self.needles, *more)))

    def joined(self, other: "Erased") -> "Erased":
        return Erased(
            tuple(dict.fromkeys(self.traces + other.traces)),
            longest_first(self.needles + other.needles),
            tuple(dict.fromkeys(self.outputs + other.outputs)),
            other.aliases | self.aliases,
        )


class Properties(Struct, frozen=True):
    """What changes too seldom for `State`. Each field is stored apart, and only when it changes."""

    setup: Setup | None = None
    pins: tuple[Pin, ...] = ()
    # By model and endpoint.
    learned: dict[str, Learned] = {}
    # The tombstone of each erased entry, by the erased one's identity.
    redactions: dict[bytes, bytes] = {}
    erased: Erased = Erased()
    chain: Chain = Chain()


def learned_key(model: str, endpoint: str) -> str:
    return f"{model}\n{endpoint}"
