"""The blocking and asyncio clients. Both have the same methods, from the same modules."""

import os
from typing import Self

from ctxd.client.calls import Awaiting, Blocking
from ctxd.client.condense import CondenseCalls, StatelessCondenseCalls
from ctxd.client.connection import Tls
from ctxd.client.conversations import ConversationListCalls, TurnCalls
from ctxd.client.edits import EditHistoryCalls
from ctxd.client.files import FileCalls
from ctxd.client.fitted import Fitted
from ctxd.client.housekeeping import ConversationHousekeepingCalls, HousekeepingCalls
from ctxd.client.logs import LogCalls
from ctxd.client.models import ModelCalls
from ctxd.client.offload import ContextToolCalls, OffloadCalls
from ctxd.client.paths import PathLike, root_text
from ctxd.client.proxy import ProxyCalls
from ctxd.client.reprs import shorten_reprs
from ctxd.client.rules import ConversationRulesCalls, RulesCalls
from ctxd.client.settings import SettingsCalls
from ctxd.client.text import TextCalls
from ctxd.client.tokens import DaemonCalls, TokenCalls
from ctxd.client.trace import TraceCalls
from ctxd.client.transport import AsyncTransport, Destination, Transport
from ctxd.client.truncation import TruncationCalls
from ctxd.home import Home

__all__ = ["AsyncClient", "AsyncConversation", "Client", "Conversation", "Fitted", "Tls"]

shorten_reprs()


class _ConversationCalls(
    TurnCalls,
    OffloadCalls,
    ConversationHousekeepingCalls,
    CondenseCalls,
    FileCalls,
    ConversationRulesCalls,
    TraceCalls,
):
    def __init__(self, id: str, workspace: PathLike | None) -> None:
        if not isinstance(id, str):
            raise TypeError(f"A conversation's id must be a str, not {type(id).__name__}.")
        self.id = id
        self.workspace = root_text(workspace) or None

    def __repr__(self) -> str:
        place = f" in {self.workspace}" if self.workspace else ""
        return f"<{type(self).__name__} {self.id!r}{place}>"


class Conversation(_ConversationCalls, Blocking):
    """A handle on a stored conversation. The first call that writes to it creates it."""

    _transport: Transport


class AsyncConversation(_ConversationCalls, Awaiting):
    """A `Conversation` whose methods are awaited."""

    _transport: AsyncTransport


class _ClientCalls(
    TokenCalls,
    ModelCalls,
    TruncationCalls,
    TextCalls,
    LogCalls,
    ConversationListCalls,
    ContextToolCalls,
    HousekeepingCalls,
    StatelessCondenseCalls,
    EditHistoryCalls,
    ProxyCalls,
    RulesCalls,
    SettingsCalls,
    DaemonCalls,
):
    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: Tls | None = None,
        home: PathLike | None = None,
        timeout: float | None = 120,
    ) -> None:
        """Use the daemon at `address` or CTXD_ADDRESS; else that of `home`, started on demand.

        `token` defaults to CTXD_TOKEN, and `tls` to the files in CTXD_TLS_CA, CTXD_TLS_CLIENT_KEY
        and CTXD_TLS_CLIENT_CERT. `timeout` is in seconds, for each call that is not a stream.
        """
        address = address or ("" if home else os.environ.get("CTXD_ADDRESS", ""))
        token = token or os.environ.get("CTXD_TOKEN", "")
        files = [os.environ.get(f"CTXD_TLS_{name}") for name in ("CA", "CLIENT_KEY", "CLIENT_CERT")]
        if address.startswith("https://") or (address and any(files)):
            tls = tls or Tls(*files)
        address = address.removeprefix("https://").removeprefix("http://")
        self._open(Destination(address, token, Home(home), tls, timeout))

    def _open(self, target: Destination) -> None:
        raise NotImplementedError


class Client(_ClientCalls, Blocking):
    """A connection to ctxd, made on first use. Threads may share it."""

    def _open(self, target: Destination) -> None:
        self._transport = Transport(target)

    def conversation(self, id: str, workspace: PathLike | None = None) -> Conversation:
        """`workspace` is the folder of its files. With one, `prepare` tracks those that it uses."""
        conversation = Conversation(id, workspace)
        conversation._transport = self._transport
        return conversation

    def close(self) -> None:
        """End the connection, and the calls and streams on it. The daemon goes on."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_ClientCalls, Awaiting):
    """A `Client` for asyncio."""

    def _open(self, target: Destination) -> None:
        self._transport = AsyncTransport(target)

    def conversation(self, id: str, workspace: PathLike | None = None) -> AsyncConversation:
        """`workspace` is the folder that the conversation's file paths are relative to."""
        conversation = AsyncConversation(id, workspace)
        conversation._transport = self._transport
        return conversation

    async def close(self) -> None:
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
