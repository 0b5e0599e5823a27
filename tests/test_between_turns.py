"""What the daemon does or forgets between turns changes no request."""

import json

import pytest

from ctxd.caller import Caller
from ctxd.conversations import recent
from ctxd.conversations.asks import Body, TurnRequest
from ctxd.conversations.target import Options
from ctxd.engine.engine import Engine
from ctxd.home import Home
from ctxd.settings.configuration import Configurations
from tests.coding_sessions import coding_session

TENANT = Caller().tenant


@pytest.fixture
def new_engine(tmp_path_factory):
    made = []

    def make():
        home = tmp_path_factory.mktemp("home")
        made.append(Engine(Configurations(Home(home)), home / "db", lambda: 1e9))
        return made[-1]

    yield make
    for engine in made:
        engine.close()


def sent(engine, id, body):
    request = TurnRequest(Body(json.dumps(body).encode()), Options(budget=6000))
    return engine.prepare(Caller(), id, request).body


def is_held(engine, id):
    with engine.conversations.as_held(TENANT, id) as snapshot:
        return snapshot is not None


@pytest.mark.parametrize("dialect", ["anthropic", "openai-chat"])
def test_working_ahead_changes_no_request(new_engine, dialect):
    idle, busy, chores = new_engine(), new_engine(), 0
    for action in coding_session(dialect, seed=1, tasks=10):
        assert sent(idle, "a", action.body) == sent(busy, "a", action.body)
        done = next(number for number in range(20) if not idle.work_ahead(TENANT, "a"))
        chores += done
    assert chores > 10


def test_conversations_that_do_not_fit_in_memory_are_loaded_again(new_engine, monkeypatch):
    bodies = [action.body for action in coding_session("anthropic", seed=2, tasks=4)]
    roomy, tight, ids = new_engine(), new_engine(), "abcdef"
    expected = {id: [sent(roomy, id, body) for body in bodies] for id in ids}
    assert all(is_held(roomy, id) for id in ids)
    monkeypatch.setattr(recent, "_MOST_BYTES", 500_000)
    for number, body in enumerate(bodies):
        for id in ids:
            assert sent(tight, id, body) == expected[id][number]
    assert 1 < sum(is_held(tight, id) for id in ids) < len(ids)
