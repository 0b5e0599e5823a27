"""Tells which files a tool call or a shell command reads and writes."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any

from msgspec import Struct

from ctxd.fitting.shell import Simple, pipelines
from ctxd.fitting.sweeps import git_sweeps, script_sweeps
from ctxd.messages.model import Json


class Access(StrEnum):
    READ = "read"
    # The whole file is replaced by text that stands in the call.
    WRITE = "write"
    EDIT = "edit"


class FileUse(Struct, frozen=True):
    access: Access
    path: str
    # The lines that a read asked for, from 1 and inclusive. No `last` means to the end.
    first: int = 1
    last: int | None = None
    # Whether this edit deletes the file, or moves it away.
    removed: bool = False


# Names of tools, and of the subcommands of editor tools, in lower case without separators.
_KNOWN = {
    Access.READ: "read readfile readfiles view viewfile open openfile cat readtextfile fileread"
    " getfilecontents readmanyfiles readmultiplefiles",
    Access.WRITE: "write writefile writetofile create createfile savefile filewrite",
    Access.EDIT: "edit editfile multiedit replace strreplace insert replaceinfile applydiff editor"
    " searchreplace searchandreplace insertcontent notebookedit replacestringinfile fileedit"
    " inserteditintofile multireplacestringinfile appendfile appendtofile patchfile undoedit",
}
_ACCESS = {name: access for access, names in _KNOWN.items() for name in names.split()}
_REMOVING = frozenset(("deletefile", "removefile", "filedelete"))
_PATH_KEYS = (
    *("file_path", "filePath", "path", "target_file", "absolute_path", "notebook_path"),
    *("filename", "file"),
)
_LIST_KEYS = ("files", "paths", "file_paths", "file", "args", "edits", "replacements")
_MOST_FILES = 100
_PATCHED = re.compile(r"^\*\*\* (Add File|Update File|Delete File|Move to): (.+)", re.MULTILINE)
_DIFFED = re.compile(r"^--- (?:a/)?([^\t\n]++).*+\n\+\+\+ (?:b/)?([^\t\n]++).*+\n@@", re.MULTILINE)
_APPLIES_DIFF = re.compile(r"git apply (?!--check|--stat)|patch ")
_LINE_RANGE = re.compile(r"(\d{1,9})(?:[,-](\d{1,9}|\$))?p?")
_PLAIN_PATH = re.compile(r"(?!/dev/|-)[^*?$`{}\n]+")
_SHOWING = frozenset(("cat", "nl", "bat", "less", "more", "Get-Content"))
# Commands that rewrite the files that they name: restoring from git, formatters and fixers.
_REWRITES = re.compile(
    r"^git (?:checkout|restore) | --(?:write|fix)\b|\b(?:go(?:fmt|imports)|prettier|shfmt) .*-w\b"
    r"|(?:^|-m |run )(?:black|isort|rustfmt|ruff format|clang-format -i) "
)
# Every match has one of these, which are far quicker to find.
_SIGNS_OF_REWRITING = ("git ", "-w", "--fix", "black ", "isort ", "fmt ", "format ")
_IN_PLACE = re.compile(r"(?:do |xargs .*|find .*-exec )?(?:sed|perl) (?:-\w+ )*-[a-zA-Z0]{0,3}i")
_IN_PLACE_OPTION = re.compile(r"-[a-zA-Z0]{0,3}i|--in-place")
_VARIABLE = re.compile(r"\$\{?\w+\}?")
_ONLY_CHECKS = re.compile(r" (?:--check|--diff|--dry-run|--staged|-b)\b")
# Tells a file from a branch, a folder or a subcommand.
_HAS_EXTENSION = re.compile(r"\w\.[A-Za-z]\w{0,9}\Z")
# These add nothing to a command that only reads or writes files.
_IDLE = frozenset(("cd", "mkdir", "chmod", "true"))


class Touched(Struct, frozen=True):
    files: list[FileUse]
    # Whether the call does nothing else, as opposed to `sed -i … && make`.
    only: bool = True
    # Folders, globs and files in which a command may have changed more.
    sweeps: tuple[str, ...] = ()


class FileTools:
    """The tools that touch files: the common ones, and those that a host declares."""

    def __init__(
        self, read: Iterable[str] = (), write: Iterable[str] = (), edit: Iterable[str] = ()
    ) -> None:
        self.declared = dict.fromkeys(read, Access.READ)
        self.declared |= dict.fromkeys(write, Access.WRITE)
        self.declared |= dict.fromkeys(edit, Access.EDIT)

    def touched(self, tool: str, arguments: Json, command: str = "") -> Touched:
        declared, name = self.declared.get(tool), _plain_name(tool)
        access = declared or _ACCESS.get(_plain_name(arguments.get("command"))) or _ACCESS.get(name)
        if access and True in (arguments.get("dryRun"), arguments.get("dry_run")):
            return Touched([])
        if name in _REMOVING:
            named = _named(Access.EDIT, arguments)
            return Touched([FileUse(Access.EDIT, use.path, removed=True) for use in named])
        if access is Access.WRITE and (
            arguments.get("append") or arguments.get("mode") == "append"
        ):
            access = Access.EDIT
        if access and (uses := list(dict.fromkeys(_named(access, arguments)))):
            return Touched(uses)
        texts = [value for value in (command, *arguments.values()) if isinstance(value, str)]
        # A call in text, such as `Action: read_file`, may have one argument without a name.
        is_unnamed = access and "file" in name and list(arguments) == ["input"]
        first = next(filter(None, texts), "")
        if access and (declared or is_unnamed) and first and "\n" not in first:
            return Touched([FileUse(access, posixpath.normpath(first), *_lines(arguments))])
        folder = next((v for v in map(arguments.get, ("workdir", "cwd")) if isinstance(v, str)), "")
        if command and not command.startswith("*** Begin Patch"):
            return _Script(command, folder).touched()
        patches = texts if re.search("patch|diff|edit", name) or declared else []
        patches = patches or [text for text in texts if text.startswith("*** Begin Patch")]
        return Touched([use for text in patches for use in _patched(text, "")])


def _plain_name(name: object) -> str:
    if not isinstance(name, str) or len(name) > 100:
        return ""
    own = name.replace("__", ".").rpartition(".")[2]
    return own.lower().replace("_", "").replace("-", "")


def _named(access: Access, arguments: Json, depth: int = 0) -> Iterator[FileUse]:
    """The files that a call's arguments name, at the top or in a list."""
    path = next((arguments[k] for k in _PATH_KEYS if isinstance(arguments.get(k), str)), "")
    if path:
        yield FileUse(access, posixpath.normpath(path), *_lines(arguments))
        return
    for listed in filter(None, map(arguments.get, _LIST_KEYS if depth < 3 else ())):
        for each in listed[:_MOST_FILES] if isinstance(listed, list) else [listed]:
            if isinstance(each, dict):
                yield from _named(access, each, depth + 1)
            elif isinstance(each, str) and isinstance(listed, list) and _PLAIN_PATH.fullmatch(each):
                yield FileUse(access, posixpath.normpath(each))


def _lines(arguments: Json) -> tuple[int, int | None]:
    def number(*keys: str) -> int | None:
        return next((arguments[key] for key in keys if _is_line(arguments.get(key))), None)

    match arguments.get("view_range") or arguments.get("line_range"):
        case [start, end] if _is_line(start):
            return start, end if _is_line(end) else None
        case str(text) if lines := _line_range(text):
            return lines
    first = number("offset", "start_line", "startLine") or 1
    count = number("limit")
    return first, first + count - 1 if count else number("end_line", "endLine")


def _is_line(value: Any) -> bool:
    return type(value) is int and 0 < value < 2**31


def _line_range(text: str) -> tuple[int, int | None] | None:
    lines = _LINE_RANGE.fullmatch(text)
    return lines and (int(lines[1]), None if lines[2] == "$" else int(lines[2] or lines[1]))


def _patched(patch: str, folder: str) -> list[FileUse]:
    """For `apply_patch` envelopes and unified diffs."""
    uses: list[FileUse] = []
    for verb, path in _PATCHED.findall(patch):
        if verb == "Move to" and uses:
            uses[-1] = FileUse(Access.EDIT, uses[-1].path, removed=True)
        access = Access.WRITE if verb == "Add File" else Access.EDIT
        uses.append(FileUse(access, _within(folder, path.strip()), removed=verb == "Delete File"))
    for old, new in () if uses else _DIFFED.findall(patch):
        removed = new.strip() == "/dev/null"
        access = Access.WRITE if old.strip() == "/dev/null" else Access.EDIT
        path = _within(folder, (old if removed else new).strip())
        uses.append(FileUse(access, path, removed=removed))
    return uses


def _within(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


class _Script:
    """What a shell command does to the files that it names outright."""

    def __init__(self, command: str, folder: str) -> None:
        self._command = self._unread = command
        self._folder = folder
        self._uses: list[FileUse] = []
        self._sweeps: list[str] = []

    def touched(self) -> Touched:
        only = [self._add(pipeline) for pipeline in pipelines(self._command)]
        named = {use.path for use in self._uses if _HAS_EXTENSION.search(use.path)}
        sweeps = [path for path in dict.fromkeys(self._sweeps) if path not in named]
        uses = list(dict.fromkeys(self._uses))
        return Touched(uses[:_MOST_FILES], all(only), tuple(sweeps[:_MOST_FILES]))

    def _add(self, pipeline: list[Simple]) -> bool:
        """Whether it does nothing but touch files."""
        program, *arguments = pipeline[0].words or [""]
        if program == "cd" and arguments:
            self._folder = posixpath.join(self._folder, arguments[0])
        has_heredoc = any(operator == "<<" for operator, _ in pipeline[0].redirects)
        is_literal = program in ("echo", "printf") or (has_heredoc and program in ("cat", "tee"))
        before = len(self._uses)
        is_redirected = [self._add_targets(each, is_literal) for each in pipeline][-1]
        changes = [self._add_changes(each.words) for each in pipeline]
        for each in pipeline:
            self._sweeps += [_within(self._folder, path) for path in self._swept(each.words)]
        if is_literal:
            return len(self._uses) > before
        if not is_redirected and self._add_reads(pipeline):
            return True
        return program in _IDLE or all(changes)

    def _swept(self, words: list[str]) -> list[str]:
        program, *arguments = words or [""]
        operands = [word for word in arguments if word and not word.startswith("-")]
        line = " ".join(words)
        if program == "git":
            return git_sweeps(arguments, self._command)
        if program in ("rm", "mv"):
            return operands[:-1] if program == "mv" else operands
        if _IN_PLACE.match(line):
            is_fed = program in ("xargs", "find")
            return ["."] if is_fed else [_VARIABLE.sub("*", word) for word in operands[1:]]
        if _rewrites(line):
            return operands[-1:]
        return script_sweeps(program, self._command)

    def _add_targets(self, simple: Simple, is_literal: bool) -> bool:
        """Whether its standard output goes to a file."""
        targets = [pair for pair in simple.redirects if pair[0].endswith(">")]
        if simple.words[:1] == ["tee"]:
            operator = ">>" if "-a" in simple.words else ">"
            targets += [(operator, word) for word in simple.words[1:]]
        for operator, path in targets:
            self._note(Access.WRITE if is_literal and operator == ">" else Access.EDIT, [path])
        return any(not operator.startswith("2") for operator, _ in targets)

    def _add_changes(self, words: list[str]) -> bool:
        if words[:2] in (["git", "rm"], ["git", "mv"]) and "--cached" not in words:
            words = words[1:]
        program, *arguments = words or [""]
        operands = [word for word in arguments if not word.startswith("-")]
        if program in ("sed", "perl") and any(map(_IN_PLACE_OPTION.match, arguments)):
            scripts = max(1, sum(bool(re.fullmatch(r"-\w*e", word)) for word in arguments))
            self._note(Access.EDIT, list(filter(None, operands))[scripts:])
        elif program in ("rm", "touch"):
            self._note(Access.EDIT, operands, removed=program == "rm")
        elif program in ("mv", "cp") and len(operands) > 1:
            *sources, target = operands
            self._note(Access.EDIT, sources if program == "mv" else [], removed=True)
            is_folder = len(sources) > 1 or target.endswith(("/", "."))
            inside = [posixpath.join(target, posixpath.basename(each)) for each in sources]
            self._note(Access.EDIT, inside if is_folder else [target])
        elif program in ("apply_patch", "applypatch") or _APPLIES_DIFF.match(" ".join(words) + " "):
            # The patches stand in here-documents, so one look at the command finds them all.
            self._uses += _patched(self._unread, self._folder)[:_MOST_FILES]
            self._unread = ""
        else:
            if _rewrites(" ".join(words)):
                self._note(Access.EDIT, list(filter(_HAS_EXTENSION.search, operands)))
            return False
        return True

    def _add_reads(self, pipeline: list[Simple]) -> bool:
        """Only if the output is the file, or a run of its lines."""
        first, last, paths = 1, None, []
        for position, simple in enumerate(pipeline):
            shown = _shown(simple.words)
            if not shown or bool(shown[2]) == bool(position):
                return False
            ends = [end for end in (last, shown[1] and first + shown[1] - 1) if end]
            first, last = first + shown[0] - 1, min(ends, default=None)
            paths += shown[2]
        self._note(Access.READ, paths, first, last)
        return all(map(_PLAIN_PATH.fullmatch, paths))

    def _note(
        self,
        access: Access,
        paths: list[str],
        first: int = 1,
        last: int | None = None,
        *,
        removed: bool = False,
    ) -> None:
        plain = (_within(self._folder, path) for path in paths if _PLAIN_PATH.fullmatch(path))
        self._uses += [FileUse(access, path, first, last, removed) for path in plain]


def _rewrites(line: str) -> bool:
    might = any(map(line.__contains__, _SIGNS_OF_REWRITING))
    return bool(might and _REWRITES.search(line) and not _ONLY_CHECKS.search(line))


def _shown(words: list[str]) -> tuple[int, int | None, list[str]] | None:
    """The lines that a program passes on, and the files from which it takes them."""
    program, *arguments = words or [""]
    operands = [word for word in arguments if not word.startswith("-")]
    if program in _SHOWING:
        return 1, None, operands
    if program == "sed" and "-n" in arguments and operands and operands[0].endswith("p"):
        lines = _line_range(operands[0])
        return lines and (*lines, operands[1:])
    if program not in ("head", "tail"):
        return None
    count = re.match(r"(?:-n ?|-)(\+?)(\d{1,9})(?: |$)", " ".join(arguments))
    paths = operands[1:] if arguments[:1] == ["-n"] else operands
    if program == "head" and (count or arguments == operands):
        return 1, int(count[2]) if count else 10, paths
    return (int(count[2]), None, paths) if program == "tail" and count and count[1] else None
