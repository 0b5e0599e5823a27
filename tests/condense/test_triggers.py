"""Condensations that nobody asks for: triggers, and summaries written in the background."""

import pytest

from ctxd.errors import InvalidArgument
from tests.condensing import long_script, result_of, state_of
from tests.histories import Script, extends, history, prose, text_of
from tests.model_server import SUMMARY

WINDOW = {"window": 20_000, "max_output": 1000}


def cuts(chat, script, turns, words=300, **options):
    """Each turn that hid messages, with the one before it."""
    last = chat.prepare(script.body(), **options)
    for _ in range(turns):
        fitted = chat.prepare(script.steps(1, words).body(), **options)
        if fitted.report.changes:
            yield last, fitted
        else:
            assert extends(fitted.body, last.body)
        last = fitted


@pytest.mark.parametrize(
    ("lines", "endpoint", "tokens"),
    [
        ("threshold = 50", "", 10_000),
        ('threshold = 50\nprofiles = {"gpt-4o" = 40}', "", 8000),
        ('profiles = {"gpt-4o" = 40, work = 30}', "work", 6000),
        ("threshold = 50\nprofiles = {work = -1}", "work", 10_000),
    ],
)
def test_by_share_of_the_window(configured, lines, endpoint, tokens):
    run = cuts(configured(lines), Script("anthropic"), 20, 900, endpoint=endpoint, **WINDOW)
    last, cut = next(run)
    assert last.tokens < tokens <= cut.report.tokens_before and cut.tokens < tokens / 2


def test_a_threshold_that_cannot_be_met_does_not_cut_every_turn(configured):
    script = Script("anthropic", system="Mind the rules. " * 2000)
    assert 1 <= len(list(cuts(configured("threshold = 5"), script, 24, **WINDOW))) <= 4


def test_by_message_count(configured):
    script = long_script(23, "anthropic")
    last, cut = next(cuts(configured('trigger = "messages"'), script, 5))
    assert last.report.messages_before <= 50 < cut.report.messages_before
    assert history(cut.body)[2:] == script.entries[-20:]


@pytest.mark.parametrize(
    ("steps", "window", "kept"),
    [(29, 99_000, 0), (31, 99_000, 26), (60, 99_000, 20), (110, 99_000, 16), (27, 8000, 20)],
)
def test_adaptive(configured, steps, window, kept):
    script = long_script(steps, "anthropic")
    report = configured('trigger = "adaptive"').prepare(script.body(), window, 100).report
    assert report.hidden_messages == (kept and 2 * steps - kept)


def test_a_turn_never_waits_and_the_next_cut_takes_the_summary(configured, server):
    chat, script = configured('summariser = "ollama"'), long_script(5)
    reply = server.queue(hold_after=1)
    run = cuts(chat, script, 200, 900, **WINDOW)
    _, first = next(run)
    assert SUMMARY[0] not in text_of(first.body) and len(server.requests) <= 1
    assert state_of(chat.wait_for_condensation(0.01)) == "running"
    reply.release.set()
    ready = chat.wait_for_condensation()
    assert state_of(ready) == "ready" and ready.automatic
    assert "".join(SUMMARY) in text_of(next(run)[1].body)
    assert ready.name in [each.condensation.name for each in chat.watch(replay_only=True)]


@pytest.mark.parametrize("trigger", ["", "threshold = 60", 'trigger = "messages"'])
def test_a_host_that_waits_has_a_summary_at_every_cut(configured, server, trigger):
    chat, script, seen = configured(f'summariser = "ollama"\n{trigger}'), long_script(5), 0
    for number in range(9):
        server.queue(f"notes{number};")
    while seen < 2:
        fitted = chat.prepare(script.steps(2, 200).body(), **WINDOW)
        if fitted.report.changes:
            assert f"notes{seen};" in text_of(fitted.body) and len(server.requests) == seen + 1
            seen += 1
        chat.wait_for_condensation()


def counted(client):
    kinds = client.statistics().kinds
    return {each.kind: (each.events, each.tokens_saved) for each in kinds if each.events}


@pytest.mark.parametrize("lines", ["threshold = 50", 'summariser = "ollama"'])
def test_an_automatic_one_is_counted_once_with_what_it_saved(configured, lines):
    chat, script = configured(lines), long_script(5)
    configured.client.reset_statistics()
    while not (changes := chat.prepare(script.steps(2, 600).body(), **WINDOW).report.changes):
        chat.wait_for_condensation()
        assert not counted(configured.client)
    saved = sum(change.tokens_saved for change in changes)
    chat.prepare(script.steps(1).body(), **WINDOW)
    totals = configured.client.statistics()
    assert counted(configured.client) == {"condensation": (1, saved)}
    assert totals.average_tokens_saved == saved and totals.largest_summary_tokens


def test_a_fallback_is_counted_apart(configured, server):
    chat, body = configured(), long_script().body()
    configured.client.reset_statistics()
    chat.prepare(body)
    saved = 0
    for events in (
        chat.condense(summariser="ollama"),
        configured.client.condense(body, summariser="ollama"),
    ):
        server.queue(status=401)
        result = result_of(events)
        saved += result.tokens_before - result.tokens_after
    assert counted(configured.client) == {"fallback": (2, saved)}


def test_a_summary_that_would_crowd_out_the_recent_steps_is_not_used(configured, server):
    chat, script = configured('summariser = "ollama"'), long_script(60)
    server.queue("HUGE " + prose(5000))
    chat.prepare(script.body(), **WINDOW)
    assert chat.wait_for_condensation().reason == "SUMMARY_TOO_LARGE"
    _, cut = next(cuts(chat, script, 20, 900, **WINDOW))
    assert "HUGE" not in text_of(cut.body)


def test_a_loop_cannot_spend_without_end(new_daemon, server):
    settings = '[condense]\nsummariser = "ollama"\nautomatic_per_hour = 2\n'
    with new_daemon(settings=settings + server.settings("ollama")).client() as ctx:
        server.queue(status=400)
        for id in "abcdef":
            chat, script = ctx.conversation(id), long_script(60)
            for _ in range(3):
                chat.prepare(script.steps(1).body(), **WINDOW)
                chat.wait_for_condensation()
            assert id != "a" or len(server.requests) == 1
    # The hour may turn meanwhile.
    assert len(server.requests) in (2, 3, 4)


@pytest.mark.parametrize(
    ("key", "value", "problem"),
    [
        ("threshold", 4, "threshold"),
        ("profiles", {"work": 3}, "5 to 100"),
        ("summariser", "nobody", "a name under summarisers"),
        ("keep_messages", 50, "below max_messages"),
        ("summarisers.x", {"protocol": "openai", "model": "m"}, "url"),
        ("summarisers.x", {"protocol": "openai", "model": "m", "url": "localhost"}, "url"),
    ],
)
def test_mistakes_in_the_settings_are_named(configured, key, value, problem):
    configured()
    with pytest.raises(InvalidArgument, match=problem):
        configured.client.update_settings({f"condense.{key}": value})
