"""What a step did: each call with its output, whether it was made natively or in text."""

import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from ctxd.fitting.file_use import Access, FileTools, FileUse
from ctxd.fitting.history import History
from ctxd.fitting.sweeps import covers
from ctxd.messages.model import Block, Json, Kind, Origin
from ctxd.messages.origin import manner
from ctxd.messages.origin.hosts import Host
from ctxd.messages.origin.questions import asks_user, question_in
from ctxd.messages.origin.verdicts import Shows, Verdict, verdict_on
from ctxd.messages.origin.words import is_bare_header
from ctxd.messages.pairing import match_results
from ctxd.messages.text_calls import Form, TextCall, arguments_of, text_calls

_SHELL_TOOL = re.compile(r"(?i)bash|shell|terminal|command|^(?:cmd|sh|exec|run)$")


class Place(Struct, frozen=True):
    """A block, and where it is in the history."""

    index: int
    position: int
    block: Block


class Exchange(Struct, frozen=True):
    tool: str
    arguments: Json
    # The shell command, if it ran one.
    command: str
    files: list[FileUse]
    # None if the call was made in text, where it has no block of its own.
    call: Place | None
    output: Place | None
    # Whether the call went wrong or was denied.
    failed: bool = False
    # Whether it never ran, because the user or the host did not let it.
    denied: bool = False
    # Whether it does nothing but read or change its files.
    only_files: bool = False
    # What it asked, if it asked the user.
    question: str = ""
    # Folders, globs and files in which its command may have changed more than `files`.
    sweeps: tuple[str, ...] = ()

    @property
    def read(self) -> FileUse | None:
        """The file that the output shows, if that is all it does."""
        is_read = self.only_files and len(self.files) == 1 and self.files[0].access is Access.READ
        return self.files[0] if is_read else None

    def may_sweep(self, path: str) -> bool:
        return any(covers(sweep, path) for sweep in self.sweeps)


def places(history: History, step: int) -> list[Place]:
    entries = history.entries
    return [
        Place(index, position, block)
        for index in history.span(step)
        for position, block in enumerate(entries[index].message.blocks)
    ]


def exchanges(history: History, step: int, tools: FileTools) -> list[Exchange]:
    every = places(history, step)
    reader = _Reader(tools, history.habits.host)
    calls = [place for place in every if place.block.kind is Kind.TOOL_CALL]
    results = [place for place in every if place.block.kind is Kind.TOOL_RESULT]
    answers = match_results([call.block for call in calls], [result.block for result in results])
    found = [
        reader.exchange(
            call.block.name,
            arguments_of(call.block),
            call,
            None if answer is None else results[answer],
        )
        for call, answer in zip(calls, answers, strict=True)
    ]
    for orphan in sorted(set(range(len(results))).difference(answers)):
        found.append(reader.exchange(results[orphan].block.name, {}, None, results[orphan]))
    texts = [place for place in every if place.block.kind is Kind.TEXT]
    replies = [place for place in texts if place.block.origin is not Origin.MODEL]
    if calls and not replies:
        return found
    said = [place.block.text for place in texts if place.block.origin is Origin.MODEL]
    return found + list(reader.in_text([] if calls else text_calls("\n".join(said)), replies))


class _Reader:
    def __init__(self, tools: FileTools, host: Host) -> None:
        self._tools, self._host = tools, host

    def exchange(
        self, tool: str, arguments: Json, call: Place | None, output: Place | None
    ) -> Exchange:
        command = _command(tool, arguments)
        touched = self._tools.touched(tool, arguments, command)
        if touched.files and "command" in arguments and " " not in command:
            command = ""  # An editor tool's subcommand.
        asks = asks_user(tool, arguments, self._host)
        verdict = Verdict.WORKED
        if output and not (asks and output.block.words):
            changes = any(use.access is not Access.READ for use in touched.files)
            runs = command or "code" in arguments
            shows = Shows.PRINTOUT if runs else Shows.RECEIPT if changes else Shows.CONTENT
            verdict = verdict_on(output.block.text, shows, self._host)
        return Exchange(
            *(tool, arguments, command, touched.files, call, output),
            failed=verdict is not Verdict.WORKED or bool(output and output.block.is_error),
            denied=verdict is Verdict.DENIED,
            only_files=touched.only and bool(touched.files),
            question=question_in(arguments) if asks else "",
            sweeps=touched.sweeps,
        )

    def in_text(self, calls: list[TextCall], replies: list[Place]) -> Iterator[Exchange]:
        """A call that nothing answered never ran, unless it is an edit that needs no answer."""
        outputs = list(self._outputs(replies))
        edits = [call for call in calls if call.form is Form.EDIT]
        waiting = [call for call in calls if call.form is Form.CALL]
        if edits:
            yield from self._edits(edits, outputs[0][1] if outputs else None)
            outputs = outputs[1:]
        elif not waiting and outputs:
            # Of several fences, hosts run the last, and one that names a shell before any other.
            waiting = ([call for call in calls if not call.tool] or calls)[-len(outputs) :]
        for header, output in outputs:
            named = (call for call in waiting if call.tool and call.tool in header)
            first = next(named, waiting[0] if waiting else None)
            if not first:
                yield self.exchange("", {}, None, output)
                continue
            waiting.remove(first)
            more = waiting[: self._results_in(output.block.text) - 1]
            del waiting[: len(more)]
            # The block stands for several results, so it is no one call's read.
            exchange = self.exchange(first.tool, first.arguments, None, output)
            yield replace(exchange, only_files=False) if more else exchange
            yield from (self.exchange(call.tool, call.arguments, None, None) for call in more)
        answer = next((place for place in replies if place.block.words), None)
        for call in waiting if answer else ():
            if asks_user(call.tool, call.arguments, self._host):
                yield self.exchange(call.tool, call.arguments, None, answer)

    def _outputs(self, replies: list[Place]) -> Iterator[tuple[str, Place]]:
        """Each output with its header, which some hosts send as a block of its own."""
        header: Place | None = None
        for place in replies:
            text = place.block.text.strip()
            if header and (place.index != header.index or place.block.origin is Origin.INJECTED):
                yield header.block.text, header
                header = None
            if header:
                yield header.block.text, place
                header = None
            elif place.block.origin is Origin.TOOL:
                if is_bare_header(text, self._host):
                    header = place
                else:
                    yield text[:200].partition("\n")[0], place
        if header:
            yield header.block.text, header

    def _edits(self, edits: list[TextCall], output: Place | None) -> Iterator[Exchange]:
        """A complaint names the files in which an edit did not apply."""
        complaint = output.block.text if output else ""
        is_vague = not any(call.arguments["path"] in complaint for call in edits)
        for call in edits:
            is_blamed = is_vague or call.arguments["path"] in complaint
            yield self.exchange(call.tool, call.arguments, None, output if is_blamed else None)

    def _results_in(self, output: str) -> int:
        lines = [line.strip()[: manner.SHORT] for line in output.split("\n", 5000)[:5000]]
        headers = sum(bool(self._host.output.match(line)) for line in lines)
        return max(1, headers, lines.count("<result>"))


def _command(tool: str, arguments: Json) -> str:
    command = arguments.get("command") or arguments.get("cmd")
    if not command and _SHELL_TOOL.search(tool):
        command = arguments.get("commands") or arguments.get("script") or arguments.get("input")
        if isinstance(command, list):
            return "\n".join(map(str, command))
    if isinstance(command, list):
        is_script = len(command) == 3 and command[1] in ("-c", "-lc")
        return " ".join(map(str, command[2:] if is_script else command))
    return command if isinstance(command, str) else ""
