"""What a conversation learns from usage and from overflows."""

import json

import pytest

from ctxd import CtxdError
from ctxd.v1.report_pb2 import ACCURACY_ANCHORED
from tests.histories import Script


def test_usage_anchors_the_next_count_across_cuts_and_restarts(new_daemon):
    daemon = new_daemon()
    with daemon.client() as ctx:
        chat, script, cuts = ctx.conversation("c"), Script("anthropic", model="claude-opus-4-5"), 0
        for turn in range(60):
            if turn == 30:
                daemon.restart()
            fitted = chat.prepare(script.steps(1).body(), budget=12_000)
            billed = 4000 + ctx.count(fitted.body).tokens
            if turn:
                assert fitted.report.accuracy == ACCURACY_ANCHORED
                assert billed <= 12_000 and fitted.tokens == pytest.approx(billed, rel=0.02)
            cuts += bool(fitted.report.changes)
            usage = {"input_tokens": 5, "cache_read_input_tokens": billed - 5}
            assert chat.record_usage(usage).input_tokens == billed
        assert cuts >= 2


def test_usage_is_idempotent_and_kept_apart_by_model_and_endpoint(ctx, chat):
    script = Script("openai-chat").steps(5)
    first = chat.prepare(script.body())
    chat.record_usage(input_tokens=first.tokens + 500)
    chat.record_usage(input_tokens=first.tokens + 9000, turn=first.revision)
    assert chat.prepare(script.body()).tokens == first.tokens + 500
    assert chat.prepare(script.body(), endpoint="azure").tokens == first.tokens
    assert chat.prepare(script.body(), model="gpt-4.1").tokens < first.tokens + 100


def test_far_too_few_tokens_are_flagged_and_not_learned(chat):
    script = Script("openai-chat", model="llama3:8b").steps(30)
    fitted = chat.prepare(script.body(), window=32_000)
    assert chat.record_usage({"prompt_eval_count": 2048}).silently_truncated
    assert chat.prepare(script.body(), window=32_000).tokens == fitted.tokens


@pytest.mark.parametrize(
    ("error", "limit"),
    [
        ("prompt is too long: 21000 tokens > 12000 maximum", 12_000),
        (
            "This model's maximum context length is 16000 tokens. However, you requested 24000"
            " tokens (20000 in the messages, 4000 in the completion).",
            12_000,
        ),
        ({"error": {"code": "context_length_exceeded"}}, None),
    ],
)
def test_the_request_after_an_overflow_is_smaller_and_stays_so(chat, error, limit):
    script = Script("openai-chat").steps(55)
    failed = chat.prepare(script.body())
    for _ in range(2):
        recovery = chat.report_error(error, 400)
        assert (recovery.overflow, recovery.retry, recovery.retries_left) == (True, True, 2)
    for _ in range(40):
        assert chat.prepare(script.body()).tokens < (limit or failed.tokens)
        script.steps(1)


def test_tries_are_bounded_and_each_is_strictly_smaller(ctx, chat):
    body, sizes = Script("anthropic").steps(200).body(), []
    while True:
        sizes.append(ctx.count(chat.prepare(body).body).tokens)
        if not chat.report_error("prompt is too long").retry:
            break
    assert len(sizes) == 4 and sizes == sorted(set(sizes), reverse=True)


def test_an_overflow_that_the_output_caused_does_not_shrink_later_turns(chat):
    script = Script("openai-chat").steps(55)
    sent = chat.prepare(script.body()).tokens
    error = (
        f"maximum context length is 128000 tokens. However, you requested {sent + 125_000} tokens"
    )
    assert chat.report_error(f"{error} ({sent} in the messages, 125000 in the completion)").retry
    assert chat.prepare(script.body()).tokens < sent
    assert chat.prepare(script.steps(1).body()).report.budget.tokens > 100_000


def test_an_odd_report_does_not_block_later_turns(chat):
    script = Script("openai-chat").steps(5)
    chat.prepare(script.body(), budget=12_000)
    chat.record_usage(input_tokens=100_000)
    assert chat.prepare(script.steps(1).body(), budget=12_000).tokens <= 12_000


def test_a_rate_limit_teaches_nothing(chat):
    body = Script("openai-chat").steps(20).body()
    chat.prepare(body)
    error = "Request too large for gpt-4o on tokens per min (TPM): Limit 3000, Requested 7000."
    assert not chat.report_error(error, 429).retry
    assert chat.prepare(body).body == body


def test_reports_need_a_turn_and_a_count(chat):
    chat.pin("Creates the conversation.")
    for usage, reason in ((100, "TURN_NOT_FOUND"), (0, "MALFORMED_USAGE"), ({}, "UNKNOWN_USAGE")):
        with pytest.raises(CtxdError) as error:
            chat.record_usage(usage)
        assert error.value.reason == reason


@pytest.mark.replay
def test_recorded_turns_are_predicted_within_one_percent(ctx, shared, judge):
    close = total = 0
    for path in sorted(shared.glob("data/conversations/*/*.usage.json")):
        body = json.loads(path.with_name(path.name.replace(".usage", "")).read_bytes())
        chat, key = ctx.conversation(f"usage-{path.name}"), judge.history_key(body)
        for turn in json.loads(path.read_bytes()):
            fitted = chat.prepare(body | {key: body[key][: turn["messages"]]}, window=10_000_000)
            close += abs(fitted.tokens - turn["input_tokens"]) <= 0.01 * turn["input_tokens"]
            total += 1
            assert not chat.record_usage(turn["input_tokens"]).silently_truncated
    print(f"{close} of {total} turns")
    assert close >= 0.95 * total > 0


def test_one_odd_overflow_shrinks_only_its_retry(chat):
    script = Script("anthropic").steps(6)
    failed = chat.prepare(script.body())
    assert chat.report_error("Input is too long for requested model.", 400).retry
    assert chat.prepare(script.body()).tokens < failed.tokens
    assert chat.prepare(script.steps(1).body()).report.budget == failed.report.budget


def test_an_inferred_limit_is_probed_less_and_less_often(ctx, chat):
    script, failures = Script("openai-chat").steps(55), []
    for step in range(200):
        body = script.steps(1).body()
        while chat.prepare(body).tokens > (18_000 if step < 90 else 128_000):
            failures.append(step)
            assert chat.report_error({"error": {"code": "context_length_exceeded"}}, 400).retry
    assert 2 <= len(failures) <= 4 and failures[-1] >= 50
    assert chat.prepare(body).report.budget.tokens > 18_000


def test_a_learned_limit_is_visible_and_can_be_reset(daemon, chat):
    body = Script("openai-chat").steps(55).body()
    whole = chat.prepare(body)
    chat.report_error("prompt is too long: 21000 tokens > 12000 maximum", 400)
    assert chat.prepare(body).report.budget.is_learned and not whole.report.budget.is_learned
    (learned,) = chat.describe().learned
    assert (learned.model, learned.window or learned.max_input_tokens) == (body["model"], 12_000)
    daemon.run("conversations", "reset-learning", chat.id)
    assert chat.prepare(body).body == body and not chat.reset_learning()


@pytest.mark.parametrize("wrong", [90_000, 120_000, 400_000])
def test_one_wrong_count_causes_no_cut(ctx, chat, wrong):
    script = Script("openai-chat").steps(100)
    chat.prepare(script.body(), budget=90_000)
    chat.record_usage(input_tokens=wrong)
    for _ in range(3):
        fitted = chat.prepare(script.steps(1).body(), budget=90_000)
        assert fitted.body == script.body()
        chat.record_usage(input_tokens=ctx.count(fitted.body).tokens)


def test_a_large_excess_is_believed_when_it_comes_twice(ctx, chat):
    script = Script("openai-chat").steps(30)
    for _ in range(3):
        fitted = chat.prepare(script.steps(1).body(), budget=50_000)
        billed = ctx.count(fitted.body).tokens + 30_000
        chat.record_usage(input_tokens=billed)
    assert fitted.tokens == pytest.approx(billed, rel=0.02)


def test_an_accepted_request_raises_a_guessed_window(chat):
    body = Script("openai-chat", model="house-model").steps(400).body()
    assert chat.prepare(body, dry_run=True).report.changes
    chat.record_usage(input_tokens=chat.prepare(body, window=1_000_000).tokens)
    fitted = chat.prepare(body)
    assert fitted.body == body and fitted.report.budget.is_guess


def test_the_figures_of_another_request_set_no_limit(chat):
    script = Script("openai-chat").steps(60)
    chat.record_usage(input_tokens=chat.prepare(script.body()).tokens)
    failed = chat.prepare(script.steps(1).body())
    error = "This model's maximum context length is 8192 tokens, however you requested 9000 tokens"
    assert chat.report_error(f"{error} (9000 in your prompt; 0 for the completion).", 400).retry
    retried = chat.prepare(script.body())
    assert retried.tokens < failed.tokens and retried.budget > 8192
