import json

import pytest

from ctxd.errors import InvalidArgument
from ctxd.models.family import family_of
from ctxd.models.prices import usual_prices
from tests.models.test_limits import configured

MILLION = 1_000_000


def cost(model, table=None, **tokens):
    return configured(**(table or {})).prices(model).cost(**tokens)


@pytest.mark.parametrize(
    ("model", "plain", "read", "written", "for_an_hour"),
    [
        ("claude-sonnet-4-5", 3, 0.3, 3.75, 6),
        ("openrouter/anthropic/claude-sonnet-4.5", 3, 0.3, 3.75, 6),
        ("claude-sonnet-4-20250514", 3, 0.3, 3.75, 6),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 3.3, 0.33, 4.125, 6.6),
        ("claude-opus-5-5", 4, 0.2, 5, 8),
        ("gpt-4o", 2.5, 1.25, 2.5, 2.5),
        ("gpt-4", 30, 30, 30, 30),
        ("gpt-5-high", 1.25, 0.125, 1.25, 1.25),
        ("gpt-6.3-astra", 8, 0.4, 10, 20),
        ("ft:gpt-4o-mini-2024-07-18:acme::x1", 0.3, 0.15, 0.3, 0.3),
        ("models/gemini-2.5-flash", 0.3, 0.03, 0.3, 0.3),
        ("deepseek-chat", 0.28, 0.028, 0.28, 0.28),
    ],
)
def test_listed_prices(model, plain, read, written, for_an_hour):
    kinds = (
        {"plain": 1000},
        {"read": 1000},
        {"written": 1000},
        {"written": 1000, "lifetime": 3600},
    )
    dollars = [1000 * cost(model, **kind) for kind in kinds]
    assert dollars == pytest.approx([plain, read, written, for_an_hour])


@pytest.mark.parametrize(
    ("model", "above", "factor"),
    [("claude-haiku-5-5", 100_000, 5), ("gemini-2.5-pro", 200_000, 2), ("gpt-5.4", 272_000, 2)],
)
def test_a_dearer_tier_holds_for_the_whole_request(model, above, factor):
    at = cost(model, read=above - 20, written=10, plain=10)
    assert cost(model, read=above - 20, written=10, plain=11) == pytest.approx(factor * at, 1e-3)


@pytest.mark.parametrize(
    "model",
    [
        *("acme-7", "claude-opus-5-9", "claude-opus-4-6-fast", "github_copilot/gpt-4o"),
        *("gpt-oss-120b", "ollama/deepseek-r1", "deepseek-r1:8b", "ft:gpt-5:acme::x1"),
    ],
)
def test_no_price_is_borrowed_but_requests_can_still_be_compared(model):
    prices = configured().prices(model)
    assert prices.cost(plain=1000) is None
    assert 0 < prices.weight(read=1000) < prices.weight(plain=1000) == 1000


@pytest.mark.parametrize(
    ("model", "rules"),
    [
        ("claude-haiku-4-5", ((300, 3600), 4096, False, True)),
        ("claude-opus-5-9", ((300, 3600), 512, False, True)),
        ("gpt-5.5", ((86_400,), 1024, True, False)),
        ("gpt-5", ((600,), 1024, True, False)),
        ("gpt-6.3-astra", ((1800, 43_200), 1024, True, True)),
        ("gemini-2.5-pro", ((300,), 2048, True, False)),
    ],
)
def test_cache_rules(model, rules):
    prices = configured().prices(model)
    assert (prices.lifetimes, prices.min_prefix, prices.is_automatic, prices.takes_markers) == rules


def test_a_name_that_is_not_listed_has_the_shortest_prefix_of_its_listed_twin():
    for name in ("opus-4-6", "opus-4-7", "opus-4-8", "opus-5", "sonnet-5", "fable-5", "mythos-5"):
        listed = configured().prices(f"claude-{name}")
        assert usual_prices(family_of(f"claude-{name}")).min_prefix == listed.min_prefix, name


def test_a_discount_on_input_applies_to_the_cache_and_the_tiers():
    table = {"models": {"claude-haiku-5-5": {"prices": {"input": 0.05}}}}
    request = {"read": 150_000, "written": 2000, "lifetime": 3600}
    listed = cost("claude-haiku-5-5", **request)
    assert cost("claude-haiku-5-5", table, **request) == pytest.approx(listed / 2)


def test_overrides_price_an_unknown_model():
    own = {"input": 2, "tier_above": 10_000, "tier_input": 6, "cache_lifetime": 60}
    table = {"models": {"acme": {"prices": own}}, "providers": {"ollama": {"prices": {"input": 0}}}}
    assert cost("acme", table, plain=MILLION) == 6
    assert cost("acme", table, read=1000) is None
    assert cost("qwen3:8b", table, read=1000, plain=1000) == 0
    own |= {"cache_read": 1, "long_cache_write": 8, "min_cache_prefix": 64}
    assert cost("acme", table, read=MILLION) == 3
    assert cost("acme", table, written=1000, lifetime=61) == pytest.approx(0.008)
    prices = configured(**table).prices("acme")
    assert (prices.lifetimes, prices.min_prefix) == ((60, 3600), 64)


@pytest.mark.parametrize(
    ("prices", "problem"),
    [
        ({"cache_read": 1}, "cache_read needs input"),
        ({"input": -1}, "input is wrong"),
        ({"input": float("nan")}, "input is wrong"),
    ],
)
def test_a_wrong_override_is_named(prices, problem):
    with pytest.raises(InvalidArgument, match=problem):
        configured(models={"acme": {"prices": prices}})


def test_limits_show_prices(ctx):
    usual, dear = ctx.limits("claude-haiku-5-5").prices.tiers
    assert (usual.input.dollars, usual.cache_read.dollars, dear.above) == (0.1, 0.01, 100_000)
    writes = [(write.lifetime_seconds, write.price.dollars) for write in dear.cache_writes]
    assert writes == [(300, 0.625), (3600, 1)]
    (unknown,) = ctx.limits("claude-opus-5-9").prices.tiers
    assert not unknown.input.HasField("dollars")
    assert unknown.cache_read.multiple == 0.1


def test_refresh_brings_prices_and_an_older_refresh_still_opens(new_daemon, tmp_path):
    daemon = new_daemon()
    (daemon.home.path / "models.json").write_text('{"gpt-4o": ["openai", 9000, 9000, 100]}')
    row = {"max_input_tokens": 50_000, "litellm_provider": "acme"}
    table = {
        "acme/rocket": row | {"input_cost_per_token": 2e-6, "cache_read_input_token_cost": 5e-7},
        "acme/odd": row | {"input_cost_per_token": "free", "tiered_pricing": [7, {"range": []}]},
    }
    (tmp_path / "new.json").write_text(json.dumps(table))
    with daemon.client() as ctx:
        limits = ctx.limits("gpt-4o")
        assert (limits.window, limits.prices.tiers[0].input.dollars) == (9000, 2.5)
        ctx.refresh_models(tmp_path / "new.json")
        assert not ctx.limits("acme/odd").prices.tiers[0].input.HasField("dollars")
    shown = " ".join(daemon.run("limits", "acme/rocket").stdout.split())
    assert "input $2.00 cache read $0.50" in shown
