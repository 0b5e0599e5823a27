"""What the Python clients do with a host's own objects, and when a connection ends."""

import asyncio
import io
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from graphlib import TopologicalSorter

import anyio
import grimp
import pytest
from filelock import FileLock

from ctxd import AsyncClient, Client
from ctxd.client import transport
from ctxd.client.api import Tls
from tests.daemons import refused, wait_until


def history(steps):
    messages = [{"role": "user", "content": "Fix the parser."}]
    for step in range(steps):
        messages.append({"role": "assistant", "content": f"I read part {step}. " * 60})
        messages.append({"role": "user", "content": "Go on."})
    return {"model": "gpt-4o", "messages": messages}


@pytest.mark.parametrize("budget", [2000, 50_000])
def test_a_history_that_changes_during_or_after_a_turn_leaves_it_alone(daemon, chat, budget):
    async def turns():
        async with AsyncClient(home=daemon.home.path) as ctx:
            for send in (ctx.conversation(chat.id).prepare, ctx.fit):
                body, wanted = history(20), await send(history(20), budget=budget)
                turn = send(body, budget=budget)
                del body["messages"][0]
                fitted = await turn
                body["messages"].append({"role": "assistant", "content": "Done."})
                assert fitted.body == wanted.body

    asyncio.run(turns())


def test_a_workspace_may_be_a_uri(ctx, chat, tmp_path):
    (tmp_path / "app.py").write_text("limit = 10\n")
    chat = ctx.conversation(chat.id, tmp_path.as_uri())
    chat.record_file("app.py", "read")
    (tmp_path / "app.py").write_text("limit = 20\n")
    assert chat.file_states() == {"app.py": "changed"}


def test_a_source_that_fails_in_an_upload_raises_its_own_error(daemon, chat):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > 9 * 2**20:
                raise OSError("The disk failed.")
            return super().read(size)

    async def awaited():
        async with AsyncClient(home=daemon.home.path) as ctx:
            await ctx.conversation(chat.id).offload(Failing(bytes(12 * 2**20)))

    chat.pin("Stay.")
    with pytest.raises(OSError, match="The disk failed"):
        chat.offload(Failing(bytes(12 * 2**20)))
    with pytest.raises(OSError, match="The disk failed"):
        asyncio.run(awaited())
    assert not chat.list_context().items


def test_closing_ends_a_stream_that_another_thread_reads(daemon, chat):
    chat.prepare(history(1))
    with ThreadPoolExecutor() as pool:
        with daemon.client() as ctx:
            revisions = ctx.conversation(chat.id).watch()
            next(revisions)
            rest = pool.submit(list, revisions)
        with refused("CLIENT_CLOSED"):
            rest.result()


def test_closing_ends_an_awaited_stream_and_cancelling_is_still_cancelling(daemon, chat):
    chat.prepare(history(1))

    async def watches():
        async with AsyncClient(home=daemon.home.path) as ctx:
            streams = [ctx.conversation(chat.id).watch() for _ in range(2)]
            for stream in streams:
                await anext(stream)
            closed, cancelled = (asyncio.create_task(drained(stream)) for stream in streams)
            await ctx.status()
            cancelled.cancel()
        with refused("CLIENT_CLOSED"):
            await closed
        with pytest.raises(asyncio.CancelledError):
            await cancelled

    async def drained(stream):
        return [each async for each in stream]

    asyncio.run(watches())


def test_an_anyio_scope_catches_its_own_cancellation_of_a_call(daemon):
    async def calls():
        async with AsyncClient(home=daemon.home.path) as ctx:
            await ctx.status()
            with anyio.move_on_after(0.05) as scope:
                await ctx.count_text(os.urandom(2**21).hex(), "gpt-4o")
            return scope.cancelled_caught

    assert anyio.run(calls)


def test_a_loopback_port_that_has_changed_hands_is_not_dialled(new_daemon, monkeypatch):
    daemon = new_daemon(env={"CTXD_LOOPBACK": "1"})
    monkeypatch.setattr(os, "environ", daemon.env)

    async def calls():
        async with AsyncClient(timeout=20) as awaiting:
            with Client(timeout=20) as blocking:
                first = blocking.status().pid
                assert (await awaiting.status()).pid == first
                host, port = daemon.home.running().address.split(":")
                daemon.kill()
                with socket.create_server((host, int(port))) as successor:
                    assert blocking.status().pid == (await awaiting.status()).pid != first
                    successor.setblocking(False)
                    with pytest.raises(BlockingIOError):
                        successor.accept()

    asyncio.run(calls())


def test_clients_that_look_while_a_daemon_starts_never_find_the_dead_ones_port(new_daemon):
    daemon = new_daemon(env={"CTXD_LOOPBACK": "1"})
    dead = daemon.start()
    host, port = dead["address"].split(":")
    daemon.kill()

    with socket.create_server((host, int(port))), ThreadPoolExecutor() as pool:
        found = [pool.submit(wait_until, daemon.home.running, pause=0) for _ in range(3)]
        started = daemon.start()
        assert {each.result().pid for each in found} == {started["pid"]} != {dead["pid"]}


@pytest.mark.timeout(30)
def test_the_timeout_covers_retries_and_starting_the_daemon(new_daemon, monkeypatch):
    home = new_daemon().home
    monkeypatch.setattr(transport, "_RETRY_DELAYS", (0, 3600))

    async def awaited(**place):
        async with AsyncClient(timeout=0.3, **place) as ctx:
            await ctx.status()

    with FileLock(home.start_lock):
        for reason, place in [
            ("UNREACHABLE", {"address": f"unix:{home.socket_path()}"}),
            ("DEADLINE_EXCEEDED", {"home": home.path}),
        ]:
            with Client(timeout=0.3, **place) as ctx, refused(reason):
                ctx.status()
            with refused(reason):
                asyncio.run(awaited(**place))


def test_a_token_or_a_certificate_that_cannot_be_sent_is_named(daemon, tmp_path):
    address = daemon.start()["address"]
    with Client(address, token="pasted\r\n") as ctx:
        assert ctx.status().version
    with refused("BAD_TOKEN"):
        Client(address, token="“pasted”").status()
    with refused("FILE_UNUSABLE"):
        Client(address, tls=Tls(tmp_path / "missing.pem")).status()


def test_the_call_after_a_stop_or_a_kill_reaches_a_new_daemon(new_daemon, monkeypatch):
    daemon = new_daemon()
    monkeypatch.setattr(os, "environ", daemon.env)

    async def first_revision():
        async with AsyncClient() as ctx:
            os.kill((await ctx.status()).pid, signal.SIGKILL)
            return [each.revision async for each in ctx.conversation("c").watch(replay_only=True)]

    with daemon.client() as ctx:
        stopped = ctx.status().pid
        ctx.stop()
        killed = ctx.status().pid
        assert killed != stopped
        os.kill(killed, signal.SIGKILL)
        assert ctx.conversation("c").offload(bytes(9_000_000)).size == 9_000_000
        ctx.conversation("c").prepare(history(1))
        assert asyncio.run(first_revision())


def test_a_condensation_that_was_just_cancelled_asks_for_no_answer(chat):
    chat.prepare(history(12))
    for _ in range(25):
        next(event for event in chat.condense(summariser="host") if event.HasField("prompt"))
        chat.cancel_condensation()
        assert not any(event.HasField("prompt") for event in chat.watch_condensation())


def test_no_imports_go_in_a_circle_even_for_type_checkers():
    graph = grimp.build_graph("ctxd", exclude_type_checking_imports=False, cache_dir=None)
    modules = graph.find_descendants("ctxd.client")
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("ctxd.client.calls") < order.index("ctxd.client.transport")


def test_a_conversations_handle_prints_its_id_and_workspace(ctx, tmp_path):
    assert repr(ctx.conversation("a")) == "<Conversation 'a'>"
    assert repr(ctx.conversation("a", tmp_path)) == f"<Conversation 'a' in {tmp_path}>"


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda chat: chat.prepare({"messages": []}, "64k"), "this window"),
        (lambda chat: chat.prepare({"messages": []}, budget=0.5), "this budget"),
        (lambda chat: chat.prepare({"messages": []}, exempt_tools=[1]), "this exempt_tools"),
        (lambda chat: chat.pin(3), "this text"),
        (lambda chat: chat.history(limit="all"), "this limit"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(ctx, mistake, named):
    with pytest.raises(TypeError, match=named):
        mistake(ctx.conversation("mistaken"))


def test_an_id_that_is_no_text_is_refused_at_once(ctx):
    with pytest.raises(TypeError, match="id must be a str, not int"):
        ctx.conversation(42)
