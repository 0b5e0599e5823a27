"""Builds request bodies in any dialect from one neutral script, and checks fitted ones."""

import json
import random
from collections import Counter

DIALECTS = ("anthropic", "openai-chat", "openai-responses", "gemini")
KEYS = {"anthropic": "messages", "openai-chat": "messages", "openai-responses": "input"}
KEYS |= {"gemini": "contents", "bedrock-converse": "messages"}
BEDROCK = "bedrock-converse"
_WORDS = ("the", "build", "parser", "cache", "index", "returns", "value", "when", "fails", "file")


def prose(words, seed=0):
    rng = random.Random(seed)
    lines = (" ".join(rng.choices(_WORDS, k=min(10, words))) for _ in range(max(1, words // 10)))
    return "\n".join(lines)


class Script:
    """A conversation, written step by step in one dialect."""

    def __init__(self, dialect, task="Fix the failing build.", model="gpt-4o", system="Be brief."):
        self.dialect, self.key, self.model, self.system = dialect, KEYS[dialect], model, system
        self.entries, self.extra, self._calls = [], {}, 0
        if dialect == BEDROCK:
            tool = {"name": "bash", "inputSchema": {"json": {"type": "object"}}}
            self.extra["toolConfig"] = {"tools": [{"toolSpec": tool}]}
        if task:
            self.user(task)

    def body(self, entries=None):
        entries = list(self.entries if entries is None else entries)
        body = {"model": self.model}
        if self.dialect == BEDROCK:
            body = {"modelId": self.model, "system": [{"text": self.system}]}
        elif self.dialect == "openai-chat":
            entries.insert(0, {"role": "system", "content": self.system})
        elif self.dialect == "gemini":
            body["systemInstruction"] = {"parts": [{"text": self.system}]}
        else:
            body["system" if self.dialect == "anthropic" else "instructions"] = self.system
        return body | {self.key: entries} | self.extra

    def user(self, text):
        return self._text("user", text)

    def say(self, text):
        return self._text("model" if self.dialect == "gemini" else "assistant", text)

    def step(self, *outputs, tool="bash", arguments=None, text="", thought=""):
        """Parallel calls, one for each output. An output of None leaves its call unanswered."""
        ids = [f"call_{self._calls + n}" for n in range(len(outputs))]
        self._calls += len(outputs)
        calls = [(id, tool, arguments or {"command": f"make target{id[5:]}"}) for id in ids]
        results = [(id, tool, out) for id, out in zip(ids, outputs, strict=True) if out is not None]
        self.entries += _STEPS[self.dialect](calls, results, text, thought)
        return self

    def steps(self, count, words=300):
        for _ in range(count):
            self.step(prose(words, seed=self._calls))
        return self

    def _text(self, role, text):
        content = {"parts": [{"text": text}]} if self.dialect == "gemini" else {"content": text}
        content = {"content": [{"text": text}]} if self.dialect == BEDROCK else content
        self.entries.append({"role": role} | content)
        return self


def _anthropic(calls, results, text, thought):
    blocks = [{"type": "thinking", "thinking": thought, "signature": "c2ln"}] * bool(thought)
    blocks += [{"type": "text", "text": text}] * bool(text)
    blocks += [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
    answers = [{"type": "tool_result", "tool_use_id": i, "content": o} for i, _, o in results]
    return [
        {"role": "assistant", "content": blocks},
        *[{"role": "user", "content": answers}] * bool(answers),
    ]


def _chat(calls, results, text, thought):
    made = [
        {"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
        for i, n, a in calls
    ]
    entry = {"role": "assistant", "content": text or None, "tool_calls": made}
    entry |= {"reasoning_content": thought} if thought else {}
    return [entry, *({"role": "tool", "tool_call_id": i, "content": o} for i, _, o in results)]


def _responses(calls, results, text, thought):
    summary = [{"type": "summary_text", "text": thought}]
    reasoning = {"type": "reasoning", "id": f"rs_{calls[0][0]}", "summary": summary}
    items = [reasoning | {"encrypted_content": "c2ln"}] * bool(thought)
    items += [{"role": "assistant", "content": text}] * bool(text)
    for i, n, a in calls:
        call = {"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)}
        items.append(call | ({"id": f"fc_{i}"} if thought else {}))
    return items + [
        {"type": "function_call_output", "call_id": i, "output": o} for i, _, o in results
    ]


def _gemini(calls, results, text, thought):
    made = [{"functionCall": {"id": i, "name": n, "args": a}} for i, n, a in calls]
    made[0] |= {"thoughtSignature": "c2ln"} if thought else {}
    parts = [{"text": thought, "thought": True}] * bool(thought) + [{"text": text}] * bool(text)
    answers = [
        {"functionResponse": {"id": i, "name": n, "response": {"output": o}}} for i, n, o in results
    ]
    return [
        {"role": "model", "parts": parts + made},
        *[{"role": "user", "parts": answers}] * bool(answers),
    ]


def _bedrock(calls, results, text, thought):
    reasoning = {"reasoningText": {"text": thought, "signature": "c2ln"}}
    blocks = [{"reasoningContent": reasoning}] * bool(thought) + [{"text": text}] * bool(text)
    blocks += [{"toolUse": {"toolUseId": i, "name": n, "input": a}} for i, n, a in calls]
    answers = [
        {"toolResult": {"toolUseId": i, "content": [{"text": o}] if isinstance(o, str) else o}}
        for i, _, o in results
    ]
    return [
        {"role": "assistant", "content": blocks},
        *[{"role": "user", "content": answers}] * bool(answers),
    ]


_STEPS = dict(
    zip((*DIALECTS, BEDROCK), (_anthropic, _chat, _responses, _gemini, _bedrock), strict=True)
)


def history(body):
    return next(body[key] for key in ("messages", "input", "contents") if key in body)


def text_of(value):
    """Every string in a body, joined."""
    if isinstance(value, dict):
        value = list(value.values())
    return "\n".join(map(text_of, value)) if isinstance(value, list) else str(value)


def extends(later, earlier):
    return history(later)[: len(history(earlier))] == history(earlier)


def assert_valid(body, dialect):
    """The rules that providers enforce, from the shape of the JSON alone."""
    entries = [e for e in history(body) if e.get("role") not in ("system", "developer")]
    marks = [_marks(entry) for entry in entries]
    assert entries and not marks[-1][0], "ends with the model"
    strict = dialect in ("anthropic", "gemini", BEDROCK)
    assert not (strict and marks[0][0]), "opens with the model"
    waiting, seen, was_model = Counter(), set(), False
    for entry, (is_model, calls, results) in zip(entries, marks, strict=True):
        assert not Counter(results) - waiting, "a result without its call"
        waiting -= Counter(results)
        continues = dialect == "openai-responses" and is_model and was_model
        assert not waiting or continues or (results and not strict), "a call without its result"
        assert not (dialect == "gemini" and calls and was_model), "a call after a model turn"
        assert not (dialect in ("anthropic", BEDROCK) and seen & set(calls)), "a repeated id"
        assert entry.get("tool_calls") != []
        if strict:
            assert entry.get("content") or entry.get("parts"), "an empty message"
        waiting, seen, was_model = waiting + Counter(calls), seen | set(calls), is_model
    assert not waiting, "a call without its result"
    for entry, (next_is_model, _, _) in zip(entries, marks[1:], strict=False):
        assert entry.get("type") != "reasoning" or next_is_model, "reasoning that leads nowhere"


def _marks(entry):
    """Whether the model wrote an entry, and the ids of its calls and of its results."""
    content = entry.get("content", entry.get("parts"))
    parts = content if isinstance(content, list) else []
    calls = [call["id"] for call in entry.get("tool_calls") or []]
    calls += [p["id"] for p in parts if p.get("type") == "tool_use"]
    calls += [p["functionCall"]["id"] for p in parts if "functionCall" in p]
    calls += [p["toolUse"]["toolUseId"] for p in parts if "toolUse" in p]
    calls += (
        [entry["call_id"]] if entry.get("type", "").endswith("_call") and "call_id" in entry else []
    )
    results = [entry["tool_call_id"]] if "tool_call_id" in entry else []
    results += [p["tool_use_id"] for p in parts if p.get("type") == "tool_result"]
    results += [p["functionResponse"]["id"] for p in parts if "functionResponse" in p]
    results += [p["toolResult"]["toolUseId"] for p in parts if "toolResult" in p]
    results += [entry["call_id"]] if entry.get("type", "").endswith("_output") else []
    is_model = entry.get("role") in ("assistant", "model") or entry.get("type", "").endswith(
        ("reasoning", "_call")
    )
    return is_model or bool(calls), calls, results
