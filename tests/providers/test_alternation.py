"""ctxd's own text joins a neighbour, for models whose template wants roles to alternate."""

import copy
import uuid

import pytest

from ctxd.v1.report_pb2 import RepairKind
from tests.histories import BEDROCK, Script, extends, history, prose, text_of
from tests.providers.checks import assert_alternates, mistral_prompt, roles, said

MISTRAL = "mistral/devstral-small-2505"
JOINING = ("openai-chat", "anthropic", "openai-responses", BEDROCK)
every_joining_dialect = pytest.mark.parametrize("dialect", JOINING)


def questions(script, count, start=0):
    for number in range(start, start + count):
        script.say(prose(200, number)).user(f"Question {number}?")
    return script


def test_mistrals_template_renders_every_turn_and_each_prompt_extends_the_last(chat):
    script, earlier, cuts = Script("openai-chat", model=MISTRAL), "", 0
    for number in range(30):
        if number % 7 == 0:
            chat.pin(f"Pin {number}.")
        fitted = chat.prepare(script.body(), budget=3000)
        prompt = mistral_prompt(fitted.body)
        assert_alternates(fitted.body)
        assert all(f"Pin {each}." in prompt for each in range(0, number + 1, 7))
        assert fitted.report.changes or prompt.startswith(earlier)
        earlier, cuts = prompt, cuts + bool(fitted.report.changes)
        questions(script, 1, number) if number % 4 == 3 else script.step("ok", text=prose(250))
    assert cuts > 1 and fitted.report.hidden_messages


@pytest.mark.parametrize("model", ["gemma-3-27b-it", "my-model", ""])
def test_a_chat_without_tools_alternates_strictly_after_a_cut(chat, model):
    chat.pin("Never push to main.")
    body = questions(Script("openai-chat", model=model), 30).body()
    fitted = chat.prepare(body, budget=2000)
    assert fitted.report.hidden_messages
    assert roles(fitted.body) == "su" + "au" * (len(history(fitted.body)) // 2 - 1)
    assert all(isinstance(message["content"], str) for message in history(fitted.body))
    assert history(fitted.body)[1]["content"].startswith("Fix the failing build.\n\n[")
    assert "Never push to main." in mistral_prompt(fitted.body, "v3")


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5", "gemini-2.5-pro"])
def test_a_pin_is_a_message_of_its_own_where_that_is_known_to_be_allowed(chat, model):
    chat.pin("Never push to main.")
    body = Script("openai-chat", model=model).step("ok").body()
    assert history(chat.prepare(body).body)[:-1] == history(body)


@every_joining_dialect
def test_a_host_that_sends_fitted_bodies_back_gets_what_one_with_its_own_history_does(ctx, dialect):
    own, echoing = (ctx.conversation(uuid.uuid4().hex) for _ in range(2))
    script, sent = Script(dialect, model="my-model"), []
    for number in range(16):
        known = len(script.entries) * bool(number)
        questions(script, 1) if number % 5 == 4 else script.step("ok", text=prose(300, number))
        if number % 6 == 0:
            own.pin(f"Pin {number}."), echoing.pin(f"Pin {number}.")
        expected = own.prepare(script.body(), budget=2500)
        fitted = echoing.prepare(script.body(sent + script.entries[known:]), budget=2500)
        assert fitted.body == expected.body
        sent = [entry for entry in history(fitted.body) if entry.get("role") != "system"]
    assert fitted.report.hidden_messages
    assert echoing.describe().report.messages_before == own.describe().report.messages_before


@every_joining_dialect
def test_an_edited_fitted_body_gives_its_record_back_for_the_history(chat, dialect):
    chat.pin("Never push to main.")
    script = Script(dialect, model="my-model")
    chat.prepare(script.body())
    fitted = chat.prepare(questions(script, 30).body(), budget=2500).body
    edited = text_of(fitted).count("Fix the failing build.") == 1 and copy.deepcopy(history(fitted))
    task = edited[dialect == "openai-chat"]
    holder, key = (task["content"][0], "text") if dialect == BEDROCK else (task, "content")
    holder[key] = holder[key].replace("failing build", "slow build")
    whole = chat.prepare(fitted | {script.key: edited}, budget=50_000).body
    text = text_of(whole)
    assert "slow build" in text and "Earlier history" not in text
    assert all(text.count(f"Question {number}?") == 1 for number in range(30))
    assert text.count("Never push to main.") == 1


def test_a_moving_cache_marker_leaves_the_joined_text_as_it_was(chat):
    chat.pin("Never push to main.")
    marked = {"type": "text", "text": "Fix it.", "cache_control": {"type": "ephemeral"}}
    reminder = {"type": "text", "text": "<system-reminder>Tabs: a.py</system-reminder>"}
    body = {"model": "my-model", "messages": [said("user", marked, reminder)]}
    [first] = chat.prepare(body, dialect="openai-chat").body["messages"]
    joined, kept = first["content"]
    assert kept == reminder and joined["cache_control"] and "Never push" in joined["text"]
    later = questions(Script("openai-chat", "Fix it."), 1).entries
    fitted = chat.prepare(body | {"messages": later}, dialect="openai-chat").body
    assert fitted["messages"][0]["content"] == joined["text"]


def test_ollamas_message_with_an_image_stays_a_string(chat):
    chat.pin("Never push to main.")
    message = {"role": "user", "content": "What is this?", "images": ["aGk="]}
    [joined] = chat.prepare({"model": "gemma3", "messages": [message]}).body["messages"]
    assert joined["images"] == ["aGk="] and joined["content"].startswith("What is this?\n\n[Pinned")


def test_the_hosts_own_order_is_mended_only_where_it_is_known_to_be_refused(ctx):
    script = Script("openai-chat", model="my-model").user("And the tests.").step("ok").user("Stop.")
    assert ctx.fit(script.body()).body == script.body()
    script.model = MISTRAL
    fitted = ctx.fit(script.body())
    assert roles(fitted.body) == "suctau" and history(fitted.body)[-1] == script.entries[-1]
    assert history(fitted.body)[1]["content"] == "Fix the failing build.\n\nAnd the tests."
    assert {each.kind for each in fitted.report.repairs} == {RepairKind.REPAIR_KIND_ALTERNATION}
    assert "Stop." in mistral_prompt(fitted.body)


@every_joining_dialect
def test_repairs_leave_roles_alternating(ctx, dialect):
    script = Script(dialect, model="my-model").step("stray").step(None).user("Go on.")
    del script.entries[1]
    script.entries.append({"role": "assistant", "content": []})
    fitted = ctx.fit(script.user("Well?").body(), dialect=dialect).body
    assert_alternates(fitted)
    assert all(text in text_of(fitted) for text in ("stray", "Go on.", "Well?"))


def test_a_pinned_step_is_not_followed_by_the_users_message(chat):
    script = Script("openai-chat", model="my-model").step("Keep this.")
    chat.prepare(script.body())
    chat.pin(message=-1)
    script.steps(3).say("Done.").user("Now the docs.")
    for number in range(20):
        script.step("ok", text=prose(300, number))
    cut = chat.prepare(script.body(), budget=2500).body
    assert_alternates(cut)
    assert "Keep this." in text_of(cut) and "Now the docs." in text_of(cut)
    assert extends(chat.prepare(script.step("ok").body(), budget=2500).body, cut)


def test_a_joined_message_shows_in_the_window_as_its_pieces(chat):
    chat.pin("Never push to main.")
    chat.prepare(questions(Script("openai-chat", model="my-model"), 30).body(), budget=2000)
    window = chat.history(window=True)
    texts = [message.blocks[0].text for message in getattr(window, "messages", window)]
    assert texts[0] == "Fix the failing build." and texts[1].startswith("[Earlier history")


def test_a_greeting_and_a_later_system_message_suit_mistrals_template(chat):
    script = Script("openai-chat", task="", model="devstral-small-2505").say("Hello!").user("Hi.")
    earlier = chat.prepare(script.body()).body
    for grow in (lambda: script.step("ok"), lambda: script.say("Done.")):
        grow().entries.append({"role": "system", "content": "It is late."})
        body = chat.prepare(script.user("Go on.").body()).body
        assert roles(body).startswith("sua") and roles(body).count("s") == 1
        assert extends(body, earlier)
        earlier = body
    assert mistral_prompt(body).count("It is late.") == 2
