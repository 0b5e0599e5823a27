"""What a step did: its calls, their files, and whether they worked."""

import json

import pytest

from ctxd.fitting.exchanges import exchanges
from ctxd.fitting.file_use import FileTools
from tests.test_origin import FEEDBACK, LOG, READ, call, history_of, model, turn, user


def done(messages):
    return exchanges(history_of(messages), 1, FileTools())


def files(exchange):
    def lines(use):
        return f":{use.first}-{use.last or ''}" * (use.first > 1 or bool(use.last))

    return ", ".join(
        f"{'remove' if use.removed else use.access} {use.path}{lines(use)}"
        for use in exchange.files
    )


PATCH = "*** Begin Patch\n*** Add File: a\n+x\n*** Update File: b\n*** Move to: c\n*** End Patch"
DIFF = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-x\n+y\n--- a/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n"


@pytest.mark.parametrize(
    ("command", "expected", "only_files"),
    [
        ("cat a.py 'my b.py'", "read a.py, read my b.py", True),
        ("cd src && nl -ba a.py | sed -n '10,20p'", "read src/a.py:10-20", True),
        ("head -n 5 a; tail -n +7 b 2>/dev/null", "read a:1-5, read b:7-", True),
        ("tail -n +10 a | head -5", "read a:10-14", True),
        ("cat a && make", "read a", False),
        ("cat a | grep x", "", False),
        ("cat *.py $FILE", "", False),
        ("grep '>' a # > b", "", False),
        ("mkdir -p d && cat <<'EOF' > d/a\nrm b\ncat c\nEOF\n", "write d/a", True),
        ("cat > a.py << EOF\nx\nEOF\npython a.py", "write a.py", False),
        ("echo x >> a; printf y | tee b", "edit a, write b", True),
        ("pytest > log 2>&1", "edit log", False),
        ("cat a > b", "edit b", False),
        ("sed -i '' -e 's/a/b/' -e 's/;/>/' a b", "edit a, edit b", True),
        ("git checkout v1.2 -- a.py; git restore --staged b.py", "edit a.py", False),
        ("npx prettier --write a.ts src; black --check b.py", "edit a.ts", False),
        ("perl -pi -e 's/a/b/' a", "edit a", True),
        ("git mv a b; rm -f c; cp d e/", "remove a, edit b, remove c, edit e/d", True),
        (f"apply_patch <<'EOF'\n{PATCH}\nEOF", "write a, remove b, edit c", True),
        (f"git apply <<'EOF'\n{DIFF}EOF", "edit a, remove b", True),
        (f"cat > fix.diff <<'EOF'\n{DIFF}EOF", "write fix.diff", True),
    ],
)
def test_the_files_of_a_command(command, expected, only_files):
    (exchange,) = done(call("bash", {"command": command}, "ok"))
    assert (files(exchange), exchange.only_files) == (expected, only_files)


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        (
            "read_files",
            {"files": [{"path": "a", "start_line": 3}, {"path": "b"}]},
            "read a:3-, read b",
        ),
        ("read_many_files", {"paths": ["a", "*.md"]}, "read a"),
        ("editor", {"path": "a", "old_text": "x"}, "edit a"),
        ("delete_file", {"target_file": "a"}, "remove a"),
        ("apply_patch", {"input": PATCH}, "write a, remove b, edit c"),
        ("run_commands", {"commands": ["cat a", "rm b"]}, "read a, remove b"),
        ("think", {"thought": DIFF}, ""),
    ],
)
def test_the_files_of_a_tool(tool, arguments, expected):
    assert files(*done(call(tool, arguments, "ok"))) == expected


WRITE = "<write_to_file><path>a.md</path><content>\n```sh\ndropdb\n```\n</content></write_to_file>"
RUN = "<execute_command>\n<command>make</command>\n</execute_command>"
EDIT = "a.py\n```python\n<<<<<<< SEARCH\nx\n=======\ny\n>>>>>>> REPLACE\n```"
TAGGED = '<tool_call>{"name": "bash", "arguments": {"command": "%s"}}</tool_call>\n'


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (turn(READ, "[read_file for 'src/a.py'] Result:", LOG), ["read src/a.py"]),
        (turn(WRITE, "[write_to_file for 'a.md'] Result:\nSaved."), ["write a.md"]),
        (turn(f"{RUN}\n{READ}", "[execute_command for 'make'] Result:", "ok"), ["make"]),
        (turn(f"<thinking>{READ}</thinking>{RUN}", "Result:\nok"), ["make"]),
        (turn(f"```xml\n{READ}\n```\n{RUN}", "Result:\nok"), ["make"]),
        (turn(RUN, "Stop, do not run that."), []),
        (turn("Try:\n```bash\nmake\n```", "Thanks, I will."), []),
        (turn("```sh\nls\n```\nor\n```bash\nmake\n```", "<returncode>0</returncode>"), ["make"]),
        *(
            (turn(f"{shown}\nSo:\n```bash\nmake\n```", "<returncode>0</returncode>"), ["make"])
            for shown in (
                "1. See:\n   ```python\n   x = 1\n   ```\n```python\ny = 2\n```",
                "- ```python\n  x = 1\n  ```",
                "\t```\n\tx = 1\n\t```",
            )
        ),
        (turn("1. Run:\n   ```bash\n   make\n   ```", "<returncode>0</returncode>"), ["make"]),
        (turn("<execute_bash>\nmake\n</execute_bash>", "OBSERVATION:\nok"), ["make"]),
        (turn("Action: terminal\nAction Input: make", "Observation: ok"), ["make"]),
        (turn("Action: read_file\nAction Input: a.py", "Observation: x"), ["read a.py"]),
        (
            turn(
                'Action:\n```json\n{"action": "bash", "action_input": "make"}\n```',
                "Observation: x",
            ),
            ["make"],
        ),
        (
            turn(
                "<read_file><args><file><path>a</path><line_range>2-9</line_range></file>"
                "<file><path>b</path></file></args></read_file>",
                "[read_file for 'a', 'b'] Result:",
                LOG,
            ),
            ["read a:2-9, read b"],
        ),
        (
            turn(
                "<function=str_replace_editor>\n<parameter=command>view</parameter>\n"
                "<parameter=path>a</parameter>\n<parameter=view_range>[4, 8]</parameter>\n",
                f"OBSERVATION:\n{LOG}",
            ),
            ["read a:4-8"],
        ),
        (
            turn(TAGGED % "ls" + TAGGED % "make", "<tool_response>\nx\n</tool_response>\n" * 2),
            ["ls", "make"],
        ),
        ([model(EDIT), user("Now the legend.")], ["edit a.py"]),
    ],
)
def test_calls_made_in_text(messages, expected):
    found = done(messages)
    assert [each.command or files(each) for each in found] == expected
    assert not any(each.failed for each in found)


def test_the_output_of_a_split_result_is_its_second_block():
    (exchange,) = done(turn(READ, "[read_file for 'src/a.py'] Result:", LOG))
    assert exchange.read and exchange.output.block.text == LOG


def test_a_question_is_kept_with_its_answer():
    (exchange,) = done(call("ask_user", {"questions": [{"question": "Drop it?"}]}, "Cannot say."))
    assert (exchange.question, exchange.failed) == ("Drop it?", False)


CALLS = {
    "edit": ("edit_file", {"path": "a.py"}),
    "read": ("read_file", {"path": "a.py"}),
    "run": ("bash", {"command": "make"}),
}


@pytest.mark.parametrize(
    ("kind", "output", "verdict"),
    [
        ("edit", "Error: the text to replace was not found.", "failed"),
        ("edit", "OBSERVATION:\nNo replacement was performed, old_str did not appear", "failed"),
        ("edit", "The tool execution failed with the following error:\n<error>x</error>", "failed"),
        ("edit", "String to replace not found in file.", "failed"),
        ("edit", "apply_patch verification failed: no such lines", "failed"),
        ("edit", json.dumps({"success": False, "error": "Permission denied"}), "failed"),
        ("edit", json.dumps([{"query": "a.py", "success": False}]), "failed"),
        ("edit", json.dumps({"output": "x", "metadata": {"exit_code": 1}}), "failed"),
        ("edit", "The user denied this operation.", "denied"),
        (
            "edit",
            f"{FEEDBACK}\n[edit for 'a.py'] Result:\nThe user denied this operation.",
            "denied",
        ),
        ("edit", json.dumps({"status": "denied"}), "denied"),
        ("edit", "File created successfully at: src/error.py", "worked"),
        ("edit", "Changed errors/invalid.py\nError: in line 3 (lint)", "worked"),
        ("edit", f"{FEEDBACK}\n[edit for 'a.py'] Result:\nSaved.", "worked"),
        ("edit", json.dumps({"success": True, "error": None}), "worked"),
        ("read", "Error: ENOENT: no such file or directory", "failed"),
        ("read", "File not found: a.py", "failed"),
        ("read", f"ERROR: disk full\n{LOG}", "worked"),
        ("read", json.dumps({"error": "Fehler", "save": "Speichern"}), "worked"),
        ("read", json.dumps({"status": "cancelled"}), "worked"),
        ("read", "User cancelled order 12 on Monday.", "worked"),
        ("read", "exit code 1 means that it failed", "worked"),
        ("run", "exitcode: 1 (execution failed)\nCode output: x", "failed"),
        ("run", f"{LOG}\n[Command finished with exit code 2]", "failed"),
        ("run", "Command executed.\nOutput:\nzsh: command not found: make", "failed"),
        ("run", "Traceback (most recent call last):\n  File", "failed"),
        ("run", "Exit code: 0\nError: this is a test", "worked"),
        ("run", "exec command rejected by user", "denied"),
        ("run", "The user doesn't want to proceed with this tool use.", "denied"),
        ("run", "[Operation Cancelled] Reason: User denied execution.", "denied"),
        ("run", "Command blocked by security policy", "denied"),
    ],
)
def test_how_a_call_ended(kind, output, verdict):
    (exchange,) = done(call(*CALLS[kind], output))
    assert (exchange.failed, exchange.denied) == (verdict != "worked", verdict == "denied")


def test_an_edit_in_text_fails_where_the_host_complains():
    complaint = "# 1 SEARCH/REPLACE block failed to match!\n\nIt failed to match lines in a.py"
    found = done(turn(f"{EDIT}\n{EDIT.replace('a.py', 'b.py')}", complaint))
    assert [(files(each), each.failed) for each in found] == [
        ("edit a.py", True),
        ("edit b.py", False),
    ]
