"""The limits of the models that ctxd knows."""

from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from ctxd.models.names import Spelling

SHIPPED = Path(__file__).with_name("data") / "catalogue.json"

# Providers that serve their own models. Their figures win over those of other hosts.
_VENDORS = {
    *("ai21", "anthropic", "cohere", "deepseek", "google", "minimax", "mistral", "moonshot"),
    *("openai", "xai", "zai"),
}


class Limits(Struct, frozen=True, array_like=True, gc=False):
    provider: str
    # Input and output together.
    window: int
    max_input_tokens: int
    # Zero where it is not known.
    max_output_tokens: int

    @property
    def is_vendors(self) -> bool:
        return self.provider in _VENDORS


GUESS = Limits("", 128_000, 128_000, 16_384)


class Catalogue(Struct, frozen=True):
    models: dict[str, Limits]
    # From a key of `names.Spelling` to a name in `models`. Stored, as it is slow to build.
    index: dict[str, str]

    def find(self, spelling: Spelling) -> str:
        """The model's name in `models`, or empty."""
        return next((self.index[key] for key in spelling.hosted_keys() if key in self.index), "")


@cache
def shipped_catalogue() -> Catalogue:
    return msgspec.json.decode(SHIPPED.read_bytes(), type=Catalogue)
