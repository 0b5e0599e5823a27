"""Economy cuts a request that fits when that is cheaper, and only then."""

import json

import pytest

from ctxd.caller import Caller
from ctxd.conversations.asks import Body, TurnRequest
from ctxd.conversations.target import Options
from ctxd.engine.engine import Engine
from ctxd.home import Home
from ctxd.settings.configuration import Configurations
from tests.histories import Script, assert_valid, history, prose, text_of

CLAUDE = "claude-sonnet-4-5"


@pytest.fixture
def after(tmp_path):
    """after(seconds, script) prepares a turn that long after the last one."""
    now = [1e9]
    engine = Engine(Configurations(Home(tmp_path)), tmp_path / "db", lambda: now[0])

    def prepare(seconds, script, id="a", **options):
        now[0] += seconds
        options = Options(**{"economy": True, "cache": True, "window": 10**6} | options)
        body = Body(json.dumps(script.body()).encode())
        return engine.prepare(Caller(), id, TurnRequest(body, options))

    yield prepare
    engine.close()


def warmed(after):
    """A conversation of some 40,000 tokens, too young for a cut to have earned its rewrite."""
    script = Script("anthropic", model=CLAUDE)
    for _ in range(16):
        assert not after(10, script.steps(1, words=2200)).outcome.changes
    return script


@pytest.mark.parametrize(("dialect", "model"), [("anthropic", CLAUDE), ("openai-chat", "gpt-5")])
def test_a_long_conversation_is_cheaper_and_at_no_turn_much_dearer(after, dialect, model):
    script, cuts = Script(dialect, model=model), 0
    for _ in range(100):
        fitted = after(10, script.steps(1, words=1500))
        cuts += bool(fitted.outcome.changes)
        assert fitted.spending.cost <= 1.05 * fitted.spending.everything
    assert_valid(json.loads(fitted.body), dialect)
    assert 2 <= cuts <= 6 and fitted.spending.cost < 0.65 * fitted.spending.everything


def test_a_cache_that_has_expired_makes_the_cut_free(after):
    script = warmed(after)
    assert not after(200, script.steps(1)).outcome.changes
    assert after(400, script.steps(1)).outcome.changes


def test_so_does_a_cache_that_the_host_has_just_broken(after):
    script = warmed(after)
    script.system = "Be brief. It is noon."
    assert after(10, script.steps(1)).outcome.changes


def test_even_a_free_cut_is_not_made_for_little(after):
    assert not after(0, Script("anthropic", model=CLAUDE).steps(30)).outcome.changes


def test_the_recent_steps_stay_whole_however_large(after):
    script = Script("anthropic", model=CLAUDE).steps(60, words=2000).step(prose(40_000)).steps(4)
    fitted = after(0, script)
    assert fitted.outcome.changes
    assert text_of(history(json.loads(fitted.body))[-10:-1]) == text_of(script.entries[-10:-1])


def test_it_is_asked_for_by_the_call_or_the_settings_and_undone_without(ctx, chat):
    body = Script("openai-chat", model="gpt-4.1-nano").steps(40, words=1500).body()
    assert chat.prepare(body, economy=True).tokens < 30_000
    assert chat.prepare(body).body == body == ctx.fit(body, economy=True).body
    ctx.update_settings({'models."gpt-4.1-nano".size.mode': "economy"})
    try:
        other = ctx.conversation(chat.id + "2")
        assert other.prepare(body, economy=False, dry_run=True).body == body
        assert other.prepare(body).tokens < 30_000
    finally:
        ctx.reset_settings('models."gpt-4.1-nano"')
