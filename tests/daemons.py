"""Real daemons for tests, each in a home of its own.

Under scripts/with-postgres each also gets a PostgreSQL database of its own.
"""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from ctxd import Client, CtxdError
from ctxd.access import TokenFile
from ctxd.client.admin import Admin
from ctxd.home import Home
from ctxd.store.database import Database

POSTGRES = os.environ.get("CTXD_TEST_POSTGRES", "")

sqlite_only = pytest.mark.skipif(bool(POSTGRES), reason="is about SQLite's file")
postgres_only = pytest.mark.skipif(not POSTGRES, reason="needs PostgreSQL (make test-postgres)")


class Daemon:
    """Started on demand by its clients and commands, as for a user."""

    def __init__(self, home, settings="", env=None):
        self.home = Home(home)
        self.home.create()
        if settings:
            self.home.settings.write_text(settings)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CTXD_", "OTEL_"))}
        self.env = inherited | {"CTXD_HOME": str(home), "CTXD_IDLE_TIMEOUT": "300"} | (env or {})
        self._own_database = None
        if POSTGRES and "CTXD_DATABASE_URL" not in self.env:
            self._own_database = f"test_{uuid.uuid4().hex}"
            _administer(f"CREATE DATABASE {self._own_database}")
            self.env["CTXD_DATABASE_URL"] = f"{POSTGRES.rpartition('/')[0]}/{self._own_database}"

    @property
    def database_url(self):
        """As CTXD_DATABASE_URL, it makes another daemon a replica of this one."""
        return self.env.get("CTXD_DATABASE_URL") or f"sqlite:///{self.home.database}"

    def database(self):
        """The daemon's own database, of either kind, for a `with` statement."""
        return closing(Database(self.database_url))

    def start(self):
        """Start it with this object's environment, and return its endpoint."""
        return json.loads(self.run("ensure").stdout)

    def client(self, **options):
        if not self.home.running():
            self.start()
        return Client(home=self.home.path, **options)

    def listen_address(self):
        """Of a daemon that has CTXD_LISTEN in its environment."""
        with self.client() as local:
            return local.status().listen_address

    def token(self, tenant):
        return TokenFile(self.home.tokens).add(tenant)

    def health(self, service=""):
        with grpc.insecure_channel(self.home.running().address) as channel:
            reply = HealthStub(channel).Check(HealthCheckRequest(service=service), timeout=30)
        return reply.ServingStatus.Name(reply.status)

    def admin(self):
        if not self.home.running():
            self.start()
        return Admin(home=self.home.path)

    def run(self, *arguments, stdin=b"", check=True, cwd=None):
        """Run a `ctxd` command. Its output is decoded as text."""
        command = [sys.executable, "-m", "ctxd", *map(str, arguments)]
        stdin = stdin.encode() if isinstance(stdin, str) else stdin
        done = subprocess.run(command, input=stdin, capture_output=True, env=self.env, cwd=cwd)
        done.stdout, done.stderr = (s.decode(errors="replace") for s in (done.stdout, done.stderr))
        assert not check or done.returncode == 0, done.stderr
        return done

    def kill(self, number=signal.SIGKILL):
        if endpoint := self.home.running():
            os.kill(endpoint.pid, number)
            wait_until(lambda: not is_alive(endpoint.pid))

    def restart(self):
        """`kill -9`, and start again."""
        self.kill()
        self.start()

    def discard(self):
        self.kill()
        if self._own_database:
            _administer(f"DROP DATABASE {self._own_database} WITH (FORCE)")


def _administer(statement):
    import psycopg

    with psycopg.connect(POSTGRES, autocommit=True) as connection:
        connection.execute(statement)


@contextmanager
def refused(reason):
    with pytest.raises(CtxdError) as caught:
        yield caught
    assert caught.value.reason == reason, caught.value.message


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z") or "l" in state.stdout


def wait_until(condition, seconds=30, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return result


ROOT = Path(__file__).resolve().parent.parent
