"""Writes the message that stands for hidden steps: a digest, as a model can read it.

The user's words and the files touched come from the history by code, with or without a summary,
so no model can drop or invent them. Whatever a tool printed is quoted as data.
"""

import re
from collections.abc import Container, Iterable, Iterator

from ctxd.fitting.digest import CommandNote, Digest, Words
from ctxd.fitting.history import History
from ctxd.fitting.plan import Summary
from ctxd.fitting.references import history_reference
from ctxd.fitting.stubs import Links
from ctxd.messages import jsonio
from ctxd.messages.quoting import fenced

# Quoting one message costs this much besides its words.
_QUOTE_TOKENS = 5
_LONG_MESSAGE_TOKENS = 600
_IS_STANDING_RULE = re.compile(r"(?i)\b(never|always|must|do not|don'?t|only|avoid|remember)\b")
_DONE = ("[completed]", "[done]", "[x]", "[X]", "[cancelled]")


def words_to_keep(words: Iterable[Words], history: History, tokens: int) -> tuple[Words, ...]:
    """All that fit. Rules go in first, then short messages, then long ones; newer before older."""
    distinct = {_text(history, each): each for each in words}

    def rank(text: str) -> tuple[bool, bool, int]:
        is_long = distinct[text].tokens > _LONG_MESSAGE_TOKENS
        return is_long, is_long or not _IS_STANDING_RULE.search(text), -distinct[text].index

    kept = []
    for text in sorted(distinct, key=rank):
        if (cost := distinct[text].tokens + _QUOTE_TOKENS) <= tokens:
            tokens -= cost
            kept.append(distinct[text])
    return tuple(sorted(kept, key=lambda each: (each.index, each.position)))


def words_tokens(words: Iterable[Words]) -> int:
    return sum(each.tokens + _QUOTE_TOKENS for each in words)


def write_record(
    history: History,
    hidden: int,
    digest: Digest,
    summary: Summary | None,
    words: Iterable[Words],
    links: Links,
    characters: int,
    shown: Container[str],
) -> str:
    """`characters` bounds what is taken from the digest; `shown` names are left out of it."""
    count = hidden - history.span(0).stop
    reference = history_reference(history.ids[hidden - 1])
    sections = [links.pointer("Earlier history", reference, f"{count} messages")]
    if characters:
        sections.append("This is an automatic record of it, not a message from the user.")
    if summary:
        sections.append(f"## Summary\n{fenced(jsonio.from_utf8(summary.text))}")
    sections += _account(digest, characters, shown)
    if quotes := [fenced(_text(history, each)) for each in words]:
        sections.append("\n".join(["## What the user said, word for word", *quotes]))
    return "\n\n".join(sections)


def _account(digest: Digest, characters: int, shown: Container[str]) -> Iterator[str]:
    """Each section has a share of the room, and passes on what it does not use."""
    changed = [note.path for note in digest.files if note.changed]
    read = [note.path for note in digest.files if not note.changed]
    errors = [_error(note) for note in digest.commands if note.error]
    commands = [_code(note.command) for note in digest.commands if not note.error]
    open_items = [item for item in digest.todo if not item.startswith(_DONE)]
    done_items = [item for item in digest.todo if item.startswith(_DONE)]
    room, listed = 0.0, ""
    for title, lines, share in (
        ("Files changed", changed, 0.14),
        ("Files read", read, 0.1),
        ("Latest to-do list", done_items + open_items, 0.06),
        ("Errors", errors, 0.06),
        ("Commands run", commands, 0.06),
        ("What the assistant found and decided", digest.findings, 0.08),
        ("What the assistant said last", [digest.latest] if digest.latest else [], 0.04),
    ):
        room += share * characters
        kept: list[str] = []
        for line in reversed(lines):
            if len(line) + 3 > min(room, 1.5 * share * characters - sum(map(len, kept))):
                break
            room -= len(line) + 3
            kept.append(line)
        if kept:
            more = f" (the last {len(kept)} of {len(lines)})" if len(kept) < len(lines) else ""
            section = "\n- ".join([f"## {title}{more}", *reversed(kept)])
            listed += section
            yield section
    if names := list(_names(digest, characters - len(listed), shown, listed)):
        yield "\n- ".join(["## Names that came up", *names])


def _names(digest: Digest, characters: int, shown: Container[str], listed: str) -> Iterator[str]:
    by_file: dict[str, list[str]] = {}
    for note in digest.names:
        if note.name in shown or note.name in listed:
            continue
        home = "" if "/" in note.name else note.path.rpartition("/")[2]
        characters -= len(note.name) + 2 + (0 if home in by_file else len(home) + 8)
        if characters < 0:
            break
        by_file.setdefault(home, []).append(note.name)
    for home, names in by_file.items():
        yield f"in {home or 'commands and their output'}: {', '.join(names)}"


def _error(note: CommandNote) -> str:
    line = f"{_code(note.command)} failed with {_code(note.error)}"
    if note.fixed:
        changes = f" after changes to {', '.join(note.changed_since)}" if note.changed_since else ""
        line += f"; it passed later{changes}"
    return line


def _code(line: str) -> str:
    return "`" + line.replace("`", "'") + "`"


def _text(history: History, words: Words) -> str:
    return history.entries[words.index].message.blocks[words.position].words
