"""A provider on loopback. It follows a script, and refuses what is invalid or over its window."""

import asyncio
import itertools
import json
import threading
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property

from aiohttp import web

from tests.proxy.wires import WIRES, Say


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    raw: bytes
    wire: object
    refusal: str = ""
    # The bytes of the reply.
    sent: bytes = b""
    hung_up: threading.Event = field(default_factory=threading.Event)

    @cached_property
    def body(self):
        return json.loads(self.raw)

    @property
    def history(self):
        return self.body[self.wire.key]

    @property
    def tokens(self):
        return len(self.raw) // 4

    @cached_property
    def lasting(self):
        """The history as a prompt cache sees it."""
        return _unmarked(self.history)

    def extends(self, earlier):
        return self.lasting[: len(earlier.lasting)] == earlier.lasting


def _unmarked(value):
    if isinstance(value, list):
        return list(map(_unmarked, value))
    if not isinstance(value, dict):
        return value
    if "role" in value and isinstance(value.get("content"), str):
        value = value | {"content": [{"type": "text", "text": value["content"]}]}
    return {key: _unmarked(item) for key, item in value.items() if key != "cache_control"}


def breaks(requests):
    """How many of the requests do not extend the one before."""
    return sum(not new.extends(old) for old, new in itertools.pairwise(requests))


class Provider:
    """`script` gives a `Say` for each request. Handlers in `faults` take the next requests."""

    def __init__(self, window=10**9, script=lambda seen: Say(), tls=None):
        self.window, self.script = window, script
        self.seen, self.faults = [], deque()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = self._wait(self._start(tls))

    @property
    def accepted(self):
        return [seen for seen in self.seen if seen.wire and not seen.refusal]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._wait(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self, tls):
        server = web.Server(self._answer, handler_cancellation=True, auto_decompress=False)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        return f"http{'s' * bool(tls)}://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _answer(self, request):
        wire = next((wire for end, wire in WIRES.items() if request.path.endswith(end)), None)
        wire = wire if request.method == "POST" else None
        raw = await request.content.read()
        seen = Seen(request.method, request.raw_path, request.headers, raw, wire)
        self.seen.append(seen)
        try:
            if self.faults:
                seen.refusal = "a fault"
                return await self.faults.popleft()(request)
            return await self._reply(request, seen) if wire else web.json_response({})
        except asyncio.CancelledError:
            seen.hung_up.set()
            raise

    async def _reply(self, request, seen):
        wire, body = seen.wire, seen.body
        if problem := wire.problem(body):
            seen.refusal = problem
            return web.json_response({"error": {"message": problem}}, status=400)
        if seen.tokens > self.window:
            seen.refusal = "overflow"
            return web.json_response(wire.overflow(seen.tokens, self.window), status=400)
        reply = self.script(seen), body.get("model", "gemini"), seen.tokens
        if not (body.get("stream") or ":stream" in request.path):
            seen.sent = json.dumps(wire.whole(*reply)).encode()
            return web.Response(body=seen.sent, content_type="application/json")
        response = web.StreamResponse(headers={"Content-Type": wire.stream_type})
        await response.prepare(request)
        for event in wire.events(*reply):
            seen.sent += event.encode()
            await response.write(event.encode())
        return response


def answer(status=200, **options):
    async def handler(request):
        return web.Response(status=status, **options)

    return handler


def streaming(*pieces, then=None):
    async def handler(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for piece in pieces:
            await (piece() if callable(piece) else response.write(piece))
        if then:
            then(request)
        return response

    return handler


def forever(*_):
    return asyncio.Event().wait()
