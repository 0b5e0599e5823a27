"""A conversation that is read from the store goes on as if it had stayed in memory."""

import json
import subprocess
import sys

import pytest
from sqlalchemy import delete, select

from ctxd.store import nodes, plans
from ctxd.store.conversations import find
from ctxd.store.packing import pack
from scripts.make_schema_fixture import CLAUDE, body
from tests.daemons import refused, wait_until

# A later ctxd that takes one more tag for a reminder, and so orders and hashes blocks otherwise.
LATER_READER = """
import ctxd.cli
from msgspec.structs import replace
from ctxd.messages import entries

attributed = entries._attributed

def later(message, *rest):
    message = attributed(message, *rest)
    blocks = [replace(b, ephemeral=b.text.startswith("<weather>")) for b in message.blocks]
    return replace(message, blocks=tuple(sorted(blocks, key=lambda block: block.ephemeral)))

entries._attributed = later
ctxd.cli.main()
"""


def with_weather(steps, marked=False):
    messages = [{"role": "user", "content": "Read the logs."}]
    for step in range(steps):
        texts = (
            f"<weather>Rain {step}</weather>",
            f"Log {step}:\n" + f"line {step} is fine\n" * 200,
        )
        parts = [{"type": "text", "text": text} for text in texts]
        if marked:
            parts[1]["cache_control"] = {"type": "ephemeral"}
        messages += [{"role": "assistant", "content": "Go on."}, {"role": "user", "content": parts}]
    return {"model": CLAUDE, "max_tokens": 100, "messages": messages}


def test_a_change_in_how_messages_are_read_moves_no_id_and_no_stub(new_daemon):
    daemon = new_daemon()
    with daemon.client() as ctx:
        chat = ctx.conversation("task")
        chat.prepare(with_weather(11))
        ids = [message.id for message in chat.history().messages]
        stubbed = chat.offload_message(f"{ids[4]}.1").id
        sent, original = chat.prepare(with_weather(11)).body, chat.read(stubbed).data
    assert stubbed in json.dumps(sent) and original.startswith(b"Log 1")
    daemon.kill()
    later = subprocess.Popen([sys.executable, "-c", LATER_READER, "serve"], env=daemon.env)
    try:
        wait_until(daemon.home.running)
        with daemon.client() as ctx:
            chat = ctx.conversation("task")
            assert chat.prepare(with_weather(11)).body == sent
            assert stubbed in json.dumps(chat.prepare(with_weather(12, marked=True)).body)
            assert [message.id for message in chat.history().messages][:23] == ids
            assert chat.read(stubbed).data == original
    finally:
        later.kill()
        later.wait()


@pytest.mark.parametrize("budget", [4000, 20_000])
def test_turns_are_the_same_whether_or_not_the_conversation_was_loaded(ctx, chat, budget):
    for steps in [*range(40, 100, 7), 30, 110]:
        loaded = chat.fork(f"{chat.id}-{steps}") if steps > 40 else chat
        cold = loaded.prepare(body(steps), budget=budget, dry_run=True)
        warm = chat.prepare(body(steps), budget=budget)
        assert (cold.body, cold.report) == (warm.body, warm.report)
    loaded = chat.fork(f"{chat.id}-last")
    assert loaded.history().messages == chat.history().messages


def test_a_turn_after_loading_reads_no_hidden_message(new_daemon):
    daemon = new_daemon()
    with daemon.client() as ctx:
        sent = ctx.conversation("task").prepare(body(200), budget=6000)
        fork = ctx.conversation("task").fork("fork")
        with daemon.database() as database, database.writing() as connection:
            key = find(connection, "default", "fork")
            connection.execute(delete(nodes.nodes).filter_by(conversation=key, position=200))
        assert fork.prepare(body(200), budget=6000).body == sent.body
        with refused("HISTORY_DAMAGED"):
            fork.history()


def test_plans_are_stored_as_changes_and_each_can_be_undone_to(daemon, ctx, chat):
    sent = []
    for steps in range(20, 200, 4):
        if (fitted := chat.prepare(body(steps), budget=3000)).report.changes:
            sent.append((steps, fitted.report.hidden_messages))
    with daemon.database() as database, database.reading() as connection:
        key = find(connection, "default", chat.id)
        stored = connection.scalars(select(plans.plans.c.data).filter_by(conversation=key)).all()
        ids = [header.id for header in plans.headers(connection, key)]
        whole = [pack(plans.read(connection, key, id)[1].data) for id in ids]
    assert len(sent) > 10 and sum(map(len, stored)) < 0.6 * sum(map(len, whole))
    loaded = chat.fork(f"{chat.id}-loaded")
    for _, hidden in reversed(sent):
        assert loaded.describe().report.hidden_messages == hidden
        loaded.undo()
