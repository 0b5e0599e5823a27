"""The inspector traces phrases, goes back in time, stays true, and forgives slips."""

import json
import re

import pytest
from playwright.sync_api import expect

from ctxd import CannotFit
from ctxd.v1.settings_pb2 import SizePolicy
from tests.condensing import prepared
from tests.daemons import wait_until
from tests.histories import Script, prose
from tests.test_looking_back import CLAUDE, play
from tests.web.pages import HISTORY, WINDOW, drop, expect_tokens, press, region, rows

pytestmark = pytest.mark.web

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def test_a_hit_says_when_it_left_opens_marked_and_pages_both_ways(daemon, chat, page, show):
    lines = "".join(f"😀 line {n} {prose(3, n)}\n" for n in range(12_000))
    script = Script("anthropic").step(f"THE START\n{lines}THE END")
    chat.prepare(script.body(), budget=3000)
    show(daemon, chat.id)
    page.get_by_label("Trace a phrase").fill("LINE 6001 ")
    hits = region(page, "Hits")
    expect(hits).to_contain_text("The model does not see this phrase now. 1 hit")
    expect(hits.get_by_role("listitem")).to_contain_text("tool#2not seenLeft at turn 1. It was")
    for key in ("Tab", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    original = region(page, "Original")
    expect(original.locator("mark")).to_have_text("line 6001")
    expect(original.locator("mark")).to_be_in_viewport()
    expect(original).to_contain_text("line 6000")
    press(page, "End")
    expect(original).to_contain_text("THE END")
    press(page, "Start")
    expect(original).to_contain_text("THE START")
    page.keyboard.press("Escape")
    chat.prepare(script.say("Done.").user("And line 6001?").body(), budget=3000)
    expect(hits).to_contain_text("The model sees this phrase now.")
    hits.get_by_role("button").first.press("ArrowDown")
    expect(hits.get_by_role("button").nth(1)).to_be_focused()
    expect(hits.locator("[tabindex='0']")).to_have_count(1)


def test_a_turn_on_the_chart_is_shown_and_downloaded_as_it_was_sent(daemon, chat, page, show):
    script = Script("anthropic", model=CLAUDE, system=f"Be brief. {prose(1200)}")
    chat.prepare(script.body(), cache=True)
    script.system = f"Be kind. {prose(1200)}"
    second = chat.prepare(script.steps(1).body(), cache=True)
    script.system = "Be quick."
    last = chat.prepare(script.steps(1).body(), cache=True)
    show(daemon, chat.id)
    page.get_by_role("slider").click()
    past = region(page, "Past turn")
    expect(past).to_contain_text("2 messages added · system prompt changed")
    expect(past).to_contain_text(re.compile("missed the cache.*the system prompt changed"))
    expect(rows(page, "What the model saw")).to_have_count(3)
    expect_tokens(page, second.tokens)
    past.get_by_text("System prompt and").click()
    expect(past).to_contain_text("Be kind.")
    with page.expect_download() as download:
        press(page, "Download")
    assert json.loads(download.value.path().read_bytes()) == second.body
    assert chat.describe().revision == last.revision
    chat.redact(2)
    expect(past).to_contain_text("has since been erased")
    expect(past).not_to_contain_text("Be kind.")
    press(page, "Back to now")
    expect(rows(page, WINDOW)).to_have_count(5)


def test_a_double_click_undoes_once_and_the_chart_has_marks(daemon, chat, page, show):
    script = Script("anthropic")
    last = play(chat, script, 24)[-1]
    show(daemon, chat.id)
    undo = page.get_by_role("button", name=f"Undo the cut at turn {chat.marks().undo.turn_number}")
    undo.dblclick(delay=100)
    expect(page.get_by_role("figure")).to_contain_text("1 undone")
    press(page, "Redo")
    expect_tokens(page, last.tokens)
    assert chat.describe().revision == last.revision + 2
    with pytest.raises(CannotFit):
        chat.prepare(script.user(prose(5000)).body(), budget=3000, shorten_user_text=False)
    expect(page.get_by_role("figure")).to_contain_text("1 refused")


def test_a_refused_first_turn_saved_output_and_a_late_pin_are_named(daemon, chat, page, show):
    script = Script("anthropic", system=prose(600))
    with pytest.raises(CannotFit) as refusal:
        chat.prepare(script.body(), budget=300)
    show(daemon, chat.id)
    expect(page.get_by_text("first turn was refused")).to_contain_text(refusal.value.message)
    play(chat, script, 60)
    expect(page.get_by_role("figure")).to_contain_text("1 refused")
    chat.pin(message=2)
    page.get_by_role("listbox", name=HISTORY).press("Home")
    expect(rows(page, HISTORY).filter(has_text="pinned: back next turn")).to_have_count(1)
    chat.offload("filler\n" * 5000 + "a needle\n" + "filler\n" * 5000, tool="bash")
    page.get_by_label("Trace a phrase").fill("a needle")
    region(page, "Hits").get_by_role("button", name="Saved after turn 60").click()
    expect(region(page, "Content").get_by_role("heading")).to_have_text("Full bash output")


def test_a_held_or_doubled_enter_deletes_nothing(daemon, chat, page, show):
    chat.prepare(Script("anthropic").body())
    show(daemon, chat.id)
    page.get_by_role("button", name="Delete").focus()
    for _ in range(5):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    expect(page.get_by_role("button", name="Keep it")).to_be_focused()
    for _ in range(4):
        page.keyboard.press("Enter")
    assert chat.describe().revision


def test_an_open_message_the_legend_and_the_sidebar_stay_true(daemon, ctx, chat, page, show):
    script = Script("anthropic").steps(2)
    fitted = chat.prepare(script.body(), budget=3000)
    chat.record_usage(input_tokens=fitted.tokens + 41)
    show(daemon, chat.id)
    expect_tokens(page, fitted.tokens + 41)
    expect(page.get_by_role("list", name="Tokens by source")).to_contain_text("Correction 41")
    rows(page, HISTORY).nth(2).click()
    expect(page.get_by_role("dialog")).to_contain_text("It is sent word for word.")
    chat.prepare(script.steps(30).body(), budget=3000)
    expect(page.get_by_role("dialog")).not_to_contain_text("word for word")
    page.keyboard.press("Escape")
    expect(rows(page, HISTORY).last).to_contain_text("#64")
    page.get_by_role("link", name="Settings").click()
    share = chat.undo().tokens / 3000
    expect(page.get_by_role("link", name=chat.id)).to_contain_text(f"{share:.0%} now")


def test_a_summarisers_failure_outlasts_a_reload(summariser, page, show):
    summariser.queue("")
    with summariser.daemon.client() as ctx:
        prepared(ctx.conversation("task"))
        list(ctx.conversation("task").condense())
    show(summariser.daemon, "task")
    expect(region(page, "Condensation")).to_contain_text("The built-in summariser stood in.")
    press(page, "Dismiss")
    page.reload()
    expect(page.get_by_role("figure")).to_be_visible()
    expect(region(page, "Condensation")).to_have_count(0)


def test_an_image_shows_and_a_narrow_page_does_not_overflow(daemon, chat, page, show):
    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": PIXEL},
    }
    chat.prepare({"model": CLAUDE, "messages": [{"role": "user", "content": [image]}]})
    page.set_viewport_size({"width": 400, "height": 800})
    show(daemon, chat.id)
    reading = page.locator("figcaption span").first
    assert reading.evaluate("e => e.scrollWidth <= e.clientWidth && e.clientWidth > 300")
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    rows(page, HISTORY).first.click()
    expect(page.get_by_role("dialog").locator("img")).to_have_js_property("naturalWidth", 1)


def test_a_narrow_page_shows_files_and_opened_output(daemon, ctx, page, show, tmp_path):
    name = f"{'a_long_name_' * 5}.py"
    (tmp_path / name).write_text("x = 1\n")
    chat = ctx.conversation("narrow", tmp_path)
    chat.record_file(name, "read")
    chat.prepare(Script("anthropic").step(prose(4000)).body(), budget=3000)
    page.set_viewport_size({"width": 400, "height": 800})
    show(daemon, chat.id)
    page.get_by_role("link", name="Files", exact=True).click()
    assert page.get_by_role("cell", name="read tool").bounding_box()["width"] > 300
    page.get_by_role("link", name="Offloaded").click()
    region(page, "Offloaded content").get_by_role("button").first.click()
    expect(region(page, "Content").locator("pre")).to_be_in_viewport(ratio=0.9)


def test_files_queue_and_leave_a_form_alone_and_an_unfinished_one_says_so(new_daemon, page, show):
    daemon, text = new_daemon(), json.dumps(Script("anthropic").steps(3).body())
    show(daemon)
    expect(page.get_by_text("ctxd run -- claude")).to_be_visible()
    page.get_by_label("Window, in tokens").fill("3.5")
    drop(page, "odd.json", text)
    expect(page.get_by_role("alert")).to_contain_text('"3.5" is no window')
    page.get_by_label("Window, in tokens").fill("32k")
    held = []
    page.route("**/Fork", lambda call: held.append(call), times=1)
    drop(page, "first.json", text)
    drop(page, "second.json", text)
    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Min tokens").fill("77")
    wait_until(lambda: page.wait_for_timeout(50) or held)
    with daemon.client() as ctx:
        (unfinished,) = ctx.conversations().conversations
        assert ctx.conversation(unfinished.id).describe().report.budget.window == 32_000
    other = page.context.new_page()
    other.goto(page.url.partition("#")[0] + f"#conversation={unfinished.id}")
    expect(other.get_by_text("This replay has not finished")).to_be_visible()
    other.close()
    held[0].continue_()
    expect(page.get_by_role("link", name="Open second.json")).to_be_visible()
    expect(page.get_by_role("link", name="Open first.json")).to_be_visible()
    expect(page.get_by_label("Min tokens")).to_have_value("77")
    with daemon.client() as ctx:
        ctx.update_size_policy(SizePolicy(max_tokens=90_000))
    expect(page.get_by_label("Max tokens")).to_have_value("90000")


def test_the_empty_page_opens_the_sample(new_daemon, page, show):
    show(new_daemon())
    press(page, "Open the sample")
    expect(page.get_by_role("figure")).to_contain_text("Turn 76", timeout=90_000)
