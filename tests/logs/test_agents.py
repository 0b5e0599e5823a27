"""Each agent's log is read as the conversation that its model was sent."""

import json

import pytest

from tests.agent_logs import CLAUDE, GPT, START, ClaudeCode, Codex, result, text, use


def read(ctx, log):
    reply = ctx.read_log(log.data())
    return json.loads(reply.body), reply


def contents(body):
    return [message["content"] for message in body["messages"]]


def test_a_split_reply_and_its_parallel_results_are_joined(ctx):
    log = ClaudeCode()
    log.write(type="file-history-snapshot", snapshot={})
    log.user("Look.")
    usage = {"input_tokens": 3, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 50}
    log.reply("m1", text("Reading."), usage)
    first = log.reply("m1", use("a"), usage)
    log.user([result("a")])
    log.reply("m1", use("b"), usage, parentUuid=first)
    log.line(type="attachment", attachment={"type": "queued_command", "prompt": "Hurry."})
    log.user([result("b")])
    log.reply("oops", text("API Error: 529"), model="<synthetic>")
    log.now += 600
    log.user("Go on.")
    log.reply("m2", text("Done."), model="claude-opus-4-5")
    body, reply = read(ctx, log)
    assert contents(body) == [
        [text("Look.")],
        [text("Reading."), use("a"), use("b")],
        [result("a"), result("b"), text("Hurry."), text("Go on.")],
        [text("Done.")],
    ]
    one, two = reply.turns
    assert (one.messages, one.model, one.time) == (1, CLAUDE, START + 2)
    assert (one.input_tokens, one.cache_read_tokens, one.cache_write_tokens) == (953, 900, 50)
    assert (two.messages, two.model, two.time) == (3, body["model"], START + 610)
    assert body["model"] == "claude-opus-4-5" and not reply.notes


def test_usage_is_taken_from_the_first_of_a_replys_lines_that_has_any(ctx):
    log = ClaudeCode()
    log.user("Look.")
    log.reply("m1", text("Reading."), {"input_tokens": 0})
    log.reply("m1", use("a"), {"input_tokens": 700})
    (turn,) = read(ctx, log)[1].turns
    assert (turn.input_tokens, turn.time) == (700, START + 1)


def test_only_the_last_branch_is_read_and_no_side_chain(ctx):
    log = ClaudeCode()
    log.user("Start.")
    fork = log.reply("m1", text("Ready."))
    log.user("Wrong way.")
    log.reply("m2", text("Going."))
    log.user("Right way.", parentUuid=fork)
    log.user("Search.", parentUuid=None, isSidechain=True)
    log.lines += log.lines[:2]
    body, reply = read(ctx, log)
    assert contents(body) == [[text("Start.")], [text("Ready.")], [text("Right way.")]]
    assert reply.notes == [
        "Left out lines of sub-agents: 1.",
        "Left out lines of abandoned branches: 2.",
    ]


def test_a_sub_agents_own_file_is_read(ctx):
    log = ClaudeCode()
    log.user("Search.", isSidechain=True)
    log.reply("m1", text("Found."), isSidechain=True)
    assert contents(read(ctx, log)[0]) == [[text("Search.")], [text("Found.")]]


def test_a_summary_stays_only_where_the_file_lacks_what_it_stands_for(ctx):
    log = ClaudeCode()
    log.last = "in-another-file"
    log.compact("Before this file.")
    log.reply("m1", text("One."))
    log.compact("In this file.")
    log.user("More.")
    log.reply("m2", text("Two."), parentUuid="never-written")
    body, reply = read(ctx, log)
    said = ["Before this file.", "One.", "More.", "Two."]
    assert contents(body) == [[text(each)] for each in said]
    assert len(reply.notes) == 1 and "summaries" in reply.notes[0]


def test_a_session_that_is_still_being_written_is_read(ctx):
    log = ClaudeCode()
    log.user("Start.")
    log.reply("m1", text("Réady."))
    data = log.data()
    reply = ctx.read_log(data[:-40])
    assert contents(json.loads(reply.body)) == [[text("Start.")]]
    assert "last line" in reply.notes[0]


@pytest.mark.parametrize("counts_first", [False, True])
def test_codex_gives_items_instructions_times_and_usage(ctx, counts_first):
    log = Codex()
    items = [log.say("developer", "Ask first."), log.say("user", "List.")]
    log.event("user_message", message="List.")
    log.item("ghost_snapshot", ghost_commit={})
    for step, tokens in enumerate((1000, 2000)):
        if counts_first:
            log.count(tokens, tokens - 1000)
        items.append(log.item("reasoning", summary=[], content=None, encrypted_content="abcd"))
        items.append(log.item("function_call", name="shell", call_id=f"c{step}", arguments="{}"))
        log.count(tokens, tokens - 1000)
        items.append(log.item("function_call_output", call_id=f"c{step}", output="a.py"))
        log.count(tokens, tokens - 1000)
    body, reply = read(ctx, log)
    assert body == {"model": GPT, "instructions": "Be brief.", "input": items}
    turns = [(t.messages, t.input_tokens, t.cache_read_tokens) for t in reply.turns]
    assert turns == [(2, 1000, 0), (5, 2000, 1000), (8, 0, 0)]
    assert reply.turns[0].time == START + 4


def test_codex_is_joined_across_a_compaction_and_rolled_back(ctx):
    log = Codex()
    items = [log.say("user", "One."), log.say("assistant", "Did one.")]
    items += [
        log.say("user", "Two."),
        log.item("function_call", name="f", call_id="c", arguments=""),
    ]
    items += [log.item("function_call_output", call_id="c", output="ok")]
    log.say("assistant", "The summary.")
    log.write(type="compacted", payload={"message": "Another model wrote:\nThe summary."})
    log.say("user", "A mistake.")
    log.say("assistant", "Making it.")
    log.say("user", "<environment_context>\n<cwd>/a</cwd>\n</environment_context>")
    log.event("thread_rolled_back", num_turns=1)
    body, reply = read(ctx, log)
    assert body["input"] == items
    assert [note.rpartition(" ")[2] for note in reply.notes] == ["1.", "3."]


def test_codex_keeps_each_summary_that_comes_before_its_first_reply(ctx):
    log = Codex()
    for summary in ("One.", "Two."):
        log.write(type="compacted", payload={"message": summary})
    assert [item["content"] for item in read(ctx, log)[0]["input"]] == ["One.", "Two."]


def test_the_first_layout_of_codex_is_read(ctx):
    item = Codex().say("user", "Hello.")
    lines = [{"id": "s", "instructions": None}, {"record_type": "state"}, item]
    reply = ctx.read_log("\n".join(map(json.dumps, lines)).encode())
    assert json.loads(reply.body) == {"input": [item]}


def test_roo_and_kilo_lose_their_own_fields_and_markers(ctx):
    details = (
        "<environment_details>\nCurrent time in ISO 8601 UTC format: 2026-03-01T09:00:00.000Z\n"
        f"<model>{CLAUDE}</model>\n</environment_details>"
    )
    task = [text("<task>Fix it.</task>"), text(details)]
    stored = [
        {"role": "user", "content": task},
        {"role": "user", "content": "[Sliding window truncation]", "isTruncationMarker": True},
        {"type": "reasoning", "encrypted_content": "abcd", "ts": 1},
        {
            "role": "assistant",
            "content": [{"type": "reasoning", "text": "Hm."}, use("a") | {"call_id": "x"}],
            "condenseParent": "s",
        },
        {"role": "user", "content": [result("a")], "ts": 1000 * (START + 60)},
        {"role": "user", "content": "A summary.", "isSummary": True, "condenseId": "s"},
        {"role": "assistant", "content": "Done.", "metrics": {"tokens": {"prompt": 70}}},
    ]
    reply = ctx.read_log(json.dumps(stored).encode())
    assert json.loads(reply.body) == {
        "model": CLAUDE,
        "messages": [
            {"role": "user", "content": task},
            {"role": "assistant", "content": [use("a")]},
            {"role": "user", "content": [result("a")]},
            {"role": "assistant", "content": "Done."},
        ],
    }
    turns = [(turn.time - START, turn.input_tokens) for turn in reply.turns]
    assert turns == [(0, 0), (60, 70)]
