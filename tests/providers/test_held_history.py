"""What the provider holds or summarises itself, and what it reports about that."""

import json

import pytest

from ctxd import CannotFit
from tests.histories import Script, assert_valid, extends, history, prose, text_of
from tests.providers.checks import said, times

OPUS = "claude-opus-5"
SUMMARY = {"type": "compaction", "content": "THE PAST"}
ITEM = {"type": "compaction", "encrypted_content": "THE PAST"}
both_dialects = pytest.mark.parametrize("dialect", ["anthropic", "openai-responses"])


def script_of(dialect, **options):
    return Script(dialect, model=OPUS if dialect == "anthropic" else "gpt-5.5", **options)


def compact(script):
    """The provider summarises all so far, and goes on with a step."""
    start = len(script.entries)
    script.step("ok")
    if script.dialect == "anthropic":
        script.entries[start]["content"].insert(0, SUMMARY)
    else:
        script.entries.insert(start, ITEM)
    return script


def talk(script, steps):
    for number in range(steps):
        script.step("ok", text=prose(300, number))
    return script


def after_summary(body):
    assert times(body, "THE PAST") == 1
    return json.dumps(body).partition("THE PAST")[2]


@both_dialects
def test_a_count_starts_at_the_newest_compaction(ctx, chat, dialect):
    script = compact(script_of(dialect).steps(30)).steps(2)
    counted = ctx.count(script.body())
    assert 600 < counted.tokens < 1500 and counted.by_kind.tool_results < 1000
    fitted = chat.prepare(script.body(), budget=3000)
    assert fitted.body == script.body()
    assert fitted.tokens == fitted.report.tokens_before == counted.tokens
    assert chat.prepare(script.body(script.entries[:41])).tokens > 6000


@both_dialects
@pytest.mark.parametrize("before", [0, 10])
def test_a_cut_keeps_the_compaction_and_puts_all_else_after_it(ctx, chat, dialect, before):
    script = compact(script_of(dialect, task="Fix it." * bool(before)).steps(before))
    chat.pin("THE PIN")
    assert history(chat.prepare(script.body()).body)[0] == script.entries[0]
    chat.pin(message=-1)
    fitted = chat.prepare(talk(script.say("Ok.").user("THE ASK"), 30).body(), budget=3500)
    assert fitted.report.hidden_messages and history(fitted.body)[0] != script.entries[-1]
    read = after_summary(fitted.body)
    assert read.count("THE PIN") == 1 and "THE ASK" in read and "Earlier history" in read
    assert before or "THE PAST" in text_of(history(fitted.body)[0])
    assert fitted.tokens - 15 <= ctx.count(fitted.body).tokens <= fitted.tokens <= 3500


@both_dialects
def test_pins_are_repeated_once_after_a_compaction(chat, dialect):
    script = script_of(dialect).step("KEPT OUTPUT")
    chat.pin("THE PIN")
    chat.prepare(script.body())
    chat.pin(message=-1)
    earlier = chat.prepare(script.step("ok").body()).body
    for body in (compact(script).body(), script.step("ok").body()):
        fitted = chat.prepare(body).body
        read = after_summary(fitted)
        assert read.count("THE PIN") == read.count("KEPT OUTPUT") == 1 and extends(fitted, earlier)
        earlier = fitted
    cut = chat.prepare(talk(script, 30).body(), budget=3500).body
    assert after_summary(cut).count("THE PIN") == 1


def test_a_failed_compaction_is_no_boundary(ctx):
    script = compact(script_of("anthropic").steps(10))
    script.entries[-2]["content"][0] = {"type": "compaction", "content": None}
    assert ctx.count(script.body()).tokens > 3000


def test_the_messages_that_openais_compaction_returns_before_its_item_count(ctx):
    script = script_of("openai-responses", task=prose(1000))
    script.entries.append(ITEM)
    assert ctx.count(script.step("ok").body()).tokens > 1000


def reminder(number):
    return {"role": "system", "clear_at": "next_user_message", "content": prose(100, number)}


def test_a_reminder_counts_until_it_is_cleared(ctx, chat):
    script, plain = script_of("anthropic"), script_of("anthropic")
    for number in range(5):
        script.step("ok").entries.append(reminder(number))
        fitted = chat.prepare(script.body())
        assert fitted.body == script.body()
        assert fitted.tokens == fitted.report.tokens_before == ctx.count(script.body()).tokens
        assert 100 < fitted.tokens - ctx.count(plain.step("ok").body()).tokens < 250


@pytest.mark.parametrize("clears", [True, False])
def test_a_cut_keeps_a_tools_removal_and_no_cleared_reminder(chat, clears):
    removal = said("system", {"type": "tool_removal", "tool": {"name": "deploy"}})
    script = script_of("anthropic").step("ok")
    script.entries.append(removal)
    for number in range(60):
        note = reminder(number) if clears else {"role": "system", "content": f"Rule {number}." * 9}
        script.step("ok", text=prose(100)).entries.append(note)
    cut = history(chat.prepare(script.body(), budget=4000).body)
    first_step = next(at for at, entry in enumerate(cut) if entry["role"] == "assistant")
    assert removal in cut[:first_step] and not times(cut[:first_step], "clear_at")


class Provider:
    """Keeps responses as OpenAI does, and bills each request with all that it holds."""

    def __init__(self, ctx):
        self.ctx, self.held, self.calls = ctx, {None: []}, 0

    def respond(self, body, words=5):
        named = body.get("previous_response_id") or (body.get("conversation") and "conversation")
        whole = self.held.get(named, []) + body["input"]
        assert_valid({"input": whole}, "openai-responses")
        self.calls += 1
        arguments = json.dumps({"command": prose(words, self.calls)})
        call = {"type": "function_call", "call_id": f"c{self.calls}", "name": "bash"}
        id, output = f"resp_{self.calls}", [call | {"arguments": arguments}]
        self.held[id] = self.held["conversation"] = whole + output
        self.read = {"model": "gpt-5", "input": whole}
        usage = {"input_tokens": self.ctx.count(self.read).tokens, "output_tokens": words + 15}
        return {"id": id, "object": "response", "output": output, "usage": usage}


OPENING = [{"role": "developer", "content": "THE RULES"}, {"role": "user", "content": "THE TASK"}]


def answer(response, words=400, key="previous_response_id"):
    output = {"type": "function_call_output", "call_id": response["output"][0]["call_id"]}
    held = response["id"] if key == "previous_response_id" else "conv_1"
    return {"model": "gpt-5", key: held, "input": [output | {"output": prose(words, 1)}]}


def test_a_chain_that_outgrows_the_budget_starts_again_from_the_stored_history(ctx, chat):
    provider, body, restarts = Provider(ctx), {"model": "gpt-5", "input": OPENING}, 0
    chat.pin("THE PIN")
    for number in range(24):
        fitted = chat.prepare(body, budget=4000)
        assert chat.prepare(body, budget=4000).body == fitted.body
        if number and "previous_response_id" in fitted.body:
            assert fitted.body == body
        restarts += "previous_response_id" not in fitted.body
        response = provider.respond(fitted.body)
        assert fitted.tokens == response["usage"]["input_tokens"] <= 4000
        assert [times(provider.read, f"THE {each}") for each in ("RULES", "TASK", "PIN")] == [1] * 3
        chat.record_usage(response)
        body = answer(response)
    assert 2 < restarts < 8


@pytest.mark.parametrize(
    ("key", "why"),
    [("previous_response_id", "not seen all of the model's replies"), ("conversation", "without")],
)
def test_a_chain_that_cannot_start_again_is_counted_and_then_refused(ctx, chat, key, why):
    provider, body = Provider(ctx), {"model": "gpt-5", "input": OPENING}
    body |= {"conversation": "conv_1"} if key == "conversation" else {}
    with pytest.raises(CannotFit, match=why) as refused:
        for number in range(20):
            if number == 2:
                chat.pin("THE PIN")
            fitted = chat.prepare(body, budget=6000)
            response = provider.respond(fitted.body, words=300)
            billed = response["usage"]["input_tokens"]
            assert billed <= 6000 and abs(fitted.tokens - billed) < 0.03 * billed + 50
            chat.record_usage(response["usage"])
            body = answer(response, key=key)
    assert refused.value.reason == "HELD_HISTORY_CANNOT_FIT"
    assert billed > 4500 and times(provider.read, "THE PIN") == 1


def test_an_oversized_output_is_shortened_without_leaving_the_chain(ctx, chat):
    response = Provider(ctx).respond(chat.prepare({"model": "gpt-5", "input": OPENING}).body)
    chat.record_usage(response["usage"])
    fitted = chat.prepare(answer(response, 9000), budget=4000)
    assert fitted.body["previous_response_id"] and len(fitted.body["input"]) == 1
    assert 1000 < fitted.tokens < 3000 and fitted.report.changes


def test_a_chain_may_branch_from_an_earlier_reply_or_from_an_unknown_one(ctx, chat):
    provider, bodies, tokens = Provider(ctx), [{"model": "gpt-5", "input": OPENING}], []
    for _ in range(4):
        fitted = chat.prepare(bodies[-1])
        chat.record_usage(response := provider.respond(fitted.body))
        tokens.append(fitted.tokens)
        bodies.append(answer(response))
    stranger = bodies[-1] | {"previous_response_id": "resp_other"}
    assert chat.prepare(stranger, dry_run=True).tokens < tokens[2]
    assert chat.prepare(bodies[2]).tokens == tokens[2]


def test_a_provider_that_makes_room_itself_is_not_refused(chat):
    chat.prepare({"model": "gpt-5", "input": "Go."})
    chat.record_usage(input_tokens=9000)
    body = {"model": "gpt-5", "previous_response_id": "r", "truncation": "auto", "input": "More."}
    assert chat.prepare(body, budget=4000).body == body


def test_a_pin_is_sent_in_a_request_with_no_input(ctx, chat):
    chat.prepare({"model": "gpt-5", "input": "Go."})
    chat.pin("THE PIN")
    body = {"model": "gpt-5", "previous_response_id": "r", "input": []}
    assert times(chat.prepare(body).body, "THE PIN") == 1


def test_a_chain_outlasts_a_restart_and_starts_again_after_a_condensation(ctx, new_daemon):
    daemon, provider = new_daemon(), Provider(ctx)
    body = {"model": "gpt-5", "input": OPENING}
    with daemon.client() as client:
        chat = client.conversation("chain")
        for number in range(12):
            if number == 5:
                daemon.restart()
            fitted = chat.prepare(body)
            assert fitted.body == body
            chat.record_usage(response := provider.respond(fitted.body))
            assert fitted.tokens == response["usage"]["input_tokens"]
            body = answer(response)
        list(chat.condense())
        condensed = chat.prepare(body)
    assert "previous_response_id" not in condensed.body and condensed.tokens < fitted.tokens
    assert condensed.tokens == provider.respond(condensed.body)["usage"]["input_tokens"]


def test_a_thread_is_counted_whole_and_gets_a_pin_once(chat):
    script = script_of("anthropic")
    chat.pin("THE PIN")
    tokens = chat.prepare(script.body()).tokens
    for number in range(3):
        thread = {"type": "continue", "previous_message_id": f"msg_{number}"}
        body = script.body(script.steps(1).entries[-1:]) | {"thread": thread}
        fitted = chat.prepare(body)
        assert fitted.body == body and fitted.tokens > tokens + 300
        tokens = fitted.tokens


def test_geminis_cached_content_takes_its_room_from_the_history(ctx, chat):
    script = Script("gemini", model="gemini-2.5-pro")
    script.extra = {"cachedContent": "cachedContents/a"}
    chat.pin("THE PIN")
    for number in range(16):
        fitted = chat.prepare(script.steps(1).body(), budget=24_000)
        billed = 20_000 + ctx.count(fitted.body).tokens
        assert billed <= 24_000 and times(fitted.body, "THE PIN") == 1
        assert not number or abs(fitted.tokens - billed) < 200
        chat.record_usage({"promptTokenCount": billed, "cachedContentTokenCount": 20_000})
    with pytest.raises(CannotFit, match="cached content"):
        chat.prepare(script.body(), budget=15_000)


def summed(tokens):
    searched = {"server_tool_use": {"web_search_requests": 1}}
    return {"input_tokens": 5000, "cache_read_input_tokens": 2 * tokens} | searched


def summed_response(tokens):
    output = [{"type": "web_search_call", "id": "ws_1"}]
    return {"output": output, "usage": {"input_tokens": 2 * tokens}}


def compacted(tokens):
    passes = [
        {"type": "compaction", "input_tokens": tokens},
        {"type": "message", "input_tokens": 90},
    ]
    return {"input_tokens": 90, "iterations": passes}


def holding_cached(tokens):
    return {"inputTokens": tokens, "cacheReadInputTokens": tokens - 50}


def holding_cached_through_a_gateway(tokens):
    return {"input_tokens": tokens, "cache_read_input_tokens": tokens - 50}


@pytest.mark.parametrize(
    "usage", [summed, summed_response, compacted, holding_cached, holding_cached_through_a_gateway]
)
def test_usage_that_is_not_the_requests_size_causes_no_cut(chat, usage):
    script = script_of("anthropic").steps(20)
    tokens = chat.prepare(script.body()).tokens
    assert not chat.record_usage(usage(tokens)).silently_truncated
    fitted = chat.prepare(script.step("ok").body(), budget=int(1.3 * tokens))
    assert not fitted.report.changes and abs(fitted.tokens - tokens) < 200


def test_a_bare_count_is_doubted_only_if_the_provider_runs_tools(ctx):
    for tools, is_cut in (
        ([{"type": "code_execution_20250825", "name": "run"}], False),
        ([], True),
    ):
        chat, script = ctx.conversation(f"passes-{is_cut}"), script_of("anthropic").steps(20)
        script.extra = {"tools": tools}
        tokens = chat.prepare(script.body()).tokens
        chat.record_usage(input_tokens=2 * tokens)
        fitted = chat.prepare(script.step("ok").body(), budget=int(1.8 * tokens))
        assert bool(fitted.report.changes) is is_cut
        chat.delete()


@both_dialects
def test_fitted_bodies_with_compactions_are_known_when_they_come_back(ctx, chat, dialect):
    echoing, script, sent, known = ctx.conversation(f"{chat.id}-echo"), script_of(dialect), [], 0
    chat.pin("THE PIN"), echoing.pin("THE PIN")
    for number in range(20):
        compact(script) if number in (2, 14) else talk(script, 1)
        fitted = echoing.prepare(script.body(sent + script.entries[known:]), budget=2500)
        assert fitted.body == chat.prepare(script.body(), budget=2500).body
        assert json.dumps(fitted.body).rpartition("THE PAST")[2].count("THE PIN") == 1
        sent, known = history(fitted.body), len(script.entries)
    assert fitted.report.hidden_messages
