"""`ctxd count`, `ctxd fit` and `ctxd conversations`."""

import json

import pytest

from tests.histories import DIALECTS, Script, assert_valid

MESSAGES = [{"role": "user", "content": "héllo"}, {"role": "assistant", "content": "hi"}]
LINES = "\n".join(map(json.dumps, MESSAGES))


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(MESSAGES, ensure_ascii=False).encode(),
        LINES.encode(),
        b"\xef\xbb\xbf\r\n" + LINES.replace("\n", "\r\n\r\n").encode() + b"\r\n",
        json.dumps({"messages": MESSAGES}, indent=2).encode("utf-16"),
    ],
    ids=["list", "lines", "saved on Windows", "redirected in PowerShell"],
)
def test_every_form_of_a_request_counts_alike(daemon, ctx, content):
    done = daemon.run("count", "--model", "gpt-4o", "--json", stdin=content)
    assert json.loads(done.stdout)["tokens"] == ctx.count({"messages": MESSAGES}, "gpt-4o").tokens


def test_plain_text_counts_as_text(daemon, tmp_path):
    (tmp_path / "notes.txt").write_text("[1] hello world")
    done = daemon.run("count", tmp_path / "notes.txt", "--model", "gpt-4o")
    assert done.stdout == "5 tokens (exact, o200k_base)\n"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_fit_prints_the_body_and_reports_on_stderr(daemon, dialect):
    entries = Script(dialect).steps(80).step(None).entries
    done = daemon.run("fit", "--window", 8000, "--max-output", 1000, stdin=json.dumps(entries))
    assert_valid(json.loads(done.stdout), dialect)
    assert "budget 6,200" in done.stderr and "hidden" in done.stderr and "repaired" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "content", "words"),
    [
        (["count"], b'{"messages": [\n{"role": }', "line 2, column 10"),
        (["count"], b'{"name": "x"}', '"messages"'),
        (["count"], b"caf\xe9", "byte 3"),
        (["count", "missing.json"], b"", "missing.json"),
        (["fit"], b"[" * 100_000, "nested"),
        (["fit"], b"", "empty"),
        (["fit"], b'[{"role": "user", "content": 3}]', "messages[0]"),
        (["fit", "--window", "300", "--no-shorten-user-text"], b"word " * 900, "over the budget"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_gets_one_line(daemon, arguments, content, words):
    done = daemon.run(*arguments, stdin=content, check=False)
    assert done.returncode and not done.stdout
    assert done.stderr.count("\n") == 1 and words in done.stderr


def test_a_log_may_hold_bytes_that_are_not_text(daemon):
    assert "caf\ufffd" in daemon.run("truncate-text", stdin=b"caf\xe9\n").stdout


def test_a_conversation_from_the_command_line(daemon):
    body = json.dumps(Script("anthropic").steps(80).body())
    daemon.run("conversations", "pin", "cli", "Never push.")
    assert "Never push." in daemon.run("fit", "-c", "cli", "--window", 8000, stdin=body).stdout
    assert "cli\t" in daemon.run("conversations", "list").stdout
    lines = daemon.run("conversations", "history", "cli").stdout.splitlines()
    assert [line.split()[1] for line in lines] == ["user", *["assistant", "tool"] * 80]
    window = json.loads(
        daemon.run("conversations", "history", "cli", "--in-window", "--json").stdout
    )
    assert len(window["messages"]) == window["total"] < len(lines)
    assert not any(block["clipped"] for each in window["messages"] for block in each["blocks"])
    assert not daemon.run("files", "states", "cli").stdout
    daemon.run("conversations", "delete", "cli")
    assert daemon.run("conversations", "undo", "cli", check=False).returncode == 1
    assert daemon.run("files", "states", "cli", check=False).returncode == 1
