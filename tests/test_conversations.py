"""A stored conversation from turn to turn: the cache, branches, pins, appends and restarts."""

import asyncio
import copy
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxd import AsyncClient, CannotFit, CtxdError
from ctxd.v1 import conversation_pb2 as pb
from tests.histories import DIALECTS, Script, assert_valid, extends, history, prose, text_of

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)
BUDGET = 6000
MARKER = {"type": "ephemeral"}


def prepare(chat, script, **options):
    fitted = chat.prepare(script.body(), **{"budget": BUDGET} | options)
    assert_valid(fitted.body, script.dialect)
    return fitted


def after_a_cut(chat, dialect, **options):
    script = Script(dialect, **options).steps(60)
    fitted = prepare(chat, script)
    assert fitted.report.hidden_messages
    return script, fitted


def marked(entries):
    """With a cache marker on the last block, as hosts put it."""
    last = copy.deepcopy(entries[-1])
    if isinstance(last["content"], str):
        last["content"] = [{"type": "text", "text": last["content"]}]
    last["content"][-1]["cache_control"] = MARKER
    return [*entries[:-1], last]


def reason_of(call, *arguments, **options):
    with pytest.raises(CtxdError) as error:
        call(*arguments, **options)
    return error.value.reason


@pytest.mark.parametrize("sends_back", [False, True])
def test_a_moving_cache_marker_is_the_same_history(chat, sends_back):
    script, fitted = after_a_cut(chat, "anthropic")
    plain = history(fitted.body)
    for turn in range(4):
        length = len(script.entries)
        script.say("Done.").user(f"Next {turn}.")
        plain = plain + script.entries[length:]
        sent = marked(plain if sends_back else script.entries)
        fitted = chat.prepare(script.body(sent), budget=BUDGET)
        assert history(fitted.body) == marked(plain)
        assert fitted.report.cached_prefix_tokens > fitted.tokens - 30
    assert chat.history().total == len(script.entries)


@pytest.mark.parametrize(
    ("dialect", "kind"), [("openai-chat", "text"), ("openai-responses", "input_text")]
)
def test_a_moving_openai_breakpoint_is_the_same_history(chat, dialect, kind):
    script, _ = after_a_cut(chat, dialect)
    for turn in range(3):
        part = {
            "type": kind,
            "text": f"Next {turn}.",
            "prompt_cache_breakpoint": {"mode": "explicit"},
        }
        script.say("Done.").entries.append({"role": "user", "content": [part]})
        fitted = prepare(chat, script)
        assert history(fitted.body)[-1] == script.entries[-1]
        assert 0 < fitted.tokens - fitted.report.cached_prefix_tokens < 18
        del part["prompt_cache_breakpoint"]


def test_a_shortened_output_keeps_its_openai_breakpoint(chat):
    script, marker = Script("openai-responses").step("x"), {"mode": "explicit"}
    part = {"type": "input_text", "text": prose(9000), "prompt_cache_breakpoint": marker}
    script.entries[-1]["output"] = [part]
    [stub] = history(prepare(chat, script).body)[-1]["output"]
    assert stub == part | {"text": stub["text"]} and "saved to context" in stub["text"]


@every_dialect
def test_a_timestamp_and_a_passing_reminder_keep_the_plan(chat, dialect):
    script, first = after_a_cut(chat, dialect)
    for turn in range(4):
        script.system = f"Be brief. It is 10:0{turn}."
        reminded = copy.deepcopy(script.steps(1, words=20)).user(
            f"<system-reminder>{turn}</system-reminder>"
        )
        fitted = prepare(chat, reminded)
        assert not fitted.report.changes and fitted.report.cached_prefix_tokens == 0
        assert history(fitted.body)[1 : len(history(first.body))] == history(first.body)[1:]
        assert script.system in text_of(fitted.body)


def test_a_reminder_that_changes_in_the_first_message_keeps_the_plan(chat):
    script = Script("anthropic").steps(60)
    for turn in range(3):
        reminder = {"type": "text", "text": f"<system-reminder>Day {turn}</system-reminder>"}
        note = {"type": "text", "text": f"Tab {turn}", "ctxd": {"ephemeral": True}}
        script.entries[0]["content"] = [reminder, note, {"type": "text", "text": "Fix it."}]
        fitted = prepare(chat, script)
        assert bool(fitted.report.changes) == (turn == 0)
        assert [part["text"] for part in history(fitted.body)[0]["content"]][1] == f"Tab {turn}"
        assert "ctxd" not in json.dumps(fitted.body)


@every_dialect
def test_a_rewind_keeps_the_decisions_about_what_is_left(chat, dialect):
    script, fitted = after_a_cut(chat, dialect)
    whole = list(script.entries)
    script.entries = whole[:-2]
    retried = prepare(chat, script.step("another way"))
    assert history(retried.body)[:-2] == history(fitted.body)[:-2]
    script.entries = whole[:9]
    assert prepare(chat, script).body == script.body()
    script.entries = whole
    assert prepare(chat, script).tokens <= BUDGET


@every_dialect
def test_an_edit_to_a_hidden_message_shows(chat, dialect):
    script = Script(dialect).say("How?").user("Use tabs.").say("Ok.").user("Go.").steps(60)
    assert "Use tabs." in text_of(prepare(chat, script).body)
    script.entries[2] = json.loads(json.dumps(script.entries[2]).replace("tabs", "spaces"))
    text = text_of(prepare(chat, script).body)
    assert "Use spaces." in text and "Use tabs." not in text


@every_dialect
def test_a_host_that_keeps_the_fitted_body_gets_what_the_others_get(ctx, chat, dialect):
    other, script = ctx.conversation(chat.id + "-whole"), Script(dialect)
    kept = history(script.body())
    for each in (chat, other):
        each.pin("Never push to main.")
    for _ in range(60):
        length = len(script.entries)
        script.steps(1)
        body = script.body() | {script.key: kept + script.entries[length:]}
        kept = history(chat.prepare(body, budget=BUDGET).body)
        assert kept == history(prepare(other, script).body)
    assert chat.history().total == len(script.entries)


@every_dialect
def test_an_older_fitted_body_still_maps_to_its_originals(chat, dialect):
    script, old = after_a_cut(chat, dialect)
    length = len(script.entries)
    prepare(chat, copy.deepcopy(script).steps(60))
    script.steps(1)
    body = old.body | {script.key: history(old.body) + script.entries[length:]}
    assert chat.prepare(body, budget=BUDGET).body == body
    assert [json.loads(m.entry) for m in chat.history().messages] == script.entries


@every_dialect
def test_a_fitted_body_with_an_edited_task_maps_to_its_originals(chat, dialect):
    script, fitted = after_a_cut(chat, dialect)
    edited = json.loads(json.dumps(fitted.body).replace("Fix the failing", "Speed up the"))
    text = text_of(chat.prepare(edited, budget=BUDGET).body)
    assert text.count("Earlier history") == 1 and "Speed up the" in text
    assert chat.history().total == len(script.entries)
    assert reason_of(chat.pin, message=3) == "AMBIGUOUS_INDEX"


def test_a_shortened_reminder_does_not_outlive_its_turn(chat):
    script = Script("anthropic").step("ok")
    for mode in ("plan", "act"):
        reminder = {
            "type": "text",
            "text": f"<system-reminder>{mode} {prose(9000)}</system-reminder>",
        }
        script.entries[-1]["content"][1:] = [reminder]
        assert f">{mode} " in text_of(prepare(chat, script).body)


def test_a_larger_window_restores_what_a_fallback_took(chat):
    script = Script("openai-chat").steps(60)
    small = prepare(chat, script, budget=2000)
    middle = prepare(chat, script, budget=12_000)
    assert middle.report.hidden_messages < small.report.hidden_messages
    assert prepare(chat, script, budget=100_000).body == script.body()


def test_a_change_of_model_keeps_the_plan_but_not_the_cache(chat):
    script, first = after_a_cut(chat, "openai-chat")
    script.model = "gpt-4.1"
    fitted = prepare(chat, script)
    assert history(fitted.body) == history(first.body)
    assert fitted.report.cached_prefix_tokens == 0


@pytest.mark.parametrize("dialect", ["anthropic", "gemini"])
def test_a_switch_of_provider_keeps_pins_and_drops_signatures(chat, dialect):
    script = Script(dialect, model="gpt-4o").step("ok", thought="Hm.")
    chat.pin("Never push to main.")
    assert "c2ln" in text_of(prepare(chat, script).body)
    script.model = "claude-sonnet-4-5" if dialect == "anthropic" else "gemini-3-pro-preview"
    for _ in range(2):
        text = text_of(prepare(chat, script).body)
        assert "c2ln" not in text and "Never push to main." in text
    assert ("skip_thought_signature_validator" in text) == (dialect == "gemini")
    assert "c2ln" in text_of(prepare(chat, script.step("ok", thought="Mine.")).body)


def test_a_pinned_message_holds_in_another_dialect(chat):
    prepare(chat, Script("anthropic").step("The port is 8443."))
    chat.pin(message=-1)
    assert "The port is 8443." in text_of(prepare(chat, Script("gemini").steps(60)).body)


@every_dialect
def test_a_pin_keeps_the_cache_warm_and_outlives_cuts(chat, dialect):
    script = Script(dialect).steps(2)
    before = prepare(chat, script)
    pin = chat.pin("Never push to main.")
    assert chat.pin("Never push to main.") == pin
    pinned = prepare(chat, script.steps(1))
    assert extends(pinned.body, before.body)
    assert extends(prepare(chat, script.user("And quickly.")).body, pinned.body)
    for _ in range(3):
        assert text_of(prepare(chat, script.steps(40)).body).count("Never push to main.") == 1
    assert [each.id for each in chat.describe().pins] == [pin]
    assert chat.unpin(pin) and not chat.unpin(pin)
    assert "Never push" not in text_of(prepare(chat, script).body)


@every_dialect
def test_pinning_a_hidden_message_brings_it_back(chat, dialect):
    script, _ = after_a_cut(chat, dialect)
    output = chat.history().messages[4]
    assert output.standing == pb.STANDING_HIDDEN
    chat.pin(message=output.id)
    for steps in (0, 60):
        assert script.entries[4] in history(prepare(chat, script.steps(steps)).body)
    assert chat.history().messages[4].standing == pb.STANDING_PINNED
    assert reason_of(chat.pin, message=9999) == "MESSAGE_NOT_FOUND"
    assert reason_of(chat.pin, " ") == "EMPTY_PIN"


@every_dialect
def test_appending_gives_what_sending_everything_gives(ctx, chat, dialect):
    other, script = ctx.conversation(chat.id + "-whole"), Script(dialect)
    fitted = prepare(chat, script)
    for _ in range(40):
        length = len(script.entries)
        new = {script.key: script.steps(1).entries[length:]}
        fitted = chat.prepare(new, append_since=fitted.revision)
        assert fitted.body == prepare(other, script).body
    assert reason_of(chat.prepare, new, append_since=fitted.revision - 1) == "STALE_REVISION"
    chat.pin("A pin does not make a revision stale.")
    assert chat.prepare({script.key: [], "top_p": 1}, append_since=fitted.revision).body["top_p"]


def test_appends_leave_only_the_newest_cache_marker(chat):
    script = Script("anthropic")
    fitted = chat.prepare(script.body(marked(script.entries)))
    for _ in range(6):
        new = marked(script.steps(1, words=10).entries[-2:])
        fitted = chat.prepare({"messages": new}, append_since=fitted.revision)
        assert json.dumps(fitted.body).count("cache_control") == 1


def test_a_dry_run_and_a_refusal_change_nothing(ctx, chat):
    script = Script("anthropic").steps(3)
    prepare(chat, script, dry_run=True)
    assert reason_of(chat.describe) == "CONVERSATION_NOT_FOUND"
    before = prepare(chat, script)
    assert prepare(chat, copy.deepcopy(script).steps(60), dry_run=True).report.changes
    prepare(chat, Script("gemini").steps(2), dry_run=True)
    with pytest.raises(CannotFit):
        prepare(chat, copy.deepcopy(script).say("Yes?").user(prose(9000)), shorten_user_text=False)
    assert chat.describe().revision == before.revision
    assert chat.prepare({"messages": []}, append_since=before.revision).body == before.body


def test_undo_goes_back_one_cut_at_a_time(chat):
    script = Script("openai-chat").steps(60)
    assert reason_of(chat.undo) == "CONVERSATION_NOT_FOUND"
    first = prepare(chat, script).report.hidden_messages
    second = prepare(chat, script.steps(60)).report
    assert second.hidden_messages > first
    chat.undo()
    assert chat.describe().report.hidden_messages == first
    assert chat.undo().tokens == second.tokens_before
    assert reason_of(chat.undo) == "NOTHING_TO_UNDO"
    assert prepare(chat, script).tokens <= BUDGET


def test_a_fork_goes_its_own_way_and_outlives_its_parent(ctx, chat):
    chat.pin("Shared.")
    script, fitted = after_a_cut(chat, "anthropic")
    fork = chat.fork(chat.id + "-fork")
    assert reason_of(chat.fork, fork.id) == "CONVERSATION_EXISTS"
    chat.pin("The parent's.")
    assert chat.delete() and not chat.delete()
    assert prepare(fork, script).body == fitted.body
    listed = {each.id: each for each in ctx.conversations().conversations}
    assert chat.id not in listed
    assert (listed[fork.id].messages, listed[fork.id].tokens) == (121, fitted.tokens)
    assert "Shared." not in text_of(prepare(chat, Script("anthropic")).body)


def test_history_and_window_are_paged(ctx, chat):
    _, fitted = after_a_cut(chat, "anthropic")
    page = chat.history(offset=5, limit=2, max_characters=9)
    assert (page.total, [m.index for m in page.messages]) == (121, [5, 6])
    assert page.messages[1].blocks[0].clipped
    window = chat.history(window=True).messages
    assert [json.loads(m.entry) for m in window] == history(fitted.body)
    assert window[1].standing == pb.STANDING_RECORD
    meter = fitted.report.meter
    assert meter.user + meter.assistant + meter.tool_output == sum(
        m.tokens_in_window for m in window
    )
    chat.fork(chat.id + "2")
    first = ctx.conversations(page_size=1)
    assert ctx.conversations(1, first.next_page_token).conversations[0].id > first.next_page_token


def test_a_restart_changes_nothing(new_daemon):
    daemon = new_daemon()
    with daemon.client() as ctx:
        chat = ctx.conversation("c")
        chat.pin("Never push to main.")
        script, before = after_a_cut(chat, "anthropic")
        daemon.restart()
        length = len(script.entries)
        new = script.steps(1).entries[length:]
        after = chat.prepare(script.body(history(before.body) + new), budget=BUDGET)
        assert (
            extends(after.body, before.body) and after.report.cached_prefix_tokens == before.tokens
        )
        daemon.restart()
        assert chat.prepare({"messages": []}, append_since=after.revision).body == after.body


def test_writers_to_one_conversation_do_not_interleave(chat):
    scripts = [Script("openai-chat", task=f"Task {n}.").steps(3, words=20) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        turns = list(pool.map(lambda script: prepare(chat, script), scripts))
    assert [turn.body for turn in turns] == [script.body() for script in scripts]
    assert sorted(turn.revision for turn in turns) == list(range(1, 9))


def test_the_asyncio_client_has_the_same_calls(daemon, ctx):
    async def main():
        async with AsyncClient(home=daemon.home.path) as client:
            chat = client.conversation("async")
            await chat.pin("Pinned.")
            return await chat.prepare(Script("gemini").steps(60).body(), budget=BUDGET)

    fitted = asyncio.run(main())
    assert fitted.tokens <= BUDGET and "Pinned." in text_of(fitted.body)


def test_a_larger_budget_that_changes_nothing_is_no_step_to_undo(chat):
    body = Script("openai-chat").steps(12).body()
    chat.prepare(body, budget=50_000)
    list(chat.condense())
    assert chat.prepare(body).body != body
    chat.undo()
    assert chat.prepare(body).body == body
