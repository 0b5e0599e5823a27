"""What the calls and commands are timed on: an agent that reads Python's standard library."""

import itertools
import json
import subprocess
import sysconfig
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.drivers import CTXD
from ctxd import Conversation, Fitted
from ctxd.client.admin import Admin
from ctxd.v1.condense_pb2 import CondenseEvent

Json = dict[str, Any]
_OUTPUT_CHARACTERS = 2000
# About what a step with such an output takes.
_OUTPUT_TOKENS = 500


class Size(NamedTuple):
    steps: int
    budget: int
    characters: int
    files: int


SIZES = {"small": Size(10, 4000, 8000, 3), "large": Size(500, 49_600, 500_000, 200)}
MODELS = {"Claude": "claude-sonnet-4-5", "OpenAI": "gpt-4o"}


@cache
def _library() -> str:
    folder = Path(sysconfig.get_path("stdlib"))
    return "".join(path.read_text("utf-8") for path in sorted(folder.glob("*.py")))


class Inputs:
    """Makes texts and requests, each unlike any before it."""

    def __init__(self, model: str) -> None:
        self.model, self._numbers, self._position = model, itertools.count(), 0

    def new_name(self) -> str:
        return f"n{next(self._numbers)}"

    def new_text(self, characters: int = _OUTPUT_CHARACTERS) -> str:
        start = self._position % (len(_library()) - characters)
        self._position += characters
        return f"# {self.new_name()}\n{_library()[start : start + characters]}"

    def new_body(self, steps: int) -> Json:
        history = [each for _ in range(steps) for each in self.new_step(self.new_text())]
        task = {"role": "user", "content": f"Review the library, {self.new_name()}."}
        return {"model": self.model, "messages": [task, *history]}

    def new_step(self, output: str) -> list[Json]:
        id = self.new_name()
        said: Json = {"role": "assistant", "content": f"Next is part {id}."}
        arguments = {"command": f"show {id}"}
        if self.model == MODELS["OpenAI"]:
            function = {"name": "bash", "arguments": json.dumps(arguments)}
            said["tool_calls"] = [{"id": id, "type": "function", "function": function}]
            return [said, {"role": "tool", "tool_call_id": id, "content": output}]
        use = {"type": "tool_use", "id": id, "name": "bash", "input": arguments}
        said["content"] = [{"type": "text", "text": said["content"]}, use]
        result = {"type": "tool_result", "tool_use_id": id, "content": output}
        return [said, {"role": "user", "content": [result]}]


class World(Inputs):
    """A daemon with one conversation, its saved output, and a workspace with edits and rules."""

    def __init__(self, ctx: Admin, folder: Path, model: str, size: Size) -> None:
        super().__init__(model)
        self.ctx, self.folder, self.size = ctx, folder, size
        self.chat, self.body = ctx.conversation("first", folder), self.new_body(size.steps)
        self.chat.prepare(self.body, budget=size.budget)
        self.saved = self.chat.offload(self.new_text(size.characters)).id
        for number in range(size.files):
            path, text = f"{number}.py", self.new_text()
            (folder / path).write_text(text)
            self.chat.record_file(path, "read")
            ctx.record_edit(path, before=text, after=f"import os\n{text}", workspace=folder)
        (folder / "AGENTS.md").write_text(self.new_text())
        prices = {"new-model": {"mode": "chat", "max_input_tokens": 9000, "litellm_provider": "x"}}
        self.catalogue = self.new_file(json.dumps(prices))

    def run(self, line: str) -> str:
        """Runs a command. One that watches is ended at its first line."""
        pipe, words = subprocess.PIPE, line.split()
        with subprocess.Popen(
            [CTXD, *words],
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            cwd=self.folder,
            text=True,
        ) as child:
            if "watch" in words and child.stdout and (first := child.stdout.readline()):
                child.kill()
                return str(first)
            printed, errors = child.communicate()
        if child.returncode:
            raise RuntimeError(f"`ctxd {line}` failed: {errors}")
        return printed

    def new_file(self, text: str) -> str:
        """Its name, in the workspace."""
        (self.folder / (name := self.new_name())).write_text(text)
        return name


class Scene:
    """The inputs of one call and its repeats. Each is new to the daemon when it is first used."""

    def __init__(self, world: World) -> None:
        self.world, self.ctx = world, world.ctx
        self.history = list(world.body["messages"])

    @cached_property
    def chat(self) -> Conversation:
        return self.new_fork()

    @cached_property
    def body(self) -> Json:
        return self.world.new_body(self.world.size.steps)

    @cached_property
    def text(self) -> str:
        return self.world.new_text(self.world.size.characters)

    @cached_property
    def body_file(self) -> str:
        return self.world.new_file(json.dumps(self.body))

    @cached_property
    def text_file(self) -> str:
        return self.world.new_file(self.text)

    def new_fork(self) -> Conversation:
        return self.world.chat.fork(self.world.new_name())

    def grown(self, output: str = "ok") -> Json:
        """The conversation's body, with one more step."""
        self.history += self.world.new_step(output)
        return self.world.body | {"messages": self.history}

    def turn(self, output: str = "ok") -> Fitted:
        return self.chat.prepare(self.grown(output), budget=self.world.size.budget)

    def overgrown(self) -> Json:
        """Takes turns until the window is nearly full, and gives the body of one that must cut."""
        world, budget = self.world, self.world.size.budget
        while (tokens := self.turn(world.new_text()).tokens) < 0.95 * budget - _OUTPUT_TOKENS:
            pass
        for _ in range(tokens, budget, _OUTPUT_TOKENS):
            self.grown(world.new_text())
        return self.grown(world.new_text())

    def cut(self) -> Conversation:
        self.chat.prepare(self.overgrown(), budget=self.world.size.budget)
        return self.chat

    @cached_property
    def condensed(self) -> Conversation:
        list(self.chat.condense())
        return self.chat

    @cached_property
    def exported(self) -> Path:
        return self.chat.export(self.world.folder).relative_to(self.world.folder)

    def prompt(self) -> CondenseEvent:
        """Starts a condensation, and gives the event at which it waits for the host's model."""
        events = self.chat.condense(summariser="host", fresh=True, dry_run=True)
        return next(event for event in events if event.HasField("prompt"))

    def changed(self) -> str:
        """The path of a tracked file that has just changed."""
        with (self.world.folder / "0.py").open("a") as file:
            print(self.world.new_name(), file=file)
        return "0.py"

    def stored(self) -> str:
        """The tenant, once it has a conversation again."""
        self.ctx.conversation("first").prepare(self.body, budget=self.world.size.budget)
        return "default"

    @cached_property
    def _backup(self) -> str:
        self.stored()
        self.ctx.back_up(self.world.folder / (name := self.world.new_name()))
        return name

    def lost(self) -> str:
        """The name of a backup of the database, which is now empty."""
        backup = self._backup
        self.ctx.erase_tenant("default")
        return backup
