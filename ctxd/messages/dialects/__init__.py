"""The request formats that ctxd reads and writes."""

from ctxd.messages.dialects.anthropic import Anthropic
from ctxd.messages.dialects.bedrock_converse import BedrockConverse
from ctxd.messages.dialects.dialect import Dialect
from ctxd.messages.dialects.gemini import Gemini
from ctxd.messages.dialects.openai_chat import OpenAIChat
from ctxd.messages.dialects.openai_responses import OpenAIResponses
from ctxd.messages.dialects.typed import Typed

BEDROCK_CONVERSE = BedrockConverse()
ANTHROPIC = Anthropic()
OPENAI_CHAT = OpenAIChat()
OPENAI_RESPONSES = OpenAIResponses()
GEMINI = Gemini()
TYPED = Typed()

# Where a body could be in several dialects, the earlier one is taken.
DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect
    for dialect in (BEDROCK_CONVERSE, ANTHROPIC, OPENAI_CHAT, OPENAI_RESPONSES, GEMINI, TYPED)
}

__all__ = [
    "ANTHROPIC",
    "BEDROCK_CONVERSE",
    "DIALECTS",
    "GEMINI",
    "OPENAI_CHAT",
    "OPENAI_RESPONSES",
    "TYPED",
    "Dialect",
]
