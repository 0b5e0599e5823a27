"""Lists files briefly, in a way from which a model can still write each whole path."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable

ROOT_MARK = "…/"
_ABSOLUTE = re.compile(r"""(?:(cd )|(?<![^\s`"'\[]))(/[\w.@+/-]+)""")
# A shorter prefix is not worth the joining.
_SHORTEST_ROOT = 12


def common_root(lines: Iterable[str]) -> str:
    """The folder that most absolute paths in the lines are under, with its closing slash."""
    folders = Counter(
        path if cd else posixpath.dirname(path) for cd, path in _ABSOLUTE.findall("\n".join(lines))
    )
    holding: Counter[str] = Counter()
    for folder, count in folders.items():
        parts = folder.split("/")
        for depth in range(2, len(parts) + 1):
            holding["/".join(parts[:depth]) + "/"] += count
    common = [f for f, count in holding.items() if count >= 3 and len(f) >= _SHORTEST_ROOT]
    # To cover twice as many paths is worth more than to be twice as long.
    return max(common, key=lambda folder: holding[folder] ** 3 * len(folder), default="")


def shortened_paths(text: str, root: str) -> str:
    """With `…/` for the root. A variable in its place, if a model copied it, would mean `/`."""
    if not root:
        return text

    return re.sub(rf"(?<![\w./-]){re.escape(root[:-1])}(?:/|(?![\w.-]))", ROOT_MARK, text)
