"""Takes a log through every strategy, a turn at a time, on the log's own clock."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ctxd.caching.money import Split
from ctxd.conversations.advisers import Adviser
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.target import Options, Target
from ctxd.errors import InvalidArgument, ResourceExhausted
from ctxd.fitting.history import History
from ctxd.fitting.plan import Plan
from ctxd.fitting.viewer import Viewer
from ctxd.limits import MAX_REPLAYED_TURNS
from ctxd.logs.model import Call, Format
from ctxd.logs.reader import Log
from ctxd.messages import jsonio
from ctxd.messages.request import Request, read_request
from ctxd.models.acceptance import UNLIMITED
from ctxd.replay.edits import Edits, Line
from ctxd.replay.scores import Cost, Score, Strategy
from ctxd.replay.strategies import Product, Sent, SlidingWindow

# Where an agent's request has its system prompt.
_PROMPT_KEYS = {Format.CLAUDE_CODE: "system", Format.CLINE: "system", Format.CODEX: "instructions"}
_UNCUT = Plan()
_FILLER = " the"
_MOST_UNLOGGED = 200_000
# For turns with no time of their own: too short a pause for any cache to expire.
_PAUSE = 1.0


class Replay:
    def __init__(
        self, log: Log, options: Options, blank: Snapshot, advisers: Sequence[Adviser]
    ) -> None:
        self.turns = _turns_of(log)
        self._log, self._options = log, replace(options, cache=True)
        self._configuration = blank.configuration()
        times = [call.at for _, call in self.turns if call.at]
        self.is_timed, self._now = len(times) > 1, min(times, default=_PAUSE) - _PAUSE
        blank = replace(blank, clock=lambda: self._now, configuration=lambda: self._configuration)
        self._products = {
            strategy: Product(blank.blank(), advisers, economy=strategy is Strategy.ECONOMY)
            for strategy in (Strategy.CTXD, Strategy.ECONOMY)
        }
        self._everything, self._sliding = SlidingWindow(), SlidingWindow()
        self.target = Target(self._configuration, log.request.frame, self._asked(self.turns[0][1]))
        self.unlogged = self._unlogged()
        self._request = self._with_filler()
        self._history = History(log.request.dialect)
        self._viewer: Viewer | None = None
        self._edits = Edits(
            History(log.request.dialect, log.entries), self.target.policy.file_tools
        )
        self.scores = {strategy: Score() for strategy in Strategy}
        self.edits = 0
        # What the provider's own figures come to, and how many turns have them.
        self.recorded, self.recorded_turns = Cost(), 0

    def play(self) -> Iterator[int]:
        """Gives the number of turns done, after each."""
        for done, (length, call) in enumerate(self.turns, 1):
            self._now = max(self._now, call.at) if call.at else self._now + _PAUSE
            self._turn(length, call)
            yield done

    def _turn(self, length: int, call: Call) -> None:
        options, frame, known = self._asked(call), self._request.frame, len(self._history)
        if self.target.options != options or self.target.frame is not frame:
            self.target = Target(self._configuration, frame, options)
        target, budget = self.target, self.target.budget
        self._history = self._history.extended(known, self._log.entries[known:length])
        self._viewer = target.viewer(self._history, self._viewer)
        whole, history = self._viewer.view(_UNCUT), self._history
        room = budget.tokens if budget.enforced else UNLIMITED
        everything = self._everything.turn(whole, target, history, self._now, UNLIMITED)
        request = replace(self._request, history=self._request.history[:length])
        sent = {
            Strategy.EVERYTHING: everything,
            Strategy.SLIDING_WINDOW: self._sliding.turn(whole, target, history, self._now, room),
            **{name: product.turn(request, options) for name, product in self._products.items()},
        }
        edits = self._edits.in_reply_to(length)
        self.edits += len(edits)
        for strategy, own in sent.items():
            # A refusal must not pass for a saving.
            self._add(self.scores[strategy], own or everything, edits)
            self.scores[strategy].unfitted += not own or own.view.tokens > room
        if usage := call.usage:
            plain = usage.tokens - usage.read - usage.written
            split = Split(usage.read, usage.written, plain, usage.written_long)
            prices = self._configuration.prices(call.model or target.model)
            self.recorded = self.recorded.plus(prices, split)
            self.recorded_turns += 1

    def _add(self, score: Score, sent: Sent, edits: list[list[Line]]) -> None:
        prices, tokens = self.target.markable.rules.prices, sent.split.tokens
        score.cost = score.cost.plus(prices, sent.split)
        score.tokens += tokens
        score.cached_tokens += sent.split.read
        score.largest = max(score.largest, tokens)
        score.cuts += sent.is_cut
        for line in filter(None, (self._edits.unseen(edit, sent.view) for edit in edits)):
            score.blind_edits += 1
            blocks = self._log.entries[line.source].message.blocks
            again = sum(self.target.counter.tokenizer.count_many([b.text for b in blocks]))
            score.cost = score.cost.plus(prices, Split(tokens, again))
            score.rereads = score.rereads.plus(prices, Split(tokens, again))

    def _asked(self, call: Call) -> Options:
        return replace(self._options, model=self._options.model or call.model)

    def _unlogged(self) -> int:
        """The tokens of the system prompt and tools: what the provider counted beyond the log."""
        length, call = next((turn for turn in self.turns if turn[1].usage), self.turns[0])
        if not call.usage:
            return 0
        frame, options = self._log.request.frame, replace(self._options, model=call.model)
        history = History(frame.dialect, self._log.entries[:length])
        counted = Target(self._configuration, frame, options).viewer(history).whole_tokens()
        return min(max(0, call.usage.tokens - counted), _MOST_UNLOGGED)

    def _with_filler(self) -> Request:
        """The request with a system prompt that takes the room of what the log lacks."""
        request = self._log.request
        if not self.unlogged:
            return request
        key, body = _PROMPT_KEYS[self._log.reading.format], jsonio.loads(self._log.reading.body)
        words = 1000 * self.unlogged // self.target.counter.tokenizer.count(_FILLER * 1000)
        body[key] = body.get(key, "") + _FILLER * words
        return read_request(jsonio.dumps(body), request.dialect)


def _turns_of(log: Log) -> list[tuple[int, Call]]:
    turns = log.turns
    if log.text is not None or not turns:
        what = "is plain text" if log.text is not None else "has no call to a model"
        raise InvalidArgument("NOT_A_CONVERSATION", f"{log.name} {what}: nothing to replay.")
    if log.request.frame.continues:
        problem = f"{log.name} goes on from a history that the provider holds: nothing to replay."
        raise InvalidArgument("NOT_A_CONVERSATION", problem)
    if len(turns) > MAX_REPLAYED_TURNS:
        problem = f"{log.name} has {len(turns):,} turns; the limit is {MAX_REPLAYED_TURNS:,}."
        raise ResourceExhausted("TOO_MANY_TURNS", problem, limit=MAX_REPLAYED_TURNS)
    return turns
