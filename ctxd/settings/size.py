"""The [size] and [text] sections, and the tables that vary them by provider and model."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from ctxd.models.budget import MAX_TOKENS
from ctxd.settings.prices import PriceOverrides
from ctxd.settings.section import Section

Positive = Annotated[int, Meta(ge=1, le=MAX_TOKENS)]
Count = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]


class SizeMode(StrEnum):
    AUTO = "auto"
    FIXED = "fixed"
    PERCENTAGE = "percentage"
    # As AUTO, and a conversation is also cut whenever that makes it cheaper.
    ECONOMY = "economy"


class SizePolicy(Section, frozen=True):
    """How much of what a model allows is used for a conversation."""

    truncate: bool = True
    mode: SizeMode = SizeMode.AUTO
    fixed_tokens: Positive = 32_000
    # Of the window. At least 1, so that 0.5 is not silently taken for half a percent.
    percentage: Annotated[float, Meta(ge=1, le=100)] = 50.0
    min_tokens: Count = 0
    # Zero: no bound.
    max_tokens: Count = 0

    def wanted(self, window: int) -> int:
        """What the mode asks for, before any bound."""
        if self.mode is SizeMode.FIXED:
            return self.fixed_tokens
        return round(window * self.percentage / 100) if self.mode is SizeMode.PERCENTAGE else window

    def target(self, window: int) -> int:
        return min(max(self.wanted(window), self.min_tokens, 1), self.max_tokens or MAX_TOKENS)

    def deciding_key(self, window: int) -> str:
        """The setting to raise for a larger target."""
        if self.target(window) == self.max_tokens:
            return "size.max_tokens"
        return "size.fixed_tokens" if self.mode is SizeMode.FIXED else "size.percentage"


class TextPolicy(SizePolicy, frozen=True):
    """The same for terminal and log text."""

    fixed_tokens: Positive = 2000
    # If not zero, it takes the place of `fixed_tokens`.
    fixed_lines: Count = 0
    min_tokens: Count = 100
    max_tokens: Count = 4000
    min_lines: Annotated[int, Meta(ge=0, le=1000)] = 10
    max_lines: Count = 500
    include_system_prompt: bool = True
    include_working_directory: bool = True
    include_privilege_level: bool = True

    def for_call(self, max_tokens: int, max_lines: int) -> "TextPolicy":
        """With the call's bounds, unless they are zero. A fixed size in lines becomes a bound."""
        mode, max_lines = self.mode, max_lines or self.max_lines
        if mode is SizeMode.FIXED and self.fixed_lines:
            lines = max(self.fixed_lines, self.min_lines)
            mode, max_lines = SizeMode.AUTO, min(lines, max_lines or lines)
        max_tokens = max_tokens or self.max_tokens
        return replace(self, mode=mode, max_tokens=max_tokens, max_lines=max_lines)


class Overrides(Section, frozen=True):
    """A [providers.NAME] or [models.NAME] table. Only the keys that it sets have an effect."""

    window: Positive | None = None
    max_input_tokens: Positive | None = None
    max_output_tokens: Positive | None = None
    tokenizer: str = ""
    prices: PriceOverrides = PriceOverrides()
    size: SizePolicy = SizePolicy()
    text: TextPolicy = TextPolicy()
