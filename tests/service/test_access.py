"""Tokens, TLS, tenants and their caps."""

import hashlib
import json
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from sqlalchemy import select

from ctxd import Client, CtxdError
from ctxd.access import TokenFile
from ctxd.client import transport
from ctxd.client.admin import Admin
from ctxd.client.api import Tls
from ctxd.contract import method_path
from ctxd.daemon.listener import Listener
from ctxd.rpc.admission import STORING
from ctxd.rpc.router import service_descriptors
from ctxd.store import base_urls, tips
from ctxd.store.conversations import find
from ctxd.store.schema import whole_schema
from scripts.make_schema_fixture import fill, read_back, use_allowance
from tests.daemons import refused, wait_until
from tests.histories import Script

METHODS = [method for service in service_descriptors() for method in service.methods]


def test_every_call_on_tcp_needs_a_token_but_health(service):
    with grpc.insecure_channel(service.listen_address()) as channel:
        for method in METHODS:
            for header in ((), (("authorization", "Bearer wrong"),)):
                with pytest.raises(grpc.RpcError) as caught:
                    channel.unary_unary(method_path(method))(b"", metadata=header, timeout=30)
                assert caught.value.code() is grpc.StatusCode.UNAUTHENTICATED, method.name
        with pytest.raises(grpc.RpcError) as caught:
            ProtoReflectionDescriptorDatabase(channel).get_services()
        assert caught.value.code() is grpc.StatusCode.UNAUTHENTICATED
        assert HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING


def test_tokens_rotate_with_no_restart(service):
    address = service.listen_address()
    old = service.run("access-tokens", "add", "rotating", "--note", "the old\none").stdout.strip()
    new = service.token("rotating")
    assert old not in service.home.tokens.read_text()
    with Client(address, token=old) as before, Client(address, token=new) as after:
        pin = before.conversation("c").pin("Never push.")
        watch = before.watch_rules()
        next(watch)
        listed = service.run("access-tokens", "list").stdout.splitlines()
        tokens = json.loads(service.run("access-tokens", "list", "--json").stdout)["tokens"]
        assert [each["id"] for each in tokens] == [line.split()[0] for line in listed]
        service.run(
            "access-tokens", "revoke", next(x for x in listed if "the old one" in x).split()[0]
        )
        with refused("BAD_TOKEN"):
            before.status()
        assert after.conversation("c").describe().pins[0].id == pin
        after.send_rules({"a.md": "Be brief."})
        with refused("BAD_TOKEN"):
            next(watch)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_file_as_people_save_it(tmp_path, encoding):
    good, empty = (hashlib.sha256(token).hexdigest() for token in (b"good", b""))
    lines = [f"{good.upper()}\tacme  # ours", "", "# note", "pasted acme", f"{empty} acme"]
    tokens = TokenFile(tmp_path / "tokens")
    tokens.path.write_bytes("\r\n".join(lines).encode(encoding))
    caller = tokens.authenticate("bearer good")
    assert (caller.tenant, caller.local) == ("acme", False)
    assert tokens.bad_lines() == [4, 5]
    for header in ("", "good", "Bearer pasted", f"Bearer {good}"):
        with refused("BAD_TOKEN"):
            tokens.authenticate(header)
    with refused("INVALID_TENANT"):
        tokens.add("acme\nother")
    tokens.path.unlink()
    with refused("BAD_TOKEN"):
        tokens.authenticate("Bearer good")


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.1", "localhost.example"])
def test_beyond_loopback_needs_tls_or_a_proxy(host):
    # The check opens nothing.
    with refused("TLS_REQUIRED"):
        Listener(f"{host}:7411").check()
    Listener(f"{host}:7411", behind_proxy=True).check()


@pytest.mark.parametrize("address", ["7411", ":7411", "localhost", "localhost:70000", "unix:1"])
def test_a_malformed_address_is_named(address):
    with refused("INVALID_ADDRESS"):
        Listener(address, behind_proxy=True).check()


def test_a_port_in_use_is_not_shared(service, new_daemon):
    second = new_daemon()
    second.token("acme")
    done = second.run("serve", "--listen", service.listen_address(), check=False)
    assert done.returncode == 1 and "in use" in done.stderr


def _certificate(folder, name):
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    return key, certificate


@pytest.mark.parametrize("mutual", [False, True])
def test_tls(new_daemon, tmp_path, monkeypatch, mutual):
    monkeypatch.setattr(transport, "_RETRY_DELAYS", ())
    server, client, stranger = (_certificate(tmp_path, n) for n in ("server", "client", "stranger"))
    with refused("INVALID_TLS"):
        Listener("127.0.0.1:0", server[1], client[0]).check()
    env = {"CTXD_LISTEN": "127.0.0.1:0", "CTXD_TLS_KEY": server[0], "CTXD_TLS_CERT": server[1]}
    daemon = new_daemon(env=env | ({"CTXD_TLS_CLIENT_CA": client[1]} if mutual else {}))
    token, address = daemon.token("acme"), daemon.listen_address()

    def outcome(tls, token=token):
        try:
            with Client(address, token=token, tls=tls) as ctx:
                return ctx.count_text("hello", "gpt-4o").tokens
        except CtxdError as error:
            return error.reason

    assert outcome(Tls(server[1], *client)) == 1
    assert outcome(Tls(server[1], *client), token="wrong") == "BAD_TOKEN"
    with ThreadPoolExecutor() as pool:
        others = list(pool.map(outcome, [None, Tls(server[1]), Tls(server[1], *stranger)]))
    assert others == ["UNREACHABLE", *["UNREACHABLE" if mutual else 1] * 2]


def test_tenants_do_not_see_each_other(new_tenant):
    acme, other = new_tenant({"size.max_tokens": 50_000}), new_tenant()
    references = fill(acme)
    before = read_back(acme, references)
    assert not other.conversations().conversations and not other.list_rules().rules
    assert not other.edit_context().edits and not other.statistics().tokens_saved
    assert other.budget("gpt-4o").tokens > acme.budget("gpt-4o").tokens == 50_000
    with refused("CONVERSATION_NOT_FOUND"):
        other.conversation("task").history()
    assert (
        other.conversation("task")
        .tool_result("context_read", {"id": references["output"]})
        .is_error
    )
    with refused("LOCAL_ONLY"):
        other.statistics(acme.tenant)
    chat, body = other.conversation("task"), Script("openai-chat").steps(3).body()
    assert chat.prepare(body).body == body
    chat.report_error("This model's maximum context length is 2048 tokens.", 400)
    assert chat.delete()
    assert read_back(acme, references) == before


def test_a_network_caller_cannot_run_the_daemon(service, tmp_path):
    with Admin(service.listen_address(), token=service.token("default")) as remote:
        assert (remote.status().pid, remote.status().listen_address) == (0, "")
        for attempt in (
            remote.stop,
            remote.tenants,
            remote.check_database,
            remote.reset_settings,
            lambda: remote.update_settings({"quotas.max_calls": 0}),
            lambda: remote.erase_tenant("default"),
            lambda: remote.back_up(tmp_path / "copy.db"),
            lambda: remote.restore(tmp_path / "copy.db"),
            lambda: remote.refresh_models(str(tmp_path / "models.json")),
        ):
            with refused("LOCAL_ONLY"):
                attempt()
    assert not list(tmp_path.iterdir())


def test_a_network_caller_cannot_have_files_read(new_tenant, tmp_path):
    (tmp_path / "AGENTS.md").write_text("On the daemon's disk.")
    ctx = new_tenant()
    assert not ctx.list_rules(tmp_path).rules
    chat = ctx.conversation("c", workspace=tmp_path)
    chat.record_file("AGENTS.md", content="What the caller has.")
    assert chat.file_states() == {"AGENTS.md": "current"}


def _rows(daemon):
    with daemon.database() as database, database.reading() as connection:
        tables = whole_schema().sorted_tables
        return {table.name: set(connection.execute(select(table))) for table in tables}


def test_one_command_erases_a_tenant(service, new_tenant):
    kept = new_tenant()
    fill(kept)
    before = _rows(service)
    leaving = new_tenant({"size.max_tokens": 50_000})
    leaving.erase_text("a secret of theirs")
    fill(leaving)
    with refused("CANNOT_FIT"):
        too_long = Script("openai-chat", system="rule " * 3000).body()
        leaving.conversation("task").prepare(too_long, budget=1000)
    with service.database() as database:
        use_allowance(database, leaving.tenant)
        with database.writing() as connection:
            # What the proxy would store. A network caller may use it only if the settings say so.
            key, name = find(connection, leaving.tenant, "task"), leaving.tenant
            base_urls.add(connection, base_urls.Row(name, name, False, "token", b"f", "", 0, b""))
            tips.put(connection, tips.Tip(key, 1, b"opening", b"node", b"", name, 0), None)
    assert [name for name, rows in _rows(service).items() if rows == before[name]] == []
    listed = json.loads(service.run("tenants", "list", "--json").stdout)["tenants"]
    assert next(t for t in listed if t["tenant"] == leaving.tenant)["stored_mb"] > 0

    declined = service.run("tenants", "erase", leaving.tenant, stdin="n\n", check=False)
    assert declined.returncode == 1 and "nothing was done" in declined.stderr
    assert leaving.conversations().conversations
    service.run("tenants", "erase", leaving.tenant, "--yes")
    assert _rows(service) == before
    assert "max_tokens" not in service.home.settings.read_text().partition(leaving.tenant)[2]
    with refused("BAD_TOKEN"):
        leaving.status()
    assert kept.conversations().conversations


def test_storage_is_capped_until_something_is_deleted(new_tenant):
    capped, other = new_tenant({"quotas.max_storage_mb": 1}), new_tenant()

    def store(ctx, number):
        text = random.Random(number).randbytes(300_000).hex()
        body = Script("openai-chat").step(text).body()
        ctx.conversation(f"c{number}").prepare(body, window=1_000_000)

    with refused("STORAGE_QUOTA"):
        for number in range(5):
            store(capped, number)
    assert number >= 2
    store(other, number)
    assert capped.conversation("c0").history().total == 3
    assert capped.conversation("c0").delete() and capped.conversation("c1").delete()
    store(capped, number)
    assert {method.name for method in METHODS} >= STORING


def test_streams_are_capped_for_each_tenant(new_tenant):
    capped, other = new_tenant({"quotas.max_streams": 1}), new_tenant({"quotas.max_streams": 1})
    held = capped.watch_rules()
    next(held)
    with refused("TOO_MANY_CALLS"):
        next(capped.watch_rules())
    next(other.watch_rules())
    assert capped.status().version
    held.close()

    def is_admitted():
        try:
            return next(capped.watch_rules()) is not None
        except CtxdError:
            return False

    wait_until(is_admitted)


def test_calls_are_capped_for_each_tenant(service, new_tenant):
    capped, other = new_tenant({"quotas.max_calls": 2}), new_tenant()
    with service.database() as database, ThreadPoolExecutor() as pool:
        # Writers wait for this transaction.
        with database.writing():
            pins = [pool.submit(capped.conversation(f"c{n}").pin, "Stay.") for n in range(3)]
            with refused("TOO_MANY_CALLS"):
                next(as_completed(pins)).result()
            assert other.count_text("hello", "gpt-4o").tokens == 1
        assert sum(not pin.exception() for pin in pins) == 2


def test_giving_up_on_a_call_does_not_free_its_place(service, new_tenant):
    capped = new_tenant({"quotas.max_calls": 1})
    capped.conversation("c").pin("Stay.")
    hasty = Client(service.listen_address(), token=service.token(capped.tenant), timeout=0.5)
    with hasty, service.database() as database, database.writing():
        with refused("DEADLINE_EXCEEDED"):
            hasty.conversation("c").pin("Stay too.")
        time.sleep(0.1)
        with refused("TOO_MANY_CALLS"):
            capped.status()


def test_the_log_holds_no_text_and_no_token(service):
    secret = os.urandom(8).hex()
    token, address = service.token("logged"), service.listen_address()
    with Client(address, token=token) as ctx, Client(address, token=secret) as stranger:
        ctx.conversation("c").prepare(Script("anthropic", task=secret).body())
        with refused("BAD_TOKEN") as bad_token:
            stranger.status()
        with pytest.raises(CtxdError) as too_large:
            body = Script("anthropic", secret * 9000).body()
            ctx.conversation("c").prepare(body, window=4000, shorten_user_text=False)
    log = service.home.log.read_text()
    assert token not in log
    assert secret not in log + bad_token.value.message + too_large.value.message
    records = [json.loads(line) for line in log.splitlines()]
    calls = [(r["rpc"], r["code"]) for r in records if r.get("tenant") == "logged"]
    assert calls == [("Prepare", "OK"), ("Prepare", "OUT_OF_RANGE")]
    assert any(record.get("reason") == "BAD_TOKEN" for record in records)
