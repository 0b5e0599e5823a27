"""The time for an input of the usual size, beside that for ten times as much.

Each figure is the median of three runs on text that ctxd has not seen, after a warm-up. A ratio of
ten or less means that the time grows no faster than the input.
"""

import json
import random
import shutil
import sqlite3
import statistics
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchmarks.growth import claude_code_log, tool_loop
from benchmarks.harness import Row, elapsed_ms, fresh_daemon
from benchmarks.long_chats import long_chat
from benchmarks.stalls import unseen_text
from ctxd import Client
from ctxd.fitting.previews import preview
from ctxd.store.database import Database
from ctxd.store.packing import pack

_RUNS, _BUDGET = 3, 8000
_FIRST_SCHEMA = Path(__file__).resolve().parents[1] / "tests" / "data" / "schema_0001.db"
_EVENT = b'data: {"type": "content_block_delta", "delta": {"text": "word"}}\n\n'

# Takes a size and a seed, and gives the milliseconds of the measured part.
_Case = Callable[[int, int], float]


def _recall(ctx: Client, earlier_questions: int, messages: int, seed: int) -> float:
    """On a fork, which is not yet in memory: its first question indexes the whole history."""
    said, questions, _ = long_chat(length=messages, seed=seed)
    chat = ctx.conversation(uuid.uuid4().hex)
    chat.prepare({"model": "gpt-4o", "messages": said[:-1]}, budget=_BUDGET)
    fork = chat.fork(uuid.uuid4().hex)
    ask = partial(fork.prepare, append_since=fork.describe().revision, dry_run=True)
    for question in questions[: earlier_questions + 1]:
        asked = {"messages": [said[-1], {"role": "user", "content": question.text}]}
        taken = elapsed_ms(partial(ask, asked))
    return taken


def _log(rng: random.Random, lines: int) -> str:
    return "".join(
        f"10:{n % 60:02}:07 INFO served /items/{rng.getrandbits(30)} in {rng.randrange(90)} ms\n"
        for n in range(lines)
    )


def _table(rng: random.Random, rows: int) -> str:
    return json.dumps([{"id": n, "state": "paid", "sum": rng.randrange(400)} for n in range(rows)])


def _matches(rng: random.Random, lines: int) -> str:
    return "".join(f"src/m{n // 9}.py:{n}:    load({rng.getrandbits(30)})\n" for n in range(lines))


def _preview(write: Callable[[random.Random, int], str], size: int, seed: int) -> float:
    return elapsed_ms(partial(preview, write(random.Random(seed), size)))


class _Upstream(BaseHTTPRequestHandler):
    """Answers with as many events as the query says."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(_EVENT * int(urlsplit(self.path).query))

    def log_message(self, *_: Any, **__: Any) -> None:
        pass


def _proxied(url: str, kilobytes: int, events: int, seed: int) -> float:
    body: dict[str, Any] = tool_loop(unseen_text(1000 * kilobytes, seed)) | {"stream": True}
    body["messages"][0]["content"] = f"Do task {uuid.uuid4()}."
    place, data = urlsplit(url), json.dumps(body).encode()

    def call() -> None:
        with closing(HTTPConnection(place.netloc)) as connection:
            headers = {"Content-Type": "application/json"}
            connection.request("POST", f"{place.path}/v1/messages?{events}", data, headers)
            reply = connection.getresponse()
            assert reply.read() == _EVENT * events and "X-Ctxd-Unfitted" not in reply.headers

    return elapsed_ms(call)


def _codex_log(text: str) -> bytes:
    items: list[dict[str, Any]] = [{"type": "message", "role": "user", "content": "Fix it."}]
    for at in range(0, len(text), 2000):
        items += [
            {"type": "function_call", "call_id": f"c{at}", "name": "shell", "arguments": "{}"},
            {"type": "function_call_output", "call_id": f"c{at}", "output": text[at : at + 2000]},
        ]
    return "\n".join(json.dumps({"type": "response_item", "payload": i}) for i in items).encode()


def _cline_log(text: str) -> bytes:
    messages = tool_loop(text)["messages"]
    return json.dumps([each | {"ts": 2e12 + n} for n, each in enumerate(messages)]).encode()


def _read(ctx: Client, write: Callable[[str], bytes], kilobytes: int, seed: int) -> float:
    return elapsed_ms(partial(ctx.read_log, write(unseen_text(1000 * kilobytes, seed))))


def _migration(messages: int, seed: int) -> float:
    """Of the tests' database, with conversations of 500 messages added in its schema."""
    rng, entries = random.Random(seed), tool_loop(unseen_text(1000 * messages, seed))["messages"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(shutil.copy(_FIRST_SCHEMA, folder))
        with closing(sqlite3.connect(path)) as old, old:
            for number, entry in enumerate(entries):
                group, position = divmod(number, 500)
                key, id = 1000 + group, rng.randbytes(20)
                if not position:
                    parent = b""
                    old.execute("INSERT INTO conversations VALUES (?, 'a', ?, 0)", (key, str(key)))
                content = pack(json.dumps(entry).encode())
                old.execute("INSERT INTO contents VALUES (?, ?)", (id, content))
                node = (key, id, parent, position, "anthropic", id)
                old.execute("INSERT INTO nodes VALUES (?, ?, ?, ?, ?, ?)", node)
                parent = id
        return elapsed_ms(lambda: Database(path).close())


def _cases(ctx: Client, url: str) -> list[tuple[str, int, _Case]]:
    """Each with its usual size."""
    return [
        ("recall: a first question on {:,} messages", 1000, partial(_recall, ctx, 0)),
        ("recall: a later question on {:,} messages", 1000, partial(_recall, ctx, 1)),
        ("preview: a log of {:,} lines", 20_000, partial(_preview, _log)),
        ("preview: {:,} rows of JSON", 20_000, partial(_preview, _table)),
        ("preview: {:,} search results", 20_000, partial(_preview, _matches)),
        ("proxy: a first request of {:,} KB", 400, lambda n, seed: _proxied(url, n, 1, seed)),
        ("proxy: a reply of {:,} events", 20_000, partial(_proxied, url, 2)),
        ("read {:,} KB of Claude Code's log", 1000, partial(_read, ctx, claude_code_log)),
        ("read {:,} KB of Codex's log", 1000, partial(_read, ctx, _codex_log)),
        ("read {:,} KB of Cline's log", 1000, partial(_read, ctx, _cline_log)),
        ("migrate {:,} messages from schema 0001", 3000, _migration),
    ]


def run() -> Iterator[Row]:
    with HTTPServer(("127.0.0.1", 0), _Upstream) as upstream, fresh_daemon() as ctx:
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        url = ctx.base_url(f"http://127.0.0.1:{upstream.server_port}", budget=_BUDGET)
        for number, (name, size, case) in enumerate(_cases(ctx, url)):
            first = 100 * number
            case(size, first)
            seeds = range(first + 1, first + 1 + 2 * _RUNS, 2)
            pairs = [(case(size, seed), case(10 * size, seed + 1)) for seed in seeds]
            usual, large = map(statistics.median, zip(*pairs, strict=True))
            yield Row(name.format(size), usual, "ms", "ten times as much", large)
        upstream.shutdown()
