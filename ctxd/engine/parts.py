"""Parts that are built on first use."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_BUILDING = threading.RLock()


class part(Generic[T]):
    """A cached property that is built once even when threads ask together."""

    def __init__(self, build: Callable[[Any], T]) -> None:
        self._build = build

    def __get__(self, instance: object, owner: type) -> T:
        name = self._build.__name__
        with _BUILDING:
            if name not in vars(instance):
                vars(instance)[name] = self._build(instance)
        built: T = vars(instance)[name]
        return built
