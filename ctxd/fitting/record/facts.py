"""Adds steps to a ledger. The work is that of the new steps, whatever came before."""

import re
from collections import Counter
from itertools import islice
from typing import Any, TypeVar

from msgspec.structs import replace

from ctxd.fitting.exchanges import Exchange, Place
from ctxd.fitting.file_use import Access
from ctxd.fitting.history import History
from ctxd.fitting.record.ledger import CommandNote, FileNote, Ledger, NameNote, Words
from ctxd.fitting.step_reader import StepReader
from ctxd.fitting.stubs.text import error_line
from ctxd.messages import jsonio
from ctxd.messages.model import Kind, Origin, Role
from ctxd.messages.quoting import one_line
from ctxd.tokens.tokenizer import Tokenizer

V = TypeVar("V")

_MOST_FILES = 300
_MOST_COMMANDS = 40
_MOST_ERRORS = 12
_MOST_FINDINGS = 30
_MOST_REPLIES = 12
_MOST_ON_FOCUS = 12
_MOST_NAMES = 1500
_MOST_TODO_ITEMS = 40
# A name's weight halves in about this many steps, so older steps than five times that add none.
_HALF_LIFE = 60
# A name that the model used itself is likelier to be used again than one that it only saw.
_USED = 3.0
_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+|\n+")
_IS_FINDING = re.compile(
    r"(?i)\b(because|instead of|root cause|decided|turns out|confirm(s|ed)|found (that|the)"
    r"|(?<!\bif )(?<!whether )the (issue|problem|bug|fix|error|cause) (is|was)"
    r"|means that|approach)\b"
)
# A search that finds nothing exits with 1, which is an answer and no error.
_IS_SEARCH = re.compile(r"(?:cd \S+ && )?(?:[ef]?grep|rg|git grep) ")
# A call that only looks is left out, so that those with an effect stay listed for longer.
_ONLY_LOOKS = re.compile(r"(?i)(?:.*__)?(?:grep|glob|search|find|list|ls|get|read|view)(?![a-z])")
# A word that is no filler, or two characters of a script that has no spaces.
_FOCUS_WORD = re.compile(
    r"[^\W\x00-\u2e7f]{2}"
    r"|(?<![^\W\u2e80-\uffff])(?!(?:the|and|for|of|to|in|on)\b)[^\W\u2e80-\uffff]{2,}",
    re.IGNORECASE,
)
_TAG = re.compile(r"</?\w+>")
_TASK_NUMBER = re.compile(r"#(\d+)")
_TODO_LISTS = ("todos", "plan", "todoList", "tasks")
_TODO_TEXTS = ("content", "step", "title", "subject", "description")


def extended(ledger: Ledger, reader: StepReader, steps: range, tokenizer: Tokenizer) -> Ledger:
    growing = _Growing(ledger, reader, tokenizer, len(steps))
    for step in steps:
        growing.add(step, age=steps.stop - step)
    return growing.ledger(ledger.steps + len(steps))


def focused(ledger: Ledger, history: History, before: int, focus: str) -> Ledger:
    """With the model's sentences that say most about a subject. Its rarer words weigh more."""
    sentences = [
        _clean(sentence, 300)
        for entry in history.entries[:before]
        for block in entry.message.blocks
        if block.kind is Kind.TEXT and block.origin is Origin.MODEL
        for sentence in _SENTENCE_END.split(_prose(block.text))
    ]
    folded, scores = {each: each.casefold() for each in sentences}, Counter[str]()
    for word in set(map(str.casefold, _FOCUS_WORD.findall(focus))):
        having = [each for each in reversed(folded) if word in folded[each]]
        if len(word) < 4 and word.isascii():
            having = [each for each in having if re.search(rf"\b{word}s?\b", folded[each])]
        scores.update(dict.fromkeys(having, len(folded) // max(1, len(having))))
    best = dict(scores.most_common(_MOST_ON_FOCUS))
    return replace(ledger, on_focus=tuple(each for each in folded if each in best))


class _Growing:
    def __init__(
        self, ledger: Ledger, reader: StepReader, tokenizer: Tokenizer, steps: int
    ) -> None:
        self._reader = reader
        self._tokenizer = tokenizer
        self._files = {note.path: note for note in ledger.files}
        self._commands = {note.command: note for note in ledger.commands}
        self._findings = dict.fromkeys(ledger.findings)
        self._latest, self._todo = ledger.latest, ledger.todo
        self._replies, self._on_focus = list(ledger.replies), ledger.on_focus
        fading = 0.5 ** (steps / _HALF_LIFE)
        self._weights = {note.name: note.weight * fading for note in ledger.names}
        self._homes = {note.name: note.path for note in ledger.names}
        self._words = list(ledger.words)
        self._instructions, self._loaders = list(ledger.instructions), list(ledger.loaders)

    def add(self, step: int, age: int) -> None:
        freshness = 0.5 ** (age / _HALF_LIFE) if age <= 5 * _HALF_LIFE else 0
        said = self._latest
        for place in self._reader.places(step):
            self._add_block(place, freshness)
        if self._latest != said and not self._reader.exchanges(step):
            self._replies.append(self._latest)
        for exchange in self._reader.exchanges(step):
            self._add_exchange(exchange)
            path = _clean(exchange.files[0].path, 300) if len(exchange.files) == 1 else ""
            for part, weight in ((exchange.call, _USED), (exchange.output, 1.0)):
                if part:
                    self._add_names(part.block.text, weight * freshness, path)

    def ledger(self, steps: int) -> Ledger:
        weights = self._weights
        names = sorted(weights, key=weights.__getitem__, reverse=True)[:_MOST_NAMES]
        return Ledger(
            steps,
            _newest(self._files, _MOST_FILES),
            self._kept_commands(),
            tuple(self._findings)[-_MOST_FINDINGS:],
            self._latest,
            tuple(self._replies[-_MOST_REPLIES:]),
            self._on_focus,
            self._todo,
            tuple(NameNote(name, weights[name], self._homes.get(name, "")) for name in names),
            tuple(self._words),
            tuple(self._instructions),
            tuple(self._loaders),
        )

    def _kept_commands(self) -> tuple[CommandNote, ...]:
        """Failures are worth keeping for longer than commands that passed."""
        failed = {command: note for command, note in self._commands.items() if note.error}
        kept = {*_newest(failed, _MOST_ERRORS), *_newest(self._commands, _MOST_COMMANDS)}
        return tuple(note for note in self._commands.values() if note in kept)

    def _add_block(self, place: Place, freshness: float) -> None:
        block, role = place.block, self._reader.history.entries[place.index].message.role
        if block.words:
            self._words.append(
                Words(place.index, place.position, self._tokenizer.count(block.words))
            )
        if block.loads:
            self._loaders.append(place.index)
        if role is Role.SYSTEM and not place.position:
            self._instructions.append(place.index)
        if block.kind is Kind.TEXT and block.origin is Origin.MODEL and block.text.strip():
            self._add_names(block.text, _USED * freshness, "")
            prose = _prose(block.text)
            self._latest = _clean(prose, 600) or self._latest
            telling = (
                s
                for s in _SENTENCE_END.split(prose)
                if len(s) > 30 and s[-1] != "?" and _IS_FINDING.search(s)
            )
            for sentence in islice(telling, 2):
                self._findings[_clean(sentence.lstrip("-*# "), 240)] = None

    def _add_names(self, text: str, weight: float, path: str) -> None:
        if not weight:
            return
        names, weights = self._reader.names(text), self._weights
        # A name says more about a short text than about a listing of thousands.
        weight /= max(1, len(names) / 20) ** 0.5
        for name, own in names.items():
            weights[name] = weights.get(name, 0) + weight * own
        if path:
            self._homes |= dict.fromkeys(names, path)

    def _add_exchange(self, exchange: Exchange) -> None:
        earlier_todo, self._todo = self._todo, _todo_list(exchange, self._todo) or self._todo
        for use in () if exchange.failed else exchange.files:
            path, changed = _clean(use.path, 300), use.access is not Access.READ
            earlier = self._files.pop(path, None)
            self._files[path] = FileNote(path, changed or bool(earlier and earlier.changed))
            if changed:
                self._note_change(path)
        command = _command_line(exchange)
        acts = exchange.command or (exchange.call and not _ONLY_LOOKS.match(exchange.tool))
        is_news = acts and not exchange.files and self._todo is earlier_todo
        if is_news or exchange.failed or command in self._commands:
            self._add_command(exchange, command)

    def _note_change(self, path: str) -> None:
        for note in _newest(self._commands, _MOST_COMMANDS):
            if note.error and not note.fixed and path not in note.changed_since:
                since = (*note.changed_since, path)[-3:]
                self._commands[note.command] = replace(note, changed_since=since)

    def _add_command(self, exchange: Exchange, command: str) -> None:
        note = self._commands.pop(command, CommandNote(command))
        if exchange.failed and exchange.output and not _IS_SEARCH.match(command):
            text = exchange.output.block.text
            # A command's verdict comes last, and a tool's complaint first.
            line = error_line(text) if exchange.command else _TAG.sub("", text[:400])
            note = CommandNote(command, _clean(line, 160) or "no message")
        elif note.error:
            note = replace(note, fixed=True)
        self._commands[command] = note


def _newest(notes: dict[str, V], most: int) -> tuple[V, ...]:
    return tuple(islice(reversed(notes.values()), most))[::-1]


def _clean(text: str, length: int) -> str:
    return jsonio.well_formed(one_line(text, length))


def _prose(text: str) -> str:
    """What is outside its code blocks."""
    return "\n".join(text.split("```", 20)[:20:2])[:4000]


def _command_line(exchange: Exchange) -> str:
    values = [use.path for use in exchange.files] or [
        jsonio.to_text(value)[:160] for value in islice(exchange.arguments.values(), 8)
    ]
    return _clean(exchange.command or " ".join([exchange.tool, *values]), 160)


def _todo_list(exchange: Exchange, earlier: tuple[str, ...]) -> tuple[str, ...]:
    if not re.search("todo|plan|task", exchange.tool.lower()):
        return ()
    items: Any = next(filter(None, map(exchange.arguments.get, _TODO_LISTS)), None)
    if isinstance(items, str):
        lines = [line.strip("-* ") for line in items.splitlines() if "[" in line[:6]]
        return tuple(_clean(line, 160) for line in lines[:_MOST_TODO_ITEMS])
    if not isinstance(items, list):
        return _with_task(exchange, earlier)[-_MOST_TODO_ITEMS:]
    return tuple(_todo_item(item) for item in items[:_MOST_TODO_ITEMS] if isinstance(item, dict))


def _with_task(exchange: Exchange, todo: tuple[str, ...]) -> tuple[str, ...]:
    """For tools that add one numbered item, or change one item's status."""
    arguments, output = exchange.arguments, exchange.output.block.text if exchange.output else ""
    if "taskId" in arguments and "status" in arguments:
        mark, status = f"] #{arguments['taskId']} ", _clean(str(arguments["status"]), 20)
        return tuple(
            f"[{status}{item[item.find(mark) :]}" if mark in item else item for item in todo
        )
    if "subject" in arguments and (number := _TASK_NUMBER.search(output[:100])):
        return (*todo, _todo_item({"subject": f"{number[0]} {arguments['subject']}"}))
    return ()


def _todo_item(item: dict[str, Any]) -> str:
    text = next(filter(None, map(item.get, _TODO_TEXTS)), "")
    return _clean(f"[{item.get('status', 'pending')}] {text}", 160)
