"""Long runs and damaged texts, wherever ctxd reads what a model, a tool or a person wrote.

The runs are so long that a reader whose time grew with their square would take minutes.
CTXD_TEST_FUZZ is the number of damaged inputs for each test.
"""

import json
import os
import random
from contextlib import suppress

import pytest

from ctxd.errors import InvalidArgument
from ctxd.fitting.previews import preview
from ctxd.proxy.replies import ReplyReader
from ctxd.workspace.rules.formats import document_of, imports_in
from ctxd.workspace.rules.globs import applies
from tests.histories import Script, assert_valid, text_of

ROUNDS = int(os.environ.get("CTXD_TEST_FUZZ", "40"))
TASK = "Never touch the vendor folder."
SEARCH = "<<<<<<< SEARCH\n    return 1\n=======\n    return 2\n>>>>>>> REPLACE"
WRITTEN = (
    "     1→def one():\n     2→    return 1\n     3→\n     4→one()",
    "Exit code: 0\nOutput:\ndef one():\n    return 1\n... 9 lines omitted ...\none()\n",
    f"a.py\n```python\n{SEARCH}\n```",
    "*** Begin Patch\n*** Update File: a.py\n@@\n-    return 1\n+    return 2\n*** End Patch",
    "cd src && cat > a.py <<'END'\ndef one():\nEND\nsed -n 1,9p a.py | head -3; git stash",
    "<read_file>\n<path>a.py</path>\n<start_line>1</start_line>\n</read_file>",
    '<tool_call>{"name": "read", "arguments": {"path": "a.py", "limit": 2}}</tool_call>',
    '<function=bash>\n<parameter=command>ls</parameter>\n</function>\nAction: ls\nInput: {"a": 1}',
    "[read_file for 'a.py'] Result:\n1 | a\n2 | b\n<environment_details>\n</environment_details>",
    "<system-reminder>The user sent this message:\nUse pnpm.</system-reminder>",
    'The user denied this operation and gave the following feedback: "Not that."',
    '- [x] Read it\n- [ ] Fix it\n[{"content": "Test it", "status": "pending", "id": 1}]',
    'Traceback (most recent call last):\n  File "a.py", line 2\nKeyError: 1\n1 failed, 2 passed',
    "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-a\n+b\n",
    "src/a.py:1:def one():\nsrc/b.py:22:one()\n",
    '[{"id": 1, "state": "paid", "tags": ["a"]}, {"id": 2.5, "error": {"code": null}}]\n',
    "2026-03-01T10:00:00Z INFO served /a in 3 ms\n2026-03-01T10:00:01Z ERROR job id 7 failed\n",
)
ODD = (*"\n\r\t\0\"'`\\<>[]{}:,!*@", "\ud83d", "İ", "٣", "²", "9" * 5000, "[" * 3000, "<a>" * 500)


def damaged(rng, texts):
    """Parts of one text are dropped, repeated or replaced."""
    text = rng.choice(texts)
    for _ in range(rng.randrange(4)):
        start = rng.randint(0, len(text))
        end = start + rng.choice([0, 1, 5, 50])
        new = rng.choice(["", text[start:end] * 50, rng.choice(ODD), rng.choice(texts)])
        text = text[:start] + new + text[end:]
    return text


def everywhere(text):
    """A history with what `text()` gives in each place that is parsed."""
    script = Script("anthropic", task=TASK).say(text()).user(text())
    for tool, arguments in [
        ("bash", {"command": text()}),
        ("bash", {"command": "cat PLAN.md"}),
        ("Read", {"file_path": "a.py"}),
        ("todo_write", {"todos": text()}),
    ]:
        script.step(text(), tool=tool, arguments=arguments)
    for tool, arguments in [
        ("Write", {"file_path": "notes.md", "content": text()}),
        ("bash", {"command": f"cat > b.py <<END\n{text()}"}),
        ("apply_diff", {"path": "a.py", "diff": text()}),
        ("apply_patch", {"input": f"*** Begin Patch\n*** Update File: a.py{text()}"}),
    ]:
        script.step("Done.", tool=tool, arguments=arguments)
    return script.steps(8).say("Done.").user("What is left to do in a.py?")


def check_fit(ctx, script):
    fitted = ctx.fit(script.body(), budget=2500)
    assert_valid(fitted.body, script.dialect)
    assert fitted.tokens <= 2500 and TASK in text_of(fitted.body)


@pytest.mark.parametrize(
    "unit",
    [".", "\t", " \n", "Aa 1 1 1 1 1 1 1 1 1 1\n", "<<a\n", "<<<<<<< SEARCH\n=======\n"],
    ids=repr,
)
def test_a_long_run_is_fitted(ctx, unit):
    check_fit(ctx, everywhere(lambda: unit * (150_000 // len(unit)) + "x"))


def test_damaged_calls_and_outputs_are_fitted(ctx):
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        check_fit(ctx, everywhere(lambda rng=rng: damaged(rng, WRITTEN) or "x"))


def test_a_damaged_output_has_a_preview():
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        usual = rng.choice(WRITTEN[-5:])
        text = usual * 40 + damaged(rng, WRITTEN) + usual * 40
        assert 0 < len(preview(text, 600)) <= 600 + len("\n[…]\n")


def test_a_damaged_query_is_searched(chat):
    chat.prepare(Script("anthropic").step("The lighthouse is red.").body())
    for seed in range(ROUNDS):
        query = f"lighthouse {damaged(random.Random(seed), WRITTEN)}"[:1000]
        assert "The lighthouse is red." in [each.text for each in chat.search(query).passages]


def test_a_long_run_of_accents_is_indexed(chat):
    chat.prepare(Script("anthropic").step("\u0301\u0316" * 250_000, "The lighthouse.").body())
    assert chat.search("lighthouse").passages[0].text == "The lighthouse."


def test_a_damaged_rule_keeps_its_text():
    heads = ('globs: ["src/**/*.{ts,tsx}", "!a"]  # b', "paths:\n  - '[a-c]*.ts'\ndescription: >")
    for seed in range(ROUNDS):
        head = damaged(random.Random(seed), heads).replace("\ud83d", "")
        for path in (".cursor/rules/a.mdc", ".claude/rules/a.md"):
            document = document_of(path, f"---\n{head}\n---\nSee @b.md")
            assert document.text.endswith("See @b.md") and "b.md" in imports_in(document.text)
            with suppress(InvalidArgument):
                applies(document, ["src/a.ts"])


def test_usage_is_read_after_a_damaged_event():
    events = ('data: {"usage": {"input_tokens": 1}}', 'data: {"error": {"message": "Busy."}}')
    for seed in range(ROUNDS):
        rng, reader = random.Random(seed), ReplyReader("text/event-stream", "")
        stream = f': a\n{damaged(rng, events)}\n\ndata: {{"usage": {{"input_tokens": 7}}}}\n\n'
        data, size = stream.encode(errors="surrogatepass"), rng.choice([1, 10, 1000])
        for start in range(0, len(data), size):
            reader.feed(data[start : start + size])
        assert json.loads(reader.ended()[0])["usage"]["input_tokens"] == 7
