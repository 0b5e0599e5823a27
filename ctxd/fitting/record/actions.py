"""What the calls of hidden steps did: files, commands, their errors, and other tools' answers."""

import re
from itertools import islice
from typing import Any, TypeVar

from msgspec.structs import replace

from ctxd.fitting.exchanges import Exchange
from ctxd.fitting.file_use import Access
from ctxd.fitting.record.findings import Findings
from ctxd.fitting.record.ledger import CallNote, CommandNote, FileNote, Ledger, SearchNote
from ctxd.fitting.record.prose import clean
from ctxd.fitting.stubs.text import error_line
from ctxd.messages import jsonio
from ctxd.messages.quoting import one_line

V = TypeVar("V")

_MOST_FILES = 300
_MOST_COMMANDS = 24
_MOST_ERRORS = 8
# Once more files than this have changed, an error says nothing about the code.
_STALE_AFTER_FILES = 5
_MOST_CALLS = 30
_MOST_SEARCHES = 12
_MOST_FOUND = 8
_LONGEST_SEARCH = 12_000
_ANSWER_CHARACTERS = 600
# Commands that only show something. What they showed is gone, so to list them tells nothing.
_LOOKS = re.compile(
    r"(?:[ef]?grep|rg|ls|cat|head|tail|nl|wc|tree|pwd|which|echo|printf|sleep|cd|stat|file|jq|awk"
    r"|xargs (?:wc|grep)|sort|uniq|cut|diff|test|true|sed(?! .*-i)"
    r"|find(?! .*-(?:delete|exec (?!grep)))"
    r"|git (?:-C \S+ |--no-pager )?(?:status|diff|log|show|grep|ls-files|blame|rev-parse))(?: |$)"
)
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\d?>(?:&\d| ?/dev/null)""")
_NEXT_COMMAND = re.compile(r"&&|\|\|?|[;\n]")
_FILTERS = re.compile(r"(?: 2>&1)?(?: \| (?:tail|head|grep|cat)\b.*)?$")
_SEARCHES_FILES = re.compile(
    r"(?i)(?:.*__)?(?:grep|glob|rg|ls|find|list_?(?:dir|files|code)|search_?(?:file|dir)"
    r"|(?:file|code(?:base)?|tool)_?search|context_)"
)
_SEARCHES = re.compile(r"\b(?:[ef]?grep|rg|find|ls-files) ")
# A path that opens a line, as searches print them.
_FOUND = re.compile(r"^[ \d]*(?:File: )?([\w.~@/-]{1,200}/[\w.@-]{1,80}\.\w+)(?::|$)", re.MULTILINE)
_LOOKS_UP = re.compile(r"(?i)search|fetch|(?:^|_)(?:get|list|read|view|find|look|query|show)")
_TIMING = re.compile(r"\AWall time: .*\nOutput:\s*")
_TAG = re.compile(r"</?\w+>")


class Actions:
    def __init__(self, ledger: Ledger, findings: Findings) -> None:
        self._findings = findings
        self._files = {note.path: note for note in ledger.files}
        self._commands = {_key(note): note for note in ledger.commands}
        # The step at which each of the newest errors arose, while it stands.
        self._failing = {key: 0 for key, n in self._commands.items() if n.error and not n.fixed}
        self._has_denials = any(note.denied for note in ledger.commands)
        # Only the answers that stay are read, at the end.
        self._calls: dict[str, CallNote | Exchange] = {note.call: note for note in ledger.calls}
        self._searches: list[SearchNote | Exchange] = list(ledger.searches)

    @property
    def has_errors(self) -> bool:
        return bool(self._failing)

    def searches(self) -> tuple[SearchNote, ...]:
        """The newest that found files."""
        notes: dict[str, SearchNote] = {}
        for each in reversed(self._searches[-3 * _MOST_SEARCHES :]):
            note = each if isinstance(each, SearchNote) else _search_note(each)
            if note.paths and len(notes) < _MOST_SEARCHES:
                notes.setdefault(note.call, note)
        return tuple(reversed(notes.values()))

    def files(self) -> tuple[FileNote, ...]:
        return _newest(self._files, _MOST_FILES)

    def commands(self) -> tuple[CommandNote, ...]:
        """Failures are worth keeping for longer than commands that passed."""
        failed = {
            command: note for command, note in self._commands.items() if note.error or note.denied
        }
        kept = {*_newest(failed, _MOST_ERRORS), *_newest(self._commands, _MOST_COMMANDS)}
        return tuple(note for note in self._commands.values() if note in kept)

    def calls(self) -> tuple[CallNote, ...]:
        newest = _newest(self._calls, _MOST_CALLS)
        return tuple(each if isinstance(each, CallNote) else _call_note(each) for each in newest)

    def add(self, exchange: Exchange, step: int) -> None:
        """Take in a call that has an answer."""
        failed = exchange.failed
        for use in () if failed else exchange.files:
            path, changed = clean(use.path, 300), use.access is not Access.READ
            earlier = self._files.pop(path, None)
            was_changed = bool(earlier and earlier.changed)
            self._files[path] = FileNote(path, changed or was_changed, use.removed)
            if changed:
                self._note_change(path, step)
        if self._has_denials and not failed:
            self._commands.pop(_key(CommandNote(call_line(exchange), denied=True)), None)
        if exchange.denied:
            self._has_denials = True
            note = CommandNote(call_line(exchange), denied=True)
            self._commands[_key(note)] = note
        elif exchange.command and not exchange.only_files:
            if not _only_looks(exchange.command):
                self._add_command(exchange, step)
            elif _SEARCHES.search(exchange.command) and not failed:
                self._searches.append(exchange)
        elif not exchange.files and _SEARCHES_FILES.match(exchange.tool):
            self._searches += [exchange] * (not failed)
        elif failed:
            self._add_command(exchange, step)
        elif self._failing or not exchange.files:
            line = call_line(exchange)
            # A call that went well on another try is no error to remember.
            if self._failing.pop(line, None) is not None:
                del self._commands[line]
            if exchange.tool and not exchange.files:
                self._calls.pop(line, None)
                self._calls[line] = exchange

    def _note_change(self, path: str, step: int) -> None:
        self._findings.changed_a_file(step)
        for key in list(self._failing):
            note = self._commands[key]
            if path in note.changed_since or note.is_refusal:
                continue
            self._commands[key] = replace(note, changed_since=(*note.changed_since, path))
            if len(note.changed_since) >= _STALE_AFTER_FILES:
                del self._commands[key], self._failing[key]

    def _add_command(self, exchange: Exchange, step: int) -> None:
        line, text = call_line(exchange), exchange.output.block.text if exchange.output else ""
        key = _unfiltered(line)
        note = self._commands.pop(key, CommandNote(line))
        since = self._failing.pop(key, None)
        # A filter hides the exit code, so only the error's own line shows that it still fails.
        is_filtered = " | " in line[len(key) :]
        repeats = since is not None and note.error[:100] in " ".join(text[-8000:].split())
        if exchange.failed or (is_filtered and repeats):
            if since is not None and repeats and note.changed_since:
                self._findings.tried(since, passed=False)
            # A command's verdict comes last, and a tool's complaint first.
            error = error_line(text) if exchange.command else _TAG.sub("", text[:400])
            note = CommandNote(
                line, clean(error, 160) or "no message", is_refusal=not exchange.command
            )
            self._failing[key] = step
            if len(self._failing) > _MOST_ERRORS:
                del self._commands[oldest := next(iter(self._failing))], self._failing[oldest]
        elif since is not None and is_filtered:
            note = CommandNote(line)
        elif since is not None:
            self._findings.tried(since, passed=True)
            note = replace(note, fixed=True)
        self._commands[key] = note


def call_line(exchange: Exchange) -> str:
    if exchange.command:
        command = exchange.command.strip()[:800]
        if "\n" in command and "<<" not in command:
            lines = map(str.strip, command.replace("\\\n", " ").splitlines())
            command = "; ".join(line for line in lines if line and line[0] != "#")
        return clean(command, 200)
    values = [use.path for use in exchange.files] or [
        one_line(_flat(value), 100) for value in islice(exchange.arguments.values(), 8)
    ]
    return clean(" ".join([exchange.tool, *values]), 200)


def _call_note(exchange: Exchange) -> CallNote:
    text = exchange.output.block.text[: 4 * _ANSWER_CHARACTERS] if exchange.output else ""
    text = _TIMING.sub("", text)
    if text.startswith(("{", "[")):
        text = text.replace('\\"', "").replace('"', "").replace("\\n", " ")
    answer = clean(text, _ANSWER_CHARACTERS)
    return CallNote(call_line(exchange), answer, bool(_LOOKS_UP.search(exchange.tool)))


def _search_note(exchange: Exchange) -> SearchNote:
    """With no paths if there were many: the first few of those answer nothing."""
    text = exchange.output.block.text if exchange.output else ""
    paths = tuple(dict.fromkeys(_FOUND.findall(text))) if len(text) < _LONGEST_SEARCH else ()
    return SearchNote(call_line(exchange), paths if len(paths) <= _MOST_FOUND else ())


def _flat(value: Any) -> str:
    return value if isinstance(value, str) else jsonio.to_text(value).replace('"', "")


def _only_looks(command: str) -> bool:
    if not _LOOKS.match(command):
        return False
    bare = _QUOTED.sub("", command[:1000])
    parts = filter(None, map(str.strip, _NEXT_COMMAND.split(bare)))
    return ">" not in bare and all(map(_LOOKS.match, parts))


def _key(note: CommandNote) -> str:
    """A command that was denied may also have run before."""
    return f"denied {note.command}" if note.denied else _unfiltered(note.command)


def _unfiltered(command: str) -> str:
    """A command is the same whatever cuts its output short."""
    return _FILTERS.sub("", command, count=1) if "|" in command or ">" in command else command


def _newest(notes: dict[str, V], most: int) -> tuple[V, ...]:
    return tuple(islice(reversed(notes.values()), most))[::-1]
