"""Damaged and newer databases, backups, the doctor, the queue and telemetry."""

import json
import logging
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from ctxd import Client
from ctxd.daemon.logs import JsonOrPlain
from ctxd.store.database import Database
from scripts.make_schema_fixture import fill, read_back
from tests.condensing import prepared
from tests.daemons import refused, sqlite_only
from tests.histories import Script


def _fails(daemon, *command):
    done = daemon.run(*command, check=False)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    return done.stdout + done.stderr


def _bytes(daemon):
    return daemon.home.database.exists() and daemon.home.database.read_bytes()


def test_a_newer_database_is_refused_untouched(new_daemon):
    daemon = new_daemon()
    with daemon.database() as database, database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    before = _bytes(daemon)
    assert "newer ctxd" in _fails(daemon, "serve")
    with daemon.client() as ctx:
        with refused("DATABASE_TOO_NEW"):
            ctx.conversation("c").pin("Stay.")
        assert ctx.count_text("hello", "gpt-4o").tokens == 1
    assert daemon.health() == "NOT_SERVING"
    assert _bytes(daemon) == before


@sqlite_only
def test_a_file_that_is_no_database_is_reported_and_kept(new_daemon):
    daemon = new_daemon()
    daemon.home.database.write_bytes(junk := b"not a database" * 1000)
    assert "damaged" in _fails(daemon, "serve")
    assert "FAULT database" in _fails(daemon, "doctor")
    assert _bytes(daemon) == junk


@sqlite_only
def test_a_damaged_page_is_reported_and_kept(new_daemon):
    daemon = new_daemon()
    with daemon.database() as database, database.reading() as connection:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'revisions'"
        page = connection.exec_driver_sql(query).scalar()
    with daemon.home.database.open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"\xff" * 4096)
    before = _bytes(daemon)
    assert "FAULT database" in _fails(daemon, "doctor")
    with daemon.client() as ctx, refused("DATABASE_CORRUPT"):
        ctx.conversation("c").pin("Stay.")
    assert daemon.health() == "NOT_SERVING"
    assert _bytes(daemon) == before


@pytest.mark.parametrize(
    "url", ["hunter2", "mysql://u:hunter2@h/d", "sqlite://", "postgres://u:a@hunter2@h/d"]
)
def test_a_wrong_url_is_not_quoted(url):
    with refused("INVALID_DATABASE_URL") as caught:
        Database(url)
    assert "hunter2" not in caught.value.message


@pytest.mark.faults
def test_a_backup_under_load_restores_whole(new_daemon, tmp_path):
    old, new = (new_daemon(env={"CTXD_LISTEN": "127.0.0.1:0"}) for _ in range(2))
    ctx, restored = (Client(token=d.token("acme"), address=d.listen_address()) for d in (old, new))
    done = threading.Event()
    with ctx, old.admin() as admin, ThreadPoolExecutor() as pool:
        references = fill(ctx)
        expected = read_back(ctx, references)

        def write():
            script = Script("anthropic")
            while not done.wait(0.005):
                ctx.conversation("busy").prepare(script.say("Done.").user("More.").body())

        writing = pool.submit(write)
        try:
            old.run("backup", "copy.db", cwd=tmp_path)
        finally:
            done.set()
        writing.result()
        copy = tmp_path / "copy.db"
        assert list(tmp_path.iterdir()) == [copy] and not copy.stat().st_mode & 0o077
        with refused("FILE_EXISTS"):
            admin.back_up(copy)
        with refused("FILE_UNUSABLE"):
            admin.back_up(tmp_path / "missing" / "copy.db")
        with refused("DATABASE_NOT_EMPTY"):
            admin.restore(copy)

    with restored as ctx, new.admin() as admin:
        for content in (b"", b"junk" * 1000, copy.read_bytes()[:-5000]):
            (tmp_path / "bad.db").write_bytes(content)
            with refused("INVALID_BACKUP"):
                admin.restore(tmp_path / "bad.db")
        new.run("restore", copy)
        assert read_back(ctx, references) == expected
        busy = ctx.conversation("busy").history()
        assert len(busy.messages) == 2 * busy.revision + 1
        assert ctx.conversation("new").pin("Stay.")
        assert not admin.check_database().faults


def test_the_doctor_passes_a_sound_daemon(new_daemon):
    daemon = new_daemon()
    version = daemon.start()["version"]
    report = daemon.run("doctor").stdout
    assert f"daemon: ctxd {version}" in report and "SQL" in report


@sqlite_only
def test_the_doctor_names_each_fault_and_starts_nothing(new_daemon):
    daemon = new_daemon(settings="[tenants.acme.quotas]\nmax_call = 1\n")
    daemon.home.tokens.write_text("ctxd_pasted acme\n")
    with daemon.database(), closing(sqlite3.connect(daemon.home.database)) as raw, raw:
        raw.execute("INSERT INTO properties VALUES (7, 'pins', x'00')")
    daemon.home.database.chmod(0o644)
    report = _fails(daemon, "doctor")
    for fault in ("open to others", "acme", "Use max_calls", "Line 1", "Rows of properties"):
        assert fault in report
    assert "ctxd_pasted" not in report and not daemon.home.running()


def test_a_full_queue_refuses_at_once_and_recovers(new_daemon):
    daemon = new_daemon(env={"CTXD_MAX_CALLS": "2"})
    with daemon.database() as database, daemon.client() as ctx, ThreadPoolExecutor() as pool:
        # Writers wait for this transaction.
        with database.writing():
            pins = [pool.submit(ctx.conversation(f"c{n}").pin, "Stay.") for n in range(3)]
            with refused("BUSY") as caught:
                next(as_completed(pins)).result()
            assert caught.value.code == "RESOURCE_EXHAUSTED"
            assert ctx.status().version and daemon.health() == "SERVING"
        assert sum(not pin.exception() for pin in pins) == 2
        assert ctx.conversation("later").pin("Stay.")


def test_an_exception_is_logged_without_its_text():
    try:
        raise ValueError("the user's words")
    except ValueError as error:
        record = logging.makeLogRecord({"msg": "Failed", "exc_info": (ValueError, error, None)})
    line = JsonOrPlain(as_json=True).format(record)
    assert json.loads(line)["exception"] == "ValueError"
    assert "words" not in line + JsonOrPlain(as_json=False).format(record)


@pytest.fixture
def collector():
    """An OTLP endpoint. Its `received` has the bodies for each path."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            server.received.setdefault(self.path, []).append(body)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = {}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_metrics_and_traces_follow_the_standard_variables(new_daemon, collector):
    endpoint = f"http://127.0.0.1:{collector.server_port}"
    daemon = new_daemon(env={"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_SERVICE_NAME": "mine"})
    script, trace = Script("openai-chat", task="A private task.").steps(12), "ab" * 16
    with daemon.client() as ctx:
        chat = ctx.conversation("a-private-id")
        turns = [chat.prepare(script.steps(1, 20).body(), 4000, 500) for _ in range(2)]
        saved = ctx.statistics().tokens_saved
        failing = ctx.conversation("another")
        turns.append(prepared(failing)[1])
        for event in failing.condense(summariser="host"):
            if event.HasField("prompt"):
                failing.answer_prompt(event, "")
        with refused("CONVERSATION_NOT_FOUND"):
            ctx.conversation("missing").history()
    with grpc.insecure_channel(daemon.home.running().address) as channel:
        parent = (("traceparent", f"00-{trace}-{'cd' * 8}-01"),)
        channel.unary_unary("/ctxd.v1.DaemonService/GetStatus")(b"", metadata=parent)
    daemon.kill(signal.SIGTERM)

    exported, traced = collector.received["/v1/metrics"][-1], collector.received["/v1/traces"]
    assert b"private" not in b"".join([exported, *traced])
    [resource] = ExportMetricsServiceRequest.FromString(exported).resource_metrics
    assert "mine" in {each.value.string_value for each in resource.resource.attributes}
    metrics = {m.name: m for scope in resource.scope_metrics for m in scope.metrics}

    def point(name, label):
        points = getattr(metrics[name], metrics[name].WhichOneof("data")).data_points
        [found] = [p for p in points if label in {a.value.string_value for a in p.attributes}]
        return found

    assert point("rpc.server.call.duration", "ctxd.v1.ConversationService/Prepare").count == 3
    assert point("rpc.server.call.duration", "CONVERSATION_NOT_FOUND").count == 1
    assert point("ctxd.condensations", event.result.reason).as_int == 1
    assert point("ctxd.events", "cut").as_int == 1
    assert point("ctxd.tokens.saved", "cut").as_int == saved > 0
    assert point("ctxd.turn.tokens", "sent").as_int == sum(turn.tokens for turn in turns)
    assert 0 < point("ctxd.turn.tokens", "cached").as_int <= turns[0].tokens
    batches = ExportTraceServiceRequest.FromString(b"".join(traced)).resource_spans
    spans = {s.name: s for batch in batches for scope in batch.scope_spans for s in scope.spans}
    assert spans["ctxd.v1.DaemonService/GetStatus"].trace_id.hex() == trace


def test_telemetry_that_cannot_be_honoured_is_a_warning(new_daemon, collector):
    endpoint = f"http://127.0.0.1:{collector.server_port}"
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
    daemon = new_daemon(env=env)
    with daemon.client() as ctx:
        assert ctx.status().version
    daemon.kill(signal.SIGTERM)
    assert "http/protobuf" in daemon.home.log.read_text() and not collector.received
