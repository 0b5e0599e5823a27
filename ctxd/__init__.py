"""ctxd fits a conversation into a model's context window. Start with `Client`."""

from importlib import import_module
from typing import TYPE_CHECKING

from ctxd.errors import CannotFit, CtxdError

if TYPE_CHECKING:
    from ctxd.client.api import AsyncClient, AsyncConversation, Client, Conversation, Fitted

__version__ = "0.1.0"
__all__ = [
    "AsyncClient",
    "AsyncConversation",
    "CannotFit",
    "Client",
    "Conversation",
    "CtxdError",
    "Fitted",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that the daemon and `ctxd ensure` start without the client.
        if name not in __all__:
            raise AttributeError(f"module 'ctxd' has no attribute {name!r}")
        return getattr(import_module("ctxd.client.api"), name)
