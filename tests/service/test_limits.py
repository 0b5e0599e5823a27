"""Input past each limit in docs/limits.md is refused, by a daemon whose memory is capped."""

import io
import sys

import grpc
import pytest

from ctxd import Client
from ctxd.messages import jsonio
from ctxd.v1 import condense_pb2, message_pb2
from tests.daemons import ROOT, Daemon, refused

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory with prlimit")

MIB = 2**20
_MEMORY_CAP = 700 * MIB
_HELLO = b'{"role":"user","content":"Hi."}'


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    import resource

    # Each of malloc's arenas would keep a share of the cap.
    env = {"MALLOC_ARENA_MAX": "1", "CTXD_LISTEN": "127.0.0.1:0"}
    daemon = Daemon(tmp_path_factory.mktemp("home"), env=env)
    daemon.token("first")
    resource.prlimit(daemon.start()["pid"], resource.RLIMIT_DATA, (_MEMORY_CAP, _MEMORY_CAP))
    yield daemon
    daemon.discard()


def _body(*messages):
    return b'{"model":"gpt-4o","messages":[%b]}' % b",".join(messages)


def _with_content(content):
    return _body(b'{"role":"user","content":%b}' % content)


def _many(item, count):
    return b"[%b]" % ((item + b",") * count)[:-1]


def _pins(_, chat):
    for number in range(1001):
        chat.pin(str(number))


def _records(count):
    record = b'{"path":"f%d","record_source":"read_tool"}'
    return b'{"files_in_context":[%b]}' % b",".join(record % n for n in range(count))


class _Zeros(io.RawIOBase):
    def read(self, size):
        return bytes(size)


PAST_A_LIMIT = {
    "depth": ("TOO_DEEP", lambda ctx, _: ctx.count(_with_content(b"[" * 201 + b"]" * 201))),
    "great depth": ("TOO_DEEP", lambda ctx, _: ctx.count(_with_content(b"[" * MIB))),
    "messages": ("TOO_MANY_MESSAGES", lambda ctx, _: ctx.count(_body(*[_HELLO] * 100_001))),
    "typed messages": (
        "TOO_MANY_MESSAGES",
        lambda ctx, _: ctx.count(message_pb2.Prompt.FromString(b"\x1a\0" * 100_001)),
    ),
    "values": (
        "TOO_MANY_VALUES",
        lambda _, chat: chat.prepare(b'{"messages":%b}' % _many(b"{}", 20_000_000)),
    ),
    "values of an import": (
        "TOO_MANY_VALUES",
        lambda _, chat: chat.import_task_metadata(_many(b"{}", 20_000_000)),
    ),
    "id": ("INVALID_ID", lambda ctx, _: ctx.conversation("c" * 257).pin("Stay.")),
    "usage": ("MALFORMED_USAGE", lambda _, chat: chat.record_usage(input_tokens=2**30 + 1)),
    "pins": ("TOO_MANY_PINS", _pins),
    "focus": ("TEXT_TOO_LONG", lambda _, chat: next(chat.condense("f" * 2001))),
    "prompt": ("TEXT_TOO_LONG", lambda _, chat: next(chat.condense(prompt="p" * 20_001))),
    "answer": (
        "SUMMARY_TOO_LARGE",
        lambda _, chat: chat.answer_prompt(condense_pb2.CondenseEvent(name="n"), "a" * (MIB + 1)),
    ),
    "output": ("OUTPUT_TOO_LARGE", lambda _, chat: chat.offload(_Zeros())),
    "pattern": ("INVALID_PATTERN", lambda _, chat: chat.grep("p" * 1001)),
    "path": ("INVALID_PATH", lambda _, chat: chat.record_file("p" * 1025, content="")),
    "files": ("TOO_MANY_FILES", lambda _, chat: chat.import_task_metadata(_records(10_001))),
    "records": ("TOO_MANY_RECORDS", lambda _, chat: chat.import_task_metadata(_records(100_001))),
    "document": (
        "DOCUMENT_TOO_LARGE",
        lambda ctx, _: ctx.record_edit("a.txt", before="", after="a" * (4 * MIB + 1)),
    ),
    "changes": (
        "TOO_MANY_CHANGES",
        lambda ctx, _: ctx.record_edit("a.txt", [{"text": "a"}] * 10_001, before=""),
    ),
    "rule": ("RULES_TOO_LARGE", lambda ctx, _: ctx.send_rules({"a.md": "a" * (MIB // 4 + 1)})),
    "rules": (
        "RULES_TOO_LARGE",
        lambda ctx, _: ctx.send_rules({f"{n}.md": "a" for n in range(1001)}),
    ),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
@pytest.mark.faults
def test_input_past_a_limit_is_refused(capped, limit):
    reason, send = PAST_A_LIMIT[limit]
    assert f"`{reason}`" in (ROOT / "docs/limits.md").read_text()
    with Client(capped.listen_address(), token=capped.token("acme")) as ctx:
        chat = ctx.conversation(limit)
        chat.prepare(_body(_HELLO))
        with refused(reason):
            send(ctx, chat)
        assert chat.describe().revision


@pytest.mark.parametrize(
    ("unit", "count", "words"),
    [(b"\0", 64 * MIB + 1, "limit of 64 MiB"), (b"\x0a\0", 32 * MIB, "2,000,000 values")],
    ids=["bytes", "fields"],
)
@pytest.mark.faults
def test_a_request_that_the_client_would_not_send(capped, unit, count, words):
    address = capped.home.running().address
    with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError, match=words):
        channel.unary_unary("/ctxd.v1.TokenService/CountBatch")(unit * count, timeout=60)


@pytest.mark.faults
def test_refused_requests_do_not_stay_in_memory(capped):
    body = b'{"messages":"%b"}' % (b"a" * 30 * MIB)
    with capped.client() as ctx:
        for _ in range(3):
            with refused("MALFORMED_REQUEST"):
                ctx.count(body)
            with refused("MALFORMED_REQUEST"):
                next(ctx.condense(body))


@pytest.mark.parametrize("text", [",[{", '\\",', '",\\\\,"'])
def test_what_is_inside_strings_is_no_value(text):
    strings = [text * 1_000_001, text * 1_000_001]
    assert jsonio.loads(jsonio.dumps(strings)) == strings
    with refused("TOO_MANY_VALUES"):
        jsonio.loads(jsonio.dumps([*strings, *[0] * 2_000_000]))


def test_a_large_typed_request_is_counted_as_a_small_one(ctx):
    def tokens(messages):
        message = message_pb2.Message(role="ROLE_USER", blocks=[{"text": "word " * 1000}])
        return ctx.count(message_pb2.Prompt(messages=[message] * messages), "gpt-4o").tokens

    assert tokens(1001) - tokens(1) == 1000 * (tokens(2) - tokens(1))
