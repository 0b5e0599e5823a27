"""A tenant's settings joined with the catalogue: what applies to a model right now."""

import threading
from collections.abc import Callable
from functools import lru_cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxd.errors import InvalidArgument
from ctxd.home import Home
from ctxd.models.budget import Budget, model_budget
from ctxd.models.catalogue import GUESS, Catalogue, Limits
from ctxd.models.family import Vendor, family_of
from ctxd.models.names import MAX_NAME_LENGTH, is_local_ollama, provider_key, spelling_of
from ctxd.models.prices import Prices, listed_prices, usual_prices
from ctxd.models.relatives import nearest_relative
from ctxd.settings import file, refresh
from ctxd.settings.schema import Settings
from ctxd.settings.size import Overrides, SizePolicy, TextPolicy
from ctxd.settings.tables import Table, merged
from ctxd.settings.validation import tenant_table, validated

_REMEMBERED = 1024
# Ollama gives 4,096, 32,768 or 262,144 tokens by video memory, and does not say which.
_OLLAMA_WINDOW = 32_768


class Profile(Struct, frozen=True):
    """All that applies to one model."""

    # Its name in the catalogue, or empty.
    name: str
    # For a model that is not listed, the listed one whose limits it takes, or empty.
    relative: str
    limits: Limits
    prices: Prices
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
        self._trained_length = lru_cache(_REMEMBERED)(self._find_trained_length)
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
        size = profile.size
        set_by = size.deciding_key(most.window) if tokens < most.tokens else ""
        return Budget(tokens, most.window, most.reserve, is_guess, size.truncate, set_by=set_by)

    def prices(self, model: str) -> Prices:
        return self.profile(model).prices

    def served_window(self, model: str, asked: int) -> int:
        """Ollama gives the context length that is asked for, up to the model's trained one."""
        return min(asked, self._trained_length(model) or asked)

    def tokenizer_source(self, model: str) -> str:
        return self.profile(model).tokenizer

    def _find_trained_length(self, model: str) -> int:
        """A window in the model's own table wins over the catalogue's. Zero: not known."""
        spelling = spelling_of(model)._replace(host="ollama")
        stated = (self._models.get(key, {}).get("window", 0) for key in spelling.hosted_keys())
        listed = self._catalogue().trained_length(spelling)
        return listed and max(listed, next(filter(None, stated), 0))

    def _resolve(self, model: str, provider: str) -> Profile:
        spelling, catalogue = spelling_of(model), self._catalogue()
        spelling = spelling._replace(host=provider_key(provider) or spelling.host)
        name = catalogue.find(spelling)
        relative = "" if name else nearest_relative(catalogue, spelling)
        listed = catalogue.models.get(name or relative, GUESS)
        family = family_of(model)
        if is_local := is_local_ollama(model, spelling.host):
            spelling = spelling._replace(host="ollama")
            window = self.served_window(model, _OLLAMA_WINDOW)
            listed = replace(listed, window=window, max_input_tokens=window)
        maker = listed.provider if listed.is_vendors else ""
        provider = spelling.host or (
            maker if family.vendor is Vendor.OTHER else family.vendor.value
        )
        layers = [
            {section: self.table.get(section, {}) for section in ("size", "text")},
            self._providers.get(provider, {}),
            *(self._models.get(key, {}) for key in reversed(spelling.hosted_keys())),
        ]
        own = msgspec.convert(merged(*layers), Overrides)
        prices = listed_prices(usual_prices(family), catalogue.rates(model, spelling))
        if name and listed.min_prefix:
            prices = replace(prices, min_prefix=listed.min_prefix)
        if is_local and own.window:
            own = replace(own, window=self.served_window(model, own.window))
        is_known = bool(name) and not is_local
        return Profile(
            name,
            relative,
            _overridden(listed, own, provider, is_listed=is_known or bool(relative)),
            own.prices.over(prices),
            is_guess=not (is_known or own.window or own.max_input_tokens),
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
