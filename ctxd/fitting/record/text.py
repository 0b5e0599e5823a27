"""Writes the message that stands for hidden steps: a ledger, as a model can read it.

The user's words and the files touched come from the history by code, with or without a summary,
so no model can drop or invent them. Whatever a tool printed is quoted as data.
"""

from collections.abc import Container, Iterator, Sequence

from msgspec import Struct

from ctxd.fitting.history import History
from ctxd.fitting.plan import Summary
from ctxd.fitting.record.findings import reply_weights, weight
from ctxd.fitting.record.ledger import CallNote, CommandNote, Ledger, SearchNote, TodoItem, Words
from ctxd.fitting.record.paths import ROOT_MARK, common_root, shortened_paths
from ctxd.fitting.record.prose import size
from ctxd.fitting.record.todo import is_done
from ctxd.fitting.record.words import text_of
from ctxd.fitting.references import block_reference, history_reference
from ctxd.fitting.stubs.text import Links, human_size
from ctxd.messages import jsonio
from ctxd.messages.quoting import fenced, one_line

# The user's words and a summary take their room from the lists, up to this share of it.
_MOST_YIELDED = 0.5
# The share of a record's characters for names. Of its tokens, that is up to 15%.
_NAMES = 0.13
_SHORTEST_LINE = 100
# A statement this short that nothing bears out is left out.
_BRIEF = 50


class _Section(Struct):
    title: str
    lines: Sequence[str]
    # The share of the room that it is sure of.
    share: float
    # Which lines matter most, if not simply the newest.
    weights: Sequence[float] = ()
    # Whether the starts of many lines tell more than a few whole ones.
    may_trim: bool = False

    def written(self, room: float) -> str:
        weights = self.weights or [0] * len(self.lines)
        room -= len(self.title) + 16
        is_tight = self.may_trim and sum(map(len, self.lines)) + 3 * len(self.lines) > room
        longest = max(_SHORTEST_LINE + 40, int(room / len(self.lines)) - 6) if is_tight else 1000
        kept: dict[int, str] = {}
        for number in sorted(range(len(weights)), key=lambda n: (weights[n], n), reverse=True):
            most = longest if kept else max(_SHORTEST_LINE, min(longest, int(room) - 6))
            line = _trimmed(self.lines[number], most)
            if (room := room - len(line) - 3) < 0:
                break
            kept[number] = line
        more = f" ({len(kept)} of {len(self.lines)})" if len(kept) < len(self.lines) else ""
        lines = [kept[number] for number in sorted(kept)]
        return "\n- ".join([f"## {self.title}{more}", *lines]) if kept else ""


def write_record(
    history: History,
    hidden: int,
    ledger: Ledger,
    summary: Summary | None,
    words: Sequence[Words],
    links: Links,
    characters: int,
    shown: Container[str],
    spared: Container[int],
) -> str:
    """`characters` bounds what is taken from the ledger; `shown` names are left out of it.

    `words` are those to quote, and `spared` the entries that follow the record as they are.
    """
    count = hidden - history.span(0).stop
    reference = history_reference(history.ids[hidden - 1])
    opening = [links.pointer("Earlier history", reference, f"{count} messages")]
    if characters:
        opening.append("This is an automatic record of it, not a message from the user.")
    if summary:
        # What it calls current or pending may have been overtaken by the later ones.
        part = f" of the first {count - hidden + summary.before}" * (summary.before < hidden)
        title = f"## A model's summary{part} (it may err; the other sections are copied)"
        opening.append(f"{title}\n{fenced(jsonio.from_utf8(summary.text))}")
    closing = list(_user_sections(history, ledger, words, links, spared))
    characters -= min(int(_MOST_YIELDED * characters), sum(map(len, opening + closing)))
    sections = [section for section in _sections(ledger) if section.lines]
    root = common_root(line for section in sections for line in section.lines)
    account = _account(sections, root, characters * (1 - _NAMES * bool(ledger.names)))
    rest = "".join(opening + account + closing)
    room = min(characters - sum(map(len, account)), _NAMES / (1 - _NAMES) * len(rest))
    account += _names(ledger, root, room, shown, rest)
    if root and any(ROOT_MARK in section for section in account):
        opening.append(f"Paths that start with {ROOT_MARK} are under {root}")
    return "\n\n".join(opening + account + closing)


def _account(sections: list[_Section], root: str, characters: float) -> list[str]:
    """Each section gets its share of the room, and then what the others have left, in order."""
    for section in sections:
        section.lines = [shortened_paths(line, root) for line in section.lines]
    texts = [""] * len(sections)
    for is_first_round in (True, False):
        for number, section in enumerate(sections):
            free = characters - sum(map(len, texts)) + len(texts[number])
            own = max(section.share * characters, 3 * _SHORTEST_LINE) if is_first_round else free
            texts[number] = section.written(min(free, own)) or texts[number]
    return [text for text in texts if text]


def _sections(ledger: Ledger) -> Iterator[_Section]:
    """Those that matter most come first."""
    jobs = [f"id {job.id}: {_code(job.call)}" for job in ledger.jobs]
    yield _Section("Started in the background, and not seen to end", jobs, 0.6)
    todo = ledger.todo_items
    # The next things to do come before those further off, and those before what is done.
    urgency = [0 if is_done(item) else len(todo) - n for n, item in enumerate(todo)]
    yield _Section("Latest to-do list", list(map(_todo_line, todo)), 0.4, urgency)
    yield _Section("What the assistant said on the subject in focus", ledger.on_focus, 0.2)
    changed = [note.path + " (removed)" * note.removed for note in ledger.files if note.changed]
    yield _Section("Files changed", changed, 0.2)
    acts = [_answered(note, 200) for note in ledger.calls if not note.only_looks]
    yield _Section("Calls, and their answers", acts, 0.15, may_trim=True)
    found = [each for each in ledger.statements if weight(each) or size(each.text) > _BRIEF]
    weights = list(map(weight, found))
    yield _Section("What the assistant found while working", [f.text for f in found], 0.12, weights)
    replies = [each.text for each in ledger.endings]
    yield _Section("How the assistant ended its turns", replies, 0.2, reply_weights(ledger.endings))
    errors = [note for note in ledger.commands if note.error]
    yield _Section("Errors", list(map(_error, errors)), 0.1, [not note.fixed for note in errors])
    denied = [_code(note.command) for note in ledger.commands if note.denied]
    yield _Section("Refused by the user or the host, and not run", denied, 0.05)
    told = [note for note in ledger.calls if note.answer.lower() not in ("", "ok")]
    looks = [_answered(note, 600) for note in told if note.only_looks]
    yield _Section("Looked up", looks, 0.15, may_trim=True)
    # A file may have been read by a relative path and changed by an absolute one.
    listed = "\n".join([*changed, ""])
    read = [n.path for n in ledger.files if not n.changed and f"/{n.path}\n" not in listed]
    yield _Section("Files read", read, 0.15)
    yield _Section(
        "Searches, and the files that they found", list(map(_found, ledger.searches)), 0.1
    )
    commands = [_code(note.command) for note in ledger.commands if not (note.error or note.denied)]
    yield _Section("Commands run", commands, 0.08)


def _user_sections(
    history: History, ledger: Ledger, words: Sequence[Words], links: Links, spared: Container[int]
) -> Iterator[str]:
    following = [each for each in ledger.words if each.index in spared]
    missing = ledger.messages - len(words) - len(following)
    if words:
        quotes = (line for each in words for line in _quote(history, each, links))
        yield "\n".join(["## What the user said, word for word", *quotes])
    if missing > 0:
        where = "; the earlier history has them" * links.stored
        yield f"Left out for lack of room: {missing} of the user's messages{where}."
    if following and following[-1].question:
        yield f"The user's last message below replies to: {_question(following[-1])}"


def _quote(history: History, words: Words, links: Links) -> Iterator[str]:
    text, start = text_of(history, words), 0
    if words.question:
        yield f"In reply to {_question(words)}"
    for gap in words.gaps if words.is_shortened else ():
        if typed := text[start : gap.start].strip():
            yield fenced(typed)
        reference = block_reference(history.ids[words.index], words.position)
        left_out = "Pasted text" if words.has_paste else "The middle of this message"
        length = human_size(jsonio.utf8_length(text[gap.start : gap.stop]))
        yield f"Left out: {links.pointer(left_out, reference, length)}"
        if gap.preview:
            yield fenced(gap.preview, "preview")
        start = gap.stop
    if typed := text[start:].strip():
        yield fenced(typed)


def _question(words: Words) -> str:
    return f"the assistant's “{words.question}”"


def _names(ledger: Ledger, root: str, room: float, shown: Container[str], rest: str) -> list[str]:
    title = "## Names that came up"
    room -= len(title) + 2
    by_file: dict[str, list[str]] = {}
    for note in ledger.names:
        name = shortened_paths(note.name, root)
        if room < 10:
            break
        if note.name in shown or name in rest or note.name in rest:
            continue
        home = f"in {note.path.rpartition('/')[2]}: " if note.path else ""
        # Capitals and digits make more tokens than other letters.
        cost = len(name) + 1 + sum(each.isupper() or each.isdigit() for each in name)
        cost += 0 if home in by_file else len(home) + 3
        if cost <= room:
            room -= cost
            by_file.setdefault(home, []).append(name)
    # A name has no space in it, and a comma would cost a token.
    lines = [home + " ".join(names) for home, names in by_file.items()]
    return ["\n- ".join([title, *lines])] if lines else []


def _trimmed(line: str, length: int) -> str:
    if len(line) <= length:
        return line
    return line[:length].rstrip() + "…" + "`" * (line.count("`", 0, length) % 2)


def _todo_line(item: TodoItem) -> str:
    return f"[{item.status}] {f'#{item.id} ' * bool(item.id)}{item.text}"


def _answered(note: CallNote, length: int) -> str:
    answer = f" gave {_code(one_line(note.answer, length))}" if note.answer else ""
    return _code(note.call) + answer


def _found(note: SearchNote) -> str:
    return f"{_code(note.call)}: {' '.join(note.paths)}"


def _error(note: CommandNote) -> str:
    line = f"{_code(note.command)} failed with {_code(note.error)}"
    changes = ", ".join(note.changed_since[-3:])
    if note.fixed:
        return f"{line}; it passed later" + f" after changes to {changes}" * bool(changes)
    return line + f"; changed since: {changes}" * bool(changes)


def _code(line: str) -> str:
    return "`" + line.replace("`", "'") + "`"
