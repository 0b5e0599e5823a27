"""A running daemon whose code is upgraded, or whose database is moved."""

import shutil
import subprocess
import sys

import pytest

from scripts.make_schema_fixture import body
from tests.daemons import ROOT, refused, sqlite_only, wait_until


@pytest.fixture
def site(tmp_path):
    shutil.copytree(ROOT / "ctxd", tmp_path / "ctxd")
    return tmp_path


@pytest.fixture
def serve():
    started = []

    def start(daemon):
        command = [sys.executable, "-P", "-m", "ctxd", "serve"]
        started.append(subprocess.Popen(command, env=daemon.env))
        wait_until(daemon.home.running)

    yield start
    for process in started:
        process.kill()
        process.wait()


def upgrade(site):
    with (site / "ctxd" / "errors.py").open("a") as file:
        file.write("NEW_NAME = 1\n")
    for path in site.glob("ctxd/conversations/*.py"):
        with path.open("a") as file:
            file.write("from ctxd.errors import NEW_NAME\n")


def test_a_daemon_on_demand_gives_way_to_new_code(new_daemon, site, monkeypatch):
    daemon = new_daemon(env={"PYTHONPATH": str(site)})
    for name, value in daemon.env.items():
        monkeypatch.setenv(name, value)
    with daemon.client() as ctx:
        old = ctx.status().pid
        upgrade(site)
        assert ctx.conversation("task").prepare(body(2)).revision == 1
        assert ctx.status().pid != old


def test_a_service_keeps_its_code_and_the_doctor_says_so(new_daemon, site, serve):
    daemon = new_daemon(env={"PYTHONPATH": str(site)})
    serve(daemon)
    with daemon.client() as ctx:
        old = ctx.status().pid
        assert not ctx.status(check_code=True).is_outdated
        upgrade(site)
        assert ctx.conversation("task").prepare(body(2)).revision == 1
        assert ctx.status().pid == old
    assert "has been upgraded" in daemon.run("doctor", check=False).stdout


@sqlite_only
def test_a_moved_database_keeps_its_writes_and_gets_no_more(new_daemon, tmp_path):
    daemon, other = new_daemon(), new_daemon()
    with daemon.client() as ctx:
        ctx.conversation("before").prepare(body(2))
        daemon.home.database.rename(other.home.database)
        ctx.conversation("after").prepare(body(2))
        daemon.restart()
        assert [each.id for each in ctx.conversations().conversations] == ["after"]
    with other.client() as ctx:
        assert [each.id for each in ctx.conversations().conversations] == ["before"]


@sqlite_only
@pytest.mark.parametrize("lines", [5000, 2_000_000], ids=["whole", "uploaded"])
def test_output_is_saved_by_the_next_daemon_if_the_database_has_gone(new_daemon, lines):
    daemon = new_daemon()
    with daemon.client() as ctx:
        chat = ctx.conversation("task")
        chat.prepare(body(2))
        for path in daemon.home.path.glob("ctxd.db*"):
            path.unlink()
        saved = chat.offload("line\n" * lines + "the end")
        assert not saved.warning and chat.tail(saved.id, 1).data == b"the end"


@sqlite_only
def test_a_service_refuses_writes_until_its_database_is_back(new_daemon, serve):
    daemon = new_daemon()
    serve(daemon)
    with daemon.client() as ctx:
        chat = ctx.conversation("task")
        chat.prepare(body(2))
        away = daemon.home.database.rename(daemon.home.path / "away")
        with refused("DATABASE_MOVED"):
            chat.prepare(body(3))
        assert "FAULT database" in daemon.run("doctor", check=False).stdout
        away.rename(daemon.home.database)
        assert chat.prepare(body(3)).revision == 2
