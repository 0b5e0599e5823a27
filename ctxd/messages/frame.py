"""The frame of a request: everything but its history. It is counted, and never cut."""

from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from ctxd.messages.model import Entry, Json, Message

if TYPE_CHECKING:
    from ctxd.messages.dialects import Dialect


class Tool(Struct, frozen=True):
    name: str
    description: str
    # The JSON Schema of its arguments. None for a provider's built-in tool.
    parameters: Any
    # The whole definition, as the host wrote it.
    definition: Json


class Choice(Enum):
    AUTO = auto()
    NONE = auto()
    ANY = auto()
    NAMED = auto()


class Settings(Struct, frozen=True):
    """The settings that change what the model reads or has room for, however they are spelled."""

    max_output: int | None = None
    # The context length that an Ollama request sets.
    window: int | None = None
    choice: Choice = Choice.AUTO
    parallel_calls: bool = True
    # The response's `schema`, with its `name` and `description` if it has them; or empty.
    response: Json = {}
    # Whether that schema is in Gemini's own format, and not a JSON Schema.
    response_is_openapi: bool = False
    # "enabled", "adaptive", "disabled" or empty.
    thinking: str = ""
    # Whether the request asks for the reasoning of earlier turns to stay. None: it does not say.
    keeps_reasoning: bool | None = None
    # Gemini's resolution for all images, in the words of an image's own `detail`.
    detail: str = ""
    # The tool that the model must call, where `choice` names one.
    chosen: str = ""
    # Whether Claude is told of a budget for the whole task.
    has_task_budget: bool = False
    # Whether the request has a field that only Ollama's own API takes.
    is_for_ollama: bool = False


class Held(Struct, frozen=True):
    """Names the history that the provider holds, which a request's own entries go on from."""

    # The request's field.
    key: str
    id: str
    # Whether the id is that of the last reply, and not of the whole conversation.
    names_reply: bool
    # Whether the host can go on from the reply to a request that was sent without the field.
    can_drop: bool = False
    # Whether the request tells the provider to make room by itself.
    is_managed: bool = False


class Frame(Struct, frozen=True):
    dialect: "Dialect"
    # Every top-level field but the history.
    fields: Json
    model: str
    # The system prompt, whether it is a field or leads the history.
    system: tuple[Message, ...]
    tools: tuple[Tool, ...]
    settings: Settings
    # The system entries that lead the history.
    leading: tuple[Entry, ...]
    # Whether the provider holds earlier history that the body does not show.
    continues: bool

    @property
    def held(self) -> Held | None:
        return self.dialect.held(self.fields) if self.continues else None

    @property
    def max_output(self) -> int | None:
        return self.settings.max_output

    @property
    def window(self) -> int | None:
        return self.settings.window

    @property
    def manual_thinking(self) -> bool:
        """Whether Claude's turn in progress must open with its thinking."""
        return self.settings.thinking == "enabled"


def is_billing_header(text: str) -> bool:
    """Claude Code changes this system block with every request, and no model is shown it."""
    return text.startswith("x-anthropic-billing-header:")
