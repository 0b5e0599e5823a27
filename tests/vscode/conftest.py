import os

import pytest

from tests.daemons import Daemon, wait_until
from tests.model_server import ModelServer

# `make test-vscode` sets it. With no test collected, that target would fail.
collect_ignore_glob = [] if "CTXD_TEST_CODE_SERVER" in os.environ else ["test_*.py"]


@pytest.fixture(scope="session")
def model():
    server = ModelServer()
    yield server
    server.close()


@pytest.fixture(scope="session")
def daemon(tmp_path_factory, model):
    """The extension starts it, from the program that it carries."""
    daemon = Daemon(tmp_path_factory.mktemp("home"), settings=model.settings("openai", "local"))
    yield daemon
    daemon.discard()


@pytest.fixture(scope="session")
def server(tmp_path_factory, daemon, model):
    from tests.vscode.editor import Server

    upstreams = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
    env = dict.fromkeys(upstreams, f"{model.url}/v1")
    env |= {"CTXD_HOME": str(daemon.home.path), "MODEL_URL": model.url}
    server = Server(tmp_path_factory.mktemp("user"), env)
    yield server
    server.close()


@pytest.fixture(scope="session")
def new_window(server, browser):
    from tests.vscode.editor import Window

    def new_window(folder):
        page = browser.new_page(viewport={"width": 1280, "height": 760})
        return Window(page, server, folder)

    return new_window


@pytest.fixture(scope="session")
def first_window(new_window, tmp_path_factory):
    folder = tmp_path_factory.mktemp("work") / "shop"
    folder.mkdir()
    return new_window(folder)


@pytest.fixture
def window(first_window, model, tmp_path):
    """One for all tests, since a window takes seconds to open."""
    model.replies.clear()
    first_window.run("Notifications: Clear All Notifications")
    yield first_window
    first_window.page.screenshot(path=tmp_path / "end.png")
    first_window.press("Escape")


@pytest.fixture
def ctx(daemon, window):
    wait_until(daemon.home.running)
    with daemon.client() as client:
        yield client
