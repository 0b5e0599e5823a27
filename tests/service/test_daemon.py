"""The life cycle of the daemon."""

import asyncio
import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse, HealthListRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from ctxd import AsyncClient, Client
from tests.daemons import Daemon, is_alive, refused, wait_until
from tests.histories import Script, prose


def test_twenty_clients_at_once_get_one_daemon(new_daemon):
    daemon = new_daemon()
    with ThreadPoolExecutor(20) as pool:
        endpoints = list(pool.map(lambda _: daemon.start(), range(20)))
    assert {endpoint["pid"] for endpoint in endpoints} == {daemon.home.running().pid}
    assert len(daemon.home.log.read_text().splitlines()) == 1


def test_a_second_daemon_leaves_the_first_alone(daemon, ctx):
    pid = ctx.status().pid
    second = daemon.run("serve", check=False)
    assert second.returncode == 1 and "already running" in second.stderr
    assert daemon.start()["pid"] == pid


def test_a_stale_socket_heals_and_stop_cleans_up(new_daemon):
    daemon = new_daemon()
    with daemon.client() as ctx:
        first = ctx.status().pid
        daemon.kill()
        assert daemon.home.socket_path().exists()
        assert daemon.run("status", check=False).returncode == 1
        second = ctx.status().pid
    assert second != first
    assert json.loads(daemon.run("status", "--json").stdout)["pid"] == second
    assert "has stopped" in daemon.run("stop").stdout
    assert not daemon.home.running()
    assert "not running" in daemon.run("stop").stdout


def test_an_idle_daemon_exits_and_both_clients_bring_it_back(new_daemon, monkeypatch):
    daemon = new_daemon(env={"CTXD_IDLE_TIMEOUT": "0.5"})
    monkeypatch.setattr(os, "environ", daemon.env)
    blocking, awaiting = Client(), AsyncClient()

    def idle_out():
        if endpoint := daemon.home.running():
            wait_until(lambda: not is_alive(endpoint.pid))

    async def calls():
        assert (await awaiting.count_text("hello", "gpt-4o")).tokens == 1
        pin = blocking.conversation("c").pin("Never push.")
        idle_out()
        assert blocking.count_text("hello", "gpt-4o").tokens == 1
        idle_out()
        assert (await awaiting.conversation("c").describe()).pins[0].id == pin
        await awaiting.close()

    asyncio.run(calls())
    blocking.close()


def test_sigterm_lets_a_call_finish_and_ends_watches(new_daemon):
    daemon = new_daemon()
    endpoint = daemon.start()
    # A call reads the settings, so a pipe in their place holds it until the test lets go.
    os.mkfifo(daemon.home.settings)
    with (
        Client(endpoint["address"]) as ctx,
        grpc.insecure_channel(endpoint["address"]) as channel,
        ThreadPoolExecutor() as pool,
    ):
        watch = HealthStub(channel).Watch(HealthCheckRequest(service="ctxd.v1.TokenService"))
        assert next(watch).status == HealthCheckResponse.SERVING
        counting = pool.submit(ctx.count_text, "hello", "gpt-4o")
        with daemon.home.settings.open("w"):
            daemon.home.settings.unlink()
            os.kill(endpoint["pid"], signal.SIGTERM)
            assert [each.status for each in watch] == [HealthCheckResponse.NOT_SERVING]
            assert not daemon.home.running() and not counting.done()
        assert counting.result().tokens == 1
    wait_until(lambda: not is_alive(endpoint["pid"]))
    assert "ctxd has stopped" in daemon.home.log.read_text()


def test_health_and_reflection_cover_every_service(daemon, ctx):
    services = ctx.status().services
    assert {daemon.health(name) for name in ("", *services)} == {"SERVING"}
    with pytest.raises(grpc.RpcError) as caught:
        daemon.health("nothing")
    assert caught.value.code() is grpc.StatusCode.NOT_FOUND
    with grpc.insecure_channel(daemon.home.running().address) as channel:
        assert set(HealthStub(channel).List(HealthListRequest()).statuses) == {"", *services}
        reflected = ProtoReflectionDescriptorDatabase(channel)
        assert {*services, "grpc.health.v1.Health"} <= set(reflected.get_services())
        assert reflected.FindFileContainingSymbol("ctxd.v1.TokenService").service[0].method


def test_a_burst_of_calls_is_not_dropped_before_admission(daemon):
    endpoint = daemon.start()

    async def burst():
        async with grpc.aio.insecure_channel(endpoint["address"]) as channel:
            status = channel.unary_unary("/ctxd.v1.DaemonService/GetStatus")
            await status(b"")
            os.kill(endpoint["pid"], signal.SIGSTOP)
            try:
                calls = [status(b"") for _ in range(2500)]
                await asyncio.sleep(0.1)
            finally:
                os.kill(endpoint["pid"], signal.SIGCONT)
            return await asyncio.gather(*calls)

    assert all(asyncio.run(burst()))


def test_variables_for_a_remote_daemon_do_not_apply_to_the_local_one(daemon, ctx, monkeypatch):
    monkeypatch.setitem(daemon.env, "CTXD_TLS_CA", "remote.pem")
    assert f"pid {ctx.status().pid}" in daemon.run("status").stdout


def test_state_is_private_even_in_an_open_folder(new_daemon):
    daemon = new_daemon()
    for folder in (daemon.home.path, daemon.home.run):
        folder.chmod(0o755)
    with daemon.client() as ctx:
        ctx.conversation("c").pin("Never push.")
        ctx.update_settings({"size.percentage": 25})
    daemon.token("acme")
    paths = list(daemon.home.path.rglob("*"))
    assert daemon.home.socket_path() in paths
    assert [path.name for path in paths if path.stat().st_mode & 0o077] == []


def test_a_linked_socket_folder_is_refused(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "run").symlink_to(tmp_path / "elsewhere")
    with Client(home=tmp_path) as ctx, refused("HOME_UNUSABLE"):
        ctx.status()


@pytest.mark.parametrize("name", ["long" * 40, "é 100%41?#", "a b"], ids=["long", "odd", "space"])
def test_any_home_path_works(tmp_path_factory, name):
    daemon = Daemon(tmp_path_factory.mktemp("h") / name)
    if len(name) > 100:
        daemon.env["TMPDIR"] = str(daemon.home.path)
    try:
        with daemon.client() as ctx:
            assert ctx.conversation("c").pin("Never push.")
        path = Path(daemon.home.running().address.removeprefix("unix:"))
        assert path.is_socket() and not path.parent.stat().st_mode & 0o077
    finally:
        daemon.kill(signal.SIGTERM)
        daemon.discard()


def test_loopback_mode_needs_its_token_and_outlives_a_crash(new_daemon):
    daemon = new_daemon(env={"CTXD_LOOPBACK": "1"})
    endpoint = daemon.start()
    host, port = endpoint["address"].split(":")
    assert host == "127.0.0.1"
    for token in (None, "wrong"):
        with Client(endpoint["address"], token=token) as stranger, refused("BAD_TOKEN"):
            stranger.status()
    with daemon.client() as ctx:
        assert ctx.status().pid == endpoint["pid"], "its callers are local"
    daemon.kill()
    with socket.create_server((host, int(port))):
        assert not daemon.home.running()
        assert daemon.start()["token"] != endpoint["token"]


def test_a_30_mb_count_does_not_stall_others(daemon, ctx):
    text = prose(100_000, seed=30) * 53
    assert len(text) > 30_000_000
    ctx.count_text("warm", "gpt-4o")
    with daemon.client() as other, ThreadPoolExecutor() as pool:
        counting, answered = pool.submit(other.count_text, text, "gpt-4o"), [time.monotonic()]
        while not counting.done():
            ctx.count_text("hello", "gpt-4o")
            answered.append(time.monotonic())
    assert counting.result().tokens > 5_000_000
    # A stalled call would wait for most of the count, however fast the machine is.
    longest = max(later - earlier for earlier, later in pairwise(answered))
    assert longest < (answered[-1] - answered[0]) / 2


def test_counting_loads_no_database_and_no_telemetry(new_daemon):
    daemon = new_daemon(env={"PYTHONPROFILEIMPORTTIME": "1"})
    with daemon.client() as ctx:
        ctx.count(Script("anthropic").body())
    imported = daemon.home.log.read_text()
    assert "ctxd.rpc.router" in imported
    assert "sqlalchemy" not in imported and "opentelemetry" not in imported


def test_a_daemon_that_cannot_start_says_why(new_daemon):
    daemon = new_daemon(env={"CTXD_LISTEN": "127.0.0.1:0"})
    done = daemon.run("ensure", check=False)
    assert done.returncode == 1 and "ctxd access-tokens add" in done.stderr
    assert len(done.stderr.splitlines()) == 1
