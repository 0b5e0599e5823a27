"""Which files a rule is for, and which folders may hold nested rules."""

import os
import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from ctxd.errors import CtxdError, InvalidArgument
from ctxd.workspace.boundary import Workspace
from ctxd.workspace.rules.model import MAX_RULE_BYTES, MAX_RULES, Activation, Document

if TYPE_CHECKING:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

MAX_SEARCHED_FOLDERS = 5000
# Compiling a glob can take time that grows with the square of its length.
_LONGEST_GLOB = 1000
# Of one rule's globs together, also once their braces are expanded.
_MOST_GLOB_CHARACTERS = 10_000
_MOST_IGNORE_PATTERNS = 2000
# Other people's code, whose rules are not the user's.
_FOREIGN = (".*/", "node_modules/", "site-packages/", "__pycache__/")


def applies(document: Document, files: Iterable[str]) -> bool:
    if document.activation is Activation.MANUAL:
        return False
    if not (document.folder or document.globs):
        return True
    prefix = posixpath.join(document.folder, "")
    inside = (file.removeprefix(prefix) for file in files if file.startswith(prefix))
    return any(map(matcher(document.globs or ("**",)), inside))


@lru_cache(MAX_RULES)
def matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """Each glob starts at the root. Raises `InvalidArgument` if they are malformed or too long."""
    import re2
    from bracex import ExpansionLimitException, iexpand
    from pathspec import PathSpec

    expanded = (each for glob in _limited(globs) for each in iexpand(glob, keep_escapes=True))
    try:
        lines = [re.sub(r"\A(!?)/?", r"\1/", each) for each in _limited(expanded)]
        return PathSpec.from_lines("gitignore", lines).match_file
    except (ExpansionLimitException, re2.error):
        raise _too_long() from None
    except (ValueError, re.error, RecursionError):
        problem = "One of its globs is malformed. Correct it."
        raise InvalidArgument("INVALID_GLOB", problem) from None


def _limited(globs: Iterable[str]) -> Iterator[str]:
    left = _MOST_GLOB_CHARACTERS
    for glob in globs:
        left -= len(glob) + 1
        if left < 0 or len(glob) > _LONGEST_GLOB:
            raise _too_long()
        yield glob


def _too_long() -> InvalidArgument:
    problem = (
        f"Its globs are too long or too complex. One may have {_LONGEST_GLOB:,} characters, and"
        f" all {_MOST_GLOB_CHARACTERS:,}, with their braces expanded. Use fewer."
    )
    return InvalidArgument("INVALID_GLOB", problem)


class Subfolders:
    """A workspace's own folders: not hidden, not dependencies, and not in its .gitignore."""

    def __init__(self, workspace: Workspace) -> None:
        import re2
        from pathspec import GitIgnoreSpec

        self._root, self._ignored = workspace.root, GitIgnoreSpec.from_lines(_FOREIGN)
        with suppress(OSError, CtxdError, re2.error), workspace.open(".gitignore") as file:
            lines = file.read(MAX_RULE_BYTES).decode("utf-8-sig", "replace").splitlines()
            own = islice(_patterns_in(lines), _MOST_IGNORE_PATTERNS)
            self._ignored = GitIgnoreSpec([*own, *_patterns_in(_FOREIGN)])

    def among(self, folders: Iterable[str]) -> list[str]:
        own = (folder for folder in folders if not self._ignored.match_file(f"{folder}/"))
        return sorted(own, key=lambda folder: (folder.count("/"), folder))

    def search(self) -> list[str]:
        """The shallowest ones, up to a limit."""
        found: list[str] = []
        waiting = deque([""])
        while waiting and len(found) < MAX_SEARCHED_FOLDERS:
            parent = waiting.popleft()
            with suppress(OSError), os.scandir(f"{self._root}/{parent}") as entries:
                names = (e.name for e in entries if e.is_dir(follow_symlinks=False))
                printable = islice(filter(str.isprintable, names), MAX_SEARCHED_FOLDERS)
                inside = self.among(posixpath.join(parent, name) for name in printable)
                found += inside
                waiting += inside
        return found[:MAX_SEARCHED_FOLDERS]


def _patterns_in(lines: Iterable[str]) -> Iterator["GitIgnoreSpecPattern"]:
    """As in git, a malformed line matches nothing, and the others still count."""
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    for line in lines:
        with suppress(ValueError, re.error):
            if len(line) <= _LONGEST_GLOB and (each := GitIgnoreSpecPattern(line)).regex:
                yield each


def folders_above(files: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in files:
        while (path := path.rpartition("/")[0]) and path not in found:
            found.add(path)
    return found
