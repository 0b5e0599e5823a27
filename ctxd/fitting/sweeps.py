"""Tells where a shell command may change files that it does not name one by one."""

import posixpath
import re
from fnmatch import fnmatchcase

_EVERYTHING = "."
# Subcommands of git that may rewrite any tracked file.
_WHOLE_TREE = re.compile(
    r"(?:pull|merge|rebase|revert|cherry-pick|am)(?: |$)|reset .*--hard|stash(?! list| show| drop)"
)
_NEW_BRANCH = frozenset(("-b", "-B", "-c", "-C"))
_RESTORES_STASH = re.compile(r"stash(?! pop| apply).{0,2000}?stash (?:pop|apply)", re.DOTALL)
_INTERPRETER = re.compile(r"(?:.*/)?(?:python[\d.]*|node|ruby|bun|deno)")
_WRITES = re.compile(r"\.write(?:_text|_bytes|lines)?\(|writeFile|\.dump\(")
_QUOTED_FILE = re.compile(r"""['"]([\w./@-]{1,300}\.[A-Za-z]\w{0,9})\\?['"]""")
_LONGEST = 20_000


def git_sweeps(arguments: list[str], command: str) -> list[str]:
    """The paths under which a git command rewrites the working tree."""
    folder = arguments[1] if arguments[:1] == ["-C"] and arguments[1:] else ""
    verb, *rest = arguments[2 if folder else 0 :] or [""]
    paths = [word for word in rest if not word.startswith("-")]
    if verb == "stash" and _RESTORES_STASH.search(command[:_LONGEST]):
        return []
    if _WHOLE_TREE.match(" ".join([verb, *rest])):
        paths = [_EVERYTHING]
    elif verb == "restore":
        paths = [] if "--staged" in rest and "--worktree" not in rest else paths
    elif verb not in ("checkout", "switch"):
        return []
    elif "--" in rest:
        paths = rest[rest.index("--") + 1 :]
    elif not _NEW_BRANCH.isdisjoint(rest):
        paths = [_EVERYTHING] if paths[1:] else []
    elif paths and not posixpath.splitext(paths[-1])[1][1:2].isalpha():
        # A branch or a folder.
        paths = [_EVERYTHING]
    return [posixpath.join(folder, path) for path in paths]


def script_sweeps(program: str, command: str) -> list[str]:
    """The files that a script in the command itself names, if it writes anything."""
    script = command[:_LONGEST]
    is_writing = _INTERPRETER.fullmatch(program) and _WRITES.search(script)
    return _QUOTED_FILE.findall(script) if is_writing else []


def covers(sweep: str, path: str) -> bool:
    """Whether a file may be a path or glob, or lie under it. Either may be relative."""
    if sweep == _EVERYTHING:
        return True
    if posixpath.isabs(sweep) and not posixpath.isabs(path):
        # The path may start from any of the sweep's folders.
        parts = sweep.split("/")[1:]
        return any(covers("/".join(parts[start:]), path) for start in range(len(parts)))
    pattern = sweep if posixpath.isabs(sweep) else f"*/{sweep}"
    return fnmatchcase(f"/{path.lstrip('/')}/", f"{pattern}/*")
