"""OpenAI's rendering: tools as TypeScript, and each call and result as a message of its own."""

from collections.abc import Sequence
from typing import Any

from ctxd.messages.dialects import OPENAI_RESPONSES
from ctxd.messages.frame import Tool
from ctxd.messages.jsonio import to_text
from ctxd.messages.model import Block, Kind, Message
from ctxd.tokens.framing import typescript
from ctxd.tokens.framing.base import Rendered, Renderer
from ctxd.tokens.framing.schemas import part
from ctxd.tokens.framing.settings import Choice

_OWN_MESSAGE = (Kind.TOOL_CALL, Kind.TOOL_RESULT, Kind.REASONING)


class OpenAI(Renderer):
    def tool(self, tool: Tool) -> str:
        return typescript.function(tool)

    def tools(self, tools: Sequence[Tool]) -> Rendered:
        return typescript.namespace(tools), self.framing.tools

    def response_schema(self) -> Rendered:
        response = self.settings.response
        description = typescript.comment(part(response, "description", str))
        schema = to_text(_unenforced(response["schema"]))
        name = part(response, "name", str)
        return f"# Response Formats\n\n## {name}\n\n{description}{schema}", self.framing.schema

    def around(self, message: Message, previous: Message | None) -> int:
        spoken = [block for block in message.blocks if block.kind not in _OWN_MESSAGE]
        if (
            message.blocks
            and not any(block.text or block.media for block in spoken)
            and len(spoken) < len(message.blocks)
        ):
            return 0
        return self.framing.message

    def call(self, call: Block, calls: int) -> Rendered:
        if calls > 1:
            return f'{{"recipient_name":"functions.{call.name}","parameters":{call.text}}},', 0
        return f" to=functions.{call.name}\n{call.text}", self.framing.call

    def result(self, result: Block, name: str, calls: int) -> Rendered:
        return f"functions.{name}", self.framing.result


def _unenforced(schema: Any) -> Any:
    """The schema without what the decoder enforces, and so the model need not read."""
    if isinstance(schema, list):
        return [_unenforced(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _unenforced(value)
        for key, value in schema.items()
        if not (key == "required" and isinstance(value, list))
        and not (key == "additionalProperties" and value is False)
    }
