import pytest

from tests.daemons import Daemon


@pytest.fixture(scope="session")
def settings_daemon(tmp_path_factory):
    running = Daemon(tmp_path_factory.mktemp("home"))
    yield running
    running.kill()


@pytest.fixture
def file(settings_daemon):
    """The settings file of the daemon that `own` calls. It starts out absent."""
    settings_daemon.home.settings.unlink(missing_ok=True)
    return settings_daemon.home.settings


@pytest.fixture
def own(settings_daemon, file):
    with settings_daemon.client() as client:
        yield client
