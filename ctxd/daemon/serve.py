"""Runs the daemon: one to a home, until it is stopped or has been idle.

The lock is held from before the bind until after the last call has ended, because a second gRPC
server would silently take over a live socket.
"""

import asyncio
import gc
import logging
import math
import os
import pkgutil
import secrets
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from filelock import BaseFileLock

import ctxd
from ctxd import __version__
from ctxd.access import TokenFile, owner
from ctxd.build import reader_fingerprint
from ctxd.daemon import logs
from ctxd.daemon.exporters import observer_for
from ctxd.daemon.listener import Listener
from ctxd.daemon.surroundings import ProxySurroundings
from ctxd.errors import AlreadyExists, FailedPrecondition
from ctxd.home import Endpoint, Home
from ctxd.proxy.listener import ProxyListener
from ctxd.rpc.admission import MAX_CALLS
from ctxd.rpc.chores import Chores
from ctxd.rpc.core import Core
from ctxd.rpc.retirement import retire_if_replaced
from ctxd.rpc.router import Router
from ctxd.rpc.server import grpc_server
from ctxd.rpc.web.listener import WebListener

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20
_UPGRADE_CHECK_SECONDS = 10
# A small call needs the GIL several times; at the default 5 ms, a busy thread would stall it.
_SWITCH_INTERVAL = 0.0005
# The full collections of the default threshold walk every cached message, in the middle of a turn.
_GC_THRESHOLDS = (20_000, 20, 100)


class ServeOptions(NamedTuple):
    idle_timeout: float = 0
    # Local callers use a TCP port with a token, as on Windows, in place of a socket.
    loopback: bool = False
    # A client is waiting, so the database and most code are left until a call needs them.
    on_demand: bool = False
    database_url: str = ""
    listener: Listener | None = None
    proxy_port: int = 0
    max_calls: int = MAX_CALLS
    log_level: str = "info"


def serve(home: Home, options: ServeOptions) -> None:
    os.umask(0o077)
    home.create()
    if options.listener:
        options.listener.check()
        if not TokenFile(home.tokens).grants():
            problem = (
                f"--listen needs a token in {home.tokens}. Run `ctxd access-tokens add TENANT`."
            )
            raise FailedPrecondition("TOKEN_REQUIRED", problem)
    lock = _claim(home)
    logs.configure(options.log_level)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    gc.set_threshold(*_GC_THRESHOLDS)
    try:
        if sys.platform == "win32":
            asyncio.run(_run(home, options._replace(loopback=True)))
        else:
            import uvloop

            uvloop.run(_run(home, options))
    finally:
        lock.release()


def _claim(home: Home) -> BaseFileLock:
    """Wait for a daemon that is draining, but not for one that is serving."""
    for _ in range(100 * (DRAIN_SECONDS + 5)):
        if lock := home.claim():
            return lock
        if home.running():
            break
        time.sleep(0.01)
    problem = f"A daemon is already running in {home.path}. Use it, or run `ctxd stop` first."
    raise AlreadyExists("ALREADY_RUNNING", problem)


async def _run(home: Home, options: ServeOptions) -> None:
    core = Core(home, options.idle_timeout, options.database_url, on_demand=options.on_demand)
    core.loop.set_exception_handler(logs.log_loop_error)
    if not options.on_demand:
        core.engine.database.probe()
        _import_everything()
    observer = observer_for(core)
    router = Router(core, observer, options.max_calls)
    # After an upgrade in place, a late import may fail, and the daemon must still be stoppable.
    import_module("ctxd.rpc.services.daemon")
    core.engine.followers.append(Chores(core, router.admission).after_turn)
    core.web = WebListener(router)
    surroundings = ProxySurroundings(router)
    core.proxy = ProxyListener(surroundings, home.proxy, options.proxy_port, DRAIN_SECONDS)
    core.proxy.resume()
    token = secrets.token_urlsafe(32) if options.loopback else ""
    servers = [grpc_server(router, owner(token), guarded=options.loopback)]
    if options.listener:
        servers.append(grpc_server(router, TokenFile(home.tokens).authenticate, guarded=True))
        core.listen_address = options.listener.bind(servers[1])
    if options.loopback:
        address = Listener("127.0.0.1:0").bind(servers[0])
    else:
        home.socket_path().unlink(missing_ok=True)
        address = f"unix:{home.socket_path()}"
        servers[0].add_insecure_port(address)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: core.loop.call_soon_threadsafe(core.stopping.set))
    for server in servers:
        await server.start()
    try:
        home.publish(Endpoint(address, token, __version__, os.getpid()))
        addresses = " and ".join(filter(None, (address, core.listen_address)))
        log.info("ctxd %s is listening on %s", __version__, addresses)
        await _until_stopped_or_idle(core)
    finally:
        home.withdraw()
        drained = asyncio.gather(
            core.web.close(),
            core.proxy.close(),
            *(server.stop(DRAIN_SECONDS) for server in servers),
        )
        core.draining.set()
        await drained
        await asyncio.to_thread(observer.close)
        await asyncio.to_thread(core.close)
        log.info("ctxd has stopped")


def _import_everything() -> None:
    """Nobody restarts this daemon after an upgrade in place, so it must not import code later."""
    for module in pkgutil.walk_packages(ctxd.__path__, "ctxd."):
        if not module.name.startswith(("ctxd.cli", "ctxd.__main__", "ctxd.store.migrations")):
            # Some need an extra that may not be installed.
            with suppress(ModuleNotFoundError):
                import_module(module.name)
    reader_fingerprint()


async def _until_stopped_or_idle(core: Core) -> None:
    while not core.stopping.is_set():
        left = core.idle_timeout - core.activity.idle_seconds() if core.idle_timeout else math.inf
        if left <= 0:
            core.stopping.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(core.stopping.wait(), min(left, _UPGRADE_CHECK_SECONDS))
        if core.activity.idle_seconds() and not core.stopping.is_set():
            await core.run(retire_if_replaced, core)
