"""Adds steps to a ledger. The work is that of the new steps, whatever came before."""

from msgspec.structs import replace

from ctxd.fitting.exchanges import Exchange
from ctxd.fitting.file_use import Access
from ctxd.fitting.record import todo
from ctxd.fitting.record.actions import Actions
from ctxd.fitting.record.findings import Findings, explains
from ctxd.fitting.record.jobs import Jobs
from ctxd.fitting.record.ledger import LAYOUT, Ledger
from ctxd.fitting.record.vocabulary import Vocabulary
from ctxd.fitting.record.words import Speech
from ctxd.fitting.step_reader import StepReader
from ctxd.messages.model import Kind, Origin, Role
from ctxd.tokens.tokenizer import Tokenizer

_RECENT_STEPS = 80


def extended(ledger: Ledger, reader: StepReader, steps: range, tokenizer: Tokenizer) -> Ledger:
    if ledger.layout != LAYOUT:
        ledger, steps = Ledger(on_focus=ledger.on_focus), range(1, steps.stop)
    growing = _Growing(ledger, reader, tokenizer, steps)
    for step in steps:
        growing.add(step)
    return growing.ledger(ledger.steps + len(steps))


class _Growing:
    def __init__(
        self, ledger: Ledger, reader: StepReader, tokenizer: Tokenizer, steps: range
    ) -> None:
        self._reader, self._recent = reader, steps.stop - _RECENT_STEPS
        self._findings = Findings(ledger)
        self._actions = Actions(ledger, self._findings)
        self._jobs = Jobs(ledger.jobs)
        self._speech = Speech(ledger, reader.history, tokenizer)
        self._vocabulary = Vocabulary(ledger.names, reader, steps)
        self._todo, self._on_focus = ledger.todo_items, ledger.on_focus
        self._instructions, self._loaders = list(ledger.instructions), list(ledger.loaders)
        # The first step after the user last spoke.
        self._turn = max((reader.history.step_of(w.index) for w in ledger.words), default=0) + 1
        # The last step that changed a file.
        self._worked = 0

    def add(self, step: int) -> None:
        places, exchanges = self._reader.places(step), self._reader.exchanges(step)
        blocks = [place.block for place in places]
        said = "\n".join(b.text for b in blocks if b.kind is Kind.TEXT and b.origin is Origin.MODEL)
        self._vocabulary.add(step, said, exchanges)
        # A call that nothing answered did not run. Of calls in text, only those that ran are known.
        ran = [self._named(each, said) for each in exchanges if each.output or not each.call]
        asked = [each.question for each in exchanges if each.question]
        if len(asked) < len(exchanges):
            # Of what was said long ago, only explanations and answers to errors would stay.
            if step >= self._recent or self._actions.has_errors or explains(said):
                self._findings.said_at_work(said, step)
        else:
            turn = range(min(self._turn, step), step + 1)
            self._findings.replied("\n".join([said, *asked]), turn)
        for exchange in ran:
            self._todo = todo.carried(exchange) or self._todo
            if not exchange.question:
                self._add_exchange(exchange, step)
        before = "\n".join(asked) or ("" if ran else said)
        for place in places:
            block = place.block
            if block.words:
                self._speech.add(place, before, waited=self._worked < self._turn or bool(asked))
                before, self._turn = "", step + 1
            if block.kind is Kind.TEXT and block.origin is Origin.INJECTED:
                self._jobs.noticed(block.text)
            if block.loads:
                self._loaders.append(place.index)
            role = self._reader.history.entries[place.index].message.role
            if role is Role.SYSTEM and not place.position:
                self._instructions.append(place.index)

    def ledger(self, steps: int) -> Ledger:
        files, commands = self._actions.files(), self._actions.commands()
        work = " ".join([*(note.path for note in files), *(note.command for note in commands)])
        return Ledger(
            layout=LAYOUT,
            steps=steps,
            files=files,
            commands=commands,
            calls=self._actions.calls(),
            searches=self._actions.searches(),
            todo_items=self._todo,
            jobs=self._jobs.running(),
            statements=self._findings.statements(),
            endings=self._findings.replies(),
            on_focus=self._on_focus,
            names=self._vocabulary.names(),
            words=self._speech.words(work),
            messages=self._speech.messages,
            term_counts=self._speech.term_counts(),
            instructions=tuple(self._instructions),
            loaders=tuple(self._loaders),
        )

    def _named(self, exchange: Exchange, said: str) -> Exchange:
        """What another agent sends follows no call. It is known by its sender and the request."""
        if exchange.tool or exchange.command or exchange.files or not exchange.output:
            return exchange
        sender = self._reader.history.entries[exchange.output.index].message.name
        return replace(exchange, tool=sender or "reply to", arguments={"request": said})

    def _add_exchange(self, exchange: Exchange, step: int) -> None:
        if not exchange.only_files:
            if not exchange.failed and (items := todo.updated(self._todo, exchange)) is not None:
                self._todo = items
                return
            if self._jobs.attends(exchange) or self._jobs.start(exchange):
                return
        if any(use.access is not Access.READ for use in exchange.files):
            self._worked = step
        self._actions.add(exchange, step)
