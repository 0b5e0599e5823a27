"""What each model and server accepts, where that varies within a dialect."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxd.messages.dialects import ANTHROPIC, BEDROCK_CONVERSE, GEMINI, OPENAI_CHAT, TYPED, Dialect
from ctxd.models.family import Vendor, family_of

UNLIMITED = 2**31 - 1


class Turns(Enum):
    # Any role may follow any other.
    FREE = auto()
    # They may have to alternate: ctxd adds no clash, and leaves the host's own alone.
    AS_GIVEN = auto()
    # They must alternate, so the host's own clashes are mended too.
    STRICT = auto()


class Reasoning(Enum):
    # That of earlier turns may be left out.
    OPTIONAL = auto()
    # It is left out only if the request cannot fit otherwise.
    UNKNOWN = auto()
    # Every step that is sent needs its own, and the model reads them all.
    REQUIRED = auto()


class MessageCaps(Struct, frozen=True):
    """What a server limits in each message. Sizes are in bytes."""

    images: int
    image_size: int
    image_side: int
    documents: int
    document_size: int


class Caps(Struct, frozen=True):
    """What a provider limits in a request besides tokens."""

    images: int
    # In bytes.
    size: int
    messages: int
    # The cap on images once one of them is large.
    beside_large_image: int
    each: MessageCaps | None = None


class Acceptance(Struct, frozen=True):
    """The defaults are for a model that ctxd does not know, which may be any behind an alias."""

    # Who made the model. Reasoning does not carry over from one maker to another.
    maker: str = ""
    turns: Turns = Turns.AS_GIVEN
    # Whether text may stand beside tool results in their message.
    text_beside_results: bool = False
    # Whether a history that ends with the model's own message is refused.
    rejects_prefill: bool = False
    reasoning: Reasoning = Reasoning.UNKNOWN
    # Whether it refuses a signature that another maker's model wrote.
    checks_signatures: bool = False
    # Whether it refuses a thinking block that has no signature.
    needs_signatures: bool = False
    # Whether a call must have a signature, for which a documented placeholder will do.
    takes_placeholder_signature: bool = False
    # Whether thinking is signed against all that came before it.
    binds_thinking: bool = False
    # Whether it is safe to send a temperature that the user did not ask for.
    takes_temperature: bool = True
    caps: Caps | None = None


class Row(NamedTuple):
    """The first row applies whose `name` pattern and `vendor` match, from the version `since`."""

    example: str
    acceptance: Acceptance
    name: str = ""
    vendor: Vendor | None = None
    since: tuple[int, int] = (0, 0)


_HOSTED = Acceptance(
    turns=Turns.FREE, text_beside_results=True, reasoning=Reasoning.OPTIONAL, checks_signatures=True
)
# Of the bytes and the messages, some are left for the system prompt and tools.
_CLAUDE = replace(
    _HOSTED,
    maker="anthropic",
    needs_signatures=True,
    takes_temperature=False,
    caps=Caps(images=600, size=30_000_000, messages=100_000, beside_large_image=20),
)
_CLAUDE_4_6 = replace(_CLAUDE, rejects_prefill=True)
_CLAUDE_BOUND = replace(_CLAUDE_4_6, binds_thinking=True)
# OpenAI documents 512 MB, but refuses images that come to 50 MB in its own encoding.
_OPENAI_CAPS = Caps(images=1500, size=46_000_000, messages=16_000, beside_large_image=1500)
_OPENAI = replace(_HOSTED, maker="openai", takes_temperature=False, caps=_OPENAI_CAPS)
_GEMINI_CAPS = Caps(images=3000, size=98_000_000, messages=UNLIMITED, beside_large_image=3000)
_GEMINI = replace(_HOSTED, maker="google", takes_placeholder_signature=True, caps=_GEMINI_CAPS)
_KIMI = Acceptance("moonshot", reasoning=Reasoning.REQUIRED, takes_temperature=False)
_OPEN_MODELS = r"qwen|qwq|llama|glm|minimax|gpt-oss|grok|command-|granite|phi-?\d"

ROWS = (
    # Models that were distilled from another carry its name too, so these come first.
    Row("deepseek-v4-pro", Acceptance("deepseek", reasoning=Reasoning.REQUIRED), "deepseek"),
    Row("kimi-k2.7-code", _KIMI, "kimi|moonshot"),
    Row(
        "devstral-small-2505",
        Acceptance("mistral", Turns.STRICT),
        r"(?:mi[sx]|minis|magis|devs|codes|pix|vox)tral",
    ),
    Row("gemma-3-27b-it", Acceptance("gemma", Turns.STRICT), "gemma"),
    Row("qwen3-coder", Acceptance("open"), _OPEN_MODELS),
    Row("amazon.nova-pro-v1:0", Acceptance("amazon", text_beside_results=True), r"\bnova-"),
    Row("claude-fable-5-1", _CLAUDE_BOUND, "fable|mythos", Vendor.ANTHROPIC, (5, 1)),
    Row("claude-opus-5-5", _CLAUDE_BOUND, "", Vendor.ANTHROPIC, (5, 5)),
    Row("claude-sonnet-4-6", _CLAUDE_4_6, "", Vendor.ANTHROPIC, (4, 6)),
    Row("claude-sonnet-4-5", _CLAUDE, "", Vendor.ANTHROPIC),
    Row("gpt-5", _OPENAI, "", Vendor.OPENAI),
    Row("gemini-3-pro", _GEMINI, "", Vendor.GOOGLE),
    Row("my-model", Acceptance()),
)

_BEDROCK_CAPS = Caps(
    UNLIMITED,
    UNLIMITED,
    UNLIMITED,
    UNLIMITED,
    MessageCaps(
        images=20, image_size=3_750_000, image_side=8000, documents=5, document_size=4_500_000
    ),
)
_SHORT_WINDOW, _SHORT_CLAUDE_IMAGES = 200_000, 100


@lru_cache(maxsize=1024)
def acceptance_of(model: str, dialect: Dialect | None = None) -> Acceptance:
    """For a model behind the server that the dialect shows."""
    accepted = _row(model)
    if dialect is BEDROCK_CONVERSE:
        is_lenient = accepted.maker in ("anthropic", "amazon")
        return replace(
            accepted,
            turns=Turns.STRICT,
            text_beside_results=is_lenient,
            rejects_prefill=accepted.rejects_prefill or not is_lenient,
            caps=replace(accepted.caps or _BEDROCK_CAPS, each=_BEDROCK_CAPS.each),
        )
    if dialect is ANTHROPIC and (not model or accepted.checks_signatures):
        return replace(accepted if model else _HOSTED, needs_signatures=True)
    if dialect in (None, ANTHROPIC, TYPED):
        return accepted
    if dialect is GEMINI:
        # Only Google serves this dialect, whose bodies name no model.
        accepted = replace(accepted, text_beside_results=True) if accepted.maker else _GEMINI
    if dialect is OPENAI_CHAT and accepted.reasoning is Reasoning.OPTIONAL:
        # Gateways keep reasoning in fields of their own, and differ in what they need back.
        accepted = replace(accepted, reasoning=Reasoning.UNKNOWN)
    return replace(accepted, needs_signatures=False)


def caps_within(accepted: Acceptance, window: int) -> Caps | None:
    """Claude takes fewer images where its window is short."""
    if accepted.caps and accepted.maker == _CLAUDE.maker and window <= _SHORT_WINDOW:
        return replace(accepted.caps, images=_SHORT_CLAUDE_IMAGES)
    return accepted.caps


def _row(model: str) -> Acceptance:
    # A server's name before the model's, as in "ollama/", says nothing about the model.
    family, name = family_of(model), model.lower().rpartition("/")[2]
    return next(
        row.acceptance
        for row in ROWS
        if row.vendor in (None, family.vendor)
        and row.since <= family.version
        and re.search(row.name, name)
    )
