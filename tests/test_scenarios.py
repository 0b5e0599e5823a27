"""Runs clients/scenarios.json through the Python client. clients/README.md gives the format."""

import json
import os
import signal

import pytest

from ctxd import CtxdError
from ctxd.contract import enum_words
from ctxd.v1.condense_pb2 import CondensationState
from tests.daemons import ROOT, Daemon

pytestmark = pytest.mark.clients

SCENARIOS = json.loads((ROOT / "clients/scenarios.json").read_bytes())
BOUNDS = {
    "min": lambda value, bound: value >= bound,
    "max": lambda value, bound: value <= bound,
    "has": lambda value, bound: bound in value,
    "lacks": lambda value, bound: bound not in value,
}


class Host:
    def __init__(self, ctx, name, workspace):
        self.ctx, self.chat, self.workspace = ctx, ctx.conversation(name, workspace), workspace
        self.body = {"model": "gpt-4o", "messages": []}
        self.fitted, self.sent, self.saved = None, 0, {}

    def act(self, action, given):
        ctx, chat, workspace = self.ctx, self.chat, self.workspace
        actions = {
            "say": lambda: self.body["messages"].append(given),
            "write_file": lambda: (workspace / given["path"]).write_text(given["text"]),
            "kill": lambda: os.kill(ctx.status().pid, signal.SIGKILL),
            "count_text": lambda: ctx.count_text(**given),
            "count": lambda: ctx.count(self.fitted.body if given.get("fitted") else self.body),
            "limits": lambda: ctx.limits(**given),
            "classify_error": lambda: ctx.classify_error(**given),
            "prepare": lambda: self.prepare(**given),
            "fit": lambda: self.keep(ctx.fit(self.body, **given)),
            "record_usage": lambda: chat.record_usage(**given),
            "report_error": lambda: chat.report_error(given["text"], given["status"]),
            "pin": lambda: chat.pin(**given),
            "history": lambda: chat.history(),
            "offload": lambda: chat.offload(**given),
            "grep": lambda: chat.grep(**given),
            "call_tool": lambda: {"text": chat.call_tool(**given)},
            "record_file": lambda: chat.record_file(**given),
            "file_states": lambda: chat.file_states(),
            "record_edit": lambda: {"recorded": ctx.record_edit(**given, workspace=workspace)},
            "edit_context": lambda: ctx.edit_context(**given, workspace=workspace),
            "condense": lambda: self.follow(chat.condense(**given)),
            "watch_condensation": lambda: self.follow(chat.watch_condensation(), **given),
            "cancel_condensation": lambda: {"state": state(chat.cancel_condensation())},
        }
        return actions[action]()

    def prepare(self, budget, append=False):
        messages = self.body["messages"]
        body = self.body | {"messages": messages[self.sent if append else 0 :]}
        since = self.fitted.revision if append else 0
        fitted = self.chat.prepare(body, budget=budget, append_since=since)
        self.sent = len(messages)
        return self.keep(fitted)

    def keep(self, fitted):
        self.fitted, texts = fitted, [message["content"] for message in fitted.body["messages"]]
        return {"tokens": fitted.tokens, "messages": len(texts), "text": "\n".join(texts)}

    def follow(self, events, answer=None):
        text = ""
        for event in events:
            text += event.text
            if event.HasField("prompt"):
                if not answer:
                    return {"text": text, "state": "left"}
                self.chat.answer_prompt(event, answer)
        return {"text": text, "state": state(event.result)}

    def expand(self, value):
        match value:
            case {"$repeat": text, "times": times}:
                return "".join(text.replace("#", str(number)) for number in range(times))
            case {"$join": parts}:
                return "".join(map(self.expand, parts))
            case {"$saved": name}:
                return self.saved[name]
            case dict():
                return {key: self.expand(each) for key, each in value.items()}
            case list():
                return [self.expand(each) for each in value]
        return value

    def run(self, step):
        if "steps" in step:
            for each in step["steps"] * step["times"]:
                self.run(each)
            return
        given = self.expand(step.get("with", {}))
        if "error" in step:
            with pytest.raises(CtxdError) as caught:
                self.act(step["do"], given)
            result = {"code": caught.value.code, "reason": caught.value.reason}
            result |= caught.value.details
        else:
            result = self.act(step["do"], given)
        for name, wanted in self.expand(step.get("error") or step.get("expect", {})).items():
            value = field(result, name)
            if isinstance(wanted, dict):
                assert all(BOUNDS[kind](value, bound) for kind, bound in wanted.items()), step
            else:
                assert value == wanted, step
        self.saved |= {key: field(result, name) for name, key in step.get("save", {}).items()}


def field(result, name):
    return result[name] if isinstance(result, dict) else getattr(result, name)


def state(condensation):
    return enum_words(CondensationState, condensation.state)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("home"))
    with daemon.client() as client:
        yield client
    daemon.discard()


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, client, tmp_path):
    Host(client, name, tmp_path).run({"times": 1, "steps": SCENARIOS[name]})
