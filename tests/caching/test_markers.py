import copy
import json

import pytest

from ctxd.v1.report_pb2 import COLD_CAUSE_REASONING
from tests.caching.claude import (
    CLAUDE,
    HOUR,
    MARKER,
    ROUTES,
    assert_accepted,
    marked,
    markers,
    markers_in,
    places,
    script_for,
)
from tests.histories import assert_valid, history, prose, text_of
from tests.typed_hosts import to_prompt

TOOL = {"name": "bash", "description": "Runs.", "input_schema": {"type": "object"}}


@pytest.mark.parametrize(("dialect", "model"), ROUTES)
def test_markers_change_nothing_else_and_stay_out_of_the_hosts_objects(ctx, chat, dialect, model):
    script = script_for(dialect, model)
    for _ in range(3):
        body = script.steps(1).body()
        before = copy.deepcopy(body)
        fitted = chat.prepare(body, cache=True)
        assert body == before
        assert len(markers(fitted.body)) == fitted.report.cache.markers_placed > 0
        assert ctx.count(fitted.body).tokens == ctx.count(body).tokens == fitted.tokens
        assert_valid(fitted.body, dialect)
        assert_accepted(fitted.body)
    as_bytes = chat.prepare(json.dumps(body).encode(), cache=True, dry_run=True).body
    assert json.loads(as_bytes) == chat.prepare(body, cache=True).body
    assert not markers_in([json.loads(each.entry) for each in chat.history().messages])
    assert chat.prepare(body).body == body


@pytest.mark.parametrize(
    ("route", "expected", "marker"),
    [
        (0, ["system", 0, 4, 6], MARKER),
        (1, ["system", 0, 4, 6], {"type": "default"}),
        (2, [0, 1, 5, 7], MARKER),
        # OpenAI marks the end by itself, and `instructions` takes no marker.
        (3, [0, 1], {"mode": "explicit"}),
        (4, [0], {"mode": "explicit"}),
    ],
)
def test_where_markers_stand(chat, route, expected, marker):
    script = script_for(*ROUTES[route])
    chat.prepare(script.steps(2).body(), cache=True)
    body = chat.prepare(script.steps(1).body(), cache=True).body
    assert markers(body) == [(place, marker) for place in expected]


@pytest.mark.parametrize(
    ("dialect", "model"),
    [
        ("openai-chat", "gpt-4o"),
        ("openai-responses", "gpt-5.4"),
        ("gemini", "gemini-3-pro"),
        ("anthropic", "kimi-k2"),
        ("bedrock-converse", "meta.llama3-70b-instruct-v1:0"),
        ("bedrock-converse", "anthropic.claude-v2"),
    ],
)
def test_a_model_that_takes_no_marker_gets_none(chat, dialect, model):
    body = script_for(dialect, model).steps(2).body()
    assert chat.prepare(body, cache=True, dialect=dialect).body == body


@pytest.mark.parametrize(("dialect", "model"), ROUTES)
def test_a_fitted_body_that_comes_back_gives_the_same_requests(ctx, chat, dialect, model):
    twin, script = ctx.conversation(f"{chat.id}-twin"), script_for(dialect, model)
    if dialect == "openai-responses":
        script.extra["prompt_cache_options"] = {"mode": "explicit"}
    body, cuts = script.body(), 0
    for _ in range(16):
        known = len(script.entries)
        body = body | {script.key: [*body[script.key], *script.steps(1).entries[known:]]}
        fitted = chat.prepare(body, cache=True, budget=6500)
        expected = twin.prepare(script.body(), cache=True, budget=6500)
        body, cuts = fitted.body, cuts + bool(fitted.changes)
        assert markers(body) == markers(expected.body)
        assert fitted.report.cache.read_tokens == expected.report.cache.read_tokens
        assert fitted.report.messages_before == expected.report.messages_before
    assert cuts


def test_markers_do_not_pile_up_without_a_conversation(ctx):
    script = script_for()
    body, ends = script.body(), []
    for _ in range(6):
        body["messages"] += script.steps(1).entries[-2:]
        body = ctx.fit(body, cache=True).body
        ends.append(len(script.entries) - 1)
        assert places(body) == ["system", 0, *ends[-2:]]


def test_its_own_markers_are_known_from_the_store(chat):
    script = script_for().steps(1)
    chat.prepare(script.body(), cache=True)
    body = chat.prepare(script.steps(1).body(), cache=True).body
    body["messages"] += script.steps(1).entries[-2:]
    fitted = chat.fork(f"{chat.id}-loaded").prepare(body, cache=True)
    assert places(fitted.body) == ["system", 0, 4, 6]
    assert fitted.report.cache.read_tokens and not fitted.report.cache.HasField("cold")


def test_the_hosts_markers_come_first(ctx, chat):
    script = script_for().steps(4)
    for index in (0, 2, 4):
        script.entries[index] = marked(script.entries[index])
    assert places(chat.prepare(script.body(), cache=True).body) == [0, 2, 4, 8]
    script.entries[6] = marked(script.entries[6])
    assert chat.prepare(script.steps(1).body(), cache=True).body == script.body()
    assert ctx.fit(script.body(), cache=True).body == script.body()


def test_the_host_may_take_over_a_place_that_ctxd_marked(chat):
    script = script_for().steps(1)
    body = chat.prepare(script.body(), cache=True).body
    assert chat.prepare(body, dry_run=True).body == body
    script.system = [{"type": "text", "text": script.system, "cache_control": HOUR}]
    assert chat.prepare(script.body(), cache=True).body["system"] == script.system


@pytest.mark.parametrize(
    ("route", "error"),
    [
        (0, "messages.0.content.0.text.cache_control: Extra inputs are not permitted"),
        (1, "Malformed input request: #/system/1: extraneous key [cachePoint] is not permitted"),
        (4, "prompt_cache_breakpoint is not supported on this model"),
    ],
)
def test_markers_that_a_server_refuses_are_left_out_from_then_on(chat, route, error):
    refused = chat.prepare(script_for(*ROUTES[route]).steps(1).body(), cache=True)
    assert chat.report_error(error, 400).retry
    again = chat.prepare(refused.body, cache=True)
    assert not markers(again.body) and again.report.spending.turns == 1
    assert not chat.report_error(error, 400).retry


def test_a_marker_for_the_whole_request_takes_a_slot(chat):
    script = script_for()
    script.extra["cache_control"] = HOUR
    for _ in range(3):
        body = chat.prepare(script.steps(1).body(), cache=True).body
    assert markers(body) == [("system", HOUR), (0, HOUR)]


@pytest.mark.parametrize("first", [HOUR, MARKER])
def test_no_marker_outlives_one_before_it(chat, first):
    script = script_for().steps(3)
    script.entries[2] = marked(script.entries[2], first)
    body = chat.prepare(script.body(), cache=True).body
    assert markers(body) == [("system", first), (0, first), (2, first), (6, MARKER)]


@pytest.mark.parametrize("cache", [False, True])
def test_markers_past_the_limit_go_oldest_first(ctx, chat, cache):
    script = script_for().steps(6)
    script.entries[::2] = map(marked, script.entries[::2])
    script.extra["tools"] = [TOOL | {"cache_control": MARKER}]
    for fit in (ctx.fit, chat.prepare):
        fitted = fit(script.body(), cache=cache)
        assert places(fitted.body) == ["tools", 8, 10, 12]
        assert [(r.kind, r.message_index) for r in fitted.repairs] == [
            ("surplus_marker", index) for index in (0, 2, 4, 6)
        ]


def test_too_many_markers_in_the_frame(ctx):
    script = script_for().steps(1)
    script.system = [{"type": "text", "text": word, "cache_control": MARKER} for word in "abcde"]
    script.entries[-1] = marked(script.entries[-1])
    body = ctx.fit(script.body() | {"cache_control": MARKER}).body
    assert ["cache_control" in part for part in body["system"]] == [False] * 3 + [True] * 2
    assert places(body) == ["system", "system", 2]


def test_too_many_cache_points(ctx):
    script = script_for(*ROUTES[1]).steps(5)
    for entry in script.entries[::2]:
        entry["content"].append({"cachePoint": {"type": "default"}})
    assert places(ctx.fit(script.body()).body) == [4, 6, 8, 10]


def test_a_step_longer_than_the_look_back_keeps_a_marker_before_it(chat):
    script = script_for().steps(2)
    script.system = [{"type": "text", "text": each, "cache_control": MARKER} for each in "ab"]
    script.entries[0] = {"role": "user", "content": prose(2000)}
    before = chat.prepare(script.body(), cache=True)
    fitted = chat.prepare(script.step(*["ok"] * 15).body(), cache=True)
    assert places(fitted.body) == ["system", "system", 4, 6]
    assert fitted.report.cache.read_tokens == before.tokens


@pytest.mark.parametrize("route", ROUTES[:3])
def test_a_cut_leaves_the_marked_task_whole(chat, route):
    script = script_for(*route)
    first = chat.prepare(script.body(), cache=True, budget=6000)
    fitted = chat.prepare(script.steps(60, words=100).body(), cache=True, budget=4000)
    task = len(history(first.body)) - 1
    own = history(first.body)[task]["content"]
    assert fitted.report.hidden_messages
    assert history(fitted.body)[task]["content"][: len(own)] == own
    assert fitted.report.cache.read_tokens == first.tokens


def test_a_marker_passes_over_what_will_not_last_or_takes_none(ctx):
    script = script_for().steps(1)
    reminder = {"type": "text", "text": "<system-reminder>Be quick.</system-reminder>"}
    script.entries[-1]["content"].append(reminder)
    body = ctx.fit(script.say("The answer is").body(), cache=True).body
    assert ["cache_control" in part for part in body["messages"][2]["content"]] == [True, False]
    assert body["messages"][3] == script.entries[3]


def test_without_a_system_prompt_the_tools_are_marked(ctx):
    body = script_for().body() | {"tools": [TOOL, TOOL | {"name": "late", "defer_loading": True}]}
    del body["system"]
    tools = ctx.fit(body, cache=True).body["tools"]
    assert tools == [TOOL | {"cache_control": MARKER}, body["tools"][1]]


def test_a_request_of_only_a_system_prompt(ctx):
    assert places(ctx.fit(script_for(*ROUTES[2]).body([]), cache=True).body) == [0]


def test_a_gateway_other_than_openrouter_gets_a_results_marker_on_the_message(ctx):
    last = ctx.fit(script_for("openai-chat", CLAUDE).step("ok").body(), cache=True).body["messages"]
    assert (last[-1]["content"], last[-1]["cache_control"]) == ("ok", MARKER)


def test_bedrocks_bytes_survive_a_marker(ctx):
    script = script_for(*ROUTES[1])
    document = {"document": {"format": "txt", "name": "a", "source": {"bytes": b"Some text."}}}
    script.entries[0]["content"].append(document)
    text, point, last = ctx.fit(script.body(), cache=True).body["messages"][0]["content"]
    assert "text" in text and "cachePoint" in point and last == document


def test_typed_messages_get_markers(chat):
    prompt = to_prompt(script_for().steps(2).body())
    body = chat.prepare(prompt, model=CLAUDE, cache=True).body
    ends = [body.system[-1], *(message.blocks[-1] for message in body.messages)]
    assert [end.HasField("cache_marker") for end in ends] == [True, True, *[False] * 3, True]
    assert "cache_marker" not in text_of(prompt)


def test_the_command_line_and_economy_place_markers(daemon, chat):
    body = script_for().steps(1).body()
    done = daemon.run("fit", "-", "--cache", stdin=json.dumps(body))
    assert places(json.loads(done.stdout)) == ["system", 0, 2] and "input cost $0.0" in done.stderr
    assert places(chat.prepare(body, economy=True).body) == ["system", 0, 2]
    assert chat.prepare(body, economy=True, cache=False).body == body


@pytest.mark.replay
@pytest.mark.parametrize("name", ["cc-js-recorder", "cc-fr-scoring", "pi-refactor-full"])
def test_recorded_conversations_stay_valid_and_warm_between_cuts(chat, shared, judge, name):
    path = shared / f"data/conversations/anthropic/{name}.json"
    body = json.loads(path.read_bytes())
    for report in json.loads(path.with_suffix(".usage.json").read_bytes()):
        sent = body | {"messages": body["messages"][: report["messages"]]}
        fitted = chat.prepare(sent, budget=20_000, cache=True)
        assert_accepted(fitted.body)
        assert not judge.problems(fitted.body, "anthropic")
        assert places(fitted.body)[-1] == len(fitted.body["messages"]) - 1
        cold = fitted.report.cache.cold
        assert fitted.changes or cold.cause in (0, COLD_CAUSE_REASONING)


def test_a_new_turn_that_drops_reasoning_still_reads_all_before_the_last_one(chat):
    script = script_for().steps(12).say("Done.").user("Now the tests.")
    opened = chat.prepare(script.body(), cache=True)
    for number in range(15):
        chat.prepare(script.step(prose(100, number), thought="Hm.").body(), cache=True)
    fitted = chat.prepare(script.say("Done.").user("Thanks.").body(), cache=True)
    assert_accepted(fitted.body)
    assert fitted.report.cache.cold.cause == COLD_CAUSE_REASONING
    assert fitted.report.cache.read_tokens == opened.tokens
    assert places(opened.body)[-1] in places(fitted.body)
