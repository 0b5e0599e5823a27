import uuid

import pytest

from tests.daemons import Daemon
from tests.model_server import PROTOCOLS, ModelServer

# What the SDKs would send by themselves.
_AMBIENT = ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


@pytest.fixture
def server():
    running = ModelServer()
    yield running
    running.close()


@pytest.fixture(scope="session")
def ambient_server():
    """Where the SDKs' own variables point. Nothing may arrive."""
    running = ModelServer()
    yield running
    running.close()
    assert not running.requests


@pytest.fixture(scope="session")
def configurable(tmp_path_factory, ambient_server):
    env = dict.fromkeys((*_AMBIENT, "OLLAMA_API_KEY"), "ambient")
    env |= {f"{sdk}_CUSTOM_HEADERS": "X-Secret: ambient" for sdk in ("OPENAI", "ANTHROPIC")}
    env |= {"OPENAI_LOG": "debug", "ANTHROPIC_LOG": "debug"}
    urls = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "OLLAMA_HOST")
    urls += ("HTTP_PROXY", "http_proxy")
    env |= {"NO_PROXY": "", "no_proxy": ""}
    env |= dict.fromkeys(urls, ambient_server.url) | {"SUMMARY_KEY": "named-key"}
    running = Daemon(tmp_path_factory.mktemp("home"), env=env)
    yield running
    running.discard()


@pytest.fixture
def configured(configurable, server):
    """Gives a new conversation, under these [condense] lines and these keys for each protocol."""
    with configurable.client() as client:

        def make(lines="", **endpoint):
            tables = "".join(server.settings(protocol, **endpoint) for protocol in PROTOCOLS)
            configurable.home.settings.write_text(f"[condense]\n{lines}\n{tables}")
            return client.conversation(uuid.uuid4().hex)

        make.client = client
        yield make
