"""What the proxy adds to a call, beside the same call made straight to the upstream.

The upstream is another process on loopback. It reads each request whole, and streams its reply.
"""

import asyncio
import json
import multiprocessing
import socket
import statistics
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import psutil
from aiohttp import web

from benchmarks.harness import Row, fresh_daemon
from benchmarks.stalls import unseen_text

_PATH = "/v1/chat/completions"
_TURNS, _CHUNKS, _STREAMS = 60, 1000, 200
_CHUNK = 'data: {"at": %.7f, "choices": [{"delta": {"content": "word"}}], "usage": null}\n\n'


def _serve(bound: socket.socket) -> None:
    async def answer(request: web.Request) -> web.StreamResponse:
        await request.content.read()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(int(request.query["chunks"])):
            await response.write((_CHUNK % time.monotonic()).encode())
            await asyncio.sleep(float(request.query["pause"]))
        return response

    application = web.Application()
    application.router.add_post(_PATH, answer)
    web.run_app(application, sock=bound, print=None, backlog=1024)


def _step(number: int, output: str) -> list[dict[str, Any]]:
    function = {"name": "bash", "arguments": json.dumps({"command": f"cat {number}.txt"})}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"call_{number}", "content": output},
    ]


def _body(task: str, outputs: list[str]) -> bytes:
    steps = [message for step in enumerate(outputs) for message in _step(*step)]
    messages = [{"role": "user", "content": task}, *steps]
    return json.dumps({"model": "gpt-4.1", "stream": True, "messages": messages}).encode()


class _Caller:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    @asynccontextmanager
    async def _reply(
        self, url: str, body: bytes, chunks: int, pause: float
    ) -> AsyncIterator[aiohttp.StreamReader]:
        target = f"{url}{_PATH}?chunks={chunks}&pause={pause}"
        async with self._session.post(target, data=body, raise_for_status=True) as reply:
            assert "X-Ctxd-Unfitted" not in reply.headers
            yield reply.content
            await reply.read()

    async def first_byte_ms(self, url: str, body: bytes) -> float:
        began = time.perf_counter()
        async with self._reply(url, body, 1, 0.005) as content:
            await content.readany()
            return 1e3 * (time.perf_counter() - began)

    async def delays_ms(self, url: str, body: bytes, chunks: int, pause: float) -> list[float]:
        """From the upstream's writing each chunk to its arrival."""
        async with self._reply(url, body, chunks, pause) as content:
            lines = (line async for line in content if line.strip())
            delays = [
                1e3 * (time.monotonic() - float(line[13:].split(b",")[0])) async for line in lines
            ]
        assert len(delays) == chunks
        return delays


async def _measure(direct: str, urls: dict[str, str], daemon: psutil.Process) -> list[Row]:
    text, size = unseen_text(2_000_000, 7), 2400
    outputs = [text[start : start + size] for start in range(0, len(text), size)]
    rows, beside = [], "a direct call"
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        caller = _Caller(session)
        for name, url in urls.items():
            bodies = [_body(name, outputs[: 380 + turn]) for turn in range(_TURNS)]
            pairs = [[await caller.first_byte_ms(to, b) for to in (url, direct)] for b in bodies]
            own, straight = map(statistics.median, zip(*pairs, strict=True))
            rows.append(Row(f"first byte, 1 MB of history {name}", own, "ms", beside, straight))
        small = _body("Say a lot.", outputs[:1])
        own, straight = [
            statistics.median(await caller.delays_ms(to, small, _CHUNKS, 0.002))
            for to in (url, direct)
        ]
        rows.append(Row("a chunk's delay", own, "ms", beside, straight))

        before = daemon.memory_info().rss / 1e6
        bodies = [_body(f"Task {number}.", outputs[:10]) for number in range(_STREAMS)]
        streams = asyncio.gather(*(caller.delays_ms(url, body, 300, 0.05) for body in bodies))
        sizes = []
        while not (await asyncio.wait([streams], timeout=0.25))[0]:
            sizes.append(daemon.memory_info().rss / 1e6)
        delays = [delay for stream in streams.result() for delay in stream]
    third = len(sizes) // 3
    name = f"{_STREAMS} streams at once"
    return [
        *rows,
        Row(f"{name}: a chunk's delay", statistics.median(delays), "ms"),
        Row(f"{name}: memory after a third", sizes[third], "MB", "before them", before),
        Row(f"{name}: most memory from then on", max(sizes[third:]), "MB", "before them", before),
    ]


def run() -> Iterator[Row]:
    with socket.create_server(("127.0.0.1", 0)) as bound, fresh_daemon() as ctx:
        upstream = multiprocessing.get_context("spawn").Process(target=_serve, args=(bound,))
        upstream.start()
        direct = f"http://127.0.0.1:{bound.getsockname()[1]}"
        urls = {
            "that is forwarded whole": ctx.base_url(direct),
            "that is cut to 49,600 tokens": ctx.base_url(direct, budget=49_600),
        }
        try:
            yield from asyncio.run(_measure(direct, urls, psutil.Process(ctx.status().pid)))
        finally:
            upstream.kill()
