"""Counts a request as its provider renders it: the frame, plus each message."""

from collections.abc import Sequence

from msgspec import Struct

from ctxd.messages.frame import Frame
from ctxd.messages.jsonio import to_text
from ctxd.messages.model import Message
from ctxd.tokens.accuracy import Accuracy
from ctxd.tokens.tokenizer import Tokenizer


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
    # The part of `blocks` that the provider drops once a later message opens a turn.
    lapsing: int = 0
    # Headroom to leave on top of the count, for what in it is uncertain.
    doubt: int = 0
    # The part of `framing` that is reasoning with no block of its own: a signature on a call.
    hidden: int = 0

    @property
    def tokens(self) -> int:
        return sum(self.blocks) + self.framing


class Counter:
    """Counts for one model and one frame."""

    def __init__(self, model: str, tokenizer: Tokenizer, frame: Frame) -> None:
        self.tokenizer = tokenizer
        system = sum(cost.tokens for cost in self.messages(frame.system))
        tools = sum(tokenizer.count(to_text(tool.definition)) for tool in frame.tools)
        self.frame_cost = FrameCost(system, tools, 3, Accuracy.ESTIMATED)
        # Counters with equal keys give every message the same cost, whatever their frames.
        self.key: object = (model, tokenizer.name, frame.dialect.name)

    def messages(self, run: Sequence[Message]) -> list[Cost]:
        """The costs of consecutive messages. A run starts a history or a step."""
        count = self.tokenizer.count
        return [
            Cost(tuple(count(block.text) for block in message.blocks), 4, Accuracy.ESTIMATED)
            for message in run
        ]
