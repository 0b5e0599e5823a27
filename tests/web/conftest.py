from contextlib import closing
from importlib.util import find_spec

import pytest

from tests.model_server import ModelServer

# `make test-web` installs it. With no test collected, that target would fail.
collect_ignore_glob = [] if find_spec("playwright") else ["test_page*.py"]


@pytest.fixture
def page(browser):
    """A script that throws, or breaks the page's content policy, fails the test."""
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        yield page
        assert not faults


@pytest.fixture
def show(page):
    """Follows the link of `ctxd ui`, and chooses a conversation."""

    def show(daemon, id=None):
        page.goto(daemon.run("ui", "--no-open").stdout.strip())
        if id:
            page.get_by_role("navigation", name="Conversations").get_by_title(id).click()

    return show


@pytest.fixture
def summariser(new_daemon):
    with closing(ModelServer()) as server:
        lines = '[condense]\nsummariser = "openai"\nbackground = false\n'
        server.daemon = new_daemon(settings=lines + server.settings())
        yield server
