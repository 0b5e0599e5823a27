"""The real grpcurl, which knows the daemon only by reflection."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.daemons import ROOT

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def grpcurl():
    if installed := shutil.which("grpcurl"):
        return Path(installed)
    prefix = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ctxd-test-grpcurl")
    program = prefix / "bin/grpcurl"
    if not program.exists():
        assert shutil.which("micromamba"), "Install grpcurl, or micromamba, which fetches it."
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix]
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run([*create, *channel, "grpcurl"], check=True)
    return program


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_it_describes_every_service_and_method(grpcurl, daemon):
    described = run(grpcurl, "-plaintext", daemon.start()["address"], "describe").stdout
    contract = "".join(path.read_text() for path in (ROOT / "protos").rglob("*.proto"))
    declaration = re.compile(r"^ *(?:service|rpc) (\w+)", re.MULTILINE)

    assert set(declaration.findall(described)) > set(declaration.findall(contract)) > {"Prepare"}


def test_the_manuals_commands_run_as_written(grpcurl, daemon):
    page = (ROOT / "docs/other-languages.md").read_text()
    commands = re.search(r"## grpcurl.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    path = os.pathsep.join([str(grpcurl.parent), str(Path(sys.executable).parent), os.defpath])

    done = run("sh", "-ec", commands, env=daemon.env | {"PATH": path})

    assert done.returncode == 0, done.stderr
    for printed in ("ctxd.v1.TokenService", '"tokens": 2', '"tokens_after": 8', "KIND_TURN"):
        assert printed in done.stdout


def test_it_shows_the_reason_of_an_error(grpcurl, daemon):
    request = ("-plaintext", "-format-error", "-d", '{"conversation_id": "absent"}')
    method = "ctxd.v1.ConversationService/GetHistory"

    done = run(grpcurl, *request, daemon.start()["address"], method)

    assert json.loads(done.stderr)["details"][0]["reason"] == "CONVERSATION_NOT_FOUND"


def test_on_the_network_it_needs_a_token(grpcurl, new_daemon):
    daemon = new_daemon(env={"CTXD_LISTEN": "127.0.0.1:0"})
    header = f"authorization: Bearer {daemon.token('acme')}"
    address = daemon.listen_address()

    assert "Unauthenticated" in run(grpcurl, "-plaintext", address, "list").stderr
    assert (
        "ctxd.v1.TokenService" in run(grpcurl, "-plaintext", "-H", header, address, "list").stdout
    )
