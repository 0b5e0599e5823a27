"""Hosts that know nothing of ctxd: they post their whole history to a base URL."""

import json
import uuid
from dataclasses import dataclass, field

import httpx

HTTP = httpx.Client(trust_env=False, timeout=60, verify=False)
RULE = "Never touch the billing tables."
PATHS = {
    "anthropic": "/v1/messages?beta=true",
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/gemini-2.5-pro:generateContent",
    "ollama": "/api/chat",
}


def output(name, lines=40):
    return "\n".join(f"{name} line {n}: the quick brown fox checks its work" for n in range(lines))


@dataclass
class Host:
    url: str
    api: str = "chat"
    stream: bool = False
    headers: dict = field(default_factory=dict)
    history: list = field(default_factory=list)

    def __post_init__(self):
        if not self.history:
            self.say(f"{RULE} Fix bug {uuid.uuid4().hex[:8]}.")

    def twin(self, length=None, **changes):
        return Host(**vars(self) | {"history": self.history[:length]} | changes)

    def say(self, text):
        said = {"parts": [{"text": text}]} if self.api == "gemini" else {"content": text}
        self.history.append({"role": "user"} | said)
        return self

    def work(self, steps=1, text=""):
        for _ in range(steps):
            id = f"call_{uuid.uuid4().hex[:8]}"
            self.history += _STEPS[self.api](id, text or output(id))
        return self

    def body(self):
        if self.api == "gemini":
            return {"contents": self.history}
        model = {"anthropic": "claude-sonnet-4-5", "ollama": "qwen3:8b"}.get(self.api, "gpt-4o")
        key = "input" if self.api == "responses" else "messages"
        limit = {"max_tokens": 500} if self.api == "anthropic" else {}
        return {"model": model, key: self.history, "stream": self.stream} | limit

    def request(self):
        path = PATHS[self.api]
        if self.stream:
            path = path.replace(":generateContent", ":streamGenerateContent?alt=sse")
        data = json.dumps(self.body(), indent=1).encode()
        return HTTP.build_request("POST", self.url + path, content=data, headers=self.headers)

    def send(self, status=200):
        reply = HTTP.send(self.request())
        assert reply.status_code == status, reply.text
        assert "x-ctxd-unfitted" not in reply.headers
        return reply

    def turn(self):
        """Take a step, and return the conversation that the request went to."""
        return self.work().send().headers["x-ctxd-conversation"]


def _chat(id, text, arguments='{"n": 1}'):
    call = {"id": id, "type": "function", "function": {"name": "look", "arguments": arguments}}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": text},
    ]


_STEPS = {
    "chat": _chat,
    "ollama": lambda id, text: _chat(id, text, {"n": 1}),
    "anthropic": lambda id, text: [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": id, "name": "look", "input": {}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}]},
    ],
    "responses": lambda id, text: [
        {"type": "function_call", "call_id": id, "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": id, "output": text},
    ],
    "gemini": lambda id, text: [
        {"role": "model", "parts": [{"functionCall": {"name": "look", "args": {"id": id}}}]},
        {
            "role": "user",
            "parts": [{"functionResponse": {"name": "look", "response": {"output": text}}}],
        },
    ],
}
