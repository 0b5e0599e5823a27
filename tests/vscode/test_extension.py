"""The packed extension in a real extension host, driven with keystrokes."""

import json
import os
import re
import shutil
import uuid
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.daemons import wait_until
from tests.histories import Script

pytestmark = [pytest.mark.vscode, pytest.mark.timeout(300)]

SOURCE = '''"""What a basket costs."""

VAT = 0.2


def total(prices):
    return sum(prices) * (1 + VAT)
'''


def new_file(window, name):
    (window.folder / name).write_text(SOURCE)
    window.open(name)
    return name


def edits(ctx, window, name=None):
    found = ctx.edit_context(workspace=window.folder, max_edits=50, max_tokens=10_000).edits
    return [edit for edit in found if name in (None, edit.path)]


def typed(ctx, window, name):
    return "".join(edit.new_text for edit in edits(ctx, window, name))


def feed(ctx, window, budget=50_000, steps=12):
    """A conversation of another host's. It returns once the status bar shows it."""
    chat = ctx.conversation(uuid.uuid4().hex, workspace=window.folder)
    script = Script("openai-chat").steps(steps)
    fitted = chat.prepare(script.body(), budget=budget)
    expect(window.meter).to_have_attribute("aria-label", re.compile(chat.id))
    return chat, script, fitted


def test_the_daemon_is_the_extensions_own_program(ctx):
    assert "extensions/ctxd.ctxd-" in psutil.Process(ctx.status().pid).exe()


def test_typing_is_recorded_in_workspace_files_only(ctx, window, tmp_path):
    (outside := tmp_path / "outside.txt").write_text("")
    window.open(outside)
    window.type("elsewhere")
    window.press("Control+Alt+N")
    expect(window.page.get_by_role("tab", name="Untitled-1")).to_be_visible()
    window.type("unnamed")
    window.run("Author: Print")
    expect(window.page.locator(".part.panel")).to_contain_text("a line of output")

    name = new_file(window, "typing.py")
    (window.folder / name).write_text(SOURCE + "written_by_a_program = 1\n")
    expect(window.text(name)).to_contain_text("written_by_a_program")
    window.type("x")
    wait_until(lambda: typed(ctx, window, name).startswith('x"""'))
    window.type("é🙂 = 1\n")
    wait_until(lambda: "xé🙂 = 1" in typed(ctx, window, name))

    assert [edit.path for edit in edits(ctx, window)] == [name]
    assert "written_by" not in typed(ctx, window, name)
    logs = list(Path(psutil.Process(ctx.status().pid).environ()["HOME"]).rglob("ctxd.ctxd/*.log"))
    assert logs and not any(log.read_text() for log in logs)
    window.run("View: Toggle Panel Visibility")


def test_an_unsaved_buffer_counts_until_it_is_reverted(ctx, window):
    name = new_file(window, "unsaved.py")
    chat, script, _ = feed(ctx, window)
    script.step(SOURCE, tool="read_file", arguments={"path": name})
    chat.prepare(script.body())
    chat.record_file(name)

    window.type("import decimal\n")
    wait_until(lambda: "+import decimal" in chat.file_notice())
    assert (window.folder / name).read_text() == SOURCE
    window.run("File: Revert File")
    wait_until(lambda: chat.file_states() == {name: "current"})


def test_an_unsaved_buffer_stops_counting_when_its_window_closes(ctx, new_window, tmp_path):
    window = new_window(tmp_path)
    name = new_file(window, "left.py")
    chat, _, _ = feed(ctx, window)
    chat.record_file(name)
    window.type("import decimal\n")
    wait_until(lambda: chat.file_states() == {name: "changed"})

    # The page loads anew, and to close it before then would hang.
    with window.page.expect_navigation(timeout=60_000):
        window.run("Workspaces: Close Workspace")
    wait_until(lambda: chat.file_states() == {name: "current"})
    window.page.close()


def test_pins(ctx, window):
    name = new_file(window, "pinned.py")
    chat, script, _ = feed(ctx, window)
    window.run("ctxd: Pin Selection")
    expect(window.notices).to_contain_text("Select the text to pin")
    window.press("ArrowDown", "ArrowDown", "Shift+ArrowDown")
    window.run("ctxd: Pin Selection")
    expect(window.notices).to_contain_text(f"Pinned {name}, line 3.")
    assert "VAT = 0.2" in json.dumps(chat.prepare(script.body()).body)

    window.meter.click()
    window.page.mouse.move(0, 0)
    window.choose("Remove a Pin")
    expect(window.page.get_by_placeholder("Which pin?")).to_be_visible()
    window.choose("VAT = 0.2")
    wait_until(lambda: not chat.describe().pins)

    chat.pin("Build in $(pwd), on $(uname -m).")
    window.run("ctxd: Remove a Pin")
    expect(window.page.get_by_placeholder("Which pin?")).to_be_visible()
    window.choose("Build in $(pwd), on $(uname -m).", "Build")
    wait_until(lambda: not chat.describe().pins)


@pytest.mark.parametrize("writer", ["local", "Small test model"])
def test_a_summary_streams_in_and_is_cancelled_applied_and_undone(ctx, window, model, writer):
    chat, script, before = feed(ctx, window)

    def condense():
        reply = model.queue("The parser ", "was at fault.", hold_after=1)
        window.run("ctxd: Condense Conversation")
        expect(window.page.get_by_placeholder("Who writes the summary?")).to_be_visible()
        window.choose(writer)
        wait_until(lambda: reply.sent_at)
        expect(window.summary).to_have_text("The parser")
        return reply

    reply = condense()
    window.notices.get_by_role("button", name="Cancel").click()
    expect(window.notices).to_contain_text("Cancelled. Nothing has changed.")
    # VS Code does not tell a provider of a cancellation once its request has started.
    if writer == "local":
        wait_until(reply.hung_up.is_set)
    window.page.mouse.move(0, 0)
    assert not chat.describe().can_undo

    condense().release.set()
    expect(window.notices).to_contain_text(f"Condensed from {before.tokens:,} to")
    expect(window.meter).to_contain_text("(2%)")
    assert "was at fault." in json.dumps(chat.prepare(script.body(), budget=50_000).body)

    window.run("ctxd: Undo Last")
    expect(window.notices).to_contain_text(f"Undone: {before.tokens:,} tokens")
    assert chat.prepare(script.body(), budget=50_000).body == script.body()


def test_the_inspector_opens_on_the_conversation(ctx, window):
    chat, _, _ = feed(ctx, window)
    with window.page.context.expect_page() as opened:
        window.run("ctxd: Open Inspector")
    # code-server sends links to loopback through a proxy of its own, which a desktop has not.
    opened.value.wait_for_url(re.compile("/proxy/"))
    link = opened.value.evaluate("performance.getEntriesByType('navigation')[0].name")
    opened.value.goto(re.sub(r":\d+/proxy/", ":", link))
    expect(opened.value.get_by_role("main")).to_contain_text(chat.id)
    opened.value.close()


def test_every_kind_of_part_comes_back_the_same(window):
    window.run("Author: Convert")
    expect(window.notices).to_contain_text("Author: the same")


def test_an_extensions_model_writes_the_summary_and_gets_a_request_that_fits(window, model):
    model.queue("Twelve targets ", "were built.")
    window.run("Author: Summarise")
    expect(window.notices).to_contain_text("Author: Twelve targets were built.")
    assert "target 0 was built" in model.requests[-1].prompt

    model.queue("It is fixed.")
    window.run("Author: Ask")
    expect(window.notices).to_contain_text("Author: It is fixed.")
    sent = model.requests[-1]
    assert "Fix the failing build." in sent.prompt and "target 39 was built" in sent.prompt
    assert sent.prompt.count("was built in the usual way") < 30 * 60
    assert sent.body["tools"][0]["name"] == "run"
    expect(window.meter).to_contain_text("/ 16K")


def test_typing_goes_on_after_the_daemon_is_killed(ctx, window, daemon):
    name = new_file(window, "killed.py")
    chat, _, _ = feed(ctx, window)
    window.type("before = 1\n")
    wait_until(lambda: "before = 1" in typed(ctx, window, name))
    daemon.kill()
    window.type("after = 2\n")
    wait_until(daemon.home.running, 60)
    wait_until(lambda: "before = 1\nafter = 2" in typed(ctx, window, name))
    feed(ctx, window)
    assert chat.describe().revision


def test_two_windows_share_the_daemon_and_keep_their_own_workspaces(
    ctx, window, new_window, tmp_path
):
    pid = ctx.status().pid
    feed(ctx, window, budget=30_000)
    other = new_window(tmp_path)
    expect(other.meter).to_have_text("ctxd")
    other.run("ctxd: Undo Last")
    expect(other.notices).to_contain_text("no conversation yet")
    feed(ctx, other, budget=70_000)
    for each, word in ((window, "first"), (other, "second")):
        new_file(each, "both.py")
        each.type(f"{word} = 1\n")
        wait_until(lambda each=each, word=word: word in typed(ctx, each, "both.py"))
    assert "second" not in typed(ctx, window, "both.py")
    expect(window.meter).to_contain_text("/ 30K")
    expect(other.meter).to_contain_text("/ 70K")
    other.page.close()
    feed(ctx, window)
    assert ctx.status().pid == pid


def test_an_agent_in_the_terminal_has_a_meter_and_hears_of_edits(ctx, window, model):
    """With CTXD_SCREENSHOT=docs/vscode.png, it takes the manual's picture."""
    name = new_file(window, "basket.py")
    script = Script("openai-chat", "Round the basket's total to cents.").steps(40)
    script.step(SOURCE, tool="read_file", arguments={"path": name})
    (window.folder / "task.json").write_text(json.dumps(script.body() | {"stream": True}))
    shutil.copy(Path(__file__).with_name("agent.mjs"), window.folder)

    model.queue("I have read basket.py.", input_tokens=14_500)
    home = Path(psutil.Process(ctx.status().pid).environ()["HOME"])
    # It drops what the extension appended, as a profile that sets PATH would.
    (home / ".bashrc").write_text("PS1='$ '; PATH=${PATH%:*/extensions/ctxd.*}\n")
    terminal = window.open_terminal()
    window.type("ctxd run --budget 40000 -- node agent.mjs task.json\n")
    expect(terminal).to_contain_text("I have read basket.py.", timeout=60_000)
    expect(window.meter).to_contain_text("/ 40K")

    window.open(name)
    window.press("ArrowDown", "ArrowDown", "End")
    window.type("1")
    newest = ctx.conversations(workspace=window.folder).conversations[0]
    wait_until(lambda: ctx.conversation(newest.id).file_states()[name] == "changed")
    model.queue("I see that you changed VAT.", input_tokens=14_600)
    terminal.click(force=True)
    window.type("Go on.\n")
    expect(terminal).to_contain_text("you changed VAT")
    assert f"`{name}` has changed" in model.requests[-1].body["messages"][-1]["content"]

    if picture := os.environ.get("CTXD_SCREENSHOT"):
        text = "## So far\n\nThe user wants the basket's total rounded\nto cents. The build"
        model.queue(text, "", hold_after=1)
        window.run("ctxd: Condense Conversation")
        expect(window.page.get_by_placeholder("Who writes the summary?")).to_be_visible()
        window.choose("local")
        expect(window.summary).to_contain_text("So far")
        window.page.wait_for_timeout(1500)
        window.page.screenshot(path=picture)
