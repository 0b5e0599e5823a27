import os
import shutil
import signal
import sys
import uuid

import pytest
from hypothesis import HealthCheck, settings

from tests.daemons import ROOT, Daemon

settings.register_profile(
    "ctxd", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("ctxd")


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores SIGINT, and so would every program that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    """One daemon with default settings, for tests that neither stop nor configure it."""
    running = Daemon(tmp_path_factory.mktemp("home"))
    yield running
    running.kill()


@pytest.fixture(scope="session")
def ctx(daemon):
    with daemon.client() as client:
        yield client


@pytest.fixture
def chat(ctx):
    return ctx.conversation(uuid.uuid4().hex)


@pytest.fixture
def new_daemon(tmp_path_factory):
    """Makes daemons of the test's own: new_daemon(settings="TOML", env={...})."""
    made = []

    def make(**options):
        made.append(Daemon(tmp_path_factory.mktemp("home"), **options))
        return made[-1]

    yield make
    for each in reversed(made):
        each.discard()


@pytest.fixture
def new_replicas(new_daemon):
    """Makes daemons that share one database: new_replicas(2, settings="TOML")."""

    def make(count, settings="", env=None):
        first = new_daemon(settings=settings, env=env)
        shared = (env or {}) | {"CTXD_DATABASE_URL": first.database_url}
        return [first, *(new_daemon(settings=settings, env=shared) for _ in range(count - 1))]

    return make


@pytest.fixture(scope="session")
def shared():
    """The folder of recorded conversations and counts, which is not part of the project."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the recordings in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def judge(shared):
    """An outside check of fitted requests."""
    sys.path.append(str(shared / "tools"))
    import judge

    return judge


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "Install Chromium, or name it in CHROMIUM."
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
