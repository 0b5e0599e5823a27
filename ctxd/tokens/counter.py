"""Counts a request as its provider renders it: the frame, plus each message."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from math import ceil

from msgspec import Struct

from ctxd.messages.dialects.parts import peek
from ctxd.messages.frame import Frame, Tool
from ctxd.messages.model import Block, Kind, Message, Role
from ctxd.models.acceptance import Reasoning, acceptance_of
from ctxd.models.family import family_of
from ctxd.tokens.accuracy import Accuracy
from ctxd.tokens.framing.base import Rendered, Renderer
from ctxd.tokens.framing.claude import Claude
from ctxd.tokens.framing.constants import BUILT_IN_TOOLS, NEWEST_MEASURED, Framing, framing_for
from ctxd.tokens.framing.gemini import Gemini, Gemini2, Gemini3
from ctxd.tokens.framing.openai import OpenAI
from ctxd.tokens.media import media_tokens, signed_tokens, without_sealed
from ctxd.tokens.tokenizer import Tokenizer

_RENDERERS = {
    "template": Renderer,
    "openai": OpenAI,
    "claude": Claude,
    "gemini-2": Gemini2,
    "gemini-2.5": Gemini,
    "gemini-3": Gemini3,
}
# The headroom to leave, as a share of a count; and of the part of it that is a guess.
_DOUBT = {Accuracy.EXACT: 0.0, Accuracy.MODELLED: 0.02, Accuracy.ESTIMATED: 0.1}
_GUESS_DOUBT = 0.2
# The characters at the end of a text that hold its last token.
_JOINT = 16
_HOST_TOOL_TYPES = ("function", "custom", "namespace")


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


class Cost(Struct, frozen=True, gc=False):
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

    def __init__(
        self, model: str, tokenizer: Tokenizer, frame: Frame, framing: Framing | None = None
    ) -> None:
        """`framing` takes the place of the model's own, for fitting its constants."""
        self.tokenizer, self.dialect = tokenizer, frame.dialect
        family = family_of(model)
        self._framing = framing or framing_for(model, family, frame.dialect)
        self._settings = frame.settings
        self._renderer = _RENDERERS[self._framing.syntax](self._framing, frame, self._settings)
        asked = self._settings.keeps_reasoning
        self._keeps_reasoning = self._framing.keeps_reasoning if asked is None else asked
        self._keeps_reasoning |= acceptance_of(model).reasoning is Reasoning.REQUIRED
        known = family.version <= NEWEST_MEASURED[family.vendor]
        self._accuracy = max(tokenizer.accuracy, Accuracy.MODELLED if known else Accuracy.ESTIMATED)
        documented = known and self._framing.documented and frame.dialect.framing_is_documented
        self._plain_accuracy = tokenizer.accuracy if documented else self._accuracy
        self._deferred = {
            tool.name: self._count(self._renderer.tool(tool))
            for tool in frame.tools
            if _is_deferred(tool) and not frame.dialect.loads_hold_definitions
        }
        header = self._renderer.reply_header()
        self._reply_header = self._count(header) if any(header) else 0
        self.frame_cost = self._frame_cost(frame)
        # Counters with equal keys give every message the same cost, whatever their frames.
        self.key: object = (
            model,
            tokenizer.name,
            frame.dialect.name,
            self._keeps_reasoning,
            self._reply_header,
            self._settings.detail,
            frozenset(self._deferred.items()),
        )

    @cached_property
    def tool_costs(self) -> list[tuple[str, int]]:
        """The name and tokens of each tool on offer, the largest first."""
        costs = [
            (
                tool.name or peek(tool.definition, "type", str),
                self._built_in(tool) or self._count(self._renderer.tool(tool)),
            )
            for tool in self._renderer.frame.tools
            if not _is_deferred(tool)
        ]
        return sorted(costs, key=lambda cost: -cost[1])

    def messages(self, run: Sequence[Message]) -> list[Cost]:
        """The costs of consecutive messages. A run starts a history or a step."""
        calls = [call for message in run if message.from_model for call in message.calls]
        names = {call.call_id: call.name for call in calls}
        together = self._renderer.together(calls)
        drafts = [[self._draft(b, names, together) for b in message.blocks] for message in run]
        texts = [text for blocks in drafts for draft in blocks for text in draft.texts]
        counts = iter(self.tokenizer.count_many(texts))
        around_calls = self._framing.parallel if together > 1 else 0
        costs = []
        previous = None
        for message, blocks in zip(run, drafts, strict=True):
            sizes, guessed = [], 0
            for draft in blocks:
                sizes.append(draft.fixed + sum(islice(counts, len(draft.texts))))
                guessed += draft.guessed
            framing = self._renderer.around(message, previous)
            if self._reply_header and message.from_model and not message.calls:
                framing += self._reply_header
            if message.name and message.role is not Role.TOOL:
                framing += self._count((message.name, 1))
            if around_calls and message.calls:
                framing, around_calls = framing + around_calls, 0
            costs.append(self._cost(message, sizes, framing, guessed))
            previous = message
        return costs

    def _draft(self, block: Block, names: dict[str, str], calls: int) -> _Draft:
        if block.kind is Kind.TOOL_CALL:
            text, fixed = self._renderer.call(block, calls)
            return _Draft([text], fixed)
        if block.kind is Kind.TOOL_RESULT:
            name = block.name or names.get(block.call_id, "")
            output, (text, fixed) = self._renderer.result(block, name, calls)
            draft = _Draft([output, text] if text else [output], fixed)
            for attachment in block.attachments:
                inner = self._draft(attachment, names, calls)
                draft.texts += inner.texts
                draft.fixed += inner.fixed
                draft.guessed += inner.guessed
            return draft
        if block.media is not None:
            detail = self._settings.detail
            tokens, measured = media_tokens(block.kind, block.media, self._framing, detail)
            return _Draft([], tokens, 0 if measured else tokens)
        if block.held_tokens:
            return _Draft([], block.held_tokens)
        if block.kind is Kind.OPAQUE:
            text, sealed = without_sealed(block.text, self._framing)
            loaded = sum(self._deferred.get(name, 0) for name in block.loads)
            # Never zero: how the provider renders an unknown block is a guess in itself.
            return _Draft([text], loaded + sealed + 1, sealed + 1)
        return _Draft([block.text])

    def _cost(self, message: Message, sizes: list[int], framing: int, guessed: int) -> Cost:
        blocks = message.blocks
        if len(blocks) == 1 and blocks[0].kind is Kind.TEXT and not blocks[0].signature:
            doubt = ceil((sizes[0] + framing) * _DOUBT[self._plain_accuracy])
            return Cost((sizes[0],), framing, self._plain_accuracy, doubt=doubt)
        if not [block for block in blocks if block.signature or block.kind is Kind.REASONING]:
            accuracy, doubt = self._trust(sum(sizes) + framing, guessed)
            return Cost(tuple(sizes), framing, accuracy, doubt=doubt)
        apart = () if self._framing.thoughts_are_text else blocks
        thoughts = [index for index, block in enumerate(apart) if block.kind is Kind.REASONING]
        shown = sum(sizes[index] for index in thoughts)
        signed = sum(signed_tokens(b.signature, self._framing) for b in blocks if b.signature)
        # A signature holds the whole of the reasoning, of which the text may be a summary.
        reasoning = max(shown, signed)
        hidden = 0 if thoughts else reasoning
        if thoughts:
            sizes[thoughts[-1]] += reasoning - shown
        accuracy, doubt = self._trust(sum(sizes) + framing + hidden, guessed + reasoning)
        lapsing = 0 if self._keeps_reasoning else reasoning
        return Cost(tuple(sizes), framing + hidden, accuracy, lapsing, doubt, hidden)

    def _trust(self, tokens: int, guessed: int) -> tuple[Accuracy, int]:
        doubt = (tokens - guessed) * _DOUBT[self._accuracy] + guessed * _GUESS_DOUBT
        return Accuracy.ESTIMATED if guessed else self._accuracy, ceil(doubt)

    def _frame_cost(self, frame: Frame) -> FrameCost:
        prompts = self.messages(frame.system)
        system = sum(sum(cost.blocks) for cost in prompts)
        framing = self._renderer.preamble() + self._renderer.system()
        accuracy = max([self._plain_accuracy, *(cost.accuracy for cost in prompts)])
        doubt = sum(cost.doubt for cost in prompts)
        tools = 0
        if frame.tools or self._settings.response:
            tools, guessed = self._tools(frame.tools) if frame.tools else (0, 0)
            if self._settings.response:
                framing += self._count(self._renderer.response_schema())
            framing += self._count(*self._renderer.opening()) + self._joint(frame.system)
            modelled, more_doubt = self._trust(tools + framing, guessed)
            accuracy, doubt = max(accuracy, modelled), doubt + more_doubt
        accuracy = Accuracy.ESTIMATED if frame.continues else accuracy
        return FrameCost(system, tools, framing, accuracy, doubt)

    def _joint(self, system: Sequence[Message]) -> int:
        """What the text after the system prompt adds to the prompt's own count."""
        after = self._renderer.after_system()
        if not (after and system and system[0].blocks):
            return 0
        end = system[0].blocks[-1].text[-_JOINT:]
        joined, alone = self.tokenizer.count_many([end + after, end])
        return joined - alone

    def _tools(self, tools: Sequence[Tool]) -> tuple[int, int]:
        """The cost of the tools on offer, and the part of it that is a guess."""
        offered = [(tool, self._built_in(tool)) for tool in tools if not _is_deferred(tool)]
        defined = [tool for tool, guess in offered if not guess]
        guessed = sum(guess for _, guess in offered)
        return self._count(*self._renderer.tools(defined)) + guessed, guessed

    def _built_in(self, tool: Tool) -> int:
        """A guess at a definition that the provider supplies, or zero if the host gives it."""
        kind = peek(tool.definition, "type", str)
        if tool.parameters is not None or kind in _HOST_TOOL_TYPES or (tool.name and not kind):
            return 0
        known = (tokens for start, tokens in BUILT_IN_TOOLS.items() if kind.startswith(start))
        return next(known, self._framing.built_in)

    def _count(self, *rendered: Rendered) -> int:
        counts = self.tokenizer.count_many([text for text, _ in rendered])
        return sum(counts) + sum(fixed for _, fixed in rendered)


def lapsed_doubt(lapsed: int) -> int:
    """The part of the messages' doubt that goes when this many tokens of reasoning lapse."""
    return int(lapsed * _GUESS_DOUBT)


def _is_deferred(tool: Tool) -> bool:
    return bool(tool.definition.get("defer_loading"))
