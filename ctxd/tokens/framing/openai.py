"""OpenAI's rendering: tools as TypeScript, and each call and result as a message of its own."""

import json
from collections.abc import Sequence

from ctxd.messages.dialects.parts import peek
from ctxd.messages.frame import Choice, Tool
from ctxd.messages.jsonio import to_text
from ctxd.messages.model import Block, Kind, Message
from ctxd.tokens.framing import typescript
from ctxd.tokens.framing.base import Rendered, Renderer
from ctxd.tokens.framing.schemas import arguments, pruned

_OWN_MESSAGE = (Kind.TOOL_CALL, Kind.TOOL_RESULT, Kind.REASONING)
# The rest of a response schema is enforced while decoding, and not shown to the model.
_SHOWN = {
    *("type", "title", "description", "enum", "const", "$ref"),
    *("properties", "items", "prefixItems", "anyOf", "oneOf", "allOf", "$defs", "definitions"),
}


class OpenAI(Renderer):
    def tool(self, tool: Tool) -> Rendered:
        return typescript.function(tool), 0

    def tools(self, tools: Sequence[Tool]) -> list[Rendered]:
        return [(typescript.namespace(tools), self.tool_prompt())]

    def opening(self) -> list[Rendered]:
        """The provider starts the reply itself where the request leaves the model no choice."""
        framing, choice, tools = self.framing, self.settings.choice, self.frame.tools
        if not framing.prefills:
            return []
        if not tools:
            return [self.reply_header()]
        if choice is Choice.NAMED:
            return [(f" to=functions.{self.settings.chosen}", framing.named)]
        if choice is Choice.ANY and len(tools) == 1 and framing.prefills_only_tool:
            return [(f" to=functions.{tools[0].name}", framing.named)]
        return []

    def reply_header(self) -> Rendered:
        response = self.settings.response
        if not (response and self.framing.names_replies):
            return "", 0
        return peek(response, "name", str), self.framing.schema_reply

    def after_system(self) -> str:
        return "\n\n" if self.frame.tools or self.settings.response else ""

    def response_schema(self) -> Rendered:
        response = self.settings.response
        name, description = peek(response, "name", str), peek(response, "description", str)
        schema = json.dumps(pruned(response["schema"], _SHOWN), separators=(",", ":"))
        text = f"# Response Formats\n\n## {name}\n\n{typescript.comment(description)}{schema}"
        return text, self.framing.schema

    def around(self, message: Message, previous: Message | None) -> int:
        rest = [b.text or b.media for b in message.blocks if b.kind not in _OWN_MESSAGE]
        if len(rest) < len(message.blocks) and not any(rest):
            return 0
        return self.framing.message + self.framing.reply * message.from_model

    def together(self, calls: Sequence[Block]) -> int:
        is_restored = any(call.has_item_id for call in calls)
        return len(calls) if self.framing.wraps_calls or is_restored else 1

    def call(self, call: Block, calls: int) -> Rendered:
        if calls > 1:
            parameters = to_text(arguments(call.text))
            return f'{{"recipient_name":"functions.{call.name}","parameters":{parameters}}},', 0
        if call.has_item_id:
            return f" to=functions.{call.name}\n{call.text}", self.framing.call
        # The provider writes the arguments afresh, with no spaces.
        text = to_text(arguments(call.text)) if call.text.startswith("{") else call.text
        return f" to=functions.{call.name}\n{text}", self.framing.call + self.framing.no_item_id

    def result(self, result: Block, name: str, calls: int) -> tuple[str, Rendered]:
        if calls <= 1:
            return result.text, (f"functions.{name}", self.framing.result)
        return json.dumps(result.text) if self.framing.quotes_results else result.text, ("", 0)
