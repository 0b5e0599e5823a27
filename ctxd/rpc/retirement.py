"""Makes a daemon that was started on demand give way to a new one, when its ground has shifted.

That is when its code has been upgraded in place, or its database has been moved or deleted. Its
clients then send their calls again, and start the next daemon.
"""

import logging

from ctxd.build import is_replaced
from ctxd.errors import CtxdError, Unavailable
from ctxd.rpc.core import Core

log = logging.getLogger(__name__)


def retire_if_replaced(core: Core) -> CtxdError | None:
    """Blocks. Gives the error for a call that the next daemon must take."""
    if core.on_demand and is_replaced(core.started):
        return _retire(core, "ctxd has been upgraded")
    return None


def retire_if_moved(core: Core, error: CtxdError) -> CtxdError | None:
    if core.on_demand and error.reason == "DATABASE_MOVED":
        return _retire(core, "The database has been moved")
    return None


def _retire(core: Core, why: str) -> CtxdError:
    if not core.stopping.is_set():
        log.info("%s, so this daemon gives way", why)
        core.home.withdraw()
        core.loop.call_soon_threadsafe(core.stopping.set)
    return Unavailable("UNREACHABLE", f"{why}, so the daemon is restarting. Try again.")
