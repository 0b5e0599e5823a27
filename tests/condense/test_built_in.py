"""Condensation with no model and no settings."""

import json

import pytest

from ctxd.errors import CtxdError, NotFound
from ctxd.v1 import condense_pb2 as pb
from tests.condensing import long_script, prepared, result_of, shown_text, stages, state_of
from tests.histories import DIALECTS, Script, assert_valid, extends, history, prose, text_of


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_summary_streams_and_the_next_request_is_smaller(chat, dialect):
    script = long_script(40, dialect)
    before = chat.prepare(script.body())
    events = list(chat.condense())
    result, after = events[-1].result, chat.prepare(script.body())
    assert state_of(result) == "applied" and not result.usage.requests
    assert stages(events) == ["reading", "writing", "applying"]
    assert sum(bool(event.text) for event in events) > 1
    assert shown_text(events) == result.summary and result.summary in text_of(after.body)
    assert (result.tokens_before, result.tokens_after) == (before.tokens, after.tokens)
    assert result.summary_tokens <= 0.1 * result.original_tokens
    assert history(after.body)[-3:] == script.entries[-3:]
    assert "Fix the failing build." in text_of(after.body)
    assert_valid(after.body, dialect)
    assert extends(chat.prepare(script.steps(1).body()).body, after.body)


def test_the_summary_tells_what_was_done_and_what_is_open(chat):
    todo = [{"content": "Fix the parser", "status": "completed"}, {"content": "Update the docs"}]
    script = long_script(30).step("ok", tool="TodoWrite", arguments={"todos": todo})
    script.step("ValueError: bad header\nexit code: 1", arguments={"command": "pytest -q"})
    script.step(
        "done",
        tool="Write",
        arguments={"file_path": "src/parser.py", "content": "pass"},
        text="The root cause is that headers may be folded over two lines.",
    )
    script.step("3 passed\nexit code: 0", arguments={"command": "pytest -q"})
    chat.prepare(script.say("The parser passes its tests now.").user("Go on.").steps(2).body())
    summary = result_of(chat.condense()).summary
    for fact in ("src/parser.py", "ValueError: bad header", "passed later", "Update the docs"):
        assert fact in summary
    assert "folded over two lines" in summary and "passes its tests now" in summary


def test_the_summary_keeps_calls_with_an_effect_and_numbered_tasks(chat):
    script = long_script(30).step("ok", tool="get_booking", arguments={"id": "AB12"})
    script.step("ok", tool="cancel_booking", arguments={"id": "CD34"})
    for number, subject in ((1, "Refund it"), (2, "Send the receipt")):
        script.step(f"Task #{number} created", tool="TaskCreate", arguments={"subject": subject})
    script.step("Updated", tool="TaskUpdate", arguments={"taskId": "1", "status": "completed"})
    script.step("exit code: 1", arguments={"command": "grep -r refund logs"})
    script.say("The booking is cancelled.").user("Thanks.").say("Anything else?").user("Yes.")
    chat.prepare(script.steps(2).body())
    summary = result_of(chat.condense()).summary
    assert "`cancel_booking CD34`" in summary and "`get_booking" not in summary
    assert "[completed] #1 Refund it" in summary and "[pending] #2 Send the receipt" in summary
    assert "The booking is cancelled." in summary and "## Errors" not in summary


def test_what_the_user_said_outlives_five_summaries(chat):
    script = long_script(5).say("Ready.").user("Never commit to main, not even for typos.")
    chat.pin("Use pnpm.")
    for number in range(5):
        chat.prepare(script.steps(10).say("Done.").user(f"Now part {number}.").steps(2).body())
        assert state_of(result_of(chat.condense())) == "applied"
    sent = text_of(chat.prepare(script.body()).body)
    for words in ("Never commit to main, not even for typos.", "Use pnpm.", "Now part 0."):
        assert words in sent


def test_guards_refuse_with_a_reason_and_no_change(ctx, chat):
    def refusal(chat, **options):
        with pytest.raises(CtxdError) as caught:
            list(chat.condense(**options))
        return caught.value.reason

    assert refusal(chat) == "CONVERSATION_NOT_FOUND"
    chat.pin("A rule.")
    assert refusal(chat) == "NO_HISTORY"
    script = Script("anthropic").say("Hi.").user("Hi.").say("Yes?").user("No.")
    chat.prepare(script.body())
    assert refusal(chat) == "TOO_FEW_MESSAGES"
    chatty = chat.prepare(script.say("Ok.").user("Bye.").say("Bye.").user("Wait.").body())
    assert refusal(chat) == "WOULD_NOT_SHRINK"
    assert chat.prepare(script.body()).body == chatty.body
    chat.prepare(script.steps(10).body())
    assert refusal(chat, summariser="https://example.invalid") == "UNKNOWN_SUMMARISER"
    assert refusal(chat, before=999) == "MESSAGE_NOT_FOUND"
    assert refusal(chat, keep_last=0) == "INVALID_NUMBER"
    assert refusal(chat, focus="x" * 2001) == "TEXT_TOO_LONG"
    list(chat.condense())
    assert refusal(chat) == "RECENTLY_CONDENSED"


def test_preview_changes_nothing_and_undo_takes_a_condensation_back(chat):
    script, before = prepared(chat)
    preview = result_of(chat.condense(dry_run=True))
    assert state_of(preview) == "previewed"
    assert chat.prepare(script.body()).body == before.body
    applied = result_of(chat.condense())
    assert (applied.summary, applied.tokens_after) == (preview.summary, preview.tokens_after)
    assert chat.undo().tokens == before.tokens
    assert chat.prepare(script.body()).body == before.body


def test_up_to_a_chosen_message_and_back_to_its_originals(chat):
    script, _ = prepared(chat)
    with pytest.raises(NotFound, match="no such summary"):
        chat.expand_summary()
    first = result_of(chat.condense(before=chat.history().messages[11].id))
    assert history(chat.prepare(script.body()).body)[3:] == script.entries[11:]
    second = result_of(chat.condense(keep_last=10))
    assert (first.messages, second.messages) == (10, 30) and second.reference in second.summary
    originals = [json.loads(each.entry) for each in chat.expand_summary().messages]
    assert originals == script.entries[1:31]
    page = chat.expand_summary(first.reference, offset=8, limit=5)
    assert page.total == 10
    assert [json.loads(each.entry) for each in page.messages] == script.entries[9:11]


def test_a_name_that_is_sent_twice_condenses_once(chat):
    script, _ = prepared(chat)
    first = list(chat.condense(name="once"))
    chat.prepare(script.steps(20).body())
    assert result_of(chat.condense(name="once")) == first[-1].result
    assert shown_text(chat.watch_condensation()) == shown_text(first)
    assert chat.cancel_condensation("once") == first[-1].result


def test_a_focus_brings_forward_what_was_said_about_it(chat):
    script = long_script(2).step("ok", text="The lockfile is written by the installer alone.")
    chat.prepare(script.step("ok", text="Next, the tests.").steps(40).body())
    assert "by the installer" not in result_of(chat.condense(dry_run=True)).summary
    assert "by the installer" in result_of(chat.condense("the lockfile")).summary


@pytest.mark.parametrize(
    ("focus", "said"),
    [
        ("the API", "Each API wants its own token."),
        ("db", "The DB lives on a second disk."),
        ("数据库的迁移", "我们先备份了数据库。"),
        ("关于SQL", "Raw SQL stays out of handlers."),
    ],
)
def test_a_focus_may_be_a_short_word(chat, focus, said):
    script = long_script(2).step("ok", text=said).step("ok", text="The rapid feedback helps.")
    chat.prepare(script.step("ok", text="Next, tests.").steps(40).body())
    summary = result_of(chat.condense(focus)).summary
    assert said in summary and "rapid feedback" not in summary


def test_findings_outlive_code_and_leave_out_what_is_no_news(chat):
    script = long_script(30)
    script.step("ok", text="It reads:\n```\nx = 1\n```\nThe root cause is a counter that wraps.")
    script.step("ok", text="Let's run our script again to see if the issue is fixed:")
    script.step("exit code: 1", arguments={"command": "cd /app && grep -r wraps ."}, text="Next.")
    chat.prepare(script.steps(3).body())
    summary = result_of(chat.condense()).summary
    assert "a counter that wraps" in summary
    assert "script again" not in summary and "## Errors" not in summary


def test_an_offload_is_a_revision_of_its_own_kind(chat):
    chat.prepare(long_script(1).step(prose(900)).steps(1).body())
    chat.offload_message(-3)
    assert list(chat.watch(replay_only=True))[-1].kind == pb.REVISION_KIND_OFFLOAD


def test_odd_text_survives(chat):
    script = long_script().say("Ok.").user("Keep \ud83d and \0 and ``` here.").say("Ok.")
    chat.prepare(script.user("Go.").steps(3).body())
    assert "Keep \ufffd and \0 and ``` here." in shown_text(chat.condense())
    assert "Keep \ufffd and \0 and ``` here." in text_of(chat.prepare(script.body()).body)


def test_stateless(ctx):
    script, counted = long_script(30, "anthropic"), ctx.statistics().condensations
    *_, last = ctx.condense(script.body(), keep_last=6)
    body = json.loads(last.fitted.body)
    assert body["messages"][-6:] == script.entries[-6:]
    assert last.report.tokens_after == last.result.tokens_after == ctx.count(body).tokens
    assert not last.result.reference and "context:" not in last.result.summary
    assert ctx.statistics().condensations == counted + 1
    assert_valid(body, "anthropic")


def test_watching_a_conversation_replays_resumes_and_follows(chat):
    script = long_script()
    turns = [chat.prepare(script.steps(10).body(), budget=7000) for _ in range(2)]
    chat.record_usage(input_tokens=turns[1].tokens + 5)
    first, second, usage = chat.watch(replay_only=True)
    for seen, turn in zip((first, second), turns, strict=True):
        assert (seen.revision, seen.turn.tokens) == (turn.revision, turn.tokens)
        assert (seen.turn.budget, seen.turn.meter) == (7000, turn.report.meter)
        assert seen.turn.cut == bool(turn.report.changes)
    assert any(each.turn.cut for each in (first, second)) and not second.is_newest
    assert usage.is_newest and usage.usage.input_tokens == turns[1].tokens + 5

    live = chat.watch(second.revision)
    assert next(live) == usage
    result = result_of(chat.condense())
    started, ended = next(live), next(live)
    assert started.kind == pb.REVISION_KIND_CONDENSATION_STARTED
    assert started.condensation.name == result.name
    assert ended.condensation.tokens_after == result.tokens_after
    with pytest.raises(CtxdError, match="Watch it from 0"):
        next(chat.watch(99))
    chat.delete()
    with pytest.raises(NotFound):
        next(live)


def test_the_command(daemon, ctx, tmp_path):
    script, output = long_script().step(prose(50), text="Red \x1b[31m text."), tmp_path / "out.json"
    (tmp_path / "in.json").write_text(json.dumps(script.steps(2).body()))
    done = daemon.run("condense", tmp_path / "in.json", "--output", output)
    assert "make target19" in done.stdout and "\x1b" not in done.stdout
    assert "Writing the summary" in done.stderr and "tokens stand for" in done.stderr
    assert len(json.loads(output.read_text())["messages"]) < 10
    lines = daemon.run("condense", tmp_path / "in.json", "-c", "command", "--json").stdout
    assert json.loads(lines.splitlines()[-1])["result"]["state"] == "CONDENSATION_STATE_APPLIED"
    assert ctx.conversation("command").describe().can_undo


@pytest.mark.parametrize("index", [999, -999])
def test_an_index_past_a_stateless_request_is_refused(ctx, index):
    with pytest.raises(NotFound, match="no message at that index"):
        list(ctx.condense(long_script().body(), before=index))
