"""The bundle works where it is unpacked, with an empty PATH and no network."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from contextlib import closing

import psutil
import pytest

from ctxd.cli import cli
from examples.sample import conversation
from tests.daemons import ROOT, Daemon
from tests.histories import Script, assert_valid
from tests.model_server import PROTOCOLS, ModelServer

pytestmark = pytest.mark.bundle

ARCHIVE = ROOT / "dist/ctxd.tar.gz"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with a space")
    subprocess.run(["tar", "-xzf", ARCHIVE, "-C", folder], check=True)
    return folder / "ctxd/ctxd"


class Machine(Daemon):
    """It has the bundle, and nothing else."""

    def __init__(self, program, folder):
        super().__init__(folder / "home")
        self.program, self.folder = program, folder
        self.env = {"PATH": "", "HOME": str(folder), "CTXD_HOME": str(self.home.path)}
        self.env["CTXD_EXECUTABLE"] = str(program)

    def output(self, *command, stdin=""):
        options = {"env": self.env, "cwd": self.folder, "capture_output": True, "text": True}
        done = subprocess.run(command, input=stdin, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def ctxd(self, *arguments, stdin=""):
        return self.output(self.program, *arguments, stdin=stdin)

    def runs_the_bundle(self):
        daemon = psutil.Process(self.home.running().pid)
        mapped = [each.path for each in daemon.memory_maps()]
        foreign = [
            path for path in mapped if path.startswith((sys.base_prefix + "/lib/py", str(ROOT)))
        ]
        return daemon.exe() == str(self.program) and not foreign


@pytest.fixture
def machine(program, tmp_path):
    machine = Machine(program, tmp_path)
    yield machine
    machine.discard()


def test_it_is_under_70_megabytes():
    assert ARCHIVE.stat().st_size < 70_000_000


def test_it_has_every_command_and_fits_a_request(machine):
    assert set(cli.list_commands(None)) <= set(machine.ctxd("--help").split())
    request = json.dumps(conversation())
    for more in ([], ["--conversation", "c"], ["--model", "gpt-4o"]):
        fitted = machine.ctxd("fit", "-", "--window", "24000", *more, stdin=request)
        assert_valid(json.loads(fitted), "anthropic")
        assert len(json.dumps(json.loads(fitted))) < len(request) / 2
    assert machine.runs_the_bundle()


def test_python_finds_it(machine):
    """That client would start a daemon from its own package."""
    machine.ctxd("ensure")
    code = "import ctxd; print(ctxd.Client().count_text('Hello, world!', model='gpt-4o').tokens)"
    assert machine.output(sys.executable, "-c", code) == "4\n"
    assert machine.runs_the_bundle()


def test_typescript_starts_it(machine):
    package = (ROOT / "clients/typescript/dist/node/index.js").as_uri()
    code = f"""import {{ Client }} from "{package}";
    console.log((await new Client().countText("Hello, world!", {{ model: "gpt-4o" }})).tokens);"""
    assert machine.output(shutil.which("node"), "--input-type=module", stdin=code) == "4\n"
    assert machine.runs_the_bundle()


def test_rust_starts_it(machine):
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "clients/rust/target")
    call = "/ctxd.v1.DaemonService/GetStatus 1 \n"
    assert float(machine.output(target / "debug/examples/time_calls", stdin=call)) > 0
    assert machine.runs_the_bundle()


def test_it_serves_the_inspector(machine):
    machine.ctxd("fit", "-", "--conversation", "seen", stdin=json.dumps(conversation()))
    address, token = machine.ctxd("ui", "--no-open").strip().split("#token=")
    assert len(urllib.request.urlopen(address + "inspector.js").read()) > 10_000
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    call = urllib.request.Request(
        address + "ctxd.v1.ConversationService/ListConversations", b"{}", headers
    )
    assert json.load(urllib.request.urlopen(call))["conversations"][0]["id"] == "seen"


def test_it_has_each_summarisers_sdk(machine):
    with closing(ModelServer()) as model:
        machine.home.settings.write_text("".join(map(model.settings, PROTOCOLS)))
        machine.ctxd("ensure")
        with machine.client() as ctx:
            for protocol in PROTOCOLS:
                chat = ctx.conversation(protocol)
                chat.prepare(Script("anthropic").steps(12).body())
                *_, last = chat.condense(summariser=protocol, no_fallback=True)
                assert "the build was fixed" in last.result.summary


def test_it_serves_mcp_as_ctxd_run_starts_it(machine):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    command = [machine.program, "-P", "-m", "ctxd", "mcp", "--conversation", "c"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=machine.env, text=True, **pipes) as server:
        print(json.dumps(request), file=server.stdin, flush=True)
        assert "tools" in json.loads(server.stdout.readline())["result"]["capabilities"]


@pytest.mark.parametrize("own", [{}, {"LD_LIBRARY_PATH": "/opt/lib"}])
def test_an_agent_does_not_get_the_bundles_libraries(machine, own):
    machine.env |= own
    printed = machine.ctxd("run", "--", "/bin/sh", "-c", 'echo "$LD_LIBRARY_PATH"')
    assert printed.strip() == own.get("LD_LIBRARY_PATH", "")
