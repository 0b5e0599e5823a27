"""Paths as the daemon needs them."""

import os

from ctxd.messages.jsonio import well_formed

PathLike = str | os.PathLike[str]


def path_text(path: PathLike | None) -> str:
    return well_formed(os.fspath(path or ""))


def root_text(workspace: PathLike | None) -> str:
    """The daemon has another working folder than its caller."""
    root = path_text(workspace)
    return root if not root or root.startswith("file://") else os.path.abspath(root)  # noqa: PTH100
