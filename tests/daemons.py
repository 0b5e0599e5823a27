"""Real daemons for tests, each in a home of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from ctxd import Client
from ctxd.home import Home


class Daemon:
    """Started on demand by its clients and commands, as for a user."""

    def __init__(self, home, settings="", env=None):
        self.home = Home(home)
        self.home.create()
        if settings:
            self.home.settings.write_text(settings)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("CTXD_")}
        self.env = inherited | {"CTXD_HOME": str(home), "CTXD_IDLE_TIMEOUT": "300"} | (env or {})

    def start(self):
        """Start it with this object's environment, and return its endpoint."""
        return json.loads(self.run("ensure").stdout)

    def client(self, **options):
        if not self.home.running():
            self.start()
        return Client(home=self.home.path, **options)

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


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z") or "l" in state.stdout


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


ROOT = Path(__file__).resolve().parent.parent
