"""Each language's agent loop, against a real model server.

A small model cannot be relied on to call tools, and Ollama never reports an overflow, so a proxy
supplies those replies, and passes the other requests on.
"""

import json
import os
import subprocess
import sys
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from ctxd.v1 import condense_pb2
from tests.daemons import ROOT

pytestmark = [pytest.mark.llm, pytest.mark.timeout(900)]

RUST = ["--quiet", "--manifest-path", ROOT / "clients/rust/Cargo.toml", "--example", "agent"]
# How to build each example, if need be, and how to run it.
EXAMPLES = {
    "python": (None, [sys.executable, ROOT / "examples/agent.py"]),
    "typescript": (
        ["make", "--file", "clients/typescript/typescript.mk", "build-typescript"],
        ["node", ROOT / "clients/typescript/build/examples/agent.js"],
    ),
    "rust": (["cargo", "build", *RUST], ["cargo", "run", *RUST, "--"]),
}
WINDOW = 3000
OVERFLOW = f"This model's maximum context length is {WINDOW} tokens. However, you sent more."


class Proxy(HTTPServer):
    """Answers each request with the next function of its script."""

    def __init__(self, ctx, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.ctx, self.script, self.requests, self.replies = ctx, iter(script), [], []

    def answer(self, body):
        self.requests.append(body)
        status, reply = next(self.script)(body)
        if status == 200 and "choices" not in reply:
            usage = {"prompt_tokens": self.ctx.count(body).tokens}
            reply = {"choices": [{"message": {"role": "assistant"} | reply}], "usage": usage}
        self.replies.append(reply)
        return status, json.dumps(reply).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, data = self.server.answer(body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def real_model(body):
    # Ollama refuses tools for a model whose template has no place for them.
    sent = {key: value for key, value in body.items() if key != "tools"}
    sent |= {"max_tokens": 12, "temperature": 0}
    url = f"{os.environ['CTXD_TEST_LLM_URL']}/v1/chat/completions"
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(sent).encode(), headers)
    with urllib.request.urlopen(request, timeout=240) as reply:
        return 200, json.load(reply)


def tool_call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return 200, {"tool_calls": [{"id": name, "type": "function", "function": function}]}


def list_files(_):
    return tool_call("list_files")


def grep_the_listing(_):
    return tool_call("context_grep", pattern="_needle")


def ramble(body):
    return 200, {"content": f"I read part {len(body['messages'])} of the parser. " * 60}


def overflow(_):
    return 400, {"error": {"message": OVERFLOW, "code": "context_length_exceeded"}}


def wrong_key(_):
    return 401, {"error": {"message": "Incorrect API key provided."}}


# Each line of input, with the replies that it gets.
SESSION = [
    ("/condense", []),
    ("Find the needle.", [list_files, grep_the_listing, real_model]),
    *[("Go on.", [ramble])] * 10,
    ("/condense", []),
    *[("Go on.", [ramble])] * 7,
    ("Say that you are done.", [overflow, real_model]),
    ("Go on.", [wrong_key]),
]


@pytest.mark.parametrize("language", EXAMPLES)
def test_agent_loop(language, new_daemon, tmp_path):
    if not (model := os.environ.get("CTXD_TEST_LLM_MODEL")):
        pytest.skip("needs a model server (make test-llm)")
    build, command = EXAMPLES[language]
    if build:
        subprocess.run(build, cwd=ROOT, check=True)
    for number in range(400):
        (tmp_path / f"module_{number:03}{'_needle' * (number == 200)}.py").touch()
    daemon, script = new_daemon(), [reply for _, replies in SESSION for reply in replies]

    with daemon.client() as ctx, Proxy(ctx, script) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        env = daemon.env | {
            "CTXD_EXECUTABLE": str(Path(sys.executable).with_name("ctxd")),
            "OPENAI_BASE_URL": f"http://127.0.0.1:{proxy.server_port}/v1",
            "OPENAI_API_KEY": "none",
        }
        lines = "".join(f"{line}\n" for line, _ in SESSION)
        done = subprocess.run(
            [*command, model], input=lines, env=env, cwd=tmp_path, capture_output=True, text=True
        )
        proxy.shutdown()
        assert len(proxy.requests) == len(script), done.stderr
        (conversation,) = ctx.conversations().conversations
        revisions = list(ctx.conversation(conversation.id).watch(replay_only=True))
        refused, retried = (ctx.count(body).tokens for body in proxy.requests[-3:-1])

    listing, found = (body["messages"][-1]["content"] for body in proxy.requests[1:3])
    assert "context_grep" in json.dumps(proxy.requests[0]["tools"])
    assert len(listing.splitlines()) == 400 and "module_200_needle.py" in found
    assert retried < WINDOW < refused
    assert proxy.replies[-2]["choices"][0]["message"]["content"] in done.stdout
    assert done.returncode != 0 and "Incorrect API key" in done.stderr

    billed = [reply["usage"]["prompt_tokens"] for reply in proxy.replies if "usage" in reply]
    assert [each.usage.input_tokens for each in revisions if each.HasField("usage")] == billed
    states = [each.condensation.state for each in revisions]
    assert condense_pb2.CONDENSATION_STATE_APPLIED in states
    assert "There is no conversation" in done.stdout
    summary = proxy.requests[script.index(ramble) + 10]["messages"][1]["content"]
    assert summary[-100:] in done.stdout
