"""The package works away from the checkout, with nothing but its own dependencies."""

import json
import subprocess
import sys

import pytest

from examples.sample import conversation
from tests.daemons import ROOT, Daemon
from tests.histories import assert_valid

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_ctxd_fits_a_request(tmp_path, source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip, ctxd = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/ctxd"
    run(pip, "install", "--quiet", "--constraint", ROOT / "constraints.txt", requirement)
    (tmp_path / "request.json").write_text(json.dumps(conversation()))
    daemon = Daemon(tmp_path / "home")
    try:
        for more in ([], ["--conversation", "c"], ["--model", "gpt-4o"]):
            command = [ctxd, "fit", "request.json", "--window", "24000", *more]
            fitted = json.loads(run(*command, cwd=tmp_path, env=daemon.env))
            assert_valid(fitted, "anthropic")
            assert len(json.dumps(fitted)) < len(json.dumps(conversation())) / 2
        assert "fit" in run(ctxd, "--help", cwd=tmp_path)
    finally:
        daemon.kill()
