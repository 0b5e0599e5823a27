"""The models that can write a summary: one behind an endpoint, or the host's own."""

import asyncio
import logging
import os
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from importlib import import_module
from importlib.util import find_spec

from msgspec import convert
from msgspec.structs import asdict, replace

from ctxd.condense.protocols import STREAMS
from ctxd.condense.values import Ask, Piece, Prompt
from ctxd.conversations.target import Target
from ctxd.errors import CtxdError, DeadlineExceeded, FailedPrecondition, NotFound, Unavailable
from ctxd.settings.condense import BUILT_IN, HOST, CondenseSettings, Endpoint, Protocol
from ctxd.settings.configuration import Configuration
from ctxd.tokens.tokenizer import Tokenizer, tokenizer_for

AskHost = Callable[[Prompt], Awaitable[Piece]]

# For a model that the catalogue lacks; and for Ollama, which sets memory aside for the window.
_SMALL_WINDOW = 8192
_HOST_MAX_OUTPUT = 4096
# A reply may take this many times the longest silence.
_PATIENCE = 10
# When to try again, as OpenAI's and Anthropic's SDKs have it.
_PASSING_STATUSES = (408, 409, 429)
_SHOULD_RETRY = {"true": True, "false": False}
_WAITS = {"retry-after-ms": 0.001, "retry-after": 1}
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")


class Summariser(ABC):
    # Tells its summaries from another's.
    identity: str
    window: int
    max_output_tokens: int
    retries = 0
    # Whether ctxd sends the request, so that it counts against the tenant's cap.
    is_remote = False

    @abstractmethod
    def tokenizer(self) -> Tokenizer: ...

    @abstractmethod
    def reply(self, prompt: Prompt, ask_host: AskHost) -> AsyncGenerator[Piece]:
        """Raises only a `CtxdError`, which is `Unavailable` if another try may work."""

    def check(self) -> None:  # noqa: B027
        """Raises if it is not set up."""


def names(settings: CondenseSettings) -> list[str]:
    return [BUILT_IN, HOST, *settings.summarisers]


def summariser_for(ask: Ask, target: Target) -> Summariser | None:
    """None for the built-in one, which asks no model."""
    settings = target.configuration.settings.condense
    name = ask.summariser or settings.summariser
    if name == BUILT_IN:
        return None
    if name == HOST:
        return _Host(target, ask.host_window or target.budget.window, settings.host_timeout)
    if name not in settings.summarisers:
        problem = f"There is no such summariser. Use one of: {', '.join(names(settings))}."
        raise NotFound("UNKNOWN_SUMMARISER", problem)
    return _Remote(name, settings.summarisers[name], target.configuration)


class _Host(Summariser):
    def __init__(self, target: Target, window: int, timeout: float) -> None:
        self._tokenizer, self._timeout = target.counter.tokenizer, timeout
        self.identity, self.window, self.max_output_tokens = HOST, window, _HOST_MAX_OUTPUT

    def tokenizer(self) -> Tokenizer:
        return self._tokenizer

    async def reply(self, prompt: Prompt, ask_host: AskHost) -> AsyncGenerator[Piece]:
        try:
            answer = await asyncio.wait_for(ask_host(prompt), self._timeout)
        except TimeoutError:
            problem = "The host did not answer the prompt in time. Raise condense.host_timeout."
            raise DeadlineExceeded("SUMMARISER_STALLED", problem) from None
        yield answer


class _Remote(Summariser):
    is_remote = True

    def __init__(self, name: str, endpoint: Endpoint, configuration: Configuration) -> None:
        profile = configuration.profile(endpoint.model)
        is_unknown = profile.is_guess and not profile.relative
        is_small = is_unknown or endpoint.protocol is Protocol.OLLAMA
        self.window = endpoint.window or (
            _SMALL_WINDOW if is_small else profile.limits.max_input_tokens
        )
        self.max_output_tokens = min(endpoint.max_output_tokens, profile.limits.max_output_tokens)
        self.identity, self.retries = f"{endpoint.url} {endpoint.model}", endpoint.retries
        self._endpoint = replace(endpoint, window=self.window)
        self._table, self._tokenizer_source = f"condense.summarisers.{name}", profile.tokenizer

    def tokenizer(self) -> Tokenizer:
        return tokenizer_for(self._endpoint.model, self._tokenizer_source)

    def check(self) -> None:
        if not find_spec(self._endpoint.protocol):
            problem = (
                f"The summariser needs the {self._endpoint.protocol} package. Install ctxd with its"
                " `llm` extra, and run `ctxd stop`."
            )
            raise FailedPrecondition("SDK_MISSING", problem)
        if self._endpoint.key_variable and not self._key():
            problem = (
                f"The daemon's environment lacks the variable that {self._table}.key_variable"
                " names. Set it, and run `ctxd stop`."
            )
            raise FailedPrecondition("KEY_MISSING", problem)

    async def reply(self, prompt: Prompt, ask_host: AskHost) -> AsyncGenerator[Piece]:
        self.check()
        now, silence = asyncio.get_running_loop().time, self._endpoint.timeout
        protocol = self._endpoint.protocol
        # Loading an SDK takes seconds, which are not the server's silence.
        await asyncio.to_thread(import_module, protocol)
        # Under its own debug variable, an SDK would log the whole prompt.
        logging.getLogger(protocol.value).setLevel(logging.WARNING)
        pieces = STREAMS[protocol](self._endpoint, self._key(), prompt)
        deadline = now() + _PATIENCE * silence
        async with aclosing(pieces):
            while True:
                try:
                    async with asyncio.timeout_at(min(deadline, now() + silence)):
                        piece = await anext(pieces, None)
                    # The SDKs pass on values of whatever type the server sent.
                    piece = piece and convert(asdict(piece), Piece, strict=False)
                except Exception as error:
                    raise self._failure(error) from None
                if not piece:
                    return
                yield piece

    def _key(self) -> str:
        return os.environ.get(self._endpoint.key_variable, "").strip()

    def _failure(self, error: Exception) -> CtxdError:
        """It leaves out the error's own text, which may quote the prompt or the key."""
        if isinstance(error, TimeoutError):
            problem = f"The summariser stalled. If it is only slow, raise {self._table}.timeout."
            return DeadlineExceeded("SUMMARISER_STALLED", problem)
        status = getattr(error, "status_code", 0)
        if status < 300:
            problem = (
                f"The summariser could not be reached, or broke off ({type(error).__name__})."
                f" Check that it runs at {self._table}.url."
            )
            return Unavailable("SUMMARISER_UNAVAILABLE", problem)
        # Ollama's errors have no response.
        headers = getattr(getattr(error, "response", None), "headers", {})
        is_passing = status >= 500 or status in _PASSING_STATUSES
        if not _SHOULD_RETRY.get(headers.get("x-should-retry", ""), is_passing):
            problem = (
                f"The summariser refused the request with HTTP {status}. Check the url, model, key"
                f" and window in {self._table}, and the account's quota."
            )
            return FailedPrecondition("SUMMARISER_REFUSED", problem)
        problem = f"The summariser answered with HTTP {status}. Try again later."
        return Unavailable("SUMMARISER_UNAVAILABLE", problem, **_wait_in(headers))


def _wait_in(headers: Mapping[str, str]) -> dict[str, float]:
    for name, seconds in _WAITS.items():
        if _NUMBER.fullmatch(wait := headers.get(name, "")):
            return {"retry_after": float(wait) * seconds}
    return {}
