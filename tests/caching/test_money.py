"""Causes of a cold cache, and costs. Pauses need a clock, so those tests drive an engine."""

import json

import pytest

from ctxd.caller import Caller
from ctxd.contract import enum_words
from ctxd.conversations.asks import Body, TurnRequest
from ctxd.conversations.target import Options
from ctxd.engine.engine import Engine
from ctxd.home import Home
from ctxd.settings.configuration import Configurations
from ctxd.tokens.usage import read_usage
from ctxd.v1.report_pb2 import ColdCause
from tests.caching.claude import CLAUDE, HOUR, assert_accepted, marked, markers, places, script_for
from tests.histories import Script, prose

# Claude Sonnet 4.5, in dollars for a token.
PLAIN, READ, WRITE, LONG = 3e-6, 0.3e-6, 3.75e-6, 6e-6
TOOLS = [
    {"name": name, "description": prose(words), "input_schema": {"type": "object"}}
    for name, words in (("bash", 20), ("browse", 1500))
]


def cause(cache):
    return enum_words(ColdCause, cache.cold.cause) if cache.HasField("cold") else None


@pytest.fixture
def after(tmp_path):
    """after(seconds, body) prepares a turn that long after the last one."""
    now = [1e9]
    engine = Engine(Configurations(Home(tmp_path)), tmp_path / "db", lambda: now[0])

    def prepare(seconds, body, **options):
        now[0] += seconds
        asked = TurnRequest(Body(json.dumps(body).encode()), Options(**{"cache": True} | options))
        fitted = engine.prepare(Caller(), "a", asked)
        return json.loads(fitted.body), fitted.outlook.forecast

    yield prepare
    engine.close()


def test_a_warm_turn_reads_the_last_one_and_writes_the_rest(chat):
    script = script_for()
    first = chat.prepare(script.body(), cache=True)
    second = chat.prepare(script.steps(1).body(), cache=True)
    new, report = second.tokens - first.tokens, second.report
    assert (report.cache.read_tokens, report.cache.written_tokens) == (first.tokens, new)
    assert cause(first.report.cache) is cause(report.cache) is None
    assert report.cost.input == pytest.approx(first.tokens * READ + new * WRITE)
    assert report.spending.cost.input == pytest.approx(first.tokens * WRITE + report.cost.input)
    assert report.spending.turns == 2 and report.spending.cost.saved == 0


def test_claude_without_markers_is_told_what_that_costs(chat):
    script = script_for()
    first = chat.prepare(script.body())
    report = chat.prepare(script.steps(1).body()).report
    assert cause(report.cache) == "unmarked" and report.cache.read_tokens == 0
    assert report.cost.input == pytest.approx(report.tokens_after * PLAIN)
    assert report.cache.cold.cost == pytest.approx(first.tokens * (PLAIN - READ))


def _timestamp(script):
    script.system += "\nIt is 10:42."


def _edit(script):
    script.entries[2]["content"][0]["content"] = "Other output."


CHANGES = [
    (_timestamp, "system", "line 150, column"),
    (lambda script: script.extra.update(tools=TOOLS[::-1]), "tools", '"browse" has moved'),
    (lambda script: script.extra.update(tools=TOOLS[:1]), "tools", '"browse" was removed'),
    (lambda script: script.extra.update(tool_choice={"type": "any"}), "settings", "the choice"),
    (lambda script: setattr(script, "model", "claude-opus-4-1"), "model", ""),
    (_edit, "message", ""),
]


@pytest.mark.parametrize(("change", "expected", "place"), CHANGES)
def test_the_hosts_own_change_is_named(chat, change, expected, place):
    script = script_for().steps(4)
    script.extra["tools"] = TOOLS
    chat.prepare(script.body(), cache=True)
    change(script)
    report = chat.prepare(script.steps(1).body(), cache=True).report
    cold = report.cache.cold
    assert cause(report.cache) == expected and cold.place.startswith(place)
    assert cold.message_index == (2 if expected == "message" else 0)
    assert cold.cost == pytest.approx(
        cold.tokens * (WRITE - READ) * (5 if expected == "model" else 1)
    )
    assert cold.tokens > 1000 and report.cost.saved == 0
    assert chat.describe().report.cache == report.cache
    assert cause(chat.prepare(script.steps(1).body(), cache=True).report.cache) is None


def test_a_billing_header_that_changes_keeps_the_cache_warm(chat):
    script = script_for()
    prompt = {"type": "text", "text": script.system}
    for number in range(2):
        script.system = [{"type": "text", "text": f"x-anthropic-billing-header: {number};"}, prompt]
        cache = chat.prepare(script.steps(1).body(), cache=True).report.cache
    assert cause(cache) is None and cache.read_tokens > 1000


def test_nothing_is_written_after_a_part_that_changes_every_turn(chat):
    script = script_for().steps(1)
    script.extra["tools"] = TOOLS
    for _ in range(5):
        _timestamp(script)
        fitted = chat.prepare(script.steps(1).body(), cache=True)
    assert places(fitted.body) == ["tools"] and cause(fitted.report.cache) == "system"
    assert fitted.report.cache.read_tokens == fitted.report.meter.tools
    assert places(chat.prepare(script.body(), cache=True).body)[-1] == len(script.entries) - 1


def test_reasoning_that_a_new_turn_drops_breaks_the_prefix(chat):
    script = script_for("openai-responses", "gpt-5").steps(1)
    chat.prepare(script.step(prose(2000), thought=prose(200)).body())
    cache = chat.prepare(script.say("Done.").user("Next.").body()).report.cache
    assert (cause(cache), cache.cold.message_index) == ("reasoning", 3)


@pytest.mark.parametrize(("dialect", "model"), [("anthropic", CLAUDE), ("openai-chat", "gpt-4o")])
def test_the_saving_is_what_an_uncut_twin_pays_more(ctx, chat, dialect, model):
    twin, script, cuts = ctx.conversation(f"{chat.id}-twin"), script_for(dialect, model), []
    for _ in range(24):
        fitted = chat.prepare(script.steps(1).body(), cache=True, budget=7000)
        report, whole = fitted.report, twin.prepare(script.body(), cache=True).report
        assert report.cost.everything == pytest.approx(whole.cost.input)
        assert cause(report.cache) == ("cut" if fitted.changes else None)
        cuts += [report] * bool(fitted.changes)
    assert cuts[0].cache.cold.cost > 0 and (cuts[0].cost.saved < 0 or model != CLAUDE)
    assert report.spending.cost.saved == pytest.approx(
        whole.spending.cost.input - report.spending.cost.input
    )


def test_a_pause_is_named_and_makes_a_cut_free(after):
    script = script_for().steps(20)
    after(0, script.body())
    assert after(290, script.steps(1).body())[1].cold is None
    _, forecast = after(310, script.steps(1).body(), budget=6000)
    assert (forecast.cold.cause, forecast.split.read) == ("pause", 0)
    assert forecast.bill.cost < forecast.bill.everything


def test_the_hosts_hour_outlasts_a_pause(after):
    script = script_for().steps(3)
    script.entries[-1] = marked(script.entries[-1], HOUR)
    _, first = after(0, script.body(), cache=False)
    assert first.bill.cost == pytest.approx(first.split.tokens * LONG)
    assert after(3000, script.body(), cache=False)[1].split.read == first.split.tokens


@pytest.mark.parametrize(
    ("pauses", "is_long"),
    [([20] * 12, False), ([600] * 4, True), ([5000] * 6, False), ([600] * 4 + [5000] * 8, False)],
)
def test_the_longer_lifetime_is_chosen_only_where_pauses_pay_for_it(after, pauses, is_long):
    script = script_for().steps(10)
    for pause in pauses:
        body, forecast = after(pause, script.steps(1).body())
        assert_accepted(body)
    assert {marker.get("ttl") for _, marker in markers(body)} == {"1h" if is_long else None}
    assert (forecast.cold is None) is (pauses[-1] < 3600)


def test_the_longer_lifetime_does_not_clash_with_the_requests_own_marker(after):
    script = script_for()
    script.extra["cache_control"] = {"type": "ephemeral"}
    for number in range(4):
        body, _ = after(600, script.body([{"role": "user", "content": f"Question {number}?"}]))
        assert_accepted(body)
    assert markers(body)[0] == ("system", HOUR)


USAGES = [
    lambda n, r: {
        "input_tokens": 0,
        "cache_read_input_tokens": r,
        "cache_creation_input_tokens": n - r,
    },
    lambda n, r: {"inputTokens": 0, "cacheReadInputTokens": r, "cacheWriteInputTokens": n - r},
    lambda n, r: {"prompt_tokens": n, "prompt_tokens_details": {"cached_tokens": r}},
    lambda n, r: {"input_tokens": n, "input_tokens_details": {"cached_tokens": r}},
    lambda n, r: {"promptTokenCount": n, "cachedContentTokenCount": r},
]


@pytest.mark.parametrize("usage", USAGES)
def test_the_providers_figures_replace_the_prediction(chat, usage):
    script = script_for().steps(5)
    first = chat.prepare(script.body(), cache=True)
    second = chat.prepare(script.steps(1).body(), cache=True)
    for _ in range(2):
        reply = chat.record_usage(usage(second.tokens, 100))
    assert (reply.predicted_cache_read_tokens, reply.cache_read_tokens) == (first.tokens, 100)
    assert cause(reply.cache) == "provider"
    assert reply.cost.input == pytest.approx(100 * READ + (second.tokens - 100) * WRITE)
    report = chat.describe().report
    *_, turn, recorded = chat.watch(replay_only=True)
    assert (turn.turn.cache, recorded.usage.cache) == (second.report.cache, reply.cache)
    assert report.cost == reply.cost and report.spending.turns == 2
    assert report.spending.cost.input == pytest.approx(first.tokens * WRITE + reply.cost.input)


@pytest.mark.parametrize("long", [0, 3000])
def test_each_providers_writes_for_the_longer_lifetime_are_read(long):
    by_ttl = [{"ttl": "1h", "inputTokens": long}] * bool(long) + [{"ttl": "5m", "inputTokens": 7}]
    details = {"cache_write_tokens_details": {"ttl_12h_tokens": long, "ttl_30m_tokens": 7}}
    for usage in (
        {"input_tokens": 1, "cache_creation": {"ephemeral_1h_input_tokens": long}},
        {"inputTokens": 1, "cacheDetails": by_ttl},
        {"input_tokens": 4000, "input_tokens_details": details},
    ):
        assert read_usage(json.dumps(usage).encode()).cache.long == long


def test_the_next_prediction_is_in_the_providers_tokens(chat):
    script = script_for().steps(5)
    counted = chat.prepare(script.body(), cache=True).tokens + 300
    assert not chat.record_usage(input_tokens=counted).HasField("cache_read_tokens")
    assert chat.prepare(script.steps(1).body(), cache=True).report.cache.read_tokens == counted


def test_a_prompt_that_only_the_provider_sees_counts_toward_the_shortest_prefix(chat):
    script = Script("openai-chat")
    chat.prepare(script.body())
    chat.record_usage(input_tokens=5000)
    assert chat.prepare(script.step("ok").body()).report.cache.read_tokens == 5000


def test_a_refused_request_and_a_dry_run_cost_nothing(chat):
    script = script_for().steps(5)
    first = chat.prepare(script.body()).report.spending
    chat.prepare(script.steps(1).body(), dry_run=True)
    chat.prepare(script.body())
    for _ in range(2):
        chat.report_error("prompt is too long: 250000 tokens > 200000 maximum", 400)
    spending = chat.describe().report.spending
    assert spending.turns == 1 and spending.cost.input == pytest.approx(first.cost.input)


def test_a_retry_after_a_rate_limit_is_paid_for_once_and_finds_the_cache_as_it_was(chat):
    script = script_for()
    first = chat.prepare(script.body(), cache=True).report
    failed = chat.prepare(script.steps(3).body(), cache=True).report
    for status in (429, 529):
        for _ in range(2):
            assert not chat.report_error("Try again later.", status).retry
        retried = chat.prepare(script.body(), cache=True).report
        assert (retried.cache, retried.cost) == (failed.cache, failed.cost)
    assert retried.spending.turns == 2
    assert retried.spending.cost.input == pytest.approx(first.cost.input + failed.cost.input)
    chat.record_usage(retried.tokens_after)
    chat.report_error("The stream broke off.", 500)
    assert chat.describe().report.spending.turns == 2


def test_statistics_add_up_and_leave_an_unknown_price_unknown(new_daemon):
    daemon = new_daemon(settings="[fitting]\ncache = true")
    with daemon.client() as ctx:
        unknown = ctx.conversation("a").prepare(script_for("openai-chat", "house").body()).report
        assert not unknown.cost.HasField("input") and not unknown.spending.cost.HasField("input")
        assert "input cost       unknown" in daemon.run("stats").stdout
        costs = [ctx.conversation(id).prepare(script_for().body()).report.cost for id in "bc"]
        assert places(ctx.fit(script_for().body()).body) == ["system", 0]
        ctx.conversation("c").delete()
        spending = ctx.statistics().spending
        assert (spending.turns, spending.unpriced_turns) == (3, 1)
        assert spending.cost.input == pytest.approx(sum(cost.input for cost in costs))
        assert "1 of 3 turns" in daemon.run("stats", "--reset").stdout
        assert ctx.statistics().spending.turns == 0


@pytest.mark.parametrize("model", [CLAUDE, "gpt-4o", "gemini-2.5-pro"])
def test_the_meter_names_the_tools_largest_first(ctx, model):
    meter = ctx.fit(script_for(model=model).body() | {"tools": TOOLS}).report.meter
    assert [tool.name for tool in meter.by_tool] == ["browse", "bash"]
    assert 0.7 * meter.tools < sum(tool.tokens for tool in meter.by_tool) <= meter.tools


@pytest.mark.replay
def test_recorded_cache_reads_are_predicted(shared):
    from benchmarks.cache import recorded, replayed

    verdicts = [turn.verdict for path in recorded() for turn in replayed(path)]
    assert verdicts.count("predicted within 5%") >= 0.9 * len(verdicts) > 0


def test_inspect_shows_the_largest_tools_and_the_cost(daemon, chat):
    report = chat.prepare(script_for().body() | {"tools": TOOLS}).report
    text = daemon.run("inspect", chat.id, "--top", 1).stdout
    assert f"{report.meter.by_tool[0].tokens:,}  browse" in text and "bash" not in text
    assert f"input cost       ${report.cost.input:.4f}" in text
