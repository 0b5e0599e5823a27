"""`ctxd run`, with a script in the agent's place. `make test-agents` runs the real ones."""

import asyncio
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from ctxd.cli.agents.launch import Launch
from ctxd.cli.agents.table import agent_for
from tests.daemons import refused, wait_until
from tests.proxy.hosts import Host
from tests.workspace.agent import OTHER, TEXT, Agent, openai_chat
from tests.workspace.helpers import write

RUN = [sys.executable, "-m", "ctxd", "run"]
WAITS = "import os; print(os.environ['OPENAI_BASE_URL'], flush=True); exit(int(input()))"


def started(daemon, provider, *options, code=WAITS):
    upstreams = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
    command = [*RUN, *options, "--", sys.executable, "-c", code]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    env = daemon.env | dict.fromkeys(upstreams, provider.url)
    return subprocess.Popen(command, env=env, text=True, start_new_session=True, **pipes)


@pytest.mark.faults
def test_any_command_goes_through_and_outlives_a_daemon_that_dies(new_daemon, provider):
    daemon = new_daemon()
    with started(daemon, provider, "--budget", "3000") as run:
        host = Host(run.stdout.readline().strip())
        id = host.work(10).turn()
        daemon.kill()
        wait_until(daemon.home.running)
        assert host.turn() == id
        _, last_line = run.communicate("7\n")
    assert run.returncode == 7 and max(seen.tokens for seen in provider.seen) < 3500
    assert last_line.startswith("ctxd: 2 model calls; saved ") and last_line.count("\n") == 1
    with daemon.client() as ctx:
        cost = ctx.conversation(id).describe().report.spending.cost
        assert f"input cost ${cost.input:.4f} against ${cost.everything:.4f}" in last_line
        assert not ctx.base_urls().base_urls


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.faults
def test_a_signal_reaches_the_agent_and_ends_the_run_as_it_ends_that(daemon, provider, number):
    with started(daemon, provider) as run:
        run.stdout.readline()
        run.send_signal(number)
        assert run.wait() == -number


@pytest.mark.faults
def test_the_agent_has_the_terminal_and_gets_ctrl_c_once(daemon):
    code = """if True:
        import os, signal, time
        got = []
        signal.signal(signal.SIGINT, lambda *_: got.append(1))
        print("ready", os.isatty(0), flush=True)
        while not got:
            time.sleep(0.01)
        time.sleep(0.2)
        exit(40 + len(got))
    """
    ours, theirs = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", login, *RUN, sys.executable, "-c", code]
    with (
        subprocess.Popen(command, env=daemon.env, stdin=theirs) as run,
        os.fdopen(ours, "r") as shown,
    ):
        assert shown.readline() == "ready True\n"
        os.write(ours, b"\x03")
        assert run.wait() == 41
    os.close(theirs)


def test_a_missing_command_is_named(daemon):
    done = daemon.run("run", "--", "no-such-agent", check=False)
    assert done.returncode == 127 and "no-such-agent" in done.stderr


@pytest.mark.faults
def test_the_tools_read_the_conversations_of_their_group_and_no_other(daemon, ctx, provider, url):
    own = ctx.base_url(provider.url, group="mine")
    for base, text in [(own, "needle main"), (own, "needle subagent"), (url, "needle stranger")]:
        Host(base).work(text=text).turn()

    async def grep():
        command = {"command": sys.executable, "args": ["-m", "ctxd", "mcp", "--group", "mine"]}
        server = StdioServerParameters(**command, env=daemon.env)
        async with stdio_client(server, sys.__stderr__) as pipes, ClientSession(*pipes) as session:
            await session.initialize()
            return (await session.call_tool("context_grep", {"pattern": "needle"})).content[0].text

    found = asyncio.run(grep())
    assert "needle main" in found and "needle subagent" in found and "stranger" not in found
    ctx.revoke_base_url(own)


@pytest.fixture
def set_up(tmp_path, monkeypatch):
    """Gives the upstreams that an agent would be bound to, and its launch. Nothing is sent."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    for name in ("work", "private"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")

    def run(words, env=(), files=()):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        program, *arguments = words.split()
        asked = []

        def base_url(upstream):
            asked.append(upstream)
            return "PROXY"

        launch = Launch(program, arguments, dict(env), base_url, tmp_path / "private", "group")
        agent_for(program).set_up(launch)
        return asked, launch

    return run


OWN = "http://own.invalid"
IN_CLAUDE = json.dumps({"env": {"ANTHROPIC_BASE_URL": OWN}})
IN_PI = '{"providers": {"anthropic": {"baseUrl": "' + OWN + '", // mine\n}}}'
IN_CODEX = f'[profiles.p]\nmodel_provider = "x"\n[model_providers.x]\nbase_url = "{OWN}"'


@pytest.mark.parametrize(
    ("words", "env", "files", "upstream"),
    [
        ("claude", {}, {}, "https://api.anthropic.com"),
        ("claude", {"ANTHROPIC_BASE_URL": OWN}, {}, OWN),
        (
            "claude",
            {"ANTHROPIC_BASE_URL": "no"},
            {".claude/settings.json": f"\ufeff{IN_CLAUDE}"},
            OWN,
        ),
        ("claude", {}, {".claude.json": IN_CLAUDE}, OWN),
        ("claude --settings ../s.json", {}, {"s.json": IN_CLAUDE}, OWN),
        ("codex", {"OPENAI_API_KEY": "k"}, {}, "https://api.openai.com/v1"),
        ("codex", {}, {".codex/auth.json": '{"OPENAI_API_KEY": "k"}'}, "https://api.openai.com/v1"),
        (
            "codex",
            {"OPENAI_API_KEY": "k"},
            {".codex/auth.json": '{"auth_mode": "chatgpt"}'},
            "https://chatgpt.com/backend-api/codex",
        ),
        ("codex -p p", {}, {".codex/config.toml": IN_CODEX}, OWN),
        (f"codex exec -c openai_base_url={OWN} hi", {}, {}, OWN),
        ("gemini", {}, {}, "https://generativelanguage.googleapis.com"),
        ("gemini", {}, {".gemini/.env": f"export GOOGLE_GEMINI_BASE_URL='{OWN}'\r\n"}, OWN),
        ("pi", {}, {}, "https://api.anthropic.com"),
        (
            "pi",
            {},
            {".pi/agent/models.json": IN_PI},
            OWN,
        ),
        ("mini", {}, {}, "https://api.openai.com/v1"),
        ("mini", {"MSWEA_GLOBAL_CONFIG_DIR": "../m"}, {"m/.env": f"OPENAI_API_BASE={OWN}"}, OWN),
        ("aider", {"OPENAI_API_BASE": "no"}, {"work/.env": f"OPENAI_API_BASE={OWN}"}, OWN),
        ("aider", {}, {".aider.conf.yml": f"openai-api-base: {OWN}"}, OWN),
        (f"aider --openai-api-base {OWN}", {}, {}, OWN),
        ("other", {}, {}, "https://api.anthropic.com"),
    ],
)
def test_an_agent_is_bound_to_the_upstream_that_it_would_have_used(
    set_up, tmp_path, words, env, files, upstream
):
    asked, launch = set_up(words, env, files)
    assert asked[0] == upstream
    written = [path.read_text() for path in launch.folder.glob("*") if path.is_file()]
    assert "PROXY" in str([launch.arguments, launch.environment, written])
    assert {name: (tmp_path / name).read_bytes().decode() for name in files} == files


def test_what_leaves_the_upstream_in_doubt_stops_the_run(set_up):
    with refused("MALFORMED_CONFIGURATION"):
        set_up("codex", files={".codex/config.toml": "model_provider = "})
    with refused("AMBIGUOUS_UPSTREAM"):
        set_up("gemini", files={"work/.env": f"GOOGLE_GEMINI_BASE_URL={OWN}"})


@pytest.mark.parametrize("name", ["settings.json", "settings.local.json"])
def test_a_project_chooses_claudes_upstream_only_if_it_is_trusted(set_up, tmp_path, name):
    with refused("AMBIGUOUS_UPSTREAM"):
        set_up("claude", files={f"work/.claude/{name}": IN_CLAUDE})
    assert set_up("claude -p hi")[0] == set_up("claude", {"ANTHROPIC_BASE_URL": OWN})[0] == [OWN]
    trusted = {"projects": {str(tmp_path): {"hasTrustDialogAccepted": True}}}
    assert set_up("claude", files={".claude.json": json.dumps(trusted)})[0] == [OWN]


def test_what_gemini_saves_during_a_run_reaches_its_real_home(set_up, tmp_path):
    _, launch = set_up("gemini", files={".gemini/settings.json": "{}", ".gemini/GEMINI.md": "Hi"})
    view = Path(launch.environment["GEMINI_CLI_HOME"], ".gemini")
    assert (view / "GEMINI.md").read_text() == "Hi"
    (view / "new").write_text('{"theme": "dark"}')
    (view / "new").replace(view / "settings.json")
    launch.at_end.close()
    assert (tmp_path / ".gemini/settings.json").read_text() == '{"theme": "dark"}'
    assert not (tmp_path / ".gemini/extensions").exists()


def test_an_agent_hears_of_changed_files_and_can_ask_for_the_users_edits(
    daemon, ctx, provider, tmp_path, monkeypatch
):
    app = write(tmp_path, "sub/src/app.py", TEXT)
    monkeypatch.chdir(tmp_path / "sub")
    agent = Agent(None)
    agent.read()
    with started(daemon, provider) as run:
        host = Host(run.stdout.readline().strip(), history=openai_chat(agent.steps)["messages"])
        id = host.turn()
        app.write_text(OTHER)
        host.turn()
        run.communicate("0\n")
    assert [b"+value_50 = -1" in seen.raw for seen in provider.seen[-2:]] == [False, True]
    assert [each.id for each in ctx.conversations(workspace=tmp_path).conversations] == [id]

    ctx.record_edit(app, before=TEXT, after=OTHER, workspace=tmp_path)
    ctx.record_edit("beside.py", before="a\n", after="b\n", workspace=tmp_path)
    launch = Launch("agent", [], daemon.env, str, tmp_path, "group")

    async def edits():
        server = StdioServerParameters(**launch.mcp_server)
        async with stdio_client(server, sys.__stderr__) as pipes, ClientSession(*pipes) as session:
            await session.initialize()
            return (await session.call_tool("recent_edits", {})).content[0].text

    shown = asyncio.run(edits())
    assert "+value_50 = -1" in shown and "sub/" not in shown and "beside" not in shown
