"""Writes a small database with every feature in it, which all later versions must open whole.

Run it once for each schema, and commit the three files that it writes in tests/data.
"""

import json
import os
import re
import shutil
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ctxd import Client
from ctxd.access import TokenFile
from ctxd.client.admin import Admin
from ctxd.home import Home
from ctxd.store import allowances
from ctxd.store.database import Database
from ctxd.store.migrate import REVISIONS

TENANT = "acme"
CLAUDE = "claude-sonnet-4-5"
# The index of the erased message in `reminded`.
ERASED = 5

_DATA = Path(__file__).resolve().parent.parent / "tests" / "data"
_SUMMARY = "The build failed in the parser, and the cache was rebuilt."


def body(steps: int) -> dict[str, Any]:
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Fix the failing build. 修复"}]
    for step in range(steps):
        function = {"name": "bash", "arguments": json.dumps({"command": f"make part{step}"})}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        messages += [
            {"role": "assistant", "content": f"Part {step}. " * 30, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": _log(f"part{step}", 40)},
        ]
    return {"model": "gpt-4o", "messages": messages}


def fill(ctx: Client) -> dict[str, str]:
    """For a network caller. Returns the references that `read_back` needs."""
    fill_switched(ctx)
    chat = ctx.conversation("task")
    chat.pin("Never push to main.")
    chat.prepare(body(12))
    for event in chat.condense(summariser="host"):
        if event.HasField("prompt"):
            chat.answer_prompt(event, _SUMMARY)
    summary = event.result.reference
    output = chat.offload(_log("tests", 500), tool="bash").id
    chat.record_file("src/app.py", content="print(1)\n")
    chat.report_file_change("src/app.py", "print(2)\n")
    fork = chat.fork("fork")
    fitted = fork.prepare(body(30), window=6000, max_output=500)
    fork.record_usage(input_tokens=fitted.tokens + 7)
    chat.grant(fork)
    ctx.send_rules({"style.md": "Be brief.", "old.md": "Be long."})
    ctx.toggle_rule("old.md", False)
    for number in range(3):
        text = _log(f"file{number}", 1000)
        ctx.record_edit(f"file{number}.txt", before=text, after=f"first\n{text}")
    return {"output": output, "summary": summary}


def reminded(steps: int, model: str) -> dict[str, Any]:
    """Plain messages, which two dialects spell alike, with reminders before the user's words."""
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Review these logs."}]
    for step in range(steps):
        texts = (f"<system-reminder>Step {step}</system-reminder>", f"Now log {step}.")
        messages += [
            {"role": "assistant", "content": _log(f"log{step}", 120)},
            {"role": "user", "content": [{"type": "text", "text": text} for text in texts]},
        ]
    return {"model": model, "messages": messages}


def fill_switched(ctx: Client) -> None:
    """A conversation that has changed its dialect, with an erased message and a cut."""
    chat = ctx.conversation("switched")
    chat.prepare(reminded(4, "gpt-4o"))
    chat.prepare(reminded(6, CLAUDE))
    chat.pin(message=2)
    chat.redact(ERASED)
    chat.prepare(reminded(30, CLAUDE), budget=6000)


def use_allowance(database: Database, tenant: str) -> None:
    """The one table that `fill` leaves empty: only calls to a model server are charged."""
    with database.writing() as connection:
        allowances.use(connection, tenant, "tokens", 1, 500)


def read_back(ctx: Client, references: dict[str, str]) -> dict[str, Any]:
    """What is stored, and nothing that depends on the time, on counts or on ctxd's wording."""
    seen: dict[str, Any] = {}
    for listed in ctx.conversations().conversations:
        chat = ctx.conversation(listed.id)
        if listed.id in ("task", "fork"):
            messages, window = chat.history().messages, chat.history(window=True).messages
            seen[listed.id] = {
                "history": [(m.id, m.standing, m.entry.decode()) for m in messages],
                "shows_summary": any(_SUMMARY in m.entry.decode() for m in window),
                "summarised": len(chat.expand_summary(references["summary"]).messages),
                "events": len(list(chat.watch(replay_only=True))),
                "can_undo": chat.describe().can_undo,
                "pins": [pin.text for pin in chat.describe().pins],
                "output": chat.read(references["output"]).data.decode(),
                "files": chat.file_states(),
            }
        if listed.id == "switched":
            seen[listed.id] = read_switched(ctx, listed.id)
    seen["rules"] = [(rule.path, rule.enabled) for rule in ctx.list_rules().rules]
    seen["saved"] = [(kind.kind, kind.events, kind.tokens_saved) for kind in ctx.statistics().kinds]
    as_json: dict[str, Any] = json.loads(json.dumps(seen))
    return as_json


def read_switched(ctx: Client, id: str) -> dict[str, Any]:
    chat = ctx.conversation(id)
    window = b"".join(message.entry for message in chat.history(window=True).messages).decode()
    links = sorted(set(re.findall(r"context:([mh][\d.]*\d)", window)))
    return {
        "history": [
            [m.id, m.standing, json.loads(m.entry), [block.text for block in m.blocks]]
            for m in chat.history().messages
        ],
        "links": {link: chat.read(link).data.decode()[:200] for link in links},
        "pins": [pin.text for pin in chat.describe().pins],
    }


def main(folder: Path) -> None:
    database = folder / f"schema_{REVISIONS[-1]}.db"
    if database.exists():
        sys.exit(f"{database} exists, and must never change.")
    for name in [name for name in os.environ if name.startswith("CTXD_")]:
        del os.environ[name]
    os.environ["CTXD_LISTEN"] = "127.0.0.1:0"
    with TemporaryDirectory() as scratch, Admin(home=scratch) as admin:
        home = Home(scratch)
        token = TokenFile(home.tokens).add(TENANT)
        try:
            with Client(admin.status().listen_address, token=token) as ctx:
                references = fill(ctx)
                expected = {"references": references, "seen": read_back(ctx, references)}
                for id in ("switched", "fork"):
                    ctx.conversation(id).export(home.path / "exports")
                shutil.make_archive(str(database.with_suffix("")), "zip", home.path / "exports")
            with closing(Database(home.database)) as stored:
                use_allowance(stored, TENANT)
            admin.back_up(home.path / "backup.db")
        finally:
            admin.stop()
        shutil.copyfile(home.path / "backup.db", database)
    database.with_suffix(".json").write_text(json.dumps(expected) + "\n")


def _log(name: str, lines: int) -> str:
    return "".join(f"{name}: check {line} passed\n" for line in range(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else _DATA)
