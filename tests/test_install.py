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


def pip_install(folder, requirement):
    run(sys.executable, "-m", "venv", folder / "venv")
    constraint = ("--constraint", ROOT / "constraints.txt")
    run(folder / "venv/bin/pip", "install", "--quiet", *constraint, requirement)
    return folder / "venv/bin"


def from_git(folder):
    return pip_install(folder, f"git+{ROOT.as_uri()}") / "ctxd"


def from_a_wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT)
    return pip_install(folder, next(folder.glob("*.whl"))) / "ctxd"


@pytest.mark.parametrize("install", [from_a_wheel, from_git])
def test_an_installed_ctxd_fits_a_request(tmp_path, install):
    ctxd = install(tmp_path)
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
