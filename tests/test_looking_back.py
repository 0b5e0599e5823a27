"""Tracing a phrase, past turns, marks, redo, and labels that agree with what was sent."""

import json
import shutil
import sqlite3
import uuid
from contextlib import closing

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ctxd import CannotFit
from ctxd.caller import Caller
from ctxd.v1 import condense_pb2, report_pb2
from ctxd.v1 import conversation_pb2 as labels
from ctxd.v1 import trace_pb2 as pb
from ctxd.v1.message_pb2 import ORIGIN_USER
from tests.daemons import POSTGRES, ROOT, refused
from tests.histories import BEDROCK, DIALECTS, Script, prose, text_of
from tests.test_properties import act, action

CLAUDE = "claude-sonnet-4-5"
WHOLE = (labels.STANDING_KEPT, labels.STANDING_PINNED)
UNSENT = (labels.STANDING_HIDDEN, labels.STANDING_DROPPED)


def play(chat, script, turns, **options):
    return [chat.prepare(script.steps(1).body(), budget=3000, **options) for _ in range(turns)]


def request_of(chat, fitted):
    turn = chat.turn(revision=fitted.revision)
    return turn.fidelity, json.loads(turn.request) if turn.request else None


def strings_in(value):
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return [text for each in inner for text in strings_in(each)]
    return [value] if isinstance(value, str) else []


def assert_labels_agree(chat, body):
    """Every text here has a mark of its own, so it is in the body or it is not."""
    sent = "\n".join(strings_in(body))
    for message in chat.history().messages:
        blocks = [b for b in message.blocks if b.text and b.kind != labels.BLOCK_KIND_TOOL_CALL]
        is_sent = [block.text in sent for block in blocks]
        if message.standing in WHOLE or message.quoted:
            assert all(is_sent) and (message.standing not in WHOLE or not changes_in(message))
        if message.standing in UNSENT:
            assert not message.tokens_in_window
        if (
            message.standing == labels.STANDING_HIDDEN
            and blocks
            and blocks[0].origin == ORIGIN_USER
        ):
            assert message.quoted == all(is_sent)


def changes_in(message):
    return [block.change for block in message.blocks if block.change]


def marked(script, number):
    """Makes the newest reasoning differ from all others."""
    text = json.dumps(script.entries).replace('"Hm."', f'"Thought {number}."')
    script.entries[:] = json.loads(text)


@pytest.mark.parametrize("dialect", [*DIALECTS, BEDROCK])
@settings(max_examples=3, phases=[Phase.generate])
@given(
    actions=st.lists(action, min_size=8, max_size=16),
    budget=st.sampled_from([900, 3000, 9000]),
    model=st.sampled_from(["gpt-4o", CLAUDE, "devstral-small"]),
)
def test_labels_hits_and_past_turns_agree_with_what_was_sent(ctx, dialect, actions, budget, model):
    chat, script, turns = ctx.conversation(uuid.uuid4().hex), Script(dialect, model=model), []
    for number, details in enumerate(actions):
        act(script, chat, number, *details)
        marked(script, number)
        script.system = f"Be brief, {number // 3}."
        try:
            fitted = chat.prepare(script.body(), budget=budget, dialect=dialect, cache=True)
        except CannotFit:
            continue
        turns.append(fitted)
        assert_labels_agree(chat, fitted.body)
        for phrase in ("Request ", "Thought "):
            found, sent = chat.trace(phrase), text_of(fitted.body)
            assert found.seen == (phrase.strip().lower() in sent.lower())
            for hit in found.hits:
                assert hit.sight == pb.SIGHT_GONE or hit.text + hit.after[:3] in sent
    for fitted in turns:
        assert request_of(chat, fitted) == (pb.FIDELITY_EXACT, fitted.body)


def test_a_message_without_its_reasoning_is_not_called_kept(chat):
    script = Script("anthropic", model=CLAUDE).step("ok", thought="Secretly, teal.", text="Look.")
    chat.prepare(script.body())
    script.model = "gemini-2.5-pro"
    assert "teal" not in text_of(chat.prepare(script.body(), dialect="anthropic").body)
    message = chat.history().messages[1]
    assert message.standing == labels.STANDING_ALTERED
    assert changes_in(message) == [report_pb2.CHANGE_KIND_REASONING_REMOVED]
    (hit,) = chat.trace("teal").hits
    assert (hit.sight, hit.left.turn_number) == (pb.SIGHT_GONE, 2)
    (sent,) = chat.message(message.key).sent
    assert sent.blocks[0].text == "Look."


def test_a_message_that_a_repair_drops_is_not_called_kept(chat):
    script = Script("anthropic", model=CLAUDE).say("Yes.").user("Go on.").user("")
    assert len(chat.prepare(script.body()).body["messages"]) == 3
    assert chat.history().messages[3].standing == labels.STANDING_DROPPED


def test_a_phrase_is_traced_to_the_turn_at_which_it_left(chat):
    script = Script("openai-chat").step(f"{prose(150)} the Port is\n4711 {prose(150, 1)}")
    script.say("Done.").user("Never use tabs, please.").say("Ok.").user("Go on.")
    turns = play(chat, script, 60)
    first_without = next(n for n, each in enumerate(turns, 1) if "4711" not in text_of(each.body))
    found = chat.trace("port IS 4711")
    (hit,) = found.hits
    assert not found.seen and hit.sight == pb.SIGHT_GONE and hit.change
    assert (hit.message.index, hit.left.turn_number) == (3, first_without)
    assert chat.read_block(hit.message.key, hit.block, start=hit.start, limit=12).text == hit.text
    said, quoted = chat.trace("never use tabs").hits
    assert said.sight == pb.SIGHT_QUOTED and said.message.quoted
    assert (quoted.sight, quoted.message.standing) == (pb.SIGHT_IN_PLACE, labels.STANDING_RECORD)
    assert chat.trace("be brief").hits[0].message.key == "system"
    with refused("INVALID_PHRASE"):
        chat.trace(" \n")


def test_a_phrase_in_a_preview_leaves_with_the_preview(chat):
    lines = [prose(10, n) for n in range(900)]
    script = Script("anthropic").step("\n".join(["The gateway has port 4711.", *lines]))
    turns = play(chat, script, 24)
    omitted = next(line for line in lines[450:] if line not in text_of(turns[0].body))
    first_without = next(n for n, each in enumerate(turns, 1) if "4711" not in text_of(each.body))
    (shown,), (never_shown,) = chat.trace("port 4711").hits, chat.trace(omitted).hits
    assert shown.left.turn_number == first_without > never_shown.left.turn_number == 1
    assert never_shown.change == report_pb2.CHANGE_KIND_OFFLOADED != shown.change


def test_a_recalled_line_is_seen_and_the_same_phrase_elsewhere_is_not(chat):
    script = Script("anthropic").step(f"{prose(100)}\nThe zebra gateway has port 4711.\n")
    script.steps(1).step(f"{prose(100, 1)}\nNo dashboard has port 4711, as it happens.\n")
    play(chat, script, 30)
    chat.pin("Leave port 4711 open.")
    chat.prepare(script.say("Done.").user("What about the zebra gateway?").body(), budget=3000)
    sights = [hit.sight for hit in chat.trace("port 4711").hits if hit.message.index >= 0]
    assert sights == [pb.SIGHT_RECALLED, pb.SIGHT_GONE]


def test_a_line_that_was_recalled_left_when_the_recall_was_dropped(chat):
    script = Script("anthropic").step(f"{prose(100)}\nThe zebra gateway has port 4711.\n")
    turns = play(chat, script, 30)
    asked = script.say("Done.").user("What about the zebra gateway?")
    turns += [chat.prepare(asked.body(), budget=3000), *play(chat, script, 20)]
    seen_at = [n for n, each in enumerate(turns, 1) if "4711" in text_of(each.body)]
    assert 30 not in seen_at and 31 in seen_at
    (hit,) = chat.trace("port 4711").hits
    assert (hit.sight, hit.left.turn_number) == (pb.SIGHT_GONE, seen_at[-1] + 1)
    assert hit.change == report_pb2.CHANGE_KIND_RECALL_DROPPED


def test_saved_output_is_searched_too_and_dated(daemon, chat):
    script = Script("anthropic")
    chat.offload("filler\n" * 5000)
    play(chat, script, 2)
    saved = chat.offload("filler\n" * 5000 + "a (needle)\n" + "filler\n" * 5000, tool="bash")
    play(chat, script, 1)
    found = chat.trace("A (needle)")
    assert [(line.id, line.line) for line in found.saved] == [(saved.id, 5001)]
    assert found.saved_outputs == [
        pb.SavedOutput(id=saved.id, description="Full bash output", after_turn=2)
    ]
    shown = daemon.run("inspect", chat.id, "--trace", "a (needle)").stdout
    assert f"Full bash output ({saved.id}), line 5,001: saved after turn 2" in shown


def test_a_message_that_is_pinned_after_its_cut_is_said_to_return(chat):
    def standings(**options):
        messages = chat.history(**options).messages
        return [messages[index].standing for index in places]

    script = Script("anthropic")
    last = play(chat, script, 60)[-1]
    before = [labels.STANDING_HIDDEN, labels.STANDING_STUBBED]
    listed = [message.standing for message in chat.history().messages]
    places = [listed.index(standing) for standing in before]
    for index in places:
        chat.pin(message=index)
    assert standings() == [labels.STANDING_RETURNING] * 2
    assert standings(turn=last.revision) == before
    fitted = chat.prepare(script.body(), budget=3000)
    assert standings() == [labels.STANDING_PINNED] * 2
    assert_labels_agree(chat, fitted.body)


def test_a_past_turn_has_its_frame_changes_and_cost_after_a_restart(new_daemon):
    daemon, script, turns = new_daemon(), Script("anthropic", model=CLAUDE), []
    with daemon.client() as ctx:
        chat = ctx.conversation("task")
        for number in range(64):
            script.system = f"{prose(1100)} It is {number} o'clock."
            turns.append(chat.prepare(script.steps(1, 60).body(), budget=4000, cache=True))
        chat.record_usage(input_tokens=turns[-1].tokens + 7)
        revision = chat.describe().revision
    daemon.run("stop")
    with daemon.client() as ctx:
        for chat in (ctx.conversation("task"), ctx.conversation("task").fork("copy")):
            for fitted in (turns[0], *turns[59:]):
                assert request_of(chat, fitted) == (pb.FIDELITY_EXACT, fitted.body)
        chat = ctx.conversation("task")
        number, cut = next((n, each) for n, each in enumerate(turns, 1) if each.report.changes)
        turn = chat.turn(number)
        assert (turn.messages_added, turn.frame_changes) == (2, ["system prompt"])
        assert turn.report.changes == cut.report.changes and turn.report.cost == cut.report.cost
        assert chat.turn(2).report.cache.cold.cause == report_pb2.COLD_CAUSE_SYSTEM
        assert chat.turn().input_tokens == turns[-1].tokens + 7
        assert chat.history(turn=turns[1].revision).total == 5
        assert chat.describe().revision == revision
        with refused("TURN_NOT_FOUND"):
            chat.turn(65)


def test_a_hosts_markers_come_back_and_its_reminder_is_owned_up_to(chat):
    def body(*last):
        return script.body([*script.entries, {"role": "user", "content": list(last)}])

    script = Script("anthropic", model=CLAUDE).say("Yes?")
    text = {"type": "text", "text": "Go on."}
    marked = chat.prepare(body(text | {"cache_control": {"type": "ephemeral"}}))
    reminded = chat.prepare(
        body(text, {"type": "text", "text": "Now", "ctxd": {"ephemeral": True}})
    )
    chat.prepare(body(text))
    assert request_of(chat, marked) == (pb.FIDELITY_EXACT, marked.body)
    assert request_of(chat, reminded)[0] in (pb.FIDELITY_RESPELLED, pb.FIDELITY_LOST)


def test_an_unpinned_or_erased_text_is_not_shown_in_a_past_turn(ctx, chat):
    script, secret = Script("anthropic"), f"key-{uuid.uuid4().hex}"
    chat.pin("The door code is 9051.")
    script.system = f"Use {secret}."
    first = chat.prepare(script.body())
    chat.unpin("The door code is 9051.")
    script.system = "Be brief."
    chat.prepare(script.steps(1).body())
    fidelity, body = request_of(chat, first)
    assert fidelity == pb.FIDELITY_UNPINNED and "9051" not in text_of(body)
    assert secret in body["system"]
    assert list(ctx.erase_text(secret).conversation_ids) == [chat.id]
    assert request_of(chat, first) == (pb.FIDELITY_ERASED, None)
    assert chat.turn(1).report.tokens_after == first.tokens
    with refused("TURN_NOT_KEPT"):
        chat.history(turn=first.revision)
    assert not ctx.erase_text(secret).conversation_ids
    later = chat.prepare(script.steps(1).body())
    assert request_of(chat, later) == (pb.FIDELITY_EXACT, later.body)


@pytest.mark.skipif(bool(POSTGRES), reason="the stored database is SQLite's")
def test_turns_of_the_first_release_say_what_they_lack(new_daemon):
    daemon = new_daemon()
    daemon.home.database.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "tests/data/schema_0001.db", daemon.home.database)
    with closing(sqlite3.connect(daemon.home.database)) as database, database:
        database.execute("UPDATE conversations SET tenant = ?", [Caller().tenant])
    with daemon.client() as ctx:
        chat = ctx.conversation("task")
        numbers = range(1, sum(each.HasField("turn") for each in chat.watch(replay_only=True)) + 1)
        turns = [chat.turn(number) for number in numbers]
        assert turns and chat.marks().undo.revision
        assert {turn.fidelity for turn in turns} == {pb.FIDELITY_NO_FRAME}
        assert chat.history(turn=turns[0].revision, window=True).messages
        with refused("TURN_NOT_KEPT"):
            chat.message("system", turn=turns[0].revision)
        for turn in turns:
            assert turn.caveat and turn.report.tokens_after
            assert not (turn.request or turn.system or turn.report.HasField("cost"))


@pytest.mark.skipif(bool(POSTGRES), reason="it reads the SQLite file")
def test_only_a_changed_frame_is_stored_again(daemon, chat):
    def stored():
        with closing(sqlite3.connect(daemon.home.database)) as database:
            return database.execute("SELECT count(*) FROM frames").fetchone()[0]

    script = Script("anthropic")
    play(chat, script, 1)
    before = stored()
    play(chat, script, 12)
    assert stored() == before
    script.system = "Be kind."
    play(chat, script, 2)
    assert stored() == before + 1


def test_a_refusal_is_marked_and_changes_nothing_for_the_host(chat):
    script = Script("anthropic").say("Yes?")
    first = chat.prepare(script.user("Go.").body(), budget=500)
    more = Script("anthropic", task="").say("Ok.").user(prose(2000))
    for dry_run in (True, False, False):
        with pytest.raises(CannotFit) as refusal:
            chat.prepare(
                more.body(), append_since=first.revision, shorten_user_text=False, dry_run=dry_run
            )
        assert len(chat.marks().refusals) == (not dry_run)
    (mark,) = chat.marks().refusals
    assert (mark.after_revision, mark.message) == (first.revision, refusal.value.message)
    assert chat.describe().revision == first.revision
    retried = chat.prepare(more.body(), append_since=first.revision, budget=9000)
    assert retried.revision == first.revision + 1


def test_a_refused_first_turn_is_marked(daemon, chat):
    body = Script("anthropic", system=prose(2000)).body()
    with pytest.raises(CannotFit) as refusal:
        chat.prepare(body, budget=500)
    assert [each.message for each in chat.marks().refusals] == [refusal.value.message]
    assert refusal.value.message in daemon.run("inspect", chat.id, "--turns").stdout
    assert chat.prepare(body).body == body and chat.turn().number == 1


def test_undo_says_what_it_undoes_and_redo_takes_it_back(chat):
    script = Script("anthropic")
    turns = play(chat, script, 30)
    *_, earlier, last = (each.revision for each in chat.watch(replay_only=True) if each.turn.cut)
    undo = chat.marks().undo
    assert (undo.revision, undo.kind) == (last, condense_pb2.REVISION_KIND_TURN)
    with refused("NOTHING_TO_REDO"):
        chat.redo()
    once = chat.undo(last)
    with refused("OTHER_CUT"):
        chat.undo(last)
    chat.undo(earlier)
    assert (chat.marks().undone, chat.marks().redo.revision) == ([earlier, last], earlier)
    assert chat.redo().tokens == once.tokens
    assert chat.redo(last).tokens == turns[-1].tokens
    marks = chat.marks()
    assert (marks.undone, marks.undo.revision, marks.HasField("redo")) == ([], last, False)
    assert chat.prepare(script.body(), budget=3000).body == turns[-1].body
    chat.undo()
    play(chat, script, 1)
    with refused("NOTHING_TO_REDO"):
        chat.redo()


def test_the_command_traces_lists_and_prints(daemon, chat):
    script = Script("anthropic").step(f"{prose(150)} \x1b[2Jport 4711 {prose(150)}")
    turns = play(chat, script, 14)
    traced = daemon.run("inspect", chat.id, "--trace", "port 4711").stdout
    assert "#2 tool: not seen; left at turn " in traced and "\x1b" not in traced
    assert (
        json.loads(daemon.run("inspect", chat.id, "--turn", 3, "--request").stdout) == turns[2].body
    )
    assert "2 messages added" in daemon.run("inspect", chat.id, "--turn", -1).stdout
    assert "The first turn is 1" in daemon.run("inspect", chat.id, "--turn", 0, check=False).stderr
    chat.undo()
    listed = daemon.run("inspect", chat.id, "--turns").stdout
    assert "(undone)" in listed and "Redo is for the cut at turn " in listed


def test_turns_come_back_across_a_switch_of_dialect_and_a_chain(chat):
    turns = [chat.prepare(Script("anthropic", model=CLAUDE).steps(2).body())]
    turns.append(chat.prepare(Script("openai-responses").body()))
    for number in range(2):
        chat.record_usage(input_tokens=turns[-1].tokens)
        held = {"model": "gpt-4o", "previous_response_id": f"resp_{number}"}
        turns.append(chat.prepare(held | {"input": [{"role": "user", "content": f"On {number}."}]}))
    for fitted in turns:
        assert request_of(chat, fitted) == (pb.FIDELITY_EXACT, fitted.body)
