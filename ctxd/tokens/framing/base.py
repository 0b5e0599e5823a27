"""What every family's rendering has in common, and the rendering of an unknown chat template."""

import json
from collections.abc import Sequence

from ctxd.messages.frame import Choice, Frame, Settings, Tool
from ctxd.messages.model import Block, Message
from ctxd.tokens.framing.constants import Framing

# Text to count, and the tokens around it.
Rendered = tuple[str, int]


class Renderer:
    """`calls` is what `together` gives for the step."""

    def __init__(self, framing: Framing, frame: Frame, settings: Settings) -> None:
        self.framing, self.frame, self.settings = framing, frame, settings

    def tool(self, tool: Tool) -> Rendered:
        spec = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        return spaced_json({"type": "function", "function": spec}), self.framing.tool

    def tools(self, tools: Sequence[Tool]) -> list[Rendered]:
        return [("", self.tool_prompt()), *map(self.tool, tools)]

    def tool_prompt(self) -> int:
        framing, settings = self.framing, self.settings
        forced = framing.forced if settings.choice in (Choice.ANY, Choice.NAMED) else 0
        serial = 0 if settings.parallel_calls else framing.serial
        return framing.tools + forced + serial

    def response_schema(self) -> Rendered:
        return spaced_json(self.settings.response["schema"]), self.framing.schema

    def preamble(self) -> int:
        """What the request costs apart from its system prompt, tools, schema and messages."""
        alone = (self.frame.tools or self.settings.response) and not self.frame.system
        return self.framing.request + (self.framing.no_system if alone else 0)

    def opening(self) -> list[Rendered]:
        """What the request costs beyond `preamble` that depends on its own words."""
        return []

    def reply_header(self) -> Rendered:
        """What each of the model's answers gains under this request's settings."""
        return "", 0

    def after_system(self) -> str:
        """Text that follows the system prompt directly, and may share a token with its end."""
        return ""

    def system(self) -> int:
        return self.framing.system * len(self.frame.system)

    def around(self, message: Message, previous: Message | None) -> int:
        continues = previous is not None and previous.from_model and message.from_model
        return 0 if continues else self.framing.message

    def together(self, calls: Sequence[Block]) -> int:
        """How many of a step's calls are written as one batch."""
        return len(calls)

    def call(self, call: Block, calls: int) -> Rendered:
        return f"{call.name} {call.text}", self.framing.call

    def result(self, result: Block, name: str, calls: int) -> tuple[str, Rendered]:
        """The result's own text, and what goes around it."""
        return result.text, ("", self.framing.result)


spaced_json = json.JSONEncoder(ensure_ascii=False).encode
