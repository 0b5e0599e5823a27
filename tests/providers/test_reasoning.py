"""Reasoning stays where a model needs it back, and goes where it would be refused."""

import uuid

import pytest

from ctxd import CannotFit
from tests.histories import Script, extends, history, prose
from tests.providers.checks import said, times

BOUND = "claude-opus-5-5"
REMINDER = "<system-reminder>Open tabs: a.py</system-reminder>"
THINKING = '"type": "thinking"'


def thinking(text="Hm.", signature="c2ln"):
    return {"type": "thinking", "thinking": text, "signature": signature}


def thoughtful(script, steps, words=300):
    for number in range(steps):
        script.step(prose(words, number), thought="Hm.")
    return script


@pytest.mark.parametrize(
    ("model", "stays"),
    [("kimi-k2.7-code", True), ("glm-5", True), ("my-model", True), ("claude-haiku-4-5", False)],
)
def test_unsigned_thinking_stays_for_models_that_do_not_sign(ctx, model, stays):
    script = Script("anthropic", model=model).step("ok")
    script.entries[1]["content"].insert(0, thinking(signature=""))
    assert (ctx.fit(script.body()).body == script.body()) is stays


@pytest.mark.parametrize("dialect", ["anthropic", "openai-chat"])
def test_deepseek_is_refused_a_turn_before_it_is_sent_one_without_reasoning(ctx, dialect):
    script = Script(dialect, model="deepseek-v4-pro").step("ok", thought=prose(3000))
    with pytest.raises(CannotFit):
        ctx.fit(script.body(), budget=1000)
    assert ctx.count(script.say("Done.").user("Next.").body()).tokens > 3000


def test_a_turn_with_googles_own_tools_keeps_every_signature(ctx):
    script = thoughtful(Script("gemini", model="gemini-3-pro"), 1, 5)
    own = [
        {"toolCall": {"toolType": "GOOGLE_SEARCH_WEB", "id": "1"}, "thoughtSignature": "b25l"},
        {"toolResponse": {"id": "1", "response": {"a": prose(300)}}, "thoughtSignature": "dHdv"},
    ]
    script.entries.append({"role": "model", "parts": [*own, {"text": "Found."}]})
    turn = list(script.entries)
    thoughtful(script.user("Next."), 8, 600)
    fitted = ctx.fit(script.body(), budget=ctx.count(script.body()).tokens - 300)
    assert fitted.report.changes and not fitted.report.hidden_messages
    assert history(fitted.body)[:4] == turn


def test_a_reminder_for_one_request_does_not_end_the_turn(chat):
    script = Script("anthropic", model="claude-sonnet-4-5").step("ok", thought="Hm.").steps(30)
    script.extra = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    reminded = script.body([*script.entries, {"role": "user", "content": REMINDER}])
    assert chat.prepare(reminded, budget=5000).report.changes
    assert times(chat.prepare(script.step("ok").body(), budget=5000).body, THINKING) == 1


def change_system(script):
    script.system = "It is 10:01."


def change_tools(script):
    script.extra = {"tools": [{"name": "bash", "input_schema": {"type": "object"}}]}


def drop_reminder(script):
    script.entries[2] = said("user", script.entries[2]["content"][0])


def edit_task(script):
    script.entries[0] = {"role": "user", "content": "Fix the slow build."}


@pytest.mark.parametrize("change", [change_system, change_tools, drop_reminder, edit_task])
@pytest.mark.parametrize("model", [BOUND, "claude-opus-5"])
def test_bound_thinking_goes_when_what_came_before_it_changes(chat, change, model):
    script = thoughtful(Script("anthropic", model=model), 1, 5)
    script.entries[-1]["content"].append({"type": "text", "text": REMINDER})
    assert chat.prepare(script.body()).body == script.body()
    change(thoughtful(script, 1, 5))
    changed = chat.prepare(script.body()).body
    assert times(changed, THINKING) == (0 if model == BOUND else 2)
    later = chat.prepare(thoughtful(script, 1, 5).body()).body
    assert extends(later, changed) and history(later)[-2] == script.entries[-2]


def test_bound_thinking_goes_with_the_message_that_it_answered_but_not_with_a_rival_reply(chat):
    script = thoughtful(Script("anthropic", model=BOUND), 2, 5)
    chat.prepare(script.body())
    del script.entries[3:]
    reminded = [*thoughtful(script, 1, 5).entries, {"role": "user", "content": REMINDER}]
    assert times(chat.prepare(script.body(reminded)).body, THINKING) == 2
    assert not times(chat.prepare(thoughtful(script, 1, 5).body()).body, THINKING)


def test_a_pin_waits_for_a_paused_reply_and_leaves_its_thinking(chat):
    script = Script("anthropic", model=BOUND)
    chat.prepare(script.body())
    chat.pin("THE PIN")
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    script.entries.append(said("assistant", thinking(), search))
    paused = chat.prepare(script.body()).body
    assert paused == script.body()
    found = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}
    script.entries.append(said("assistant", found, {"type": "text", "text": "Nothing."}))
    later = chat.prepare(script.user("Go on.").body()).body
    assert extends(later, paused) and times(later, "THE PIN") == 1


def test_bound_thinking_outlasts_markers_a_billing_header_a_pin_and_a_rewind(chat):
    script = Script("anthropic", model=BOUND)
    for number in range(4):
        script.system = [{"type": "text", "text": f"x-anthropic-billing-header: cch={number};"}]
        thoughtful(script, 1, 5)
        marked = script.entries[-1]["content"][0] | {"cache_control": {"type": "ephemeral"}}
        chat.pin(f"Pin {number}.")
        fitted = chat.prepare(script.body([*script.entries[:-1], said("user", marked)]))
        assert times(fitted.body, THINKING) == number + 1
    assert times(chat.prepare(script.body(script.entries[:5])).body, THINKING) == 2


@pytest.mark.parametrize(
    ("dialect", "model", "error"),
    [
        (
            "anthropic",
            BOUND,
            "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to"
            " a different conversation.",
        ),
        (
            "gemini",
            "gemini-3-pro",
            "Unable to submit request because Thought signature is not valid.",
        ),
        ("openai-responses", "gpt-5", "The encrypted content for item rs_1 could not be verified."),
    ],
)
def test_a_refused_signature_means_strip_and_retry(chat, dialect, model, error):
    script = thoughtful(Script(dialect, model=model), 2, 5)
    assert times(chat.prepare(script.body()).body, "c2ln") == 2
    first, again = chat.report_error(error, 400), chat.report_error(error, 400)
    assert first.retry and not first.overflow and again == first
    assert not times(chat.prepare(script.body()).body, "c2ln")
    assert not chat.report_error(error, 400).retry
    assert times(chat.prepare(thoughtful(script, 1, 5).body()).body, "c2ln") == 1


def test_a_space_between_thinking_blocks_stays_as_long_as_they_do(ctx):
    script = Script("anthropic", model=BOUND).step("ok")
    script.entries[1]["content"][:0] = [thinking(), {"type": "text", "text": " "}, thinking()]
    assert ctx.fit(script.body()).body == script.body()
    cut = ctx.fit(script.step(prose(3000)).body(), budget=1500).body
    assert [part["type"] for part in history(cut)[1]["content"]] == ["tool_use"]


@pytest.mark.parametrize(
    ("was", "now", "stays"),
    [
        ("deepseek-v4-pro", "claude-opus-5", False),
        ("glm-5", "claude-opus-5", False),
        ("claude-opus-5", "deepseek-v4-pro", True),
        ("my-alias", "claude-opus-5", True),
    ],
)
def test_signatures_go_on_a_switch_to_a_maker_that_checks_them(ctx, was, now, stays):
    chat = ctx.conversation(uuid.uuid4().hex)
    body = thoughtful(Script("anthropic", model=was), 2, 5).body()
    chat.prepare(body)
    assert times(chat.prepare(body | {"model": now}).body, THINKING) == 2 * stays


def test_a_gateways_bound_reasoning_goes_in_a_cut_without_a_system_prompt(chat):
    messages = [{"role": "user", "content": "Begin."}]
    details = [{"type": "reasoning.text", "text": "Hm.", "signature": "c2ln"}]
    for number in range(30):
        reply = {"role": "assistant", "content": prose(200, number), "reasoning_details": details}
        messages += [reply, {"role": "user", "content": "More."}]
    fitted = chat.prepare({"model": "anthropic/claude-opus-5.5", "messages": messages}, budget=4000)
    assert fitted.report.changes and not times(fitted.body, "reasoning_details")


@pytest.mark.parametrize(
    "thought",
    [
        {"thinking": [{"type": "text", "text": prose(100)}]},
        {"thinking": prose(100), "closed": True},
    ],
)
def test_mistrals_thinking_parts_are_read_and_kept(ctx, thought):
    reply = said("assistant", {"type": "thinking"} | thought, {"type": "text", "text": "Four."})
    messages = [{"role": "user", "content": "Add."}, reply]
    body = {"model": "magistral-medium-latest", "messages": messages}
    assert ctx.fit(body).body == body and ctx.count(body).by_kind.reasoning >= 100
