"""The [condense] section."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, field

from ctxd.models.budget import MAX_TOKENS
from ctxd.settings.section import Section

BUILT_IN = "built-in"
HOST = "host"
INHERIT = -1
# The newest messages, which no condensation takes.
ALWAYS_KEPT = 3
MIN_WINDOW = 1024
MAX_PROMPT_CHARACTERS = 20_000
_MIN_THRESHOLD = 5

_Kept = Annotated[int, Meta(ge=ALWAYS_KEPT)]
_Percentage = Annotated[int, Meta(ge=_MIN_THRESHOLD, le=100)]
_Seconds = Annotated[float, Meta(gt=0, le=3600)]


class Protocol(StrEnum):
    OPENAI = "openai"
    ANTHROPIC = "anthropic"
    OLLAMA = "ollama"


class Trigger(StrEnum):
    TOKENS = "tokens"
    MESSAGES = "messages"
    ADAPTIVE = "adaptive"


class Endpoint(Section, frozen=True):
    """A [condense.summarisers.NAME] table. Where text is sent has no default."""

    protocol: Protocol
    url: Annotated[str, Meta(pattern=r"^https?://[^\s/@]+(/\S*)?$")]
    model: Annotated[str, Meta(min_length=1)]
    key_variable: str = ""
    window: Annotated[int, Meta(ge=MIN_WINDOW, le=MAX_TOKENS)] | None = None
    max_output_tokens: Annotated[int, Meta(ge=16, le=MAX_TOKENS)] = 4096
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    # The longest silence.
    timeout: _Seconds = 120.0
    retries: Annotated[int, Meta(ge=0, le=10)] = 2


class CondenseSettings(Section, frozen=True):
    summariser: str = BUILT_IN
    summarisers: dict[str, Endpoint] = field(default_factory=dict)
    prompt: Annotated[str, Meta(max_length=MAX_PROMPT_CHARACTERS)] = ""
    fallback: bool = True
    keep_last: _Kept = ALWAYS_KEPT
    # Of the window; and the same for a profile, which is a turn's endpoint or its model.
    threshold: _Percentage = 100
    profiles: dict[str, Annotated[int, Meta(ge=INHERIT, le=100)]] = field(default_factory=dict)
    trigger: Trigger = Trigger.TOKENS
    max_messages: _Kept = 50
    keep_messages: _Kept = 20
    background: bool = True
    # Of the way to the next cut.
    background_at: _Percentage = 75
    automatic_per_hour: Annotated[int, Meta(ge=0)] = 30
    tokens_per_day: Annotated[int, Meta(ge=0)] | None = None
    host_timeout: _Seconds = 300.0
    # How long a daemon may be silent before its condensation counts as interrupted.
    lease: Annotated[float, Meta(ge=1, le=3600)] = 10.0

    def __post_init__(self) -> None:
        if self.summarisers.keys() & {BUILT_IN, HOST}:
            raise ValueError(f'"{BUILT_IN}" and "{HOST}" are taken: give the summariser a new name')
        if self.summariser not in (BUILT_IN, *self.summarisers):
            raise ValueError(f'summariser must be "{BUILT_IN}" or a name under summarisers')
        if self.keep_messages >= self.max_messages:
            raise ValueError("keep_messages must be below max_messages")
        if any(INHERIT < each < _MIN_THRESHOLD for each in self.profiles.values()):
            raise ValueError(f"a profile's threshold must be {_MIN_THRESHOLD} to 100, or {INHERIT}")
