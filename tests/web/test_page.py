"""The inspector in Chromium, against a real daemon."""

import json

import pytest
from playwright.sync_api import expect

from examples import sample
from tests.agent_logs import coding_session
from tests.condensing import prepared
from tests.histories import Script
from tests.web.pages import HISTORY, WINDOW, drop, expect_tokens, press, region, rows

pytestmark = pytest.mark.web


def test_conversations_the_meter_and_the_chart_are_live(daemon, chat, page, show):
    show(daemon)
    script = Script("anthropic").steps(3)
    first = chat.prepare(script.body(), window=8000)
    page.get_by_title(chat.id).click()
    expect_tokens(page, first.tokens)
    cut = chat.prepare(script.steps(30).body(), window=8000)
    expect_tokens(page, cut.tokens)
    legend = page.get_by_role("list", name="Tokens by source")
    expect(legend).to_contain_text(f"Tool output {cut.report.meter.tool_output:,}")
    money = page.get_by_label("Cost")
    expect(money).to_contain_text(f"Input cost ${cut.report.spending.cost.input:.4f}".rstrip("0"))
    expect(page.get_by_role("figure")).to_contain_text(f"budget {cut.report.budget.tokens:,}1 cut")
    page.get_by_role("slider").press("ArrowLeft")
    expect(page.get_by_role("figure")).to_contain_text(f"Turn 1: {first.tokens:,} tokens")
    chat.pin(message=0)
    page.get_by_role("listbox", name=HISTORY).press("Home")
    expect(rows(page, HISTORY).first).to_contain_text("pinned")
    chat.delete()
    expect(page.get_by_role("alert")).to_contain_text("There is no conversation")


@pytest.mark.parametrize("pane", [HISTORY, WINDOW])
def test_a_stub_expands_to_its_original(daemon, chat, page, show, pane):
    script = Script("openai-chat").step("early words " * 4000 + "THE END").steps(2)
    chat.prepare(script.body(), window=8000)
    show(daemon, chat.id)
    rows(page, pane).filter(has_text="stubbed").first.click()
    expect(region(page, "Original")).to_contain_text("early words " * 4000 + "THE END")
    expect(region(page, "As sent")).to_contain_text("context:")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_summary_streams_survives_a_reload_expands_and_is_undone(summariser, page, show):
    reply = summariser.queue("First half, ", "second half.", hold_after=1)
    with summariser.daemon.client() as ctx:
        _, fitted = prepared(ctx.conversation("task"))
    show(summariser.daemon, "task")
    press(page, "Condense now")
    text = region(page, "Condensation").locator("pre")
    expect(text).to_have_text("First half,")
    page.reload()
    expect(text).to_have_text("First half,")
    reply.release.set()
    expect(text).to_contain_text("First half, second half.")
    expect(page.get_by_role("figure")).to_contain_text("1 condensation")
    assert len(summariser.requests) == 1

    rows(page, WINDOW).filter(has_text="summary").click()
    expect(region(page, "As sent")).to_contain_text("First half, second half.")
    rows(page, "What it stands for").filter(has_text="summarised").first.click()
    expect(region(page, "Original")).to_contain_text("make target0")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(1)
    press(page, "Close")
    press(page, "Undo the condensation after turn 1")
    expect_tokens(page, fitted.tokens)
    expect(region(page, "Condensation")).to_have_count(0)


def test_cancel_hangs_up_on_the_summariser_and_changes_nothing(summariser, page, show):
    reply = summariser.queue("First half, ", "second half.", hold_after=1)
    with summariser.daemon.client() as ctx:
        _, fitted = prepared(ctx.conversation("task"))
    show(summariser.daemon, "task")
    page.get_by_role("button", name="Condense now").dblclick()
    expect(region(page, "Condensation")).to_contain_text("First half,")
    assert not reply.hung_up.is_set()
    press(page, "Cancel")
    expect(region(page, "Condensation")).to_contain_text("Cancelled")
    assert reply.hung_up.wait(20)
    expect_tokens(page, fitted.tokens)


def test_a_refused_condensation_says_why(daemon, chat, page, show):
    chat.prepare(Script("anthropic").body())
    show(daemon, chat.id)
    press(page, "Condense now")
    expect(page.get_by_role("alert")).to_contain_text("messages")


def test_offloaded_output_is_listed_searched_and_read(daemon, chat, page, show):
    chat.offload("".join(f"line {n}\n" for n in range(20_000)), tool="bash")
    show(daemon, chat.id)
    page.get_by_role("link", name="Offloaded").click()
    found, content = region(page, "Offloaded content"), region(page, "Content")
    found.get_by_role("button").click()
    expect(content).to_contain_text("bytes 0–65,536")
    press(page, "Next")
    expect(content).to_contain_text("bytes 65,536–")
    found.get_by_role("searchbox").fill("line (")
    expect(found.get_by_role("alert")).to_be_visible()
    found.get_by_role("searchbox").fill("line 1999[89]")
    expect(found).to_contain_text("2 matching lines")
    found.get_by_role("button").first.click()
    expect(content.locator("mark")).to_have_text("line 19998")
    expect(content.locator("pre")).to_contain_text("line 19997 line 19998 line 19999")


def test_output_that_is_saved_between_turns_is_listed(daemon, chat, page, show):
    chat.offload("first\n" * 1000)
    show(daemon, chat.id)
    page.get_by_role("link", name="Offloaded").click()
    expect(page.get_by_role("status")).to_have_text("1 item")
    chat.offload("second\n" * 1000)
    expect(page.get_by_role("status")).to_have_text("2 items")


def test_a_conversation_that_is_replaced_between_two_polls_is_read_again(daemon, chat, page, show):
    chat.prepare(Script("anthropic", task="The first run.").body())
    show(daemon, chat.id)
    expect(rows(page, HISTORY).first).to_contain_text("The first run.")
    polls = []
    page.route("**/WatchConversation", lambda poll: polls.append(poll), times=1)
    while not polls:
        page.wait_for_timeout(50)
    chat.delete()
    fitted = chat.prepare(Script("anthropic", task="The second run, which is longer.").body())
    polls[0].continue_()
    expect(rows(page, HISTORY).first).to_contain_text("The second run")
    expect(page.get_by_role("figure")).to_contain_text(f"Turn 1: {fitted.tokens} tokens")


def test_an_imported_conversation_is_shown(daemon, ctx, chat, page, show, tmp_path):
    chat.prepare(Script("anthropic").steps(2).body())
    chat.export(tmp_path)
    ctx.import_conversation(next(tmp_path.iterdir()), "imported")
    show(daemon, "imported")
    expect(rows(page, WINDOW)).to_have_count(5)
    expect(page.get_by_role("link", name="imported")).to_contain_text("5 messages")


def test_a_files_state_follows_the_disk(daemon, ctx, page, show, tmp_path):
    (tmp_path / "app.py").write_text("x = 1\n")
    ctx.conversation("with files", tmp_path).record_file("app.py", "read")
    show(daemon, "with files")
    page.get_by_role("link", name="Files", exact=True).click()
    row = page.get_by_role("row").filter(has_text="app.py")
    expect(row).to_contain_text("current")
    (tmp_path / "app.py").write_text("x = 1000\n")
    expect(row).to_contain_text("changed")


def test_settings_are_saved_refused_and_reset(new_daemon, page, show):
    daemon = new_daemon()
    show(daemon)
    page.get_by_role("link", name="Settings").click()
    page.get_by_role("radio", name="Fixed").check()
    page.get_by_label("Fixed tokens").fill("5000")
    press(page, "Save")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    with daemon.client() as ctx:
        assert ctx.limits("gpt-4o").budget == 5000
        press(page, "Reset to defaults")
        expect(page.get_by_role("radio", name="Auto")).to_be_checked()
        assert ctx.limits("gpt-4o").budget > 100_000

    press(page, "Terminal and log text")
    page.get_by_label("Privilege level").uncheck()
    page.get_by_role("radio", name="Percentage").check()
    page.get_by_label("Share of the limit").press("ControlOrMeta+a")
    page.keyboard.type("12.05")
    page.get_by_label("Min tokens").fill("9000")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("min_tokens")
    page.get_by_label("Min tokens").fill("200")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    saved = daemon.home.settings.read_text()
    assert "include_privilege_level = false" in saved and "percentage = 12.05" in saved
    assert "max_lines" not in saved


def test_text_may_have_a_fixed_size_in_lines(new_daemon, page, show):
    daemon = new_daemon()
    show(daemon)
    page.get_by_role("link", name="Settings").click()
    expect(page.get_by_label("Fixed tokens")).to_be_visible()
    expect(page.get_by_label("Fixed lines")).to_have_count(0)
    press(page, "Terminal and log text")
    expect(page.get_by_label("Fixed lines")).to_be_disabled()
    page.get_by_role("radio", name="Fixed").check()
    page.get_by_label("Fixed lines").fill("25")
    expect(page.get_by_label("Fixed tokens")).to_be_disabled()
    press(page, "Save")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    with daemon.client() as ctx:
        assert ctx.truncate_text("a line\n" * 100, model="gpt-4o").text.count("a line") == 25


def test_a_dropped_file_is_replayed_and_can_be_deleted(new_daemon, page, show):
    daemon = new_daemon()
    show(daemon)
    drop(page, "broken.json", '{"messages": [')
    expect(page.get_by_role("alert")).to_contain_text("broken.json is not valid JSON")
    page.get_by_label("Window, in tokens").fill("32k")
    drop(page, "run.json", "\ufeff" + json.dumps(sample.conversation()))
    expect(page.get_by_role("figure")).to_contain_text("Turn 76")
    expect(page.get_by_text("until you delete it")).to_be_visible()
    with daemon.client() as ctx:
        (stored,) = ctx.conversations().conversations
        assert stored.messages == len(sample.conversation()["messages"])
        expect_tokens(page, stored.tokens)
        press(page, "Delete")
        press(page, "Erase")
        expect(page.get_by_text("No conversations yet.")).to_be_visible()

        too_long = Script("anthropic", system="word " * 40_000)
        drop(page, "long.json", json.dumps(too_long.body()))
        expect(page.get_by_role("alert")).to_contain_text("tokens")
        assert not ctx.conversations().conversations


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses", "gemini"])
def test_a_file_of_any_dialect_can_be_chosen(daemon, ctx, page, show, tmp_path, dialect):
    body, file = Script(dialect).steps(4).body(), tmp_path / "request.json"
    file.write_text(json.dumps(body))
    show(daemon)
    page.get_by_label("as JSON").set_input_files(file)
    expect(page.get_by_role("figure")).to_contain_text(f"Turn 5: {ctx.count(body).tokens:,} tokens")


@pytest.mark.parametrize("whole", [True, False], ids=["one request", "a message on each line"])
def test_json_lines_are_read_as_the_commands_read_them(daemon, ctx, page, show, whole):
    body = Script("openai-responses").steps(4).body()
    lines = "".join(f"{json.dumps(value)}\r\n" for value in ([body] if whole else body["input"]))
    counted = json.loads(daemon.run("count", "--json", stdin=lines).stdout)["tokens"]
    show(daemon)
    drop(page, "run.jsonl", lines)
    expect(page.get_by_role("figure")).to_contain_text(f"Turn 5: {counted:,} tokens")


def test_a_log_is_read_and_refused_as_the_commands_do_it(daemon, page, show, tmp_path):
    show(daemon)
    for name, data in {
        "empty.json": b"",
        "run.usage.json": b'[{"messages": 1, "input_tokens": 9}]',
        "broken.jsonl": b'{"role": "user"\n{"role": "user"}\n',
        "latin.json": b'[{"role": "user", "content": "caf\xe9"}]',
    }.items():
        (tmp_path / name).write_bytes(data)
        refusal = daemon.run("count", tmp_path / name, check=False).stderr
        page.get_by_label("as JSON").set_input_files(tmp_path / name)
        expect(page.get_by_role("alert")).to_have_text(refusal[refusal.index(name) :].strip())
    session = coding_session(3)
    session.user("Search.", parentUuid=None, isSidechain=True)
    session.user("Thanks.", parentUuid=session.lines[-2]["uuid"])
    counted = daemon.run("count", "--json", stdin=session.data())
    drop(page, "session.jsonl", session.data().decode())
    tokens = json.loads(counted.stdout)["tokens"]
    expect(page.get_by_role("figure")).to_contain_text(f"Turn 6: {tokens:,} tokens")
    expect(page.get_by_text(counted.stderr.strip())).to_be_visible()


def test_five_thousand_messages_are_reached_by_keyboard_with_few_drawn(daemon, chat, page, show):
    script = Script("anthropic")
    for number in range(2500):
        script.say(f"Answer {number}").user(f"Question {number}")
    chat.prepare(script.body())
    show(daemon, chat.id)
    expect(rows(page, HISTORY).first).to_contain_text("Fix the failing build.")
    page.get_by_role("link", name="Files", exact=True).focus()
    for key in ("Tab", "End", "ArrowUp"):
        page.keyboard.press(key)
    expect(rows(page, HISTORY).last).to_contain_text("Question 2499")
    assert page.get_by_role("option").count() < 100
    page.keyboard.press("Enter")
    expect(region(page, "Original")).to_contain_text("Answer 2499")
    page.keyboard.press("Escape")
    expect(page.get_by_role("listbox", name=HISTORY)).to_be_focused()


def test_it_follows_the_systems_colour_scheme(daemon, page, show):
    show(daemon)
    for scheme, colour in [("light", "rgb(246, 247, 249)"), ("dark", "rgb(20, 23, 28)")]:
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)
