"""Counts a request as its provider renders it: the frame, plus each message."""

from collections.abc import Sequence
from math import ceil

from msgspec import Struct

from ctxd.messages.frame import Frame, Tool
from ctxd.messages.jsonio import to_text
from ctxd.messages.model import Block, Kind, Message
from ctxd.models.family import family_of
from ctxd.tokens.accuracy import Accuracy
from ctxd.tokens.framing.base import Rendered, Renderer
from ctxd.tokens.framing.claude import Claude
from ctxd.tokens.framing.constants import (
    BUILT_IN_TOOLS,
    NEWEST_MEASURED,
    OTHER_BUILT_IN_TOOL,
    framing_for,
)
from ctxd.tokens.framing.gemini import Gemini, Gemini2, Gemini3
from ctxd.tokens.framing.openai import OpenAI
from ctxd.tokens.framing.settings import read_settings
from ctxd.tokens.media import media_tokens
from ctxd.tokens.tokenizer import Tokenizer

_RENDERERS = {
    "template": Renderer,
    "openai": OpenAI,
    "claude": Claude,
    "gemini-2": Gemini2,
    "gemini-2.5": Gemini,
    "gemini-3": Gemini3,
}
# The headroom to leave, as a share of a count.
_DOUBT = {Accuracy.EXACT: 0.0, Accuracy.MODELLED: 0.02, Accuracy.ESTIMATED: 0.1}


class FrameCost(Struct, frozen=True):
    system: int
    # Tool definitions, with any hidden prompt that comes with them.
    tools: int
    # The response schema, and what every request costs.
    framing: int
    accuracy: Accuracy
    # Headroom to leave on top of the count, for what in it is uncertain.
    doubt: int = 0

    @property
    def tokens(self) -> int:
        return self.system + self.tools + self.framing


class Cost(Struct, frozen=True):
    """What one message costs while its turn is in progress."""

    # One figure for each of the message's blocks.
    blocks: tuple[int, ...]
    framing: int
    accuracy: Accuracy
    # The reasoning that the provider drops once a later message opens a turn.
    lapsing: int = 0
    # Headroom to leave on top of the count, for what in it is uncertain.
    doubt: int = 0
    # The part of `framing` that is reasoning with no block of its own: a signature on a call.
    hidden: int = 0

    @property
    def tokens(self) -> int:
        return sum(self.blocks) + self.framing


class _Draft(Struct):
    """A block, before its texts are counted."""

    texts: list[str]
    fixed: int = 0
    # The part of `fixed` that could not be measured.
    guessed: int = 0


class Counter:
    """Counts for one model and one frame."""

    def __init__(self, model: str, tokenizer: Tokenizer, frame: Frame) -> None:
        self.tokenizer = tokenizer
        family = family_of(model)
        self._framing = framing_for(model, family, frame.dialect)
        self._settings = read_settings(frame)
        renderer = _RENDERERS[self._framing.syntax]
        self._renderer = renderer(self._framing, frame, self._settings)
        self._keeps_reasoning = self._framing.keeps_reasoning or self._settings.keeps_reasoning
        measured = family.version <= NEWEST_MEASURED.get(family.vendor, (0, 0))
        self._accuracy = max(
            tokenizer.accuracy, Accuracy.MODELLED if measured else Accuracy.ESTIMATED
        )
        self._deferred = {
            tool.name: self._count(self._renderer.tool(tool))
            for tool in frame.tools
            if tool.definition.get("defer_loading")
        }
        self.frame_cost = self._frame_cost(frame)
        # Counters with equal keys give every message the same cost, whatever their frames.
        self.key: object = (
            model,
            tokenizer.name,
            frame.dialect.name,
            self._keeps_reasoning,
            self._settings.detail,
            frozenset(self._deferred.items()),
        )

    def messages(self, run: Sequence[Message]) -> list[Cost]:
        """The costs of consecutive messages. A run starts a history or a step."""
        calls = [call for message in run if message.from_model for call in message.calls]
        names = {call.call_id: call.name for call in calls}
        drafts = [[self._draft(b, names, len(calls)) for b in message.blocks] for message in run]
        texts = [text for blocks in drafts for draft in blocks for text in draft.texts]
        counts = iter(self.tokenizer.count_many(texts))
        wrapping = self._framing.parallel if len(calls) > 1 else self._framing.lone
        costs = []
        previous = None
        for message, blocks in zip(run, drafts, strict=True):
            sizes = [draft.fixed + sum([next(counts) for _ in draft.texts]) for draft in blocks]
            framing = self._renderer.around(message, previous)
            if wrapping and message.calls:
                framing, wrapping = framing + wrapping, 0
            costs.append(self._cost(message, sizes, framing, sum([d.guessed for d in blocks])))
            previous = message
        return costs

    def _draft(self, block: Block, names: dict[str, str], calls: int) -> _Draft:
        if block.kind is Kind.TEXT:
            return _Draft([block.text])
        if block.kind is Kind.TOOL_CALL:
            text, fixed = self._renderer.call(block, calls)
            return _Draft([text], fixed)
        if block.kind is Kind.TOOL_RESULT:
            name = block.name or names.get(block.call_id, "")
            output, (text, fixed) = self._renderer.result(block, name, calls)
            draft = _Draft([text, output], fixed)
            for part in (self._draft(part, names, calls) for part in block.attachments):
                draft.texts += part.texts
                draft.fixed += part.fixed
                draft.guessed += part.guessed
            return draft
        if block.media is not None:
            tokens, measured = media_tokens(
                block, block.media, self._framing, self._settings.detail
            )
            return _Draft([], tokens, 0 if measured else tokens)
        if block.loads and self._renderer.expands_references:
            return _Draft([block.text], sum(self._deferred.get(name, 0) for name in block.loads))
        return _Draft([block.text])

    def _cost(self, message: Message, sizes: list[int], framing: int, guessed: int) -> Cost:
        reasoning = hidden = 0
        if message.from_model:
            thoughts = [i for i, block in enumerate(message.blocks) if block.kind is Kind.REASONING]
            shown = sum(sizes[index] for index in thoughts)
            signed = sum(
                self._signed(block.signature) for block in message.blocks if block.signature
            )
            # A signature holds the whole of the reasoning, of which the text may be a summary.
            reasoning = max(shown, signed)
            guessed += reasoning - shown
            if thoughts:
                sizes[thoughts[-1]] += reasoning - shown
            else:
                hidden = reasoning
        accuracy, doubt = self._trust(sum(sizes) + framing + hidden, guessed)
        lapsing = 0 if self._keeps_reasoning else reasoning
        return Cost(tuple(sizes), framing + hidden, accuracy, lapsing, doubt, hidden)

    def _signed(self, signature: str) -> int:
        framing = self._framing
        return ceil(max(0, len(signature) - framing.signature_base) * framing.signature_rate)

    def _trust(self, tokens: int, guessed: int) -> tuple[Accuracy, int]:
        doubt = (tokens - guessed) * _DOUBT[self._accuracy] + guessed * _DOUBT[Accuracy.ESTIMATED]
        return Accuracy.ESTIMATED if guessed else self._accuracy, ceil(doubt)

    def _frame_cost(self, frame: Frame) -> FrameCost:
        prompts = self.messages(frame.system)
        system = sum(sum(cost.blocks) for cost in prompts)
        offered = [tool for tool in frame.tools if not tool.definition.get("defer_loading")]
        guessed = sum(map(_built_in_tokens, offered))
        defined = [tool for tool in offered if not _built_in_tokens(tool)]
        tools = self._count(*self._renderer.tools(defined)) + guessed if frame.tools else 0
        framing = self._renderer.preamble() + self._renderer.system()
        if self._settings.response:
            framing += self._count(self._renderer.response_schema())
        accuracy, doubt = self._trust(system + tools + framing, guessed)
        if frame.continues:
            accuracy = Accuracy.ESTIMATED
        accuracy = max([accuracy, *(cost.accuracy for cost in prompts)])
        return FrameCost(system, tools, framing, accuracy, doubt)

    def _count(self, *rendered: Rendered) -> int:
        counts = self.tokenizer.count_many([text for text, _ in rendered])
        return sum(counts) + sum(fixed for _, fixed in rendered)


def _built_in_tokens(tool: Tool) -> int:
    """A guess at a definition that the provider supplies; zero for a tool that the host defines."""
    kind = to_text(tool.definition.get("type") or "")
    if (
        tool.parameters is not None
        or kind in ("function", "custom", "namespace")
        or (tool.name and not kind)
    ):
        return 0
    known = (tokens for start, tokens in BUILT_IN_TOOLS.items() if kind.startswith(start))
    return next(known, OTHER_BUILT_IN_TOOL)
