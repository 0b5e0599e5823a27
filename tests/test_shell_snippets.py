"""The manual's shell snippets run, in a project that has what they name."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from examples.sample import conversation
from tests.daemons import ROOT
from tests.manual import PAGES, blocks, snippet

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]

# How the blocks start that do not run on their page's turn, and why.
ELSEWHERE = {
    "make demo": ".ci/run runs it",
    "CTXD_TEST_KILLS=": "it runs these tests",
    "address=$(ctxd ensure": "test_grpcurl.py runs it",
    "go mod init": "test_a_go_client runs it",
    "make vsix": "make test-vscode packs and installs it",
    "cargo add": "clients/rust/tests/packaged.sh runs it",
    "UV_TOOL_DIR=": "test_install.py runs it",
    "pip install": "it serves the network for good",
    "sudo ": "it changes the machine",
}
FILES = {
    "request.json": json.dumps(conversation()),
    "package.json": '{"name": "app"}',
    "notes.txt": "Some notes.\n",
    "Makefile": "all:\n\t@seq 3000\n",
    "src/app.py": "limit = 10\n",
    ".kilocode/rules/style.md": "Use tabs.\n",
}


def scripts(page):
    return [fence[3] for fence in blocks(page, "sh") if not fence[3].startswith(tuple(ELSEWHERE))]


def run(script, daemon, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), daemon.env["PATH"]])
    env = daemon.env | {"PATH": path, "BROWSER": "true", "CTXD_SOURCE": str(ROOT)}
    command = ["bash", "-e", "-o", "pipefail", "-xc", script]
    done = subprocess.run(command, input="y\n", env=env, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if scripts(page)])
def test_commands_run(page, new_daemon, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    daemon = new_daemon()
    with daemon.client() as ctx:
        chat = ctx.conversation("task-42", tmp_path)
        chat.prepare(conversation())
        ctx.record_edit("src/app.py", before="limit = 5\n", workspace=tmp_path)
        # What a reader fills in or does meanwhile.
        changes = {
            r"\bMESSAGE_ID\b": chat.history().messages[2].id,
            r"\bID\b": chat.offload("error: sk-live\n" * 1000).id,
            r"(?<=tokens revoke )\w+": "$(ctxd access-tokens list | awk 'END { print $1 }')",
            r"(?<=--port )\d+": "0",
            r"^ctxd \w+ watch.*": r"{ timeout 5 \g<0> || [ $? = 124 ]; } | grep .",
            r"^ctxd run .*": "ctxd run --help  # make test-agents runs the agents",
            r"(?<=--revoke )\w+": "$(ctxd proxy https://api.openai.com/v1)",
            r"^ctxd restore": r"ctxd tenants erase default --yes; \g<0>",
        }
    script = "".join(scripts(page))
    for pattern, replacement in changes.items():
        script = re.sub(pattern, replacement, script, flags=re.MULTILINE)
    assert run(script, daemon, tmp_path)


def test_a_go_client(daemon, tmp_path):
    page = "docs/other-languages.md"
    run(snippet(page, "sh", "go mod init"), daemon, tmp_path)
    (tmp_path / "main.go").write_text(snippet(page, "go"))

    tokens, body = run("go mod tidy; go run .", daemon, tmp_path).split(" tokens: ")

    assert (tokens, json.loads(body)["messages"]) == ("8", [{"role": "user", "content": "Hi"}])
