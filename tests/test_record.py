"""The record that stands for hidden steps is true, and keeps what governs the work."""

import json
import random
import re

import msgspec
import pytest

from ctxd.fitting.file_use import FileTools
from ctxd.fitting.history import History
from ctxd.fitting.record.facts import extended
from ctxd.fitting.record.ledger import Ledger
from ctxd.fitting.step_reader import StepReader
from ctxd.messages.request import read_request
from ctxd.tokens.tokenizer import tokenizer_for
from tests.condensing import result_of
from tests.histories import DIALECTS, Script, history, text_of


def start(dialect="openai-chat"):
    return Script(dialect).steps(1, words=20)


def record_of(chat, script, steps=40):
    """Of all that the script holds so far."""
    chat.prepare(script.step("ok", arguments={"command": "ls"}).steps(steps, words=300).body())
    return result_of(chat.condense()).summary


def section(record, title):
    found = re.search(rf"^## {title}.*?(?=\n\n|\Z)", record, re.DOTALL | re.MULTILINE)
    return found[0] if found else ""


def edit(script, path, text=""):
    arguments = {"file_path": path, "old_string": "a", "new_string": "b"}
    return script.step("Edited.", tool="Edit", arguments=arguments, text=text)


def items(key, text, *pairs):
    return {key: [{text: what, "status": status} for what, status in pairs]}


BEFORE, AFTER = (
    [("Parse", status), ("Ship", "pending")] for status in ("in_progress", "completed")
)
TODO_CALLS = {
    "Claude Code": [("TodoWrite", items("todos", "content", *s), "ok") for s in (BEFORE, AFTER)],
    "Codex": [("update_plan", items("plan", "step", *s), "Plan updated") for s in (BEFORE, AFTER)],
    "Gemini CLI": [("write_todos", items("todos", "description", *AFTER), "ok")],
    "opencode, as a string": [
        ("todowrite", {"todos": json.dumps(items("t", "content", *AFTER)["t"])}, "1 todos")
    ],
    "Roo": [("update_todo_list", {"todos": "[x] Parse\r\n[ ] Ship"}, "Updated.")],
    "Cline": [("read_file", {"path": "a.py", "task_progress": "- [x] Parse\n- [ ] Ship"}, "a")],
    "single tasks": [
        ("TaskCreate", {"subject": "Read", "description": "All."}, "Task #1 created: Read"),
        ("TaskCreate", {"subject": "Drop me"}, "Task #2 created: Drop me"),
        ("TaskCreate", {"subject": "Ship"}, "Task #3 created: Ship"),
        ("TaskUpdate", {"taskId": "1", "subject": "Parse"}, "Updated"),
        ("TaskUpdate", {"taskId": "1", "status": "completed", "description": "More."}, "Updated"),
        ("TaskUpdate", {"taskId": "2", "status": "deleted"}, "Updated"),
    ],
    "merged": [
        ("todo_write", {"todos": [{"id": w, "content": w} for w in ("Parse", "Ship")]}, "ok"),
        ("todo_write", {"merge": True, "todos": [{"id": "Parse", "status": "completed"}]}, "ok"),
    ],
}


@pytest.mark.parametrize("host", TODO_CALLS)
def test_the_todo_list_is_the_one_after_every_update(chat, host):
    script = start()
    for number, (tool, arguments, output) in enumerate(TODO_CALLS[host]):
        script.step(output, tool=tool, arguments=arguments)
        if not number:  # Later updates meet a stored list.
            record_of(chat, script, 10)
    lines = section(record_of(chat, script), "Latest to-do").splitlines()[1:]
    assert [re.sub(r"#\w+ ", "", line) for line in lines] == [
        "- [completed] Parse",
        "- [pending] Ship",
    ]


JOBS = {
    "b7k2q9x": (
        ("Bash", {"command": "serve", "run_in_background": True}, "Running with ID: b7k2q9x"),
        ("KillShell", {"shell_id": "b7k2q9x"}, "ok"),
    ),
    "a41c07be93": (
        ("Agent", {"description": "Audit"}, "Async agent launched.\nagentId: a41c07be93"),
        "<task-notification><task-id>a41c07be93</task-id><status>completed</status>"
        "</task-notification>",
    ),
    "58214": (
        ("exec_command", {"cmd": "train"}, "Chunk ID: 5ca5\nProcess running with session ID 58214"),
        ("write_stdin", {"session_id": 58214}, "Process exited with code 0"),
    ),
    "49796": (
        ("run_shell_command", {"command": "watch"}, "Command moved to background (PID: 49796)."),
        ("run_shell_command", {"command": "kill -9 49796"}, ""),
    ),
    "7": (
        ("bash", {"command": "build"}, "<command with shellId: 7 is still running after 30 s>"),
        ("read_bash", {"shellId": "7"}, "<shellId: 7 completed with exit code 0>"),
    ),
    "3141": (
        ("bash", {"command": "nohup serve > log 2>&1 & echo $!"}, "3141\n"),
        ("bash", {"command": "kill 3141"}, ""),
    ),
    "exp-77": (
        ("export_orders", {"year": 2026}, '{"job_id": "exp-77", "status": "queued"}'),
        ("get_export", {"job": "exp-77"}, '{"status": "succeeded"}'),
    ),
}


def test_a_jobs_id_stays_until_the_job_ends(chat):
    script = start().step("pid 99 is running with 4 threads\nexit code: 0")
    for (tool, arguments, output), _ in JOBS.values():
        script.step(output, tool=tool, arguments=arguments)
    poll = "<status>running</status>\n<stdout>3 tests failed</stdout>"
    script.step(poll, tool="BashOutput", arguments={"bash_id": "b7k2q9x"})
    running = section(record_of(chat, script, 80), "Started in the background")
    assert re.findall(r"- id (\S+):", running) == list(JOBS)
    for _, end in JOBS.values():
        if isinstance(end, str):
            script.say("Waiting.").user(end)
        else:
            script.step(end[2], tool=end[0], arguments=end[1])
    assert not section(record_of(chat, script), "Started in the background")


RULES = [
    "Never push to main.",
    "From now on, use pnpm instead of npm.",
    "永远不要修改 vendor 目录。",
    "Ne touche jamais au dossier migrations.",
    "Отвечай только по-русски.",
    "コミットメッセージは必ず日本語で書くこと。",
]
SMALL_TALK = [
    ["Thanks,", "Great,", "Danke,", "好的，", "I must say,", "Perfecto,"],
    ["that looks fine.", "das sieht gut aus.", "看起来不错。", "you never fail.", "muy bien."],
    ["Go on with part {}.", "Weiter mit Teil {}.", "请继续第{}部分。", "Don't stop at {}."],
]


@pytest.mark.parametrize("turn_by_turn", [False, True])
def test_rules_outlast_small_talk_and_the_record_says_what_is_left_out(chat, turn_by_turn):
    script, rng = start(), random.Random(1)
    for number in range(150):
        talk = " ".join(map(rng.choice, SMALL_TALK)).format(number)
        script.say("Done.").user(RULES[number // 20] if number in range(5, 120, 20) else talk)
        if turn_by_turn and number % 5 == 0:
            chat.prepare(script.body(), budget=1500)
        script.steps(1, words=60)
    sent = text_of(chat.prepare(script.body(), budget=1500).body)
    assert [rule for rule in RULES if rule not in sent] == []
    shown = len(re.findall(r"(?:part |Teil |第|stop at )\d+", sent)) + len(RULES)
    assert f"Left out for lack of room: {150 - shown} of the user's messages" in sent


def test_nothing_is_said_to_be_left_out_when_nothing_is(chat):
    script = start()
    for words in ("Go on.", "Use tabs.", "Go on.", "Go on."):
        script.say("Done.").user(words).steps(1)
    assert "Left out" not in record_of(chat, script)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_words_around_a_pasted_log_stay(chat, dialect):
    log = [f"2027-01-01 12:00:{n} worker {n} wrote row {n * 7}" for n in range(400)]
    log[200] = "2027-01-01 12:03:20 ERROR disk full"
    message = "\n".join(["Ne touche pas aux factures.", *log, "Pourquoi ?"])
    script = start(dialect).say("Oui.").user(message).say("Je regarde.").user("Vas-y.")
    sent = text_of(history(chat.prepare(script.steps(60).body(), budget=9000).body))
    assert "Ne touche pas aux factures." in sent and "Pourquoi ?" in sent
    assert "disk full" in sent and log[100] not in sent
    reference = re.search(r"Left out: \[Pasted text.*?context:([\w.]+)", sent)[1]
    assert log[100] in chat.call_tool("context_grep", {"id": reference, "pattern": "row 700$"})


def test_a_short_reply_comes_with_its_question(chat):
    filler = "The colours are the same in both terminals. " * 8
    script = start().say(f"{filler}\nOpen `minimumContrast`. What is it set to?\n{filler}")
    script.user("4.5").say("两个方案：迁移或重写。你选哪一个？").user("第二个")
    record = record_of(chat, script)
    assert re.search(r"Open `minimumContrast`. What is it set to\?.*”\n```\n4.5\n", record)
    assert re.search("last message below replies to: .*你选哪一个？", record)


@pytest.mark.parametrize(
    ("guess", "cause"),
    [
        ("The cause is the stale cache of the resolver.", "The cause is a clock that drifts."),
        ("Schuld ist der alte Zwischenspeicher.", "Die Uhr des Servers geht zwei Minuten vor."),
        ("问题出在解析器的缓存过期了。", "服务器的时钟快了两分钟，令牌失效。"),
    ],
)
def test_a_guess_that_cured_nothing_gives_way_to_the_cause(chat, guess, cause):
    script, test = start(), {"command": "pytest"}
    script.step("TokenError: expired\nexit code: 1", arguments=test)
    edit(script, "dns.py", guess).step("TokenError: expired\nexit code: 1", arguments=test)
    edit(script, "clock.py", cause).step("exit code: 0", arguments=test)
    for number in range(30):
        edit(script, f"m{number}.py", f"Als Nächstes kommt das Modul Nummer {number} an die Reihe.")
    record = record_of(chat, script)
    assert cause in record and guess not in record
    assert record.count("Als Nächstes") <= 2


def test_outside_coding_it_keeps_what_was_looked_up_and_agreed(chat):
    script = start()
    for code, price in (("ZFA04Y", 412), ("K1NW8N", 97)):
        answer = json.dumps({"reservation": code, "price": price})
        script.step(answer, tool="get_reservation", arguments={"id": code})
        script.say(f"I can cancel reservation {code} and refund ${price}. Shall I?").user("Yes")
        script.step('{"status": "cancelled"}', tool="cancel_reservation", arguments={"id": code})
    record = record_of(chat, script)
    assert "`get_reservation ZFA04Y` gave `{reservation: ZFA04Y, price: 412}`" in record
    assert "`cancel_reservation K1NW8N` gave `{status: cancelled}`" in record
    assert "refund $412" in record and "refund $97" in record


def test_what_failed_or_never_ran_is_not_listed_as_done(chat):
    script = start("anthropic").step(None, "ok", arguments={"command": "make"})
    script.step(None, arguments={"command": "dropdb orders"}).user("Stop.")
    script.step(None, tool="Write", arguments={"file_path": "a.py", "content": ""}).user("No.")
    edit(script, "b.py").entries[-1]["content"][0] |= {"is_error": True, "content": "No match."}
    script.say("You could run:\n```sh\nreboot now\n```").user("Later.")
    record = record_of(chat, edit(script, "c.py"))
    assert section(record, "Files changed") == "## Files changed\n- c.py"
    assert "`Edit b.py` failed with `No match.`" in record
    assert "dropdb" not in record and "reboot" not in section(record, "Commands")


def test_a_common_folder_is_stated_once_and_names_are_few_and_the_projects_own(chat):
    script, root = start(), "/home/me/projects/shop/"
    for number in range(30):
        code = (f"function priceOf{number}x{n}() {{ Math.max(v).toString() }}" for n in range(30))
        path = {"file_path": f"{root}m{number}.js"}
        # Minified, or the copy of the files in play would show the names.
        script.step(" ".join(code), tool="Read", arguments=path)
    record = record_of(chat, edit(script, "/etc/hosts"), steps=4)
    assert record.count(root) == 1 and f"…/ are under {root}" in record
    assert "- …/m29.js" in record and "- /etc/hosts" in record
    names = section(record, "Names")
    assert "priceOf" in names and len(names) <= 0.15 * len(record)
    assert "toString" not in record and "Math.max" not in record


def test_a_ledger_of_the_first_layout_opens_and_is_made_again():
    script = edit(start(), "a.py").say("Which?").user("Use tabs.").steps(9)
    request = read_request(json.dumps(script.body()).encode(), None, "")
    reader = StepReader(History(request.dialect, request.entries()), FileTools())
    stored = {
        "steps": 5,
        "files": [{"path": "denied.py", "changed": True}],
        "commands": [{"command": "make", "error": "", "fixed": False, "changed_since": []}],
        **{key: ["Some text."] for key in ("findings", "replies", "todo")},
        "latest": "Which?",
        "names": [["toString", 1.5, "a.js"]],
        "words": [[6, 0, 3]],
    }
    old = msgspec.msgpack.decode(msgspec.msgpack.encode(stored), type=Ledger)
    again = extended(old, reader, range(6, 10), tokenizer_for("gpt-4o"))
    assert again == extended(Ledger(), reader, range(1, 10), tokenizer_for("gpt-4o"))
    assert [note.path for note in again.files] == ["a.py"] and again.words[0].question == "Which?"


@pytest.mark.parametrize("odd", ["\ud83d", "<a>\n", "[", "`", "a/", "?", " ", '"', "id 1 "])
def test_odd_text_and_odd_arguments_give_a_record(chat, odd):
    text, script = odd * 3000 + "x", start()
    for tool in ("bash", "todo_task", "start_job", "grep", "ask"):
        for value in (text, [text, {"status": [], "id": 1}], {"a": None}):
            arguments = dict.fromkeys(("command", "todos", "id", "question", "subject"), value)
            script.step(text, tool=tool, arguments=arguments, text=text)
    assert "automatic record" in record_of(chat, script.say(text).user(text).say(text).user("Y"), 4)


def test_denied_calls_removed_files_and_answers_through_a_tool(chat):
    script = start().step("The user denied this operation.", arguments={"command": "dropdb shop"})
    script.step("The user denied this operation.", tool="Write", arguments={"path": "a.py"})
    script.step("", arguments={"command": "rm old.py"})
    question = {"question": "Which port?"}
    script.step("<answer>\n8080\n</answer>", tool="ask_followup_question", arguments=question)
    record = record_of(chat, script.say("Noted.").user("Go on."))
    assert section(record, "Refused").splitlines()[1:] == ["- `dropdb shop`", "- `Write a.py`"]
    assert record.count("dropdb") == 1
    assert section(record, "Files changed") == "## Files changed\n- old.py (removed)"
    assert "“Which port?”\n```\n8080\n```" in record
