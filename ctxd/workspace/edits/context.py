"""Chooses the edits that matter at the cursor, and writes them as Markdown within a budget."""

import posixpath
import re
from collections.abc import Callable, Sequence
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached
from msgspec.structs import replace

from ctxd.caller import tenant_key
from ctxd.messages.quoting import fenced
from ctxd.settings.workspace import EditHistorySettings
from ctxd.workspace.edits.describe import Description, describe, relative_time
from ctxd.workspace.edits.history import Lines, RecentEdit
from ctxd.workspace.masking import readable
from ctxd.workspace.text import code_span, unified_diff

_SAME_FILE, _NEARNESS, _RECENCY = 50, 25, 25
# With recency this stays under `_SAME_FILE`, so the file at the cursor always comes first.
_PER_KEYWORD, _KEYWORDS = 4, 20
_SHORTEST_CODE = 40

_IDENTIFIER = re.compile(r"[^\W\d]\w{2,}")
_COMMON = """and async await break case catch class const continue def default elif else except
export false final for from func function import int interface let new none not null private public
return self static str string the this throw true try type undefined var void while with"""
_COMMON_WORDS = frozenset(_COMMON.split())
_LANGUAGES = {
    **{name: name for name in ("c", "cpp", "css", "go", "html", "java", "json", "lua", "php")},
    **{name: name for name in ("scala", "sql", "swift", "toml", "vue", "xml", "yaml")},
    "ts": "typescript",
    "tsx": "typescriptreact",
    "js": "javascript",
    "mjs": "javascript",
    "jsx": "javascriptreact",
    "py": "python",
    "rs": "rust",
    "rb": "ruby",
    "cs": "csharp",
    "h": "c",
    "cc": "cpp",
    "hpp": "cpp",
    "kt": "kotlin",
    "md": "markdown",
    "sh": "bash",
    "yml": "yaml",
}


class Cursor(NamedTuple):
    path: str = ""
    line: int | None = None
    # What the user is working on. Edits that share its names rank higher.
    text: str = ""


class Shown(NamedTuple):
    edit: RecentEdit
    description: Description
    relative_time: str
    score: float
    language: str
    diff: str


class Context(NamedTuple):
    markdown: str = ""
    tokens: int = 0
    edits: Sequence[Shown] = ()


def context_of(
    edits: Sequence[RecentEdit],
    cursor: Cursor,
    now: float,
    settings: EditHistorySettings,
    count: Callable[[str], int],
    as_diffs: bool,
) -> Context:
    keywords = _keywords(cursor.text)
    scored = [
        (_score(edit, cursor, keywords, now), edit)
        for edit in reversed(edits)
        if settings.include_other_files or edit.path == cursor.path
    ]
    scored.sort(key=lambda pair: (pair[0], pair[1].time), reverse=True)
    context = Context()
    for score, stored in scored[: settings.max_edits]:
        edit = replace(stored, before=_readable(stored.before), after=_readable(stored.after))
        language = _LANGUAGES.get(posixpath.splitext(edit.path)[1][1:].lower(), "")
        diff = (
            unified_diff(edit.before.split(), edit.after.split(), 4, edit.line) if as_diffs else ""
        )
        shown = Shown(edit, describe(edit), relative_time(now - edit.time), score, language, diff)
        length = settings.max_code_length
        while True:
            markdown = (context.markdown or "## Recent Changes\n\n") + _entry(shown, length)
            if (tokens := count(markdown)) <= settings.max_tokens:
                context = Context(markdown, tokens, [*context.edits, shown])
                break
            length = min(length, len(diff or shown.description.code)) // 2
            if length < _SHORTEST_CODE:
                break
    return context


def _readable(lines: Lines) -> Lines:
    return Lines(lines.count, readable(lines.text))


def _score(edit: RecentEdit, cursor: Cursor, keywords: frozenset[str], now: float) -> float:
    score = max(0.0, _RECENCY - max(0.0, now - edit.time) / 60)
    if edit.path == cursor.path:
        score += _SAME_FILE
        if cursor.line is not None:
            score += max(0, _NEARNESS - abs(edit.line - cursor.line))
    if keywords:
        shared = keywords & _keywords(edit.after.text or edit.before.text)
        score += min(_KEYWORDS, _PER_KEYWORD * len(shared))
    return score


@cached(LRUCache(256), tenant_key, lock=Lock())
def _keywords(text: str) -> frozenset[str]:
    return frozenset(_IDENTIFIER.findall(text.lower())) - _COMMON_WORDS


def _entry(shown: Shown, length: int) -> str:
    code = shown.diff or shown.description.code.strip()
    if len(code) > length:
        code = code[:length] + "\n// ... (truncated)"
    return (
        f"**File**: {code_span(shown.edit.path)} ({shown.relative_time})\n"
        f"**Change**: {shown.description.words}\n"
        f"{fenced(code, 'diff' if shown.diff else shown.language)}\n\n"
    )
