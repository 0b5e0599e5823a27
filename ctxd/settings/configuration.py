"""A tenant's settings joined with the catalogue: what applies to a model right now."""

import threading
from collections.abc import Callable
from functools import lru_cache

import msgspec
from msgspec import Struct

from ctxd.errors import InvalidArgument
from ctxd.home import Home
from ctxd.models.budget import Budget, model_budget
from ctxd.models.catalogue import GUESS, Catalogue, Limits
from ctxd.models.family import Vendor, family_of
from ctxd.models.names import MAX_NAME_LENGTH, provider_key, spelling_of
from ctxd.settings import file, refresh
from ctxd.settings.schema import Settings
from ctxd.settings.size import Overrides, SizePolicy, TextPolicy
from ctxd.settings.tables import Table, merged
from ctxd.settings.validation import tenant_table, validated

_REMEMBERED = 1024


class Profile(Struct, frozen=True):
    """All that applies to one model."""

    # Its name in the catalogue, or empty.
    name: str
    limits: Limits
    is_guess: bool
    is_overridden: bool
    tokenizer: str
    size: SizePolicy
    text: TextPolicy


class Configuration:
    def __init__(self, table: Table, catalogue: Callable[[], Catalogue]) -> None:
        self.settings: Settings = validated(table)
        # As written in the file, with no defaults.
        self.table = table
        self._catalogue = catalogue
        self._profile = lru_cache(_REMEMBERED)(self._resolve)
        self._providers = _rekeyed(table.get("providers", {}), provider_key)
        self._models = _rekeyed(table.get("models", {}), lambda n: spelling_of(n).hosted_keys()[0])

    def profile(self, model: str, provider: str = "") -> Profile:
        """`provider` is for a model whose name does not begin with it."""
        return self._profile(model[-MAX_NAME_LENGTH:], provider[:MAX_NAME_LENGTH])

    def budget(
        self,
        model: str,
        window: int | None,
        max_output: int | None,
        requested_output: int | None = None,
    ) -> Budget:
        """The model's budget under the size policy. See `model_budget` for the arguments."""
        profile = self.profile(model)
        most = model_budget(profile.limits, window, max_output, requested_output)
        tokens = min(most.tokens, profile.size.target(most.window))
        is_guess = profile.is_guess and not window
        return Budget(tokens, most.window, most.reserve, is_guess, profile.size.truncate)

    def tokenizer_source(self, model: str) -> str:
        return self.profile(model).tokenizer

    def _resolve(self, model: str, provider: str) -> Profile:
        spelling, catalogue = spelling_of(model), self._catalogue()
        spelling = spelling._replace(host=provider_key(provider) or spelling.host)
        name = catalogue.find(spelling)
        listed = catalogue.models.get(name, GUESS)
        vendor = family_of(model).vendor
        maker = listed.provider if listed.is_vendors else ""
        provider = spelling.host or (maker if vendor is Vendor.OTHER else vendor.value)
        layers = [
            {section: self.table.get(section, {}) for section in ("size", "text")},
            self._providers.get(provider, {}),
            *(self._models.get(key, {}) for key in reversed(spelling.hosted_keys())),
        ]
        own = msgspec.convert(merged(*layers), Overrides)
        return Profile(
            name,
            _overridden(listed, own, provider, is_listed=bool(name)),
            is_guess=not (name or own.window or own.max_input_tokens),
            is_overridden=bool(own.window or own.max_input_tokens or own.max_output_tokens),
            tokenizer=own.tokenizer,
            size=own.size,
            text=own.text,
        )


def _rekeyed(tables: Table, key_of: Callable[[str], str]) -> Table:
    return merged(*({key_of(name): table} for name, table in tables.items()))


def _overridden(listed: Limits, own: Overrides, provider: str, is_listed: bool) -> Limits:
    window = own.window or max(listed.window if is_listed else 0, own.max_input_tokens or 0)
    window = window or listed.window
    max_input = window if window > listed.window else listed.max_input_tokens
    max_output = own.max_output_tokens or listed.max_output_tokens
    return Limits(
        provider, window, min(own.max_input_tokens or max_input, window), min(max_output, window)
    )


class Configurations:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._refreshed = home.path / "models.json"
        self._refreshing = threading.Lock()
        self._forget()

    def get(self, tenant: str) -> Configuration:
        """Cheap enough for every call. An edit to the file applies to the next one.

        Raises `FailedPrecondition` while the file has a mistake that bears on this tenant.
        """
        # By content: two quick edits can leave a file's size and time as they were.
        return self._configuration(file.read_bytes(self._home.settings), tenant)

    def catalogue(self) -> Catalogue:
        return self._catalogue()

    def refresh_catalogue(self, source: str) -> int:
        with self._refreshing:
            count = refresh.store_catalogue(self._refreshed, source)
            self._forget()
        return count

    def reset_catalogue(self) -> None:
        with self._refreshing:
            self._refreshed.unlink(missing_ok=True)
            self._forget()

    def _forget(self) -> None:
        self._catalogue = lru_cache(1)(lambda: refresh.stored_catalogue(self._refreshed))
        self._configuration = lru_cache(_REMEMBERED)(self._load)

    def _load(self, content: bytes, tenant: str) -> Configuration:
        try:
            table = tenant_table(file.parsed(file.decoded(content)), tenant)
            return Configuration(table, self._catalogue)
        except InvalidArgument as error:
            raise file.broken(error.message, **error.details) from None
