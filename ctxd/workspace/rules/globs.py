"""Which files a rule is for, and which folders may hold nested rules."""

import os
import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from ctxd.errors import CtxdError, InvalidArgument
from ctxd.workspace.boundary import Workspace
from ctxd.workspace.rules.model import MAX_RULE_BYTES, MAX_RULES, Activation, Document

MAX_SEARCHED_FOLDERS = 5000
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
    """Each glob starts at the root. Raises `InvalidArgument` for one that is malformed."""
    from bracex import ExpansionLimitException, expand
    from pathspec import PathSpec

    try:
        expanded = [each for glob in globs for each in expand(glob, keep_escapes=True)]
        lines = [re.sub(r"\A(!?)/?", r"\1/", each) for each in expanded]
        return PathSpec.from_lines("gitignore", lines).match_file
    except (ExpansionLimitException, ValueError, re.error, RecursionError):
        raise InvalidArgument(
            "INVALID_GLOB", "One of its globs is malformed. Correct it."
        ) from None


class Subfolders:
    """A workspace's own folders: not hidden, not dependencies, and not in its .gitignore."""

    def __init__(self, workspace: Workspace) -> None:
        from pathspec import GitIgnoreSpec

        self._root, self._ignored = workspace.root, GitIgnoreSpec.from_lines(_FOREIGN)
        with suppress(OSError, CtxdError, ValueError), workspace.open(".gitignore") as file:
            lines = file.read(MAX_RULE_BYTES).decode("utf-8-sig").splitlines()
            self._ignored = GitIgnoreSpec.from_lines([*lines, *_FOREIGN])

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


def folders_above(files: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in files:
        while (path := path.rpartition("/")[0]) and path not in found:
            found.add(path)
    return found
