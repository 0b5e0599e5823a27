"""Files as people save them, files that are something else, and damaged ones."""

import json
import os
import random

import pytest

from ctxd.errors import CtxdError
from ctxd.limits import MAX_LOG_LINES, MAX_REQUEST_BYTES
from ctxd.logs.reader import read_log
from tests.agent_logs import samples

SAMPLES = samples()
ROUNDS = int(os.environ.get("CTXD_TEST_FUZZ", "80"))
HELLO = {"role": "user", "content": "Hello."}
LINE = json.dumps(HELLO)
TOOLS = [{"type": "function", "function": {"name": "ls", "parameters": {"type": "object"}}}]
SAVED = {
    "on Windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "by PowerShell": lambda text: text.encode("utf-16"),
    "with blank lines": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
    "with no last line end": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_reads_alike_however_it_was_saved_or_named(ctx, name):
    clean = ctx.read_log(SAMPLES[name], name)
    assert len(clean.turns) > 1
    for save in SAVED.values():
        for other in ("", name.upper()):
            found = ctx.read_log(save(SAMPLES[name].decode()), other)
            assert json.loads(found.body) == json.loads(clean.body)
            assert (found.format, found.turns, found.notes) == (clean.format, clean.turns, [])


def test_the_commands_read_a_log_alike(daemon, ctx, tmp_path):
    file = tmp_path / "session.jsonl"
    file.write_bytes(SAMPLES["claude.jsonl"] + b'{"type": "us')
    tokens = ctx.count(json.loads(ctx.read_log(file.read_bytes()).body)).tokens
    count, inspect, fit = (daemon.run(c, file, "--json") for c in ("count", "inspect", "fit"))
    assert json.loads(count.stdout)["tokens"] == json.loads(inspect.stdout)["tokens"] == tokens
    assert ctx.count(fit.stdout.encode()).tokens == tokens
    assert all("Left out the last line" in done.stderr for done in (count, inspect, fit))


@pytest.mark.parametrize(
    "logged",
    [
        {"messages": [HELLO], "kwargs": {"tools": TOOLS}, "cost": 0.1},
        {"custom_id": "a", "body": {"messages": [HELLO], "tools": TOOLS}},
        [{"messages": [HELLO], "tools": TOOLS}],
    ],
)
def test_a_loggers_tools_are_counted(ctx, logged):
    counted = ctx.read_log(json.dumps(logged).encode(), model="gpt-4o", count_only=True).count
    assert counted == ctx.count({"messages": [HELLO], "tools": TOOLS}, "gpt-4o")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        ([], "has no messages"),
        ({"type": "summary", "leafUuid": "a"}, "has no messages"),
        ([{"messages": 1, "input_tokens": 9}], "holds token counts"),
        ([{"ts": 1, "type": "say", "say": "text"}], "api_conversation_history.json"),
        ([{"messages": [HELLO]}] * 2, "holds 2 requests"),
        ([{"from": "human", "value": "Hi"}], "ShareGPT"),
        ({"messages": [HELLO], "tool_definitions": TOOLS}, '"tool_definitions"'),
        ({"messages": [HELLO], "agent": {"tools": TOOLS}}, 'inside "agent"'),
        ([HELLO, {"role": "user", "content": 3}], "messages[1]"),
        (f"{LINE}\n{LINE[:-1]}\n{LINE}\n".encode(), "line 2, column 37: it breaks off"),
        (f"{LINE}\r\n{LINE[:-4]}\r\n{LINE}".encode(), "line 2, column 34: it breaks off"),
        (f"{LINE}\n{LINE[:-1]}".encode(), "line 2"),
        (f'{LINE}\n\n{{"role": NaN}}\n'.encode(), "line 3: NaN"),
        ('[{"role": "user", "content": "café"}]'.encode("cp1252"), "not UTF-8 text at byte 33"),
        (LINE.encode("utf-16-le"), "not UTF-8"),
        (f"{LINE}\n{LINE[:-1]},}}\n".encode(), "remove the comma before the bracket"),
        (f"```json\n{LINE}\n```".encode(), "Markdown fence"),
        (LINE.replace('"role"', "\u201crole\u201d").encode(), "left double quotation mark"),
        (f"// mine\n{LINE}".encode(), "no comments"),
        (SAMPLES["claude.jsonl"].replace(b'"user"', b'"User"', 2), '"role" must be'),
        (b"[" * 100_000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_and_the_cause(ctx, content, words):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    for count_only in (False, True):
        with pytest.raises(CtxdError) as refusal:
            ctx.read_log(data, "run.json", count_only=count_only)
        assert refusal.value.message.startswith("run.json") and words in refusal.value.message


def test_a_file_past_a_limit_is_refused():
    for data, reason in [
        (b"1\n" * (MAX_LOG_LINES + 1), "TOO_MANY_LINES"),
        (b"[" + b"1," * 2_000_001, "TOO_MANY_VALUES"),
        (bytes(MAX_REQUEST_BYTES + 1), "REQUEST_TOO_LARGE"),
    ]:
        with pytest.raises(CtxdError) as refusal:
            read_log("big.jsonl", data)
        assert refusal.value.reason == reason


_ODD = (None, True, -1, 10**30, 1e308, "", "u1", "user", "\ud800", "0001-01-01", [], [[]], {}, [{}])


def _damaged(rng, value):
    """A copy with one part replaced, removed or repeated."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.05:
        return rng.choice(_ODD)
    copy = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if (roll := rng.random()) < 0.1:
        del copy[key]
    elif roll < 0.2 and isinstance(value, list):
        copy.insert(rng.randrange(len(value)), value[key])
    else:
        copy[key] = _damaged(rng, value[key])
    return copy


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused_by_name(ctx, name):
    rng, data, outcomes = random.Random(name), SAMPLES[name], set()
    whole = (
        [json.loads(line) for line in data.splitlines()] if name[-1] == "l" else json.loads(data)
    )
    for _ in range(ROUNDS):
        value = whole
        for _ in range(rng.randint(1, 3)):
            value = _damaged(rng, value)
        lines = value if isinstance(value, list) and name[-1] == "l" else [value]
        damaged = "\n".join(map(json.dumps, lines)).encode()
        if rng.random() < 0.1:
            at = rng.randrange(len(data))
            damaged = data[:at] + rng.randbytes(1) + data[at + rng.randrange(9) :]
        try:
            outcomes.add(bool(ctx.read_log(damaged, name).body))
            if rng.random() < 0.2:
                assert list(ctx.replay_log(damaged, name))[-1].result.scores
        except CtxdError as error:
            assert error.code == "INVALID_ARGUMENT" and error.message.startswith(name), damaged
            outcomes.add(False)
    assert outcomes == {True, False}
