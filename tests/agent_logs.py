"""Writes made-up sessions in the formats of coding agents' logs."""

import json
from datetime import UTC, datetime

START = datetime(2026, 3, 1, 9, tzinfo=UTC).timestamp()
CLAUDE, GPT = "claude-sonnet-4-5", "gpt-5.4"


def text(words):
    return {"type": "text", "text": words}


def use(id, name="Read", **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments or {"file_path": id}}


def result(id, output="done"):
    return {"type": "tool_result", "tool_use_id": id, "content": output}


class Lines:
    def __init__(self):
        self.lines, self.now = [], START

    def write(self, **fields):
        self.now += 1
        stamp = datetime.fromtimestamp(self.now, UTC).isoformat(timespec="milliseconds")
        self.lines.append(fields | {"timestamp": stamp.replace("+00:00", "Z")})

    def data(self):
        return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in self.lines).encode()


class ClaudeCode(Lines):
    """Each method returns the new line's id. Its parent is the line before, unless given."""

    last = None

    def line(self, **fields):
        id = f"u{len(self.lines)}"
        self.write(**{"parentUuid": self.last, "isSidechain": False, "uuid": id} | fields)
        self.last = id
        return id

    def user(self, content, **fields):
        return self.line(type="user", message={"role": "user", "content": content}, **fields)

    def reply(self, id, block, usage=None, model=CLAUDE, **fields):
        message = {"id": id, "role": "assistant", "model": model, "content": [block]}
        return self.line(type="assistant", message=message | {"usage": usage or {}}, **fields)

    def compact(self, summary):
        self.line(
            type="system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=self.last
        )
        return self.user(summary, isCompactSummary=True)


class Codex(Lines):
    def __init__(self):
        super().__init__()
        self.write(type="session_meta", payload={"base_instructions": {"text": "Be brief."}})
        self.write(type="turn_context", payload={"model": GPT})

    def item(self, type, **fields):
        self.write(type="response_item", payload={"type": type, **fields})
        return self.lines[-1]["payload"]

    def say(self, role, words):
        kind = "output_text" if role == "assistant" else "input_text"
        return self.item("message", role=role, content=[{"type": kind, "text": words}])

    def event(self, type, **fields):
        self.write(type="event_msg", payload={"type": type, **fields})

    def count(self, tokens, cached=0):
        usage = {"input_tokens": tokens, "cached_input_tokens": cached}
        self.event("token_count", info={"last_token_usage": usage})


def source(number, lines=60):
    return "\n".join(
        f"value_{number}_{n} = compute({n}, {number})  # line {n}" for n in range(lines)
    )


def coding_session(steps, lines=60):
    """Reads a file at each step, and at the end edits the first."""
    log = ClaudeCode()
    log.user("Tidy the modules.")
    for step in range(steps):
        log.reply(f"m{step}", use(f"t{step}", file_path=f"src/module_{step}.py"))
        log.user([result(f"t{step}", source(step, lines))])
    old = source(0).split("\n")[5]
    log.reply("edit", use("e", "Edit", file_path="src/module_0.py", old_string=old, new_string=""))
    log.user([result("e")])
    log.reply("end", text("Done."))
    return log


def samples():
    """A small file of each kind, by name."""
    codex = Codex()
    codex.say("user", "Où est le café?")
    codex.item("function_call", name="shell", call_id="c", arguments='{"command": ["ls"]}')
    codex.count(900)
    codex.item("function_call_output", call_id="c", output="café.py")
    codex.say("assistant", "Ici.")
    messages = [
        {"role": "user", "content": [text("Où est le café?")]},
        {"role": "assistant", "content": [use("t")]},
        {"role": "user", "content": [result("t", "café.py")]},
    ]
    stored = [m | {"ts": 1000 * (START + n)} for n, m in enumerate(messages)]
    stored[1]["modelInfo"] = {"modelId": CLAUDE}
    return {
        "claude.jsonl": coding_session(2, lines=6).data(),
        "codex.jsonl": codex.data(),
        "api_conversation_history.json": json.dumps(stored, ensure_ascii=False).encode(),
        "request.json": json.dumps({"model": CLAUDE, "messages": messages}, indent=1).encode(),
        "messages.jsonl": "".join(
            json.dumps(m, ensure_ascii=False) + "\n" for m in messages
        ).encode(),
    }
