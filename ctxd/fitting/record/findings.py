"""What the model found out and told the user. Of each subject only its last word is kept.

A statement made during work is a guess until later steps bear it out. It stays if it explains
something or if a change follows it. It goes if that change leaves the error as it was, or if the
model comes back to its subject.
"""

import re
from collections import Counter
from functools import lru_cache
from math import inf, log2

from msgspec.structs import replace

from ctxd.fitting.history import History
from ctxd.fitting.record.ledger import Finding, Ledger, Reply, Support
from ctxd.fitting.record.prose import (
    asks,
    clean,
    excerpt,
    leads_on,
    particulars,
    sentences,
    size,
    terms,
)
from ctxd.messages.model import Kind, Origin

_MOST_FINDINGS = 20
_MOST_BARE = 5
_MOST_REPLIES = 16
# So many of them stay because they are the newest, and the others by their weight.
_NEWEST_REPLIES = 3
_MOST_ON_FOCUS = 12
_FINDING_CHARACTERS = 260
_REPLY_CHARACTERS = 420
# Of a long reply, so many sentences at each end are read.
_ENDS = 15
_BRIEF_REPLY = 120
_HEAVIEST_REPLY = 7
_SHORTEST_STATEMENT = 30
# A change within so many steps of a statement is taken to act on it.
_SOON = 3
# A text that has this share of a statement's terms is on the same subject.
_SAME_SUBJECT = 0.5
# The order of the steps decides in any language. In English, wording helps.
_EXPLAINS = re.compile(
    r"because|\bcaused?\b|decided|turns out|confirm(s|ed)|found (that|the)|means that"
    r"|the (real |actual )?(issue|problem|bug|fix|error|culprit|reason) (is|was)"
)
_GUESSES = re.compile(
    r"\b(?:i (?:bet|suspect|think)|my guess|it seems|maybe|perhaps|might|probably|likely"
    r"|(?:it|this|that|cause|issue|problem) (?:may|could) be)\b"
)
_ANNOUNCES = re.compile(
    r"\b(?:let me|let['’]s|i['’]ll|i will|this will|i['’]m (?:\w+ing|now|also|\w+ly)"
    r"|(?:i|we) (?:\w+ )?(?:need|want|should|can see|see|have|understand)|you['’]re \w* ?right)\b"
)
# A word that is no filler, or two characters of a script that has no spaces.
_FOCUS_WORD = re.compile(
    r"[^\W\x00-\u2e7f]{2}"
    r"|(?<![^\W\u2e80-\uffff])(?!(?:the|and|for|of|to|in|on)\b)[^\W\u2e80-\uffff]{2,}",
    re.IGNORECASE,
)


class Findings:
    def __init__(self, ledger: Ledger) -> None:
        self._findings = list(ledger.statements)
        self._replies = list(ledger.endings)
        self._subject = lru_cache(None)(_subject)

    def statements(self) -> tuple[Finding, ...]:
        return tuple(self._findings)

    def replies(self) -> tuple[Reply, ...]:
        return tuple(self._replies)

    def said_at_work(self, text: str, step: int) -> None:
        if not text:
            return
        if len(_GUESSES.findall(text[:4000].lower())) > 1:
            # It is still guessing, so what it had just explained settled nothing.
            self._findings = [f for f in self._findings if f.support or step - f.step > 2 * _SOON]
            return
        said = [each for each in sentences(text) if _states(each)]
        if not said:
            return
        causes = list(map(explains, said))
        new = Finding(
            excerpt(said, _FINDING_CHARACTERS, lambda n: 4 * causes[n] + len(particulars(said[n]))),
            step,
            any(causes),
        )
        # An explanation that nobody acted on gives way to the next one, and the rest to anything.
        kept = [
            old
            for old in self._findings
            if old.support or (old.explains and not (new.explains and step - old.step <= 2 * _SOON))
        ]
        others = self._on_other_subjects(kept, new.text)
        if any(old.explains for old in kept if old not in others):
            new = replace(new, explains=True)
        self._findings = [*others, new]
        # A short statement before a change mostly just announces it, so the shortest goes first.
        bare = [old for old in others if weight(old) <= Support.ACTED_ON]
        if len(bare) > _MOST_BARE:
            self._findings.remove(min(bare, key=lambda old: size(old.text) + old.step / 8))
        elif len(others) >= _MOST_FINDINGS:
            self._findings.remove(min(others, key=weight))

    def replied(self, text: str, turn: range) -> None:
        """The model ended a turn of these steps."""
        said = sentences(text)
        said[_ENDS:-_ENDS] = []
        if sum(map(size, said)) < 20:
            return
        recent = self._replies[-_NEWEST_REPLIES:]
        repeated = {name for old in recent for name in particulars(old.text) if len(name) > 8}

        def rank(number: int) -> float:
            sentence = said[number]
            lowered, named = sentence.lower(), particulars(sentence)
            if _GUESSES.search(lowered) or (size(sentence) < 16 and not named):
                return -1
            worth = 4 / (1 + number / 2) + min(3, len(named)) / 2 + 3 * bool(named & repeated)
            worth += 3 * explains(sentence)
            return worth - 2 * (leads_on(sentence) or bool(_ANNOUNCES.search(lowered))) - 0.5

        reply, whole = excerpt(said, _REPLY_CHARACTERS, rank), " ".join(said)
        # If this turn returns to a problem, an earlier turn's explanation of it was wrong.
        earlier = [old for old in self._findings if old.step < turn.start]
        own = self._findings[len(earlier) :]
        # A full reply sums up the small steps that led to it.
        acted_on = [old for old in own if old.support][-1:] * (size(reply) < _BRIEF_REPLY)
        own = [old for old in own if weight(old) > Support.ACTED_ON or old in acted_on]
        self._findings = self._on_other_subjects(earlier, whole) + self._on_other_subjects(
            own, reply
        )
        self._add_reply(Reply(reply, log2(len(turn) + 1) + explains(reply)), whole)

    def changed_a_file(self, step: int) -> None:
        for number, old in enumerate(self._findings):
            if step - old.step <= _SOON and not old.support:
                self._findings[number] = replace(old, support=Support.ACTED_ON)

    def tried(self, since: int, *, passed: bool) -> None:
        """A command that failed at the step `since` ran after a change: well, or just as before."""
        for number, last in reversed(list(enumerate(self._findings))):
            if last.step >= since and last.support is Support.ACTED_ON:
                confirmed = replace(last, support=Support.CONFIRMED)
                self._findings[number : number + 1] = [confirmed] * passed
                return

    def _add_reply(self, new: Reply, whole: str) -> None:
        """It replaces the last few on its subject, and takes over their weight."""
        covered, named = self._subject(whole), particulars(new.text)
        for old in self._replies[-_NEWEST_REPLIES:]:
            is_same = _share(self._subject(old.text), covered) >= _SAME_SUBJECT
            # Two bookings differ in little but their codes.
            if is_same and _share(particulars(old.text), named) >= _SAME_SUBJECT:
                self._replies.remove(old)
                new = Reply(new.text, log2(2**new.weight + 2**old.weight) + 0.5)
        self._replies.append(Reply(new.text, min(new.weight, _HEAVIEST_REPLY)))
        if len(self._replies) > _MOST_REPLIES:
            older = self._replies[:-_NEWEST_REPLIES]
            self._replies.remove(min(older, key=lambda old: old.weight + older.index(old) / 8))

    def _on_other_subjects(self, findings: list[Finding], text: str) -> list[Finding]:
        covered = self._subject(text)
        return [
            old
            for old in findings
            if old.support is Support.CONFIRMED
            or _share(self._subject(old.text), covered) < _SAME_SUBJECT
        ]


def explains(text: str) -> bool:
    return bool(_EXPLAINS.search(text[:4000].lower()))


def weight(finding: Finding) -> int:
    return finding.support + 2 * (finding.explains or finding.support is Support.CONFIRMED)


def reply_weights(replies: tuple[Reply, ...]) -> list[float]:
    """The last reply comes first, whatever it says."""
    return [each.weight + n / 8 for n, each in enumerate(replies[:-1])] + [inf] * bool(replies)


def focused(ledger: Ledger, history: History, before: int, focus: str) -> Ledger:
    """With the model's sentences that say most about a subject. Its rarer words weigh more."""
    said = [
        clean(sentence, 300)
        for entry in history.entries[:before]
        for block in entry.message.blocks
        if block.kind is Kind.TEXT and block.origin is Origin.MODEL
        for sentence in sentences(block.text)
    ]
    folded, scores = {each: each.casefold() for each in said}, Counter[str]()
    for word in set(map(str.casefold, _FOCUS_WORD.findall(focus))):
        having = [each for each in reversed(folded) if word in folded[each]]
        if len(word) < 4 and word.isascii():
            having = [each for each in having if re.search(rf"\b{word}s?\b", folded[each])]
        scores.update(dict.fromkeys(having, len(folded) // max(1, len(having))))
    best = dict(scores.most_common(_MOST_ON_FOCUS))
    return replace(ledger, on_focus=tuple(each for each in folded if each in best))


def _states(sentence: str) -> bool:
    return not (
        size(sentence) < _SHORTEST_STATEMENT
        or leads_on(sentence)
        or asks(sentence)
        or _GUESSES.search(sentence.lower())
        or _ANNOUNCES.search(sentence.lower())
    )


def _subject(text: str) -> set[str]:
    """The shortest words of a language are in every sentence."""
    return {term for term in terms(text) if size(term) > 3}


def _share(subject: set[str], covered: set[str]) -> float:
    return len(subject & covered) / len(subject) if subject else 1
