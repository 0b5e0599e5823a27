import json
import random
import time
from contextvars import copy_context

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxd.caller import Caller, current_tenant
from ctxd.rpc.services.conversation import ConversationService
from ctxd.rpc.services.edit_history import EditHistoryService
from ctxd.rpc.services.housekeeping import HousekeepingService
from ctxd.tokens.tokenizer import tokenizer_for
from ctxd.v1 import edit_history_pb2 as pb
from ctxd.v1.conversation_pb2 import PrepareRequest
from ctxd.v1.housekeeping_pb2 import RedactRequest
from ctxd.workspace.edits.context import _keywords
from ctxd.workspace.edits.describe import relative_time
from ctxd.workspace.text import unified_diff
from tests.daemons import refused, sqlite_only
from tests.histories import Script
from tests.offload.helpers import files_of
from tests.workspace.helpers import REMOTE, write

TRY = "try {\n    const order = await place(cart);\n} catch (error) {\n    throw error;\n}"
FETCH = "async function load(id: string) {\n    return await fetch(`/items/${id}`);\n}"
IMPORT = "import { Item } from './models';"
LONG = "".join(f"line {number}\n" for number in range(400))


def change(line, character, text, end=None):
    end_line, end_character = end or (line, character)
    start = {"line": line, "character": character}
    end = {"line": end_line, "character": end_character}
    return {"range": {"start": start, "end": end}, "text": text}


class Editor:
    def __init__(self, ctx, root):
        self.ctx, self.root = ctx, root

    def record(self, path, *changes, minutes_ago=0, **texts):
        when = time.time() - 60 * minutes_ago
        return self.ctx.record_edit(path, changes, workspace=self.root, time=when, **texts)

    def insert(self, path, text, minutes_ago=0, line=0):
        when = time.time() - 60 * minutes_ago
        self.ctx.record_excerpt(path, "", text, line, workspace=self.root, time=when)

    def context(self, *cursor, **options):
        return self.ctx.edit_context(*cursor, workspace=self.root, **options)

    def edits(self, *cursor, **options):
        return self.context(*cursor, max_edits=50, max_tokens=100_000, **options).edits


@pytest.fixture
def editor(ctx, tmp_path):
    return Editor(ctx, tmp_path)


def test_three_edits_as_markdown(editor):
    editor.record("src/types.ts", before="", after=IMPORT, minutes_ago=10)
    editor.record("src/api.ts", change(0, 0, FETCH + "\n"), before="run();\n", minutes_ago=5)
    editor.insert("src/cart.ts", TRY, minutes_ago=2, line=10)
    assert editor.context("src/cart.ts", 10).markdown == (
        "## Recent Changes\n\n"
        "**File**: `src/cart.ts` (2 minutes ago)\n"
        f"**Change**: Added error handling with try/catch block\n```typescript\n{TRY}\n```\n\n"
        "**File**: `src/api.ts` (5 minutes ago)\n"
        f"**Change**: Added async/await code\n```typescript\n{FETCH}\n```\n\n"
        "**File**: `src/types.ts` (10 minutes ago)\n"
        f"**Change**: Added import statement\n```typescript\n{IMPORT}\n```\n\n"
    )


def test_the_reference_example_holds(editor, shared):
    [document] = (shared / "seeds").glob("000_*")
    example = document.read_text().split("### Output: Formatted Context\n\n```markdown\n")[1]
    expected = example.split("```\n\n---")[0] + "\n"
    for entry in reversed(expected.split("**File**: `")[1:]):
        path, rest = entry.split("` (", 1)
        code = rest.split("```typescript\n")[1].split("\n```")[0]
        editor.record(path, before="", after=code, minutes_ago=int(rest.split()[0]))
    assert editor.context("src/auth/login.ts", 0).markdown == expected


def test_no_edits_give_no_text(editor):
    editor.record("a.py", before="opened, not changed")
    context = editor.context("a.py", 0)
    assert (context.markdown, context.tokens, list(context.edits)) == ("", 0, [])


@pytest.mark.parametrize(
    ("before", "after", "kind", "description"),
    [
        ("", "entry = catchall", "INSERT", "Inserted 1 line of code"),
        ("en = catch", "entry = catch", "INSERT", "Modified 1 line of code"),
        ("", "subclass = important\nawaited = 1", "INSERT", "Inserted 2 lines of code"),
        (
            "",
            "try:\n  go()\nexcept E:\n  pass",
            "INSERT",
            "Added error handling with try/catch block",
        ),
        ("x = go()", "x = await go()", "INSERT", "Added async/await code"),
        ("", "function go() {}", "INSERT", "Added new function"),
        ("", "const go = () => 1", "INSERT", "Added new function"),
        ("", "const go = function () {}", "INSERT", "Added new function"),
        ("", "const limit = 5", "INSERT", "Inserted 1 line of code"),
        ("", "type Id = string", "INSERT", "Added type definition"),
        ("a = f()", "a = f() * 2", "INSERT", "Modified 1 line of code"),
        ("a = b", "a = b // try to catch it", "INSERT", "Added comments/documentation"),
        ("// Now", "// Now try to catch it", "INSERT", "Added comments/documentation"),
        ("/**\n */", "/**\n * Await it.\n */", "INSERT", "Added comments/documentation"),
        ("", "class A:\n  def go(self): ...", "INSERT", "Added new class"),
        ("", "interface A {}", "INSERT", "Added type definition"),
        ("", "// try to catch the import", "INSERT", "Added comments/documentation"),
        ("a\nb\nc\nd", "a\nd", "DELETE", "Deleted 2 lines of code"),
        ("a\nb\nc", "x\ny\nc", "REPLACE", "Modified 2 lines of code"),
        ("f(a,b)", "f(\n  a, b\n)", "FORMAT", "Formatted code"),
    ],
)
def test_descriptions(editor, before, after, kind, description):
    editor.record("a.py", before=before, after=after)
    [edit] = editor.edits()
    assert (pb.EditKind.Name(edit.kind), edit.description) == (f"EDIT_KIND_{kind}", description)


def test_a_change_past_the_kept_part_of_a_line_is_not_guessed_at(editor):
    editor.record("a.js", change(0, 30_000, "2"), before="1, " * 20_000)
    [edit] = editor.edits()
    assert (edit.kind, edit.description) == (pb.EDIT_KIND_REPLACE, "Modified 1 line of code")


def test_tenants_share_no_cache_of_names():
    def keywords_for(tenant):
        current_tenant.set(tenant)
        return _keywords("total_price")

    first, again, other = (copy_context().run(keywords_for, tenant) for tenant in "aab")
    assert first is again and first is not other


def test_relative_times():
    ages = {59: "just now", 60: "1 minute ago", 179: "2 minutes ago", 3600: "1 hour ago"}
    ages |= {86_399: "23 hours ago", 86_400: "1 day ago", 200_000: "2 days ago"}
    assert {age: relative_time(age) for age in ages} == ages


def test_long_code_is_cut(editor):
    editor.insert("a.rs", "x" * 1000)
    assert f"```rust\n{'x' * 500}\n// ... (truncated)\n```" in editor.context().markdown


def test_the_language_follows_the_extension(editor):
    languages = {"tsx": "typescriptreact", "js": "javascript", "jsx": "javascriptreact", "x": ""}
    languages |= {"PY": "python", "go": "go", "java": "java", "cpp": "cpp", "c": "c"}
    for extension in languages:
        editor.insert(f"a.{extension}", "text")
    assert {edit.path[2:]: edit.language for edit in editor.edits()} == languages


def test_a_fence_in_code_or_a_name_stays_text(editor):
    editor.insert("a`b.md", "```sh\nls\n```")
    markdown = editor.context().markdown
    assert "`` a`b.md ``" in markdown and "````markdown\n```sh\nls\n```\n````\n" in markdown


def test_the_same_file_comes_first_then_nearness_and_recency(editor):
    editor.insert("here.py", "far", minutes_ago=20, line=200)
    editor.insert("here.py", "near", minutes_ago=24, line=12)
    for age in (3, 2, 1):
        editor.insert(f"other{age}.py", "elsewhere", minutes_ago=age)
    edits = editor.context("here.py", 10).edits
    scores = [(edit.new_text, round(edit.score)) for edit in edits]
    assert scores == [("near", 50 + 23 + 1), ("far", 50 + 5), ("elsewhere", 24)]
    assert len(editor.edits("here.py", include_other_files=False)) == 2


def test_names_near_the_cursor_raise_an_edit(editor):
    editor.insert("price.py", "return total_price", minutes_ago=3)
    editor.insert("colour.py", "return colour", minutes_ago=1)
    editor.record("here.py", before="return total_price\n" + LONG)
    assert editor.edits("here.py", 0)[0].path == "price.py"
    assert editor.edits("here.py", 300)[0].path == "colour.py"
    assert editor.edits(query="fix total_price")[0].path == "price.py"


@pytest.mark.parametrize("limit", [None, 300, 5])
def test_the_limit_is_in_real_tokens(editor, limit):
    for name in "abc":
        editor.insert(f"{name}.txt", "龘🦩" * 250)
    context = editor.context(model="gpt-4o", max_tokens=limit)
    assert context.tokens == tokenizer_for("gpt-4o").count(context.markdown) <= (limit or 1000)
    assert bool(context.edits) == (limit != 5)


def test_keystrokes_merge_and_an_undo_leaves_nothing(editor):
    editor.record("a.py", before=LONG)
    editor.record("a.py", change(5, 0, "\n"))
    for column, key in enumerate("import oss"):
        editor.record("a.py", change(5, column, key))
    editor.record("a.py", change(5, 9, "", end=(5, 10)))
    [edit] = editor.edits()
    assert (edit.line, edit.new_text, edit.description) == (
        5,
        "import os",
        "Added import statement",
    )
    editor.record("a.py", change(5, 0, "", end=(6, 0)))
    assert not editor.edits()


@pytest.mark.parametrize(("line", "pause", "edits"), [(19, 0, 1), (20, 0, 2), (11, 2, 2)])
def test_distance_or_a_pause_starts_a_new_edit(editor, line, pause, edits):
    editor.record("a.py", change(10, 0, "x"), before=LONG, minutes_ago=pause)
    editor.record("a.py", change(line, 0, "y"))
    assert len(editor.edits()) == edits


def test_distant_changes_in_one_text_are_separate_edits_and_move_with_it(editor):
    after = LONG.replace("line 5\n", "five\n").replace("line 100\n", "").replace("line 300", "end")
    editor.record("a.py", before=LONG, after=after)
    assert editor.context().markdown.count("**File**") == 3
    editor.record("a.py", change(50, 0, "a\nb\n"))
    assert sorted(edit.line for edit in editor.edits()) == [5, 50, 102, 301]


def test_positions_are_utf16_and_any_line_ending_counts(editor):
    editor.record("a.py", change(2, 4, "!"), change(2, 99, "?"), before="a\r\nb\r😀😀c\r\n")
    assert editor.edits()[0].new_text == "😀😀!c?"


def test_diffs_on_request(editor):
    editor.record("a.py", change(7, 0, "row", end=(7, 4)), before=LONG)
    assert "```diff\n@@ -8,1 +8,1 @@\n-line 7\n+row 7\n```" in editor.context(diffs=True).markdown


@given(*[st.lists(st.sampled_from("abc"), max_size=30)] * 2)
def test_a_diff_applies(old, new):
    patched, done = [], 0
    for line in unified_diff(old, new).splitlines():
        if line.startswith("@@"):
            start, count = map(int, line.split()[1][1:].split(","))
            patched += old[done : start - bool(count)]
            done = start - bool(count)
            continue
        if line[0] != "+":
            assert old[done] == line[1:]
            done += 1
        if line[0] != "-":
            patched.append(line[1:])
    assert patched + old[done:] == new


def test_a_bad_change_is_refused_whole(editor):
    with refused("DOCUMENT_NOT_OPEN"):
        editor.record("a.py", change(0, 0, "x"))
    editor.record("a.py", before="one\n")
    with refused("DOCUMENT_OUT_OF_STEP"):
        editor.record("a.py", change(0, 0, "x"), change(9, 0, "y"))
    with refused("INVALID_RANGE"):
        editor.record("a.py", change(0, 2, "x", end=(0, 1)))
    with refused("INVALID_TIME"):
        editor.ctx.record_edit("a.py", after="x", time=time.time() * 1000)
    with refused("DOCUMENT_TOO_LARGE"):
        editor.record("a.py", after="x" * 5_000_000)
    with refused("OUTSIDE_WORKSPACE"):
        editor.record("../a.py", after="x")
    editor.record("a.py", change(0, 3, "!"))
    assert [edit.new_text for edit in editor.edits()] == ["one!"]
    editor.ctx.close_document("a.py", workspace=editor.root)
    with refused("DOCUMENT_NOT_OPEN"):
        editor.record("a.py", change(0, 0, "x"))
    assert len(editor.edits()) == 1


def test_old_and_surplus_edits_go(editor):
    editor.insert("old.py", "x", minutes_ago=31)
    assert not editor.edits()
    for number in range(12):
        editor.insert("a.py", f"x{number}")
    assert {edit.new_text for edit in editor.edits()} == {f"x{n}" for n in range(2, 12)}
    for number in range(45):
        editor.insert(f"{number}.py", "x")
    assert len(editor.edits("a.py", include_other_files=False)) == 5
    editor.ctx.clear_edits("a.py", workspace=editor.root)
    assert len(editor.edits()) == 45


def test_secrets_never_reach_the_store(editor, daemon):
    assert not editor.record("api/.env", before="", after="KEY=only-in-this-file")
    assert not editor.edits()
    assert not any(b"only-in" in file.read_bytes() for file in daemon.home.path.glob("ctxd.db*"))


def test_typing_goes_on_after_a_crash_and_settings_apply(new_daemon, tmp_path):
    daemon = new_daemon(settings="[workspace.edit_history]\nmax_code_length = 10\n")
    with daemon.client() as ctx:
        editor = Editor(ctx, tmp_path)
        editor.record("a.py", before="")
        for column in range(150):
            editor.record("a.py", change(0, column, "x"))
        daemon.restart()
        editor.record("a.py", change(0, 150, "y"))
        context = editor.context()
        assert [edit.new_text for edit in context.edits] == ["x" * 150 + "y"]
        assert f"\n{'x' * 10}\n// ... (truncated)" in context.markdown
        daemon.home.settings.write_text("[workspace.edit_history]\nenabled = false\n")
        assert not editor.record("a.py", after="z")
        assert editor.context().markdown == ""


def test_the_settings_choose_how_many_edits_and_from_where(new_core):
    core = new_core()
    service = EditHistoryService(core)
    for path in "aaab":
        service.record_edit(pb.RecordEditRequest(path=path, excerpt={"new_text": "x"}), REMOTE)
    for setting, paths in (("max_edits = 4", "baaa"), ("include_other_files = false", "b")):
        core.home.settings.write_text(f"[workspace.edit_history]\n{setting}")
        context = service.get_edit_context(pb.GetEditContextRequest(path="b"), REMOTE)
        assert "".join(edit.path for edit in context.edits) == paths


def test_daemons_share_a_history_and_a_retry_counts_once(new_core):
    services = [EditHistoryService(new_core()), EditHistoryService(new_core())]
    asked = pb.GetEditContextRequest(max_code_length=1)
    assert not services[1].get_edit_context(asked, REMOTE).edits
    services[0].record_edit(pb.RecordEditRequest(path="a", before=""), REMOTE)
    chance, text = random.Random(1), ""
    for number in range(120):
        start = chance.randint(0, len(text))
        end, key = min(len(text), start + chance.randint(0, 1)), chance.choice(["a", "bc"])
        text = text[:start] + key + text[end:]
        typed = change(0, start, key, end=(0, end))
        request = pb.RecordEditRequest(path="a", changes=[typed], request_id=str(number))
        for _ in range(2):
            chance.choice(services).record_edit(request, REMOTE)
    for service in services:
        assert [edit.new_text for edit in service.get_edit_context(asked, REMOTE).edits] == [text]
        assert not service.get_edit_context(asked, Caller("rival", local=False)).edits


def test_a_redaction_reaches_other_daemons_and_no_other_tenant(new_core):
    editing, erasing, rival = EditHistoryService(new_core()), new_core(), Caller("rival", False)
    for caller in (REMOTE, rival):
        edit = pb.RecordEditRequest(path="a.py", excerpt={"new_text": "key = 1"})
        editing.record_edit(edit, caller)
    turn = PrepareRequest(conversation_id="task")
    turn.request.body = json.dumps(Script("openai-chat").body()).encode()
    ConversationService(erasing).prepare(turn, REMOTE)
    HousekeepingService(erasing).redact(
        RedactRequest(conversation_id="task", message_index=-1), REMOTE
    )
    left = (editing.get_edit_context(pb.GetEditContextRequest(), each) for each in (REMOTE, rival))
    assert [len(context.edits) for context in left] == [0, 1]


def test_commands(daemon, tmp_path):
    old = write(tmp_path, "old.py", "x = 1\n")
    write(tmp_path, "a.py", "\ufeffimport os\r\nx = 1\r\n")
    daemon.run("edits", "record", "a.py", "--before", old, cwd=tmp_path)
    shown = json.loads(daemon.run("edits", "show", "a.py", "--json", cwd=tmp_path).stdout)
    assert [edit["new_text"] for edit in shown["edits"]] == ["import os"]


def test_a_link_with_a_secret_name_is_left_out(editor, tmp_path):
    (tmp_path / ".env").symlink_to(write(tmp_path, "config/production", ""))
    assert not editor.record(".env", before="", after="KEY=hunter2")
    assert not editor.record((tmp_path / ".env").as_uri(), before="", after="KEY=hunter2")


@sqlite_only
def test_cleared_edits_leave_the_database_file(editor, daemon):
    editor.record("app.py", before="", after="key = 'pasted-by-mistake'")
    assert any(b"pasted-by-mistake" in file.read_bytes() for file in files_of(daemon))
    editor.ctx.clear_edits("app.py", workspace=editor.root)
    assert not any(b"pasted-by-mistake" in file.read_bytes() for file in files_of(daemon))


def test_many_changes_to_one_huge_line_are_refused(editor):
    editor.record("data.json", before="1," * 250_000)
    with refused("TOO_MANY_CHANGES"):
        editor.record("data.json", *(change(0, 100 * n, " ") for n in range(200)))
    assert not editor.edits()
