"""A cut keeps one true copy of the files in play, and what governs the work. It fakes no call."""

import json
import random
import re

import pytest

from tests.histories import DIALECTS, Script, assert_valid, history, prose, text_of

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)
PATH = "/repo/src/bins.py"
LINES = [f"    weight_{n} = load({n * 37})" if n % 9 else "" for n in range(1, 61)]
SOURCE = "\n".join(LINES)
OLD, NEW = "weight_20 = load(740)", "weight_20 = reload(1)"
HUNK = f"@@\n {LINES[18]}\n-    {OLD}\n+    {NEW}"
PATCH = f"*** Begin Patch\n*** Update File: {PATH}\n{HUNK}\n*** End Patch"


def numbered(mark, lines=LINES, first=1):
    return "\n".join(mark % n + line for n, line in enumerate(lines, first))


def read(script, output=SOURCE, **more):
    return script.step(output, tool="Read", arguments={"file_path": PATH} | more)


def edit(script, old=OLD, new=NEW, answer="Done.", **more):
    arguments = {"file_path": PATH, "old_string": old, "new_string": new} | more
    return script.step(answer, tool="Edit", arguments=arguments)


def after_cuts(chat, script, rounds=1, budget=12_000, **options):
    for _ in range(rounds):
        fitted = chat.prepare(script.steps(70, words=200).body(), budget=budget, **options)
    assert_valid(fitted.body, script.dialect)
    assert fitted.report.hidden_messages and fitted.tokens <= budget
    return text_of(fitted.body)


def copy_in(sent):
    return re.findall(r"^(?:Lines [\d-]+|Part):\n```\n(.*?)\n```$", sent, re.DOTALL | re.MULTILINE)


@every_dialect
def test_a_read_and_its_edits_become_one_current_copy(chat, dialect):
    script = edit(edit(read(Script(dialect), numbered("%6d→"))), NEW, f"{NEW}\n    check()")
    sent = after_cuts(chat, script, rounds=3)
    assert copy_in(sent) == [SOURCE.replace(OLD, f"{NEW}\n    check()")]
    assert OLD not in sent and sent.count(LINES[0]) == 1


@pytest.mark.parametrize(
    ("tool", "arguments", "output"),
    [
        ("view", {"path": PATH}, numbered("%d. ")),
        ("read", {"filePath": PATH}, f"<content>\n{numbered('%d: ')}\n\n(End of file)\n</content>"),
        ("read_file", {"path": "src/bins.py"}, numbered("%d | ")),
        ("bash", {"command": f"cat -n {PATH}"}, numbered("%6d\t").replace("\n", "\r\n")),
        ("shell", {"cmd": f"cat {PATH}"}, f"Exit code: 0\nWall time: 1 s\nOutput:\n{SOURCE}\n"),
        ("write", {"path": PATH, "content": SOURCE + "\n"}, "Written."),
        ("bash", {"command": f"cat > {PATH} <<'END'\n{SOURCE}\nEND"}, ""),
    ],
)
def test_the_copy_is_the_files_own_text_however_it_was_seen(chat, tool, arguments, output):
    script = edit(Script("openai-chat").step(output, tool=tool, arguments=arguments))
    assert copy_in(after_cuts(chat, script)) == [SOURCE.replace(OLD, NEW)]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("edit", {"path": PATH, "oldText": OLD, "newText": NEW}),
        ("MultiEdit", {"file_path": PATH, "edits": [{"old_string": OLD, "new_string": NEW}]}),
        ("apply_patch", {"input": PATCH}),
        (
            "apply_diff",
            {"path": PATH, "diff": f"<<<<<<< SEARCH\n{OLD}\n=======\n{NEW}\n>>>>>>> REPLACE"},
        ),
    ],
)
def test_each_format_of_edit_is_applied(chat, tool, arguments):
    script = read(Script("openai-chat")).step("Done.", tool=tool, arguments=arguments)
    assert copy_in(after_cuts(chat, script)) == [SOURCE.replace(OLD, NEW)]


@pytest.mark.parametrize(
    "answer",
    [
        "Error: permission denied",
        "The user denied this operation.",
        "Found 2 matches of the string to replace.",
        "File has been modified since read. Read it again.",
        "错误：未找到要替换的字符串",
    ],
)
def test_a_write_that_failed_or_was_denied_outdates_no_read(chat, answer):
    script = edit(read(Script("anthropic")), answer=answer)
    script.step(answer, tool="Write", arguments={"file_path": PATH, "content": "x = 1\ny = 2"})
    sent = after_cuts(chat, script)
    assert copy_in(sent) == [SOURCE] and "replaces it" not in sent


@pytest.mark.parametrize("command", [f"sed -i s/load/pull/ {PATH}", f"git checkout -- {PATH}"])
def test_a_change_that_cannot_be_applied_is_named(chat, command):
    script = edit(read(Script("anthropic"))).step("", arguments={"command": command})
    assert f"out of date: `{command}`" in after_cuts(chat, script, rounds=2)
    assert "out of date" not in after_cuts(chat, read(script))


def test_a_replacement_everywhere_is_applied(chat):
    script = edit(read(Script("anthropic")), "load(", "load(\n", replace_all=True)
    edit(script, "weight_2 = load(\n74)", "weight_2 = 0")
    expected = SOURCE.replace("load(74)", "0").replace("load(", "load(\n")
    assert copy_in(after_cuts(chat, script)) == [expected]


def test_a_file_that_edits_keep_doubling_has_no_copy(chat):
    script = read(Script("anthropic"))
    for _ in range(50):
        edit(script, "load", "load load", replace_all=True)
    assert not any("weight_1 " in passage for passage in copy_in(after_cuts(chat, script)))


@pytest.mark.parametrize(
    ("more", "count"), [("*** Delete File: old/%d.py\n", 200), ("@@\n-absent_%d\n+new\n", 500)]
)
def test_a_patch_of_very_many_files_or_hunks_is_named_but_not_applied(chat, more, count):
    others = "".join(more % n for n in range(count))
    patch = PATCH.replace("*** End", f"{others}*** End")
    script = edit(read(Script("anthropic")), "weight_1 ", "first ")
    script.step("Done.", tool="apply_patch", arguments={"input": patch})
    assert "out of date: `apply_patch`" in after_cuts(chat, script)


def test_a_file_is_followed_however_many_commands_came_before(chat):
    script = Script("anthropic")
    for _ in range(210):
        script.step("", arguments={"command": "git checkout ."})
    assert copy_in(after_cuts(chat, edit(read(script)))) == [SOURCE.replace(OLD, NEW)]


def test_a_removed_file_has_no_copy(chat):
    script = edit(read(Script("anthropic"))).step("", arguments={"command": f"rm {PATH}"})
    assert LINES[0] not in after_cuts(chat, script)


def test_a_numbered_list_keeps_its_numbers(chat):
    steps = numbered("%d. ", [f"Move bin {n} to the dock" for n in range(30)])
    assert copy_in(after_cuts(chat, read(Script("anthropic"), steps))) == [steps]


@pytest.mark.parametrize("seed", range(6))
def test_after_any_reads_and_edits_every_passage_is_in_the_file(chat, seed):
    rng, script = random.Random(seed), Script("anthropic")
    lines, fresh = [f"    item_{n} = {n};" for n in range(120)], iter(range(1000, 9000))
    for _ in range(25):
        start = rng.randrange(len(lines) - 8)
        if rng.random() < 0.4:
            part = lines[start : start + 30]
            read(script, numbered("%6d→", part, start + 1), offset=start + 1, limit=30)
        else:
            span = slice(start, start + rng.randint(1, 4))
            new = [f"    item_{next(fresh)} = 0;" for _ in range(rng.randint(1, 6))]
            edit(script, "\n".join(lines[span]), "\n".join(new))
            lines[span] = new
    passages = copy_in(after_cuts(chat, script, rounds=2))
    assert passages and all(passage in "\n".join(lines) for passage in passages)


def test_a_read_whose_step_stays_is_left_in_its_place(chat):
    script = Script("anthropic").step(prose(14_000))
    sent = text_of(chat.prepare(read(script).steps(7, words=50).body(), budget=12_000).body)
    assert SOURCE in sent and "Files in use" not in sent


def test_of_a_large_file_the_lines_at_work_stay_and_the_rest_is_outlined(chat):
    lines = [line for n in range(1500) for line in (f"def part_{n}():", f"    return {n} * 3", "")]
    script = edit(read(Script("anthropic"), "\n".join(lines)), "return 700 * 3", "return None")
    sent = after_cuts(chat, script)
    assert "def part_699():\n    return 699 * 3\n\ndef part_700():\n    return None" in sent
    assert sent.count("def part_") < 700 and re.search("left out here name: part_", sent)


def test_a_copy_does_not_split_a_turn_with_manual_thinking(chat):
    script = Script("anthropic", model="claude-sonnet-4-5").step("ok", thought="The plan.")
    script.extra = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    sent = after_cuts(chat, edit(read(script)))
    assert sent.index(NEW) < sent.index("The plan.")


def test_a_condensation_keeps_the_files_in_play(chat):
    script = edit(read(Script("anthropic"))).steps(30)
    chat.prepare(script.body())
    list(chat.condense())
    assert copy_in(text_of(chat.prepare(script.body()).body)) == [SOURCE.replace(OLD, NEW)]


def test_a_redacted_read_leaves_the_copy(chat):
    script = edit(read(Script("anthropic")))
    after_cuts(chat, script)
    chat.redact(2)
    assert LINES[0] not in after_cuts(chat, script)


@every_dialect
def test_a_skill_and_the_checklist_outlast_other_work(chat, dialect):
    skill, items = f"Sign each note.\n{prose(600)}", f"- [ ] Count the bins\n- [ ] {prose(500, 1)}"
    script = Script(dialect, task="Work through docs/PHASE-1.md.")
    script.step(skill, tool="skill", arguments={"name": "releasing"})
    script.step(items, tool="Read", arguments={"file_path": "/repo/docs/PHASE-1.md"})
    edit(script, "[ ] Count", "[x] Count", file_path="/repo/docs/PHASE-1.md")
    for number in range(4):
        for n in range(40):
            edit(script, f"a{n}", prose(60, n), file_path=f"/repo/m{number}_{n}.py")
        sent = after_cuts(chat, script)
        assert skill in sent and items.replace("[ ] Count", "[x] Count") in sent


def test_a_skill_gives_way_once_the_user_has_long_moved_on(chat):
    script = Script("anthropic").step(prose(1500, 9), tool="Skill", arguments={"skill": "pdf"})
    for number in range(100):
        script.say("Done.").user(f"Now do number {number}.")
    assert prose(1500, 9) not in after_cuts(chat, edit(read(script)))


@every_dialect
def test_only_the_newest_call_is_ever_shortened(chat, dialect):
    script, contents = Script(dialect), []
    for number, words in enumerate([400] * 14 + [9000, 400, 400]):
        contents.append(f"note{number} {prose(words, number)}")
        script.step("Written.", tool="save", arguments={"content": contents[-1]})
        sent = json.dumps(history(chat.prepare(script.body(), budget=4000).body))
        sent = re.sub(r"\\+n", "\n", sent.partition("Earlier history")[2] or sent)
        for earlier, content in enumerate(contents[:-1]):
            assert content in sent or not re.search(rf'content\\?": \\?"note{earlier} ', sent)
        assert ("Full arguments" in sent) == (words == 9000)


def test_without_a_context_tool_a_stub_says_how_to_get_the_output_again(chat):
    script = Script("anthropic").steps(30, words=600)
    assert "repeat the call if that is safe" in text_of(
        chat.prepare(script.body(), budget=12_000).body
    )


def test_a_stub_repeats_what_the_user_typed_inside_an_output(chat):
    said = "<system-reminder>\nThe user sent the following message:\nUse pnpm.\n</system-reminder>"
    fitted = chat.prepare(Script("anthropic").step(f"{prose(9000)}\n{said}").body(), budget=3000)
    assert "Use pnpm." in text_of(fitted.body)


@pytest.mark.parametrize(("budget", "most"), [(4000, 20), (8000, 10)])
def test_a_small_window_is_cut_about_as_rarely_as_its_steps_allow(chat, budget, most):
    script = Script("openai-chat")
    turns = (chat.prepare(script.steps(1, words=400).body(), budget=budget) for _ in range(80))
    assert sum(bool(fitted.report.changes) for fitted in turns) <= most


def test_a_recent_step_with_a_huge_call_goes_alone(chat):
    script = Script("anthropic").steps(3).step("Saved.", arguments={"content": prose(14_000)})
    sent = text_of(chat.prepare(script.steps(1).body(), budget=12_000).body)
    assert all(prose(300, seed) in sent for seed in (0, 1, 2, 4))
    assert "Full arguments" not in sent


SCRIPT = f"python - <<'END'\np = Path('{PATH}')\np.write_text(p.read_text().upper())\nEND"


@pytest.mark.parametrize(
    ("command", "is_doubted"),
    [
        ("git reset --hard HEAD~1", True),
        ("cd /repo && git checkout .", True),
        ("git -C /repo restore src/", True),
        ("git stash", True),
        ("git switch main && git pull", True),
        ("rm -rf src", True),
        ("sed -i s/load/pull/ src/*.py", True),
        ("grep -rl load . | xargs sed -i s/load/pull/", True),
        ('for f in *.py; do sed -i s/load/pull/ "$f"; done', True),
        ("ruff format .", True),
        (SCRIPT, True),
        ("git stash && pytest; git stash pop", False),
        ("git checkout -b fix && git reset HEAD && git stash list", False),
        ("git checkout -- docs other.py", False),
        ("cd /other && git reset --hard", False),
        ("rm -rf build; sed -i s/a/b/ *.md; ruff format --check .", False),
        (f"python -c \"print(open('{PATH}').read())\"", False),
    ],
)
def test_a_command_that_may_change_a_file_among_others_is_named(chat, command, is_doubted):
    script = edit(read(Script("anthropic"))).step("", arguments={"command": command})
    sent = after_cuts(chat, script, rounds=1 + is_doubted)
    assert copy_in(sent) and ("out of date: `" in sent) == is_doubted


@pytest.mark.parametrize(
    ("command", "is_recalled"), [("git reset --hard", False), ("git log", True)]
)
def test_edits_that_git_has_undone_are_not_recalled(chat, command, is_recalled):
    script = edit(read(Script("anthropic"))).step("", arguments={"command": command})
    for number in range(60):
        edit(script, f"a{number}", prose(60, number), file_path=f"/repo/m{number}.py")
    assert NEW not in after_cuts(chat, script.steps(60, words=5), budget=3000)
    script.say("Done.").user("What is in bins.py now?")
    recalled = text_of(chat.prepare(script.body(), budget=3000).body).partition("[Recalled]")[2]
    assert (NEW in recalled) == is_recalled


def test_a_patch_of_a_file_with_a_shorter_name_is_not_applied(chat):
    other = "*** Update File: ins.py\n@@\n-a = 1\n+a = 2\n"
    patch = PATCH.replace("*** Update", other + "*** Update")
    script = read(Script("openai-chat")).step(
        "Done.", tool="apply_patch", arguments={"input": patch}
    )
    assert SOURCE.replace(OLD, NEW) in copy_in(after_cuts(chat, script))


@pytest.mark.parametrize(
    "command",
    [
        f"echo 'x = 1' > {PATH} && python - <<'END'\n{SOURCE}\nEND",
        f"cat <<'END' | tr a b > {PATH}\n{SOURCE}\nEND",
    ],
)
def test_a_here_document_is_only_the_text_of_the_file_that_gets_it(chat, command):
    script = edit(Script("anthropic").step("", arguments={"command": command}))
    assert LINES[0] not in "".join(copy_in(after_cuts(chat, script)))


def test_a_dry_run_of_an_edit_is_not_applied(chat):
    script = edit(edit(read(Script("anthropic"))), NEW, "other()", dryRun=True)
    assert copy_in(after_cuts(chat, script)) == [SOURCE.replace(OLD, NEW)]


def test_an_edit_that_runs_past_a_partial_read_leaves_no_stale_line(chat):
    old = f"load(740)\n{LINES[20]}"
    script = edit(read(Script("anthropic"), "\n".join(LINES[:20]), limit=20), old, "other()")
    passages = copy_in(after_cuts(chat, script))
    assert passages and all(each in SOURCE.replace(old, "other()") for each in passages)


def test_a_write_that_appends_is_not_the_whole_file(chat):
    arguments = {"path": PATH, "content": "a = 1\nb = 2", "mode": "append"}
    sent = after_cuts(
        chat, read(Script("anthropic")).step("Ok.", tool="write_file", arguments=arguments)
    )
    assert copy_in(sent) == [SOURCE] and "out of date" in sent


@pytest.mark.parametrize(
    "remark",
    [
        "... [4120 characters truncated] ...",
        "…212 tokens truncated…",
        "[... omitted 9 of 60 lines ...]",
    ],
)
def test_what_a_host_left_out_of_a_read_is_not_quoted_as_the_file(chat, remark):
    output = "\n".join([*LINES[:25], remark, *LINES[40:]])
    script = Script("anthropic").step(output, arguments={"command": f"cat {PATH}"})
    passages = copy_in(after_cuts(chat, edit(script)))
    assert passages and all(each in SOURCE.replace(OLD, NEW) for each in passages)
