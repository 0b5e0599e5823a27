"""A preview shows the shape of a text and its exceptions, wherever they are."""

import json
import random
import tracemalloc
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxd.fitting.previews import Previewer, ends, preview

NAMES = ["alice", "bob", "carol", "dave", "erin", "frank", "grace", "heidi"]


def service_line(rng, n):
    event = rng.choice(["request served", "cache hit for key", "session renewed", "job queued"])
    id = uuid.UUID(int=rng.getrandbits(128))
    stamp = f"2026-03-01T10:{n // 60 % 60:02}:{n % 60:02}Z"
    return f"{stamp} INFO {event} user={rng.choice(NAMES)} id={id} took={rng.randint(3, 90)}ms"


def access_line(rng, n, status=200):
    address, size = f"10.0.{rng.randint(0, 255)}.{rng.randint(0, 255)}", rng.randint(100, 9000)
    return f'{address} [01/Mar/2026:10:00:{n % 60:02}] "GET /items/{n} HTTP/1.1" {status} {size}'


def chinese_line(rng, n):
    return f"2026-03-01 10:00:{n % 60:02} 信息 用户{rng.randint(1, 999)}的请求已完成"


def build_line(rng, n):
    name = "".join(rng.choices("ghijklmnopqrstuvwxyz", k=7))
    return f"   Compiling {name} v0.{rng.randint(1, 30)}.{rng.randint(0, 9)}"


def log_with(line, odd, count=1500):
    rng = random.Random(1)
    lines = [line(rng, n) for n in range(count)]
    for place, text in enumerate(odd, 1):
        lines[place * count // (len(odd) + 1)] = text
    return "\n".join(lines) + "\n"


STAMP = "2026-03-01T10:11:12Z"
LOGS = {
    "errors": (service_line, [f"{STAMP} ERROR payment {n} was declined" for n in (17, 290, 3041)]),
    "no telling word": (
        service_line,
        [f"{STAMP} INFO replica lag grew past its limit", f"{STAMP} INFO disk nearly full on sdb"],
    ),
    "german": (service_line, [f"{STAMP} FEHLER Verbindung zur Datenbank verloren"]),
    "chinese": (chinese_line, ["2026-03-01 10:00:07 严重 数据库连接池已耗尽"]),
    "a status": (access_line, [access_line(random.Random(n), n, 503) for n in (1, 2, 3)]),
    "a build": (build_line, ["Speicherzugriffsfehler (Speicherabzug geschrieben)"]),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("case", LOGS)
def test_odd_lines_in_the_middle_of_a_log_show(case, line_end):
    line, odd = LOGS[case]
    text = log_with(line, odd).replace("\n", line_end)
    shown = preview(text, 800)
    assert len(shown) <= 800
    assert [each for each in odd if each not in shown] == []
    assert shown.startswith(text.splitlines()[0][:25])
    assert shown.endswith(text.splitlines()[-1][-30:])


def test_repeated_lines_are_folded_and_counted():
    shown = preview("compiling\n" * 2000 + "error: no space left\n")
    assert shown.splitlines()[0] == "compiling"
    assert "2,000 in all" in shown
    assert shown.endswith("error: no space left")
    assert len(shown) < 150


def test_one_error_shows_among_many_of_another_sort():
    noise = [f"{STAMP} ERROR retry {n} of the upload" for n in range(100)]
    text = log_with(service_line, [*noise[:70], f"{STAMP} ERROR ledger is corrupt", *noise[70:]])
    assert "ledger is corrupt" in preview(text)


def orders(count):
    rng = random.Random(2)
    return [
        {"id": n, "user": rng.choice(NAMES), "state": "paid", "total": rng.randint(5, 400)}
        for n in range(count)
    ]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: {"page": 1, "data": rows}])
def test_odd_rows_of_a_json_array_show(indent, wrap):
    rows = orders(900)
    rows[200]["state"] = "abgelehnt"
    rows[450]["total"] = 9_000_000
    rows[700]["note"] = "card reported stolen"
    shown = preview(json.dumps(wrap(rows), indent=indent))
    assert len(shown) <= 800
    for expected in ("900 items", '"paid" ×899', "abgelehnt", "9000000", "card reported stolen"):
        assert expected in shown


@pytest.mark.parametrize(
    "write",
    [
        lambda rows: "\r\n".join(map(json.dumps, rows)),
        lambda rows: f"Exit code: 0\nOutput:\n{json.dumps(rows)}\n</output>",
        lambda rows: f"Exit code: 0\nOutput:\n{json.dumps(rows, indent=2)}",
    ],
)
def test_odd_messages_show_in_json_lines_and_after_a_tools_remarks(write):
    rng = random.Random(3)
    rows = [{"id": n, "huge": 10**400, "message": service_line(rng, n)[21:]} for n in range(400)]
    odd = ["replica lag grew past its limit", "disk nearly full on sdb", "ledger is corrupt"]
    for n, message in enumerate(odd, 1):
        rows[100 * n]["message"] = message
    assert all(message in preview(write(rows)) for message in odd)


def test_three_errors_show_however_long_the_lines_are():
    padding = " context=" + "x" * 300
    text = log_with(*LOGS["errors"]).replace("\n", f"{padding}\n")
    assert preview(text).count("was declined") == 3


def test_a_wide_row_shows_its_odd_field():
    rows = [
        {"id": n} | {f"field{k}": "x" * 20 for k in range(20)} | {"ok": True} for n in range(99)
    ]
    rows[50]["ok"] = False
    assert '[50] {"id":50,"ok":false' in preview(json.dumps(rows))


def test_a_log_inside_json_is_read_as_a_log():
    text = json.dumps({"output": log_with(*LOGS["errors"]), "metadata": {"exit_code": 3}})
    shown = preview(text, 1000)
    assert '"exit_code":3' in shown
    assert shown.count("was declined") == 3


@pytest.mark.parametrize("indent", [None, 2])
def test_json_too_large_to_parse_is_read_by_the_row(indent):
    rows = orders(22_000)
    rows[20_500]["state"] = "abgelehnt"
    assert "abgelehnt" in preview(json.dumps(rows, indent=indent))


@pytest.mark.parametrize(
    ("passed", "failed", "summary"),
    [
        (
            "tests/test_api.py::test_error_{} PASSED",
            ["tests/test_api.py::test_refund FAILED", "E   assert 3 == 4"],
            "=== 1 failed, 600 passed in 2.1s ===",
        ),
        (
            "=== RUN   TestCase{0}\n--- PASS: TestCase{0} (0.00s)",
            ["    pay_test.go:41: got 3, want 4", "--- FAIL: TestRefund (0.01s)"],
            "FAIL\texample.com/pay\t0.4s",
        ),
        ("  ✓ handles case {}", ["  ✕ refunds twice", "    Expected: 4"], "Tests:  1 failed"),
    ],
)
def test_a_test_run_shows_its_failures_and_its_summary(passed, failed, summary):
    lines = [passed.format(n) for n in range(600)]
    shown = preview("\n".join([*lines[:300], *failed, *lines[300:], summary]))
    assert all(line in shown for line in [*failed, summary])


def test_search_results_show_files_with_counts():
    counts = {"api/pay.py": 300, "api/refund.py": 2, "web/cart.ts": 40}
    lines = [f"/srv/app/{path}:{n}:charge({n})" for path in counts for n in range(counts[path])]
    shown = preview("\n".join(lines))
    assert "342 results in 3 files under /srv/app/" in shown
    assert all(f"{path} ({count}): 0:charge(0)" in shown for path, count in counts.items())


def test_a_compilers_error_shows_among_its_warnings():
    lines = [f"src/unit{n}.c:{n}:3: warning: unused variable 'v{n}'" for n in range(400)]
    lines[200] = "src/pay.c:9:1: error: unknown type name 'money'"
    assert lines[200] in preview("\n".join(lines))


def test_a_diff_shows_files_with_counts():
    def changed(path, added, removed):
        header = f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n"
        return header + "-old line\n" * removed + "+new line\n" * added

    shown = preview(changed("a.py", 200, 1) + changed("b.py", 2, 3) + changed("c.py", 0, 150))
    assert shown.startswith(
        "[Diff of 3 files: +202 -154]\na.py +200 -1\nc.py +0 -150\nb.py +2 -3\n"
    )


def test_prose_and_code_show_their_two_ends():
    with open(json.decoder.__file__) as file:  # noqa: PTH123
        code = file.read()
    assert preview(code) == ends(code, 800)
    assert preview(json.__doc__) == ends(json.__doc__, 800)


def test_a_stream_is_previewed_in_bounded_memory():
    block = log_with(access_line, [], 4000).encode()
    previewer = Previewer(800)
    for n in range(60):
        if n == 20:
            tracemalloc.start()
        previewer.add(block + "磁盘已满\n".encode() * (n == 45))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "磁盘已满" in previewer.preview(800)
    assert peak < 10 * 2**20 < 40 * len(block)


PARTS = st.sampled_from(
    ["\n", "\r\n", " ", "a.py:1:", "ERROR ", "7", "é漢", "\ud800", '{"a":', "[", "]", "}", ",", "/"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=30),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(PARTS, max_size=12), st.lists(VALUES, max_size=5), st.integers(0, 900))
def test_any_text_gives_a_preview_of_the_size_asked_for(parts, values, characters):
    for text in ("".join(parts) * 150, json.dumps({"rows": values * 20})):
        assert len(preview(text, characters)) <= characters + len("\n[…]\n")
