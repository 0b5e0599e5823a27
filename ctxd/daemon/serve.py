"""Runs the daemon: one to a home, until it is stopped or has been idle.

The lock is held from before the bind until after the last call has ended, because a second gRPC
server would silently take over a live socket.
"""

import asyncio
import gc
import hmac
import logging
import os
import secrets
import signal
import sys
from contextlib import suppress

from filelock import FileLock, Timeout

from ctxd import __version__
from ctxd.caller import Caller
from ctxd.errors import AlreadyExists, Unauthenticated
from ctxd.home import Endpoint, Home
from ctxd.rpc.core import Core
from ctxd.rpc.router import Router
from ctxd.rpc.server import grpc_server

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20
# A small call needs the GIL several times; at the default 5 ms, a busy thread would stall it.
_SWITCH_INTERVAL = 0.0005
# The full collections of the default threshold walk every cached message, in the middle of a turn.
_GC_THRESHOLDS = (20_000, 20, 100)


def serve(home: Home, *, idle_timeout: float = 0, loopback: bool = False) -> None:
    """`loopback` listens on a TCP port with a token, as on Windows, in place of a socket."""
    os.umask(0o077)
    home.create()
    lock = FileLock(home.daemon_lock)
    _acquire(lock, home)
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("ctxd").setLevel(logging.INFO)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    gc.set_threshold(*_GC_THRESHOLDS)
    try:
        if sys.platform == "win32":
            asyncio.run(_run(home, idle_timeout, loopback=True))
        else:
            import uvloop

            uvloop.run(_run(home, idle_timeout, loopback=loopback))
    finally:
        lock.release()


def _acquire(lock: FileLock, home: Home) -> None:
    """Wait for a daemon that is draining, but not for one that is serving."""
    for _ in range(20 * (DRAIN_SECONDS + 5)):
        with suppress(Timeout):
            lock.acquire(timeout=0.05, poll_interval=0.01)
            return
        if home.running():
            break
    problem = f"A daemon is already running in {home.path}. Use it, or run `ctxd stop` first."
    raise AlreadyExists("ALREADY_RUNNING", problem)


async def _run(home: Home, idle_timeout: float, *, loopback: bool) -> None:
    core = Core(home, idle_timeout)
    token = secrets.token_urlsafe(32) if loopback else ""

    def authenticate(header: str) -> Caller:
        if token and not hmac.compare_digest(header.encode(), f"Bearer {token}".encode()):
            raise Unauthenticated("BAD_TOKEN", "Send the token that `ctxd ensure` prints.")
        return Caller()

    server, health = grpc_server(Router(core), authenticate)
    if loopback:
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    else:
        home.socket_path().unlink(missing_ok=True)
        address = f"unix:{home.socket_path()}"
        server.add_insecure_port(address)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: core.loop.call_soon_threadsafe(core.stopping.set))
    await server.start()
    try:
        home.publish(Endpoint(address, token, __version__, os.getpid()))
        log.info("ctxd %s is listening on %s", __version__, address)
        await _until_stopped_or_idle(core)
    finally:
        home.withdraw()
        await health.enter_graceful_shutdown()
        await server.stop(DRAIN_SECONDS)
        await asyncio.to_thread(core.close)
        log.info("ctxd has stopped")


async def _until_stopped_or_idle(core: Core) -> None:
    while not core.stopping.is_set():
        remaining = core.idle_timeout - core.activity.idle_seconds() if core.idle_timeout else None
        if remaining is not None and remaining <= 0:
            core.stopping.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(core.stopping.wait(), remaining)
