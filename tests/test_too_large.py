"""A message of the user's that is too large for the window, and what a refusal says."""

import json
import re

import pytest

from ctxd import CannotFit
from ctxd.v1 import report_pb2 as pb
from tests.histories import DIALECTS, Script, assert_valid, history, prose, text_of

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)
BEFORE, AFTER = "Never touch the billing tables. Here is the log:", "Why does worker 7 stop?"


def pasted(lines):
    log = [
        f"2027-01-01 12:00:{n % 60:02} INFO worker {n} finished row {n * 7}" for n in range(lines)
    ]
    log[lines // 2] = "2027-01-01 12:00:30 ERROR worker 7 ran out of handles"
    return "\n".join([BEFORE, *log, "", AFTER])


def refusal_of(call, *arguments, **options):
    with pytest.raises(CannotFit) as refusal:
        call(*arguments, **options)
    return refusal.value


@every_dialect
@pytest.mark.parametrize("is_first", [True, False])
def test_the_users_words_stay_around_a_preview_of_the_paste(ctx, chat, dialect, is_first):
    script = Script(dialect, task="" if is_first else "Fix it.")
    if not is_first:
        script.step("the earlier output").say("Send the log.")
    script.user(pasted(2000))
    for fitted in (ctx.fit(script.body(), budget=4000), chat.prepare(script.body(), budget=4000)):
        assert_valid(fitted.body, dialect)
        last = text_of(history(fitted.body)[-1])
        assert last.index(BEFORE) < last.index("ran out of handles") < last.index(AFTER)
        assert is_first or "the earlier output" in text_of(fitted.body)
        (change,) = fitted.report.changes
        assert (change.kind, change.is_users) == (pb.CHANGE_KIND_SHORTENED, True)
    found = chat.call_tool("context_grep", {"id": change.reference, "pattern": "row 4900$"})
    assert "worker 700 " in found and change.reference in last


@every_dialect
def test_it_is_refused_by_name_on_request(chat, dialect):
    script = Script(dialect).steps(1).say("Send the log.").user(prose(9000))
    refusal = refusal_of(chat.prepare, script.body(), budget=2000, shorten_user_text=False)
    index = len(history(script.body())) - 1
    assert refusal.details["message_index"] == str(index)
    assert f"{script.key}[{index}]" in refusal.message and "shorten_user_text" in refusal.message
    assert int(refusal.details["needed"]) > 9000


def test_the_refusal_holds_for_appended_turns_until_it_is_lifted(chat):
    first = chat.prepare(Script("anthropic").body(), budget=2000, shorten_user_text=False)
    more = {"messages": Script("anthropic", task="").say("Send it.").user(pasted(900)).entries}
    refusal_of(chat.prepare, more, append_since=first.revision)
    assert chat.prepare(more, append_since=first.revision, shorten_user_text=True).tokens <= 2000


def test_the_command_shortens_unless_it_is_told_not_to(daemon, tmp_path):
    path = tmp_path / "request.json"
    path.write_text(json.dumps(Script("openai-chat", task=pasted(2000)).body()))
    fit = ("fit", str(path), "--window", "8000")
    assert "1 of the user's messages" in daemon.run(*fit).stderr
    assert "over the budget" in daemon.run(*fit, "--no-shorten-user-text", check=False).stderr


@pytest.mark.parametrize("lines", [600, 3000], ids=["one that fits", "one that does not"])
@pytest.mark.parametrize("is_task", [True, False])
def test_an_old_paste_gives_way(chat, lines, is_task):
    script = Script("anthropic", task="" if is_task else "Fix it.")
    script = (script if is_task else script.say("How?")).user(pasted(lines))
    first = chat.prepare(script.body(), budget=20_000)
    assert (pasted(lines) in text_of(first.body)) == (lines == 600)
    for _ in range(6):
        sent = text_of(chat.prepare(script.steps(10).body(), budget=20_000).body)
    assert BEFORE in sent and AFTER in sent
    assert len(re.findall("INFO worker", sent)) < 20


def test_a_refusal_names_the_costliest_tools(ctx):
    tools = [
        {"name": f"tool{n}", "description": prose(50 * n), "input_schema": {}} for n in range(9)
    ]
    refusal = refusal_of(ctx.fit, Script("anthropic").body() | {"tools": tools}, budget=1000)
    assert re.findall(r"tool\d", refusal.message) == ["tool8", "tool7", "tool6"]
    assert "Offer fewer tools, or raise `budget`." in refusal.message


@pytest.mark.parametrize(
    ("settings", "options", "cause", "cure"),
    [
        ({"size.mode": "fixed", "size.fixed_tokens": 2000}, {}, "size_policy", "size.fixed_tokens"),
        ({"size.mode": "percentage", "size.percentage": 1}, {}, "size_policy", "size.percentage"),
        ({"size.max_tokens": 2000}, {}, "size_policy", "size.max_tokens"),
        ({}, {"window": 40_000, "max_output": 34_000}, "max_output", "lower the maximum output"),
        ({}, {"window": 3000}, "window", "larger window"),
    ],
)
def test_a_refusal_names_what_has_set_the_budget(ctx, settings, options, cause, cure):
    body = Script("openai-chat", model="gpt-4-turbo", system=prose(3000)).body()
    keys = {f'models."gpt-4-turbo".{key}': value for key, value in settings.items()}
    ctx.update_settings(keys)
    try:
        refusal = refusal_of(ctx.fit, body, **options)
    finally:
        ctx.reset_settings('models."gpt-4-turbo"')
    assert refusal.details["limited_by"] == cause and cure in refusal.message
    assert ("larger window" in refusal.message) == (cause == "window")


def test_a_refusal_names_a_learned_limit(chat):
    body = Script("openai-chat", system=prose(9000)).body()
    chat.prepare(body)
    chat.report_error("prompt is too long: 10000 tokens > 8192 maximum", 400)
    refusal = refusal_of(chat.prepare, body)
    assert refusal.details["limited_by"] == "learned_limit" and "reset_learning" in refusal.message
    chat.reset_learning()
    assert chat.prepare(body).body == body
