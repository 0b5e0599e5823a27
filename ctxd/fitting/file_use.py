"""Tells which files a tool call or a shell command reads and writes."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any

from msgspec import Struct

from ctxd.messages.model import Json


class Access(StrEnum):
    READ = "read"
    # The whole file is replaced.
    WRITE = "write"
    EDIT = "edit"


class FileUse(Struct, frozen=True):
    access: Access
    path: str
    # The lines that a read asked for, from 1 and inclusive. No `last` means to the end.
    first: int = 1
    last: int | None = None


# Names of tools, and of the subcommands of editor tools, in lower case without separators.
_KNOWN = {
    Access.READ: "read readfile view viewfile openfile cat readtextfile getfilecontents",
    Access.WRITE: "write writefile writetofile create createfile savefile",
    Access.EDIT: "edit editfile multiedit replace strreplace insert replaceinfile applydiff"
    " searchreplace searchandreplace insertcontent notebookedit replacestringinfile",
}
_PATH_KEYS = ("file_path", "filePath", "path", "target_file", "absolute_path", "filename", "file")
_PATCHED = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+?)\s*$", re.MULTILINE)
_FILE = r"""(?P<quote>['"]?)(?P<path>[^\s'"|;&<>*$`-][^\s'"|;&<>*$`]*)(?P=quote)"""
_LINES = r"""sed -n ['"]?(?P<first>\d{1,9}),(?P<last>\d{1,9})p['"]?"""
_CHANGE_FOLDER = re.compile(r"cd ([^\s'\"$;&]+) && ")
_SHELL = [
    (Access.READ, re.compile(rf"(?:cat(?: -n)?|nl -ba) {_FILE}(?: \| {_LINES})?\Z")),
    (Access.READ, re.compile(rf"{_LINES} {_FILE}\Z")),
    (Access.WRITE, re.compile(rf"cat (?:<< ?\S+ )?> ?{_FILE}\s")),
    (Access.EDIT, re.compile(rf"sed -i [^\n]* {_FILE}\Z")),
]


class FileTools:
    """The tools that touch files: the common ones, and those that a host declares."""

    def __init__(
        self, read: Iterable[str] = (), write: Iterable[str] = (), edit: Iterable[str] = ()
    ) -> None:
        self._declared = dict.fromkeys(read, Access.READ)
        self._declared |= dict.fromkeys(write, Access.WRITE)
        self._declared |= dict.fromkeys(edit, Access.EDIT)

    def uses(self, tool: str, arguments: Json, command: str = "") -> list[FileUse]:
        path = next((arguments[k] for k in _PATH_KEYS if isinstance(arguments.get(k), str)), "")
        access = self._declared.get(tool)
        if access and not path:
            path = next((value for value in arguments.values() if isinstance(value, str)), "")
        access = access or _known(tool) or _known(arguments.get("command"))
        if access and path:
            return [FileUse(access, posixpath.normpath(path), *_lines(arguments))]
        texts = [value for value in (*arguments.values(), command) if isinstance(value, str)]
        patches = [text for text in texts if "*** Begin Patch" in text]
        if patches:
            return list(_patched(patches[0]))
        return list(_shell_uses(command, arguments.get("workdir")))


_ACCESS = {name: access for access, names in _KNOWN.items() for name in names.split()}


def _known(name: object) -> Access | None:
    if not isinstance(name, str) or len(name) > 100:
        return None
    return _ACCESS.get(re.sub(r"[_-]", "", name.rpartition("__")[2].lower()))


def _lines(arguments: Json) -> tuple[int, int | None]:
    def number(*keys: str) -> int | None:
        return next((arguments[key] for key in keys if _is_line(arguments.get(key))), None)

    match arguments.get("view_range"):
        case [start, end] if _is_line(start):
            return start, end if _is_line(end) else None
    first = number("offset", "start_line", "startLine") or 1
    count = number("limit")
    return first, first + count - 1 if count else number("end_line", "endLine")


def _is_line(value: Any) -> bool:
    return type(value) is int and 0 < value < 2**31


def _patched(patch: str) -> Iterator[FileUse]:
    for verb, path in _PATCHED.findall(patch):
        yield FileUse(Access.WRITE if verb == "Add" else Access.EDIT, posixpath.normpath(path))


def _shell_uses(command: str, workdir: object) -> Iterator[FileUse]:
    """Only a command that does nothing else counts, so that its output is the file."""
    command, folder = command.strip()[:2000], workdir if isinstance(workdir, str) else ""
    if changed := _CHANGE_FOLDER.match(command):
        command, folder = command[changed.end() :], posixpath.join(folder, changed[1])
    for access, pattern in _SHELL:
        if match := pattern.match(command):
            found = match.groupdict()
            path = posixpath.normpath(posixpath.join(folder, found["path"]))
            last = int(found["last"]) if found.get("last") else None
            yield FileUse(access, path, int(found.get("first") or 1), last)
