"""Claude's rendering: tools as JSON, calls as XML, and neighbours of one role as one turn."""

import json
from itertools import pairwise

from ctxd.messages.frame import Choice, Tool
from ctxd.messages.model import Block, Kind, Message
from ctxd.tokens.framing.base import Rendered, Renderer, spaced_json
from ctxd.tokens.framing.schemas import arguments

_NO_OUTPUT = "<system>Tool ran without output or errors</system>"


class Claude(Renderer):
    def tool(self, tool: Tool) -> Rendered:
        spec = {"description": tool.description, "name": tool.name, "parameters": tool.parameters}
        if not tool.description:
            del spec["description"]
        if examples := tool.definition.get("input_examples"):
            spec["input_examples"] = examples
        return f"<function>{spaced_json(spec)}</function>\n", self.framing.tool

    def response_schema(self) -> Rendered:
        schema = json.dumps(self.settings.response["schema"], ensure_ascii=False, indent=2)
        return schema, self.framing.schema

    def preamble(self) -> int:
        framing, settings = self.framing, self.settings
        # A model that must call a tool does not think.
        adaptive = 0 if settings.choice in (Choice.ANY, Choice.NAMED) else framing.adaptive
        thinking = {"enabled": framing.thinking, "adaptive": adaptive}.get(settings.thinking, 0)
        return super().preamble() + thinking + framing.task_budget * settings.has_task_budget

    def opening(self) -> list[Rendered]:
        chosen = self.settings.chosen
        return [(f'<invoke name="{chosen}">', self.framing.named)] if chosen else []

    def around(self, message: Message, previous: Message | None) -> int:
        merged = previous is not None and previous.from_model == message.from_model
        blocks = (*(previous.blocks[-1:] if previous and merged else ()), *message.blocks)
        are_results = (block.kind is Kind.TOOL_RESULT for block in blocks)
        changes = sum(before and not after for before, after in pairwise(are_results))
        # An image stands outside its result: the turn goes from the result to it, and back.
        changes += 2 * sum(len(block.attachments) for block in message.results)
        return self.framing.after_result * changes + (0 if merged else self.framing.message)

    def call(self, call: Block, calls: int) -> Rendered:
        named = arguments(call.text)
        parameters = "".join(
            f'<parameter name="{name}">{value if isinstance(value, str) else spaced_json(value)}'
            "</parameter>\n"
            for name, value in named.items()
        )
        fixed = self.framing.call + self.framing.argument * len(named)
        return f'<invoke name="{call.name}">\n{parameters}</invoke>\n', fixed

    def result(self, result: Block, name: str, calls: int) -> tuple[str, Rendered]:
        blank = not result.text and not result.attachments
        fixed = self.framing.result + self.framing.lone * (calls == 1)
        return _NO_OUTPUT if blank else result.text, ("", fixed)
