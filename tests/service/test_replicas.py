"""Daemons that share a database, with no sticky routing."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from ctxd import Client, CtxdError
from ctxd.errors import Unavailable
from ctxd.store import statistics
from ctxd.store.nodes import contents, nodes
from tests.condensing import first_text, prepared, result_of, shown_text, state_of
from tests.daemons import Daemon, postgres_only, refused
from tests.histories import Script, prose
from tests.model_server import SUMMARY, ModelServer


@pytest.fixture(scope="module")
def server():
    running = ModelServer()
    yield running
    running.close()


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, server):
    settings = "[condense]\nlease = 1.5\n" + server.settings("ollama")
    first = Daemon(tmp_path_factory.mktemp("home"), settings)
    shared = {"CTXD_DATABASE_URL": first.database_url}
    second = Daemon(tmp_path_factory.mktemp("home"), settings, shared)
    yield first, second
    second.discard()
    first.discard()


@pytest.fixture
def clients(replicas):
    """By address, so that neither starts a daemon again."""
    with (
        Client(replicas[0].start()["address"]) as one,
        Client(replicas[1].start()["address"]) as two,
    ):
        yield one, two


@pytest.fixture
def chats(clients, request):
    return [client.conversation(request.node.name) for client in clients]


def test_turns_that_alternate_are_those_of_one_daemon(clients, chats):
    alone, script = clients[0].conversation("alone"), Script("anthropic")
    for turn, chat in zip(range(30), itertools.cycle(chats), strict=False):
        if turn == 20:
            del script.entries[-8:]
        body = script.steps(1).body()
        here, there = (each.prepare(body, 4000, 500) for each in (chat, alone))
        assert (here.body, here.tokens, here.revision) == (there.body, there.tokens, there.revision)
        if turn == 10:
            assert chat.pin("Never push.") == alone.pin("Never push.")
    assert here.tokens < here.report.tokens_before


def test_a_deletion_is_seen_through_the_other_cache(chats):
    here, there = chats
    here.prepare(Script("anthropic", "The old task.").body())
    assert there.delete()
    there.prepare(Script("anthropic", "The new task.").body())
    assert b"The new task." in here.history().messages[0].entry
    assert there.delete()
    with refused("CONVERSATION_NOT_FOUND"):
        here.describe()


def test_two_writers_never_interleave(chats):
    chats[0].prepare(Script("anthropic").body())

    def write(number):
        chat, written = chats[number % 2], []
        while len(written) < 8:
            name = f"{number}.{len(written)}"
            added = Script("anthropic", task="").say(name).user(name).entries
            try:
                chat.prepare({"messages": added}, append_since=chat.describe().revision)
                written.append(name)
            except CtxdError as error:
                assert error.reason == "STALE_REVISION"
        return written

    with ThreadPoolExecutor(4) as pool:
        written = list(itertools.chain(*pool.map(write, range(4))))
    for chat in chats:
        texts = [json.loads(each.entry)["content"] for each in chat.history().messages[1:]]
        assert texts[::2] == texts[1::2] and sorted(texts[::2]) == sorted(written)


def test_forks_and_deletions_beside_turns_leave_shared_contents_right(replicas, clients):
    body = Script("openai-chat").steps(5).body()

    def churn(number):
        here, there = clients[number % 2], clients[1 - number % 2]
        for _ in range(8):
            here.conversation(f"churn{number}").prepare(body)
            fork = there.conversation(f"churn{number}").fork(f"fork{number}")
            assert here.conversation(f"churn{number}").delete()
            assert [json.loads(m.entry) for m in fork.history().messages] == body["messages"][1:]
            assert fork.delete()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))
    with replicas[0].database() as database, database.reading() as connection:
        unused = select(func.count()).where(contents.c.id.not_in(select(nodes.c.content)))
        assert connection.scalar(unused) == 0


def test_output_saved_on_one_is_read_on_the_other(chats):
    output = prose(30_000) + "\nerror: the needle\n"
    saved = chats[0].offload(output, tool="bash")
    assert "the needle" in chats[1].call_tool("context_grep", {"id": saved.id, "pattern": "error"})
    assert chats[1].read(saved.id, limit=1000).data == output.encode()[:1000]
    assert chats[1].offload(output, tool="bash").id == saved.id
    chats[1].delete()
    with pytest.raises(CtxdError) as caught:
        chats[0].read(saved.id)
    assert caught.value.code == "NOT_FOUND"


def test_a_summary_begun_on_one_streams_and_applies_on_the_other(chats, server):
    here, there = chats
    script, before = prepared(there)
    reply, events = server.queue(hold_after=1), here.condense(summariser="ollama")
    first_text(events)
    followed = there.watch_condensation()
    assert first_text(followed).text == SUMMARY[0]
    reply.release.set()
    assert shown_text(followed) == "".join(SUMMARY[1:])
    assert state_of(result_of(events)) == "applied"
    after = there.prepare(script.body())
    assert "".join(SUMMARY) in json.dumps(after.body) and after.tokens < before.tokens


@pytest.mark.faults
def test_a_replica_killed_in_mid_summary_leaves_nothing_stuck(replicas, chats, server):
    here, there = chats
    script, before = prepared(there)
    server.queue(hold_after=1)
    events = here.condense(summariser="ollama")
    first_text(events)
    replicas[0].kill()
    with pytest.raises(Unavailable):
        list(events)
    assert there.prepare(script.body()).body == before.body
    assert there.wait_for_condensation().reason == "INTERRUPTED"
    again = result_of(there.condense(summariser="ollama"))
    assert state_of(again) == "applied" and not again.fell_back


def test_ids_are_listed_in_the_order_of_their_bytes(clients):
    ids = ["order B", "order _", "order a", "order z", "order é"]
    for id in ids:
        clients[0].conversation(id).pin("Stay.")
    page = clients[1].conversations(page_size=4, page_token=ids[0])
    assert [each.id for each in page.conversations] == ids[1:]


def test_a_transaction_reads_then_writes_alone_and_a_read_is_one_snapshot(new_daemon):
    daemon = new_daemon()

    def events(connection):
        return statistics.totals(connection, "a").get("cut", statistics.Total()).events

    def add_if_absent(database):
        with database.writing() as connection:
            if not events(connection):
                time.sleep(0.05)
                statistics.record(connection, "a", "cut", 1)

    with daemon.database() as one, daemon.database() as two, ThreadPoolExecutor() as pool:
        with one.reading() as snapshot:
            assert events(snapshot) == 0
            list(pool.map(add_if_absent, [one, two, one, two]))
            assert events(snapshot) == 0
        with two.reading() as connection:
            assert events(connection) == 1


@postgres_only
def test_concurrent_writers_overlap_only_with_each_other(new_daemon):
    def write(concurrent):
        with database.writing(concurrent=concurrent):
            return True

    with new_daemon().database() as database, ThreadPoolExecutor() as pool:
        with database.writing(concurrent=True):
            assert pool.submit(write, True).result(30)
            alone = pool.submit(write, False)
            with pytest.raises(TimeoutError):
                alone.result(0.2)
        assert alone.result()


@postgres_only
def test_replicas_that_start_together_migrate_once(new_replicas):
    together = new_replicas(4)
    clients = [each.client() for each in together]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: clients[n].conversation("c").pin(f"Pin {n}."), range(4)))
    assert len(clients[0].conversation("c").describe().pins) == 4
    with together[0].database() as database, database.reading() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM alembic_version").scalar() == 1
