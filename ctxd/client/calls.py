"""Lets each client method be written once, and serve both the blocking and the asyncio client.

A method describes its call and returns a `Call`. The decorator runs that on the transport of the
object that it is used on, and gives type checkers the matching signature.
"""

import os
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import update_wrapper, wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from google.protobuf.message import Message

from ctxd.client.argument_types import wrong_argument
from ctxd.errors import CtxdError

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")
Reply = TypeVar("Reply", bound=Message)


@dataclass(frozen=True, slots=True)
class Call(Generic[T]):
    # Its type names the RPC: each has a request message of its own.
    request: Message
    read: Callable[[bytes], T]
    # The messages after the first, in a client stream.
    rest: Iterable[Message] | None = None
    # For a request that leaves out what the daemon should have: makes the one that does not.
    whole: "Callable[[], Call[T]] | None" = None
    # Calls that must come first, each with a piece of this one's request.
    before: "Sequence[Call[Any]]" = ()

    def then(self, convert: Callable[[T], U]) -> "Call[U]":
        whole = self.whole
        return Call(
            self.request,
            lambda data: convert(self.read(data)),
            self.rest,
            (lambda: whole().then(convert)) if whole else None,
            self.before,
        )

    def instead(self, failure: CtxdError) -> "Call[T] | None":
        """The call to make in this one's place, if it failed only for what it left out."""
        return self.whole() if self.whole and failure.reason == "CANNOT_CONTINUE" else None


def call(
    request: Message, reply: type[Reply], rest: Iterable[Message] | None = None
) -> Call[Reply]:
    return Call(request, reply.FromString, rest)


def new_request_id() -> str:
    return os.urandom(12).hex()


class Blocking:
    """Marks an object whose methods return their results."""


class Awaiting:
    """Marks an object whose methods are awaited."""


class _Method(Generic[P, T]):
    # The transport's method that runs the call.
    _runner: str

    def __init__(self, describe: Callable[Concatenate[Any, P], Call[T]]) -> None:
        @wraps(describe)
        def run(instance: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            try:
                described = describe(instance, *args, **kwargs)
            except (TypeError, AttributeError):
                if problem := wrong_argument(describe, (instance, *args), kwargs):
                    raise TypeError(problem) from None
                raise
            return getattr(instance._transport, self._runner)(described)

        self._describe, self._run = describe, run
        update_wrapper(self, describe)  # type: ignore[arg-type]

    def _bound(self, instance: Any) -> Any:
        return self._describe if instance is None else MethodType(self._run, instance)


class unary(_Method[P, T]):
    """A method with one reply: returned by the blocking client, and awaited on the other."""

    _runner = "unary"

    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, instance: Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, instance: object, owner: type) -> Any:
        return self._bound(instance)


class streaming(_Method[P, T]):
    """A method with a stream of replies. Leaving the loop ends the stream."""

    _runner = "stream"

    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[P, Generator[T]]: ...
    @overload
    def __get__(self, instance: Awaiting, owner: type) -> Callable[P, AsyncGenerator[T]]: ...
    def __get__(self, instance: object, owner: type) -> Any:
        return self._bound(instance)


class OnConversation:
    """What the methods of a conversation may rely on."""

    id: str
    workspace: str | None
