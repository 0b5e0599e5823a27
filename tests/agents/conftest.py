import os
import subprocess
from pathlib import Path

import psutil
import pytest

QUIET = {"DO_NOT_TRACK": "1", "LANG": "C.UTF-8", "CTXD_IDLE_TIMEOUT": "300"}


@pytest.fixture(scope="session")
def installed():
    """The folder of the pinned agents and SDKs. They are started only where there is no network."""
    folder = os.environ.get("CTXD_TEST_AGENTS")
    interfaces = {name for name, each in psutil.net_if_stats().items() if each.isup}
    assert folder and interfaces == {"lo"}, "Run these under scripts/with-test-agents."
    return Path(folder)


@pytest.fixture
def start(installed, tmp_path):
    """Runs a command with a home of its own, and nothing of this process's environment."""
    for name in ("home", "work", "tmp"):
        (tmp_path / name).mkdir(exist_ok=True)
    places = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp")}
    clean = QUIET | places | {"PATH": f"{installed}/bin:/usr/bin:/bin"}

    def run(*command, env, stdin=""):
        done = subprocess.run(
            list(map(str, command)),
            env=clean | env,
            cwd=tmp_path / "work",
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-1500:]
        return done

    return run
