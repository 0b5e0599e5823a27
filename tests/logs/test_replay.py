"""`ctxd replay`: its figures are those of real turns, and it stores nothing."""

import json

import pytest

from ctxd.errors import CtxdError
from ctxd.limits import MAX_REPLAYED_TURNS
from tests.agent_logs import CLAUDE, ClaudeCode, Codex, coding_session, samples, source, text
from tests.histories import DIALECTS, Script


def replayed(ctx, data, **options):
    *_, last = ctx.replay_log(data, "run.jsonl", **options)
    assert last.turns_done == last.turns == last.result.turns
    return last.result


@pytest.mark.parametrize("economy", [False, True])
def test_its_figures_are_those_of_real_turns(ctx, chat, economy):
    log = ctx.read_log(coding_session(60, lines=120).data())
    body, budget = json.loads(log.body), 900_000 if economy else 100_000
    reports = [
        chat.prepare(
            body | {"messages": body["messages"][: turn.messages]},
            budget=budget,
            economy=economy,
            cache=True,
        ).report
        for turn in log.turns
    ]
    score = replayed(ctx, log.body, budget=budget).scores[2 + economy]
    assert score.input_tokens == sum(report.tokens_after for report in reports)
    assert score.cuts == sum(bool(report.changes) for report in reports) > 0
    assert score.cost - score.reread_cost == pytest.approx(sum(r.cost.input for r in reports))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_what_fits_costs_the_same_under_every_strategy(ctx, dialect):
    scores = replayed(ctx, json.dumps(Script(dialect).steps(6).body()).encode()).scores
    assert len({(s.input_tokens, s.cache_read_tokens, s.weighted_tokens) for s in scores}) == 1
    assert scores[0].input_tokens and not any(score.cuts for score in scores)


def test_the_cost_is_what_the_price_list_gives_on_the_logs_clock(ctx):
    warm = coding_session(1, lines=400).data()
    body = json.loads(ctx.read_log(warm).body)
    task, read, edited = (
        ctx.count(body | {"messages": body["messages"][:end]}).tokens for end in (1, 3, 5)
    )
    # The task alone is too short to be cached.
    paid = task + 1.25 * read + 0.1 * read + 1.25 * (edited - read)
    assert replayed(ctx, warm).scores[0].cost == pytest.approx(3e-6 * paid)
    late = coding_session(1, lines=400)
    late.lines[-2]["timestamp"] = "2026-03-02T09:00:00Z"
    paid = task + 1.25 * read + 1.25 * edited
    assert replayed(ctx, late.data()).scores[0].cost == pytest.approx(3e-6 * paid)
    assert replayed(ctx, warm).is_timed and not replayed(ctx, json.dumps(body).encode()).is_timed


def test_an_edit_is_blind_once_its_old_text_has_left_the_window(ctx):
    result = replayed(ctx, coding_session(12).data(), budget=6000)
    everything, sliding, *_ = result.scores
    assert (result.edits, everything.blind_edits, sliding.blind_edits) == (1, 0, 1)
    assert sliding.reread_cost > everything.reread_cost == 0
    assert sliding.largest_request <= 6000 < everything.largest_request
    assert sliding.cuts and everything.turns_over_budget and not sliding.turns_over_budget


def test_a_patch_of_text_that_came_escaped_is_an_edit_and_one_of_unseen_text_is_not(ctx):
    log, line = Codex(), 'print("a line with quotes")'
    log.say("user", "Fix it.")
    log.item("function_call", name="shell", call_id="r", arguments='{"command": "cat a.py"}')
    log.item("function_call_output", call_id="r", output=json.dumps({"output": f"x\n{line}\n"}))
    for id, old in enumerate((line, "a line that was never shown")):
        patch = f"*** Begin Patch\n*** Update File: a.py\n@@\n-{old}\n+pass\n*** End Patch"
        log.item("custom_tool_call", name="apply_patch", call_id=f"p{id}", input=patch)
        log.item("custom_tool_call_output", call_id=f"p{id}", output="Done.")
    result = replayed(ctx, log.data())
    assert result.edits == 1 and not any(score.blind_edits for score in result.scores)


def test_usage_shows_what_the_log_lacks_and_what_was_paid(ctx):
    log = ClaudeCode()
    log.user("Hello.")
    log.reply("m", text("Hi."), {"input_tokens": 10, "cache_read_input_tokens": 15_000})
    result = replayed(ctx, log.data())
    assert result.scores[0].input_tokens == pytest.approx(15_010, abs=20)
    assert result.recorded_cost == pytest.approx(3e-6 * (10 + 0.1 * 15_000))


def test_a_refused_turn_is_no_saving(ctx):
    said = [{"role": "user", "content": "Hello."}]
    body = {"model": CLAUDE, "system": source(0, 500), "messages": said}
    everything, _, own, _ = replayed(ctx, json.dumps(body).encode(), budget=1000).scores
    assert own.turns_over_budget == 1 and own.cost == everything.cost > 0


def test_too_many_turns_are_refused(ctx):
    pair = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    with pytest.raises(CtxdError, match=r"run\.jsonl has 10,001 turns"):
        replayed(ctx, json.dumps(pair * (MAX_REPLAYED_TURNS + 1)).encode())


def test_the_command_goes_on_past_a_bad_file_and_stores_nothing(daemon, ctx, tmp_path):
    before = ctx.conversations(), ctx.statistics()
    files = samples() | {"long.jsonl": coding_session(12).data()}
    for name, data in (files | {"notes.txt": b"Hello."}).items():
        (tmp_path / name).write_bytes(data)
    paths = [tmp_path / name for name in ("notes.txt", "missing.json", *files)]
    done = daemon.run("replay", *paths, "--budget", 6000, check=False)
    assert done.returncode == 1 and done.stderr.count("\n") == 2
    assert "notes.txt is plain text" in done.stderr and "missing.json" in done.stderr
    assert f"long.jsonl: {CLAUDE}, 14 turns, budget 6,000" in done.stdout
    assert "The price is not known" in done.stdout and "All 6 files" in done.stdout
    lines = daemon.run("replay", "--json", *paths[2:4]).stdout.splitlines()
    assert [len(json.loads(line)["scores"]) for line in lines] == [4, 4]
    assert (ctx.conversations(), ctx.statistics()) == before
