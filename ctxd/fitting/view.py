"""A view: the entries that the provider gets, in segments, and what they cost."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, compress, count, islice
from operator import attrgetter, is_not

from msgspec import Struct
from msgspec.structs import replace

from ctxd.fitting.history import History
from ctxd.messages.entries import digest
from ctxd.messages.frame import Frame
from ctxd.messages.model import Block, Kind, Origin, Role
from ctxd.messages.repair import Item, Repair
from ctxd.messages.steps import split_steps
from ctxd.tokens.accuracy import Accuracy
from ctxd.tokens.breakdown import cleared, free
from ctxd.tokens.counter import Cost, Counter, lapsed_doubt
from ctxd.tokens.images import dimensions

# In pixels. Claude takes few images in a request in which one has a longer side.
LARGE_SIDE = 2000
# The fields of a segment that hold whether or not the model reads it.
_SENT = ("items", "identities", "images", "large_images", "size", "media")


class Segment(Struct, frozen=True):
    """A step, or something that ctxd adds, as it is sent."""

    items: tuple[Item, ...]
    costs: tuple[Cost, ...]
    repairs: tuple[Repair, ...]
    identities: bytes
    # Without the system messages that a later message of the user's clears.
    tokens: int
    # Tokens that the provider drops once a later turn opens, and how many of those are readable.
    lapsing: int
    readable: int
    doubt: int
    assistant: int
    tool_output: int
    accuracy: Accuracy
    opens_turn: bool
    images: int
    large_images: int
    # In bytes.
    size: int
    # Images, documents and other files.
    media: int


class View:
    def __init__(self, frame: Frame, counter: Counter, segments: list[Segment]) -> None:
        self.frame, self.counter = frame, counter
        self.frame_cost = counter.frame_cost
        self.segments = segments
        self.items = list(chain.from_iterable(map(attrgetter("items"), segments)))
        newest_first = reversed(range(len(segments)))
        self._past = next((i + 1 for i in newest_first if segments[i].opens_turn), 0)
        self.lapsed = _total(segments[: self._past], "lapsing")
        self.tokens = self.frame_cost.tokens + _total(segments, "tokens") - self.lapsed
        self.tokens += uncleared(segments)

    def size(self, *, cautious: bool) -> int:
        """The tokens; if `cautious`, with headroom for all that is uncertain in them."""
        if not cautious:
            return self.tokens
        kept_anyway = _total(self.segments[: self._past], "readable")
        return self.tokens + self.doubt + kept_anyway

    @cached_property
    def doubt(self) -> int:
        return self.frame_cost.doubt + _total(self.segments, "doubt") - lapsed_doubt(self.lapsed)

    @property
    def accuracy(self) -> Accuracy:
        return max(self.frame_cost.accuracy, *map(attrgetter("accuracy"), self.segments))

    @property
    def id(self) -> bytes:
        return digest(*map(attrgetter("identities"), self.segments))

    def agreement_with(self, history: History) -> int:
        """How many entries at its start are the history's own."""
        pairs = enumerate(zip(self.items, history.entries, strict=False))
        differing = (i for i, (item, entry) in pairs if item.entry.identity != entry.identity)
        return next(differing, min(len(self.items), len(history)))

    def pieces(self) -> list[tuple[Item, int]]:
        """Each entry with its tokens; for one that was joined, each of those that made it."""
        found = []
        for segment in self.segments:
            for item, cost in zip(segment.items, segment.costs, strict=True):
                first, *others = item.pieces or (item,)
                costs = self.counter.messages([e.entry.message for e in others]) if others else []
                sizes = [sum(each.blocks) * bool(cost.tokens) for each in costs]
                found += [(first, cost.tokens - sum(sizes)), *zip(others, sizes, strict=True)]
        return found

    def total(self, field: str) -> int:
        return _total(self.segments, field)

    def tokens_shared_with(self, earlier: "View") -> int:
        """The tokens at its start that are as in an earlier view."""
        if self.frame is not earlier.frame and _prefix(self.frame) != _prefix(earlier.frame):
            return 0
        return self.tokens_in(self.agreement(earlier))

    def agreement(self, earlier: "View") -> int:
        """How many items at its start are as in an earlier view."""
        ours, theirs = self.items, earlier.items
        for index in compress(count(), map(is_not, ours, theirs)):
            if ours[index].entry.identity != theirs[index].entry.identity:
                return index
        return min(len(ours), len(theirs))

    def tokens_in(self, items: int) -> int:
        """The tokens of the frame and the first items. It counts from the nearer end."""
        if 2 * items < len(self.items):
            return self.frame_cost.tokens + sum(islice(self._sizes(1), items))
        return self.tokens - sum(islice(self._sizes(-1), max(0, len(self.items) - items)))

    def tokens_before_joined(self, index: int) -> int:
        """The tokens to the end of an item, without the blocks that were joined to it."""
        tokens, pieces = self.tokens_in(index + 1), self.items[index].pieces
        if not pieces:
            return tokens
        costs = chain.from_iterable(map(attrgetter("costs"), self.segments))
        cost: Cost = next(islice(costs, index, None))
        return tokens - sum(cost.blocks[len(pieces[0].entry.message.blocks) :])

    def first_lapsed(self, earlier: "View") -> int | None:
        """The first item of an earlier view whose reasoning the provider has dropped since."""
        for at in range(earlier._past, min(self._past, len(earlier.segments))):
            if earlier.segments[at].lapsing:
                return sum(len(segment.items) for segment in earlier.segments[:at])
        return None

    def first_lapsing(self) -> int | None:
        """The first item of the first step whose reasoning the provider drops at the next turn."""
        lapsing = map(attrgetter("lapsing"), self.segments[self._past :])
        at = next(compress(count(self._past), lapsing), None)
        return None if at is None else sum(map(len, map(attrgetter("items"), self.segments[:at])))

    def _sizes(self, direction: int) -> Iterator[int]:
        for at in range(len(self.segments))[::direction]:
            for cost in self.segments[at].costs[::direction]:
                yield cost.tokens - cost.lapsing * (at < self._past)


def counted(
    counter: Counter, items: list[Item], repairs: Sequence[Repair] = (), *, is_one_step: bool = True
) -> Segment:
    messages = [item.entry.message for item in items]
    # A repair may have made several steps of one.
    runs = (
        [messages[run.start : run.stop] for run in split_steps(messages)]
        if repairs or not is_one_step
        else [messages]
    )
    costs = [cost for run in runs for cost in counter.messages(run)]
    tokens = lapsing = readable = doubt = assistant = tool_output = 0
    for message, cost in zip(messages, costs, strict=True):
        cost = cleared(message, cost) if message.role is Role.SYSTEM else cost
        own = cost.tokens
        tokens += own
        doubt += cost.doubt
        if message.from_model:
            assistant += own
        elif message.role is Role.TOOL:
            tool_output += own
        else:
            blocks = zip(message.blocks, cost.blocks, strict=True)
            tool_output += sum(size for block, size in blocks if block.origin is Origin.TOOL)
        if cost.lapsing:
            lapsing += cost.lapsing
            thoughts = [block.text for block in message.blocks if block.kind is Kind.REASONING]
            readable += sum(counter.tokenizer.count_many(thoughts))
    media = [each for message in messages for b in message.blocks for each in media_in(b)]
    images = [each for each in media if each.kind is Kind.IMAGE]
    return Segment(
        tuple(items),
        tuple(costs),
        tuple(repairs),
        b"".join([item.entry.identity for item in items]),
        tokens,
        lapsing,
        readable,
        doubt,
        assistant,
        tool_output,
        max([cost.accuracy for cost in costs], default=Accuracy.EXACT),
        any(message.opens_turn for message in messages),
        len(images),
        sum(map(_is_large, images)),
        sum([len(item.entry.raw) for item in items]),
        len(media),
    )


def read_from(counter: Counter, segment: Segment, start: int) -> Segment:
    """The segment where the provider reads only its entries from `start` on."""
    read = counted(counter, list(segment.items[start:]), segment.repairs)
    unread = tuple(map(free, segment.costs[:start]))
    sent = {name: getattr(segment, name) for name in _SENT}
    return replace(read, costs=unread + read.costs, **sent)


def uncleared(segments: Sequence[Segment]) -> int:
    """The tokens of the system messages that no later message of the user's has cleared yet."""
    tokens = 0
    for segment in reversed(segments):
        for item, cost in zip(reversed(segment.items), reversed(segment.costs), strict=True):
            message = item.entry.message
            if message.role is Role.SYSTEM:
                tokens += cost.tokens - cleared(message, cost).tokens
            elif not message.from_model:
                return tokens
    return tokens


def media_in(block: Block) -> list[Block]:
    return [each for each in (block, *block.attachments) if each.media]


def images_in(block: Block) -> list[Block]:
    return [each for each in (block, *block.attachments) if each.kind is Kind.IMAGE]


def _is_large(image: Block) -> bool:
    size = dimensions(image.media.data) if image.media else None
    return size is not None and max(size) > LARGE_SIDE


def _total(segments: list[Segment], field: str) -> int:
    return sum(map(attrgetter(field), segments))


def _prefix(frame: Frame) -> object:
    """What of a frame the prompt cache depends on."""
    system = [block.text for message in frame.system for block in message.blocks]
    return system, [(tool.name, tool.description, tool.parameters) for tool in frame.tools]
