"""Hosts that drop their own oldest messages, or rewrite the first."""

import json

import pytest
from sqlalchemy import func, select

from ctxd.store.conversations import find
from ctxd.store.nodes import nodes
from tests.histories import DIALECTS, Script


def history_key(body):
    return next(key for key in ("messages", "input", "contents") if key in body)


def chat_of(first, stop):
    messages = [{"role": "user", "content": "Plan my trip."}]
    for turn in range(stop):
        messages += [
            {"role": "assistant", "content": f"Answer {turn}. " + "More detail. " * 30},
            {"role": "user", "content": f"Question {turn}?"},
        ]
    return {"model": "gpt-4o", "messages": messages[2 * first :]}


def stored_nodes(daemon, chat):
    with daemon.database() as database, database.reading() as connection:
        own = nodes.c.conversation == find(connection, "default", chat.id)
        return connection.scalar(select(func.count()).where(own))


def sliding(dialect, window, steps):
    """Bodies that keep the opening and the last steps."""
    script = Script(dialect)
    key = history_key(script.body())
    ends = [len(script.body()[key])]
    for step in range(steps):
        body = script.steps(1).body()
        ends.append(len(body[key]))
        if step >= window - 1:
            yield body | {key: body[key][: ends[0]] + body[key][ends[-1 - window] :]}, body


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dropping_what_is_hidden_changes_nothing(daemon, ctx, chat, dialect):
    other = ctx.conversation(f"{chat.id}-whole")
    for body, whole in sliding(dialect, 70, 85):
        assert chat.prepare(body, budget=8000).body == other.prepare(whole, budget=8000).body
    assert stored_nodes(daemon, chat) == stored_nodes(daemon, other)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_shortened_request_that_fits_comes_back_as_it_came(daemon, chat, dialect):
    for body, whole in sliding(dialect, 12, 24):  # noqa: B007
        assert chat.prepare(body).body == body
    assert stored_nodes(daemon, chat) <= len(whole[history_key(whole)])
    assert chat.fork(f"{chat.id}-loaded").prepare(body).body == body
    assert chat.prepare(whole).body == whole


def test_a_host_may_drop_the_task_too(daemon, ctx, chat):
    tight, breaks, last = ctx.conversation(f"{chat.id}-tight"), 0, []
    for first in range(12):
        body = chat_of(first, first + 80)
        assert chat.prepare(body).body == body
        sent = tight.prepare(body, budget=4000).body["messages"]
        breaks, last = breaks + (sent[: len(last)] != last), sent
    assert breaks <= 2 and stored_nodes(daemon, chat) == len(chat_of(0, 91)["messages"])


def test_a_deleted_message_in_the_middle_stays_deleted(chat):
    body = chat_of(0, 40)
    chat.prepare(body)
    del body["messages"][21:23]
    assert chat.prepare(body).body == body


def test_a_rewritten_task_is_sent_and_the_cut_holds(chat):
    body = Script("gemini").steps(60).body()
    sent = chat.prepare(body, budget=8000, model="gemini-2.5-pro").body["contents"]
    body["contents"][0] = {"role": "user", "parts": [{"text": "Today is Monday. Fix the build."}]}
    resumed = chat.prepare(body, budget=8000, model="gemini-2.5-pro")
    assert not resumed.report.changes and resumed.body["contents"][1:] == sent[1:]
    assert "Monday" in json.dumps(resumed.body["contents"][0])
