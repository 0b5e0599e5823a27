"""Writes the message that stands for hidden steps: a ledger, as a model can read it.

The user's words and the files touched come from the history by code, with or without a summary,
so no model can drop or invent them. Whatever a tool printed is quoted as data.
"""

import re
from collections.abc import Container, Iterable, Iterator

from ctxd.fitting.history import History
from ctxd.fitting.plan import Summary
from ctxd.fitting.record.ledger import CommandNote, Ledger, Words
from ctxd.fitting.references import history_reference
from ctxd.fitting.stubs.text import Links
from ctxd.messages import jsonio
from ctxd.messages.quoting import fenced, one_line

# Quoting one message costs this much besides its words.
_QUOTE_TOKENS = 5
_LONG_MESSAGE_TOKENS = 600
_IS_STANDING_RULE = re.compile(r"(?i)\b(never|always|must|do not|don'?t|only|avoid|remember)\b")
# However small a record is, what was done comes before the names that came up.
_LEAST_SECTION = 400
_LEAST_ACCOUNT = 2400
_ACCOUNT_SHARE = 0.55
_MOST_YIELDED = 0.5
# A closing tag, or a rule in a test runner's output.
_IS_MARKUP = re.compile(r"/[a-z_-]+|_+")
_REPLY_CHARACTERS = 300
_DONE = ("[deleted]", "[completed]", "[done]", "[x]", "[X]", "[cancelled]")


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
    ledger: Ledger,
    summary: Summary | None,
    words: Iterable[Words],
    links: Links,
    characters: int,
    shown: Container[str],
) -> str:
    """`characters` bounds what is taken from the ledger; `shown` names are left out of it."""
    count = hidden - history.span(0).stop
    reference = history_reference(history.ids[hidden - 1])
    sections = [links.pointer("Earlier history", reference, f"{count} messages")]
    if characters:
        sections.append("This is an automatic record of it, not a message from the user.")
    if summary:
        # What it calls current or pending may have been overtaken by the later ones.
        part = f" of the first {count - hidden + summary.before}" * (summary.before < hidden)
        title = f"## A model's summary{part} (it may err; the other sections are copied)"
        sections.append(f"{title}\n{fenced(jsonio.from_utf8(summary.text))}")
    quotes = [fenced(_text(history, each)) for each in words]
    # What stays whatever its size takes its room from the lists, up to a point.
    characters -= min(int(_MOST_YIELDED * characters), sum(map(len, sections + quotes)))
    account = list(_account(ledger, characters))
    left, listed = characters - sum(map(len, account)), "".join(sections + account + quotes)
    sections += account
    if names := list(_names(ledger, left, shown, listed)):
        sections.append("\n- ".join(["## Names that came up", *names]))
    if quotes:
        sections.append("\n".join(["## What the user said, word for word", *quotes]))
    return "\n\n".join(sections)


def _account(ledger: Ledger, characters: int) -> Iterator[str]:
    """Each section may fill its share of the room. Those that matter most go first."""
    changed = [note.path for note in ledger.files if note.changed]
    read = [note.path for note in ledger.files if not note.changed]
    errors = [_error(note) for note in ledger.commands if note.error]
    commands = [_code(note.command) for note in ledger.commands if not note.error]
    open_items = [item for item in ledger.todo if not item.startswith(_DONE)]
    done_items = [item for item in ledger.todo if item.startswith(_DONE)]
    replies = [
        one_line(reply, _REPLY_CHARACTERS) for reply in ledger.replies if reply != ledger.latest
    ]
    room = max(_ACCOUNT_SHARE * characters, min(characters, _LEAST_ACCOUNT))
    for title, lines, share in (
        ("Files changed", changed, 0.21),
        ("What the assistant said on the subject in focus", ledger.on_focus, 0.15),
        ("Latest to-do list", done_items + open_items, 0.09),
        ("What the assistant said last", [ledger.latest] if ledger.latest else [], 0.06),
        ("Errors", errors, 0.09),
        ("Commands and calls", commands, 0.09),
        ("Files read", read, 0.15),
        ("What the assistant found and decided", ledger.findings, 0.12),
        ("How the assistant ended earlier turns", replies, 0.06),
    ):
        own = min(room, max(share * characters, _LEAST_SECTION))
        kept: list[str] = []
        for line in reversed(lines):
            if not kept and own > 100:
                line = one_line(line, int(own) - 4)
            if len(line) + 3 > own:
                break
            own -= len(line) + 3
            kept.append(line)
        if kept:
            more = f" (the last {len(kept)} of {len(lines)})" if len(kept) < len(lines) else ""
            section = "\n- ".join([f"## {title}{more}", *reversed(kept)])
            room -= len(section)
            yield section


def _names(ledger: Ledger, characters: int, shown: Container[str], listed: str) -> Iterator[str]:
    by_file: dict[str, list[str]] = {}
    for note in ledger.names:
        if note.name in shown or note.name in listed or _IS_MARKUP.fullmatch(note.name):
            continue
        home = "" if "/" in note.name else note.path.rpartition("/")[2]
        characters -= len(note.name) + 1 + (0 if home in by_file else len(home) + 8)
        if characters < 0:
            break
        by_file.setdefault(home, []).append(note.name)
    for home, names in by_file.items():
        # A name has no space in it, and a comma would cost a token.
        yield f"in {home or 'commands and their output'}: {' '.join(names)}"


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
