"""Chooses which of the user's hidden messages the record quotes, when not all of them fit.

No list of words tells a rule from small talk. Small talk says what other messages say too, while a
rule says something once, and names things. So a message is worth the share of its terms that are
rare among the user's messages.
"""

import re
from collections.abc import Iterable
from zlib import crc32

from msgspec.structs import replace

from ctxd.fitting.exchanges import Place
from ctxd.fitting.history import History
from ctxd.fitting.pastes import parts_of
from ctxd.fitting.previews import preview
from ctxd.fitting.record.ledger import Gap, Ledger, Words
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
from ctxd.messages import jsonio
from ctxd.messages.model import Kind
from ctxd.tokens.tokenizer import Tokenizer

# What a quote, the note of a gap and the mention of a question cost besides their text.
_QUOTE_TOKENS = 5
_GAP_TOKENS = 40
_QUESTION_TOKENS = 8
# Shares of the room: for the newest messages whatever they say, for whole pastes, for questions.
_NEWEST = 0.15
_PASTES = 0.25
_QUESTIONS = 0.25
# A message of this length is worth half as much for its room.
_LONG_MESSAGE_TOKENS = 150
# In characters: a message that has a short form, the two ends of prose, and a paste's preview.
_LONG_MESSAGE = 1000
_ENDS = 600
_PREVIEW = 400
# A reply of this size needs its question, and a shorter one whatever it follows.
_SHORT_REPLY = 160
_BARE_REPLY = 60
_QUESTION_CHARACTERS = 260
_MOST_TERMS = 1000
# A path, an identifier, a quotation, or a Latin word amid another script.
_NAMES_A_THING = re.compile(r"\w[_/.]\w|[a-z][A-Z]|[`\"«「]|[A-Za-z]{3} ?[^\x00-\u036f\W]")


class Speech:
    """The user's messages, as steps are hidden."""

    def __init__(self, ledger: Ledger, history: History, tokenizer: Tokenizer) -> None:
        self._history, self._tokenizer = history, tokenizer
        self._words = {text_of(history, each): each for each in ledger.words}
        # A block that was taken for the user's may be read otherwise now.
        self._words.pop("", None)
        self._counts = dict(ledger.term_counts)
        self._terms: dict[str, list[int]] = {}
        self.messages = ledger.messages - len(ledger.words) + len(self._words)

    def add(self, place: Place, said: str, *, waited: bool) -> None:
        """`said` is what the model had just written; it `waited` if it had changed nothing yet."""
        text, count = place.block.words, self._tokenizer.count
        earlier = self._words.pop(text, None)
        words = earlier or self._measured(Words(0, 0, count(text)), text)
        question = _question(said, text, waited)
        self._words[text] = replace(
            words,
            index=place.index,
            position=place.position,
            question=question,
            question_tokens=count(question) + _QUESTION_TOKENS if question else 0,
        )
        if not earlier:
            self.messages += 1
            for term in self._terms_of(text, words):
                self._counts[term] = self._counts.pop(term, 0) + 1

    def words(self, work: str) -> tuple[Words, ...]:
        """`work` is text that tells what the model has worked with."""
        if not self._terms:
            return tuple(self._words.values())
        subjects = {_checksum(term) for term in terms(work) if size(term) > 3}
        return tuple(
            replace(words, worth=self._worth(text, words, subjects))
            for text, words in self._words.items()
        )

    def term_counts(self) -> dict[int, int]:
        """The commonest terms, and of equally common ones the newest."""
        return dict(sorted(self._counts.items(), key=lambda item: item[1])[-_MOST_TERMS:])

    def _worth(self, text: str, words: Words, subjects: set[int]) -> float:
        own = self._terms_of(text, words)
        # A rule may be said twice, or taken back in its own words.
        rarities = [min(1, 2 / self._counts.get(term, 1)) for term in own]
        worth = sum(rarities) / (len(own) + 1)
        if not subjects.isdisjoint(own) or _NAMES_A_THING.search(_gist(text, words)):
            worth *= 1.5
        if self._history.entries[words.index].message.blocks[words.position].kind is not Kind.TEXT:
            worth *= 1.5  # It answers a question, or says why a call was refused.
        if asks(text):
            worth /= 2
        return worth / (1 + (words.short_tokens or words.tokens) / _LONG_MESSAGE_TOKENS)

    def _terms_of(self, text: str, words: Words) -> list[int]:
        if text not in self._terms:
            self._terms[text] = sorted(map(_checksum, terms(_gist(text, words))))
        return self._terms[text]

    def _measured(self, words: Words, text: str) -> Words:
        """With a short form, if that saves enough."""
        if len(text) < _LONG_MESSAGE:
            return words
        parts = parts_of(text, most_typed=len(text))
        has_paste = any(part.pasted for part in parts)
        if not has_paste or sum(len(part.text) for part in parts if not part.pasted) > 4000:
            parts = parts_of(text) if has_paste else parts_of(text, most_typed=_ENDS)
        gaps, start, tokens = [], 0, 0
        for part in parts:
            shown = part.text
            if part.pasted:
                shown = _preview(shown) if has_paste else ""
                gaps.append(Gap(start, start + len(part.text), shown))
            tokens += self._tokenizer.count(shown) + _QUOTE_TOKENS + _GAP_TOKENS * part.pasted
            start += len(part.text)
        if tokens >= words.tokens:
            return words
        return replace(words, gaps=tuple(gaps), short_tokens=tokens, has_paste=has_paste)


def words_to_keep(words: Iterable[Words], history: History, tokens: int) -> tuple[Words, ...]:
    """All that fit, the worthiest first. Pastes and questions get only the room that is left."""
    newest_first = sorted(words, key=_place, reverse=True)
    recent: set[tuple[int, int]] = set()
    room = _NEWEST * tokens
    for each in newest_first:
        if (room := room - _cost(_shortest(each))) < 0 and recent:
            break
        recent.add(_place(each))
    ranked = sorted(newest_first, key=lambda each: (_place(each) not in recent, -each.worth))
    kept: dict[tuple[int, int], Words] = {}
    left = tokens

    def take(wanted: Words, most: float) -> int:
        nonlocal left
        earlier = kept.get(_place(wanted))
        more = _cost(wanted) - (_cost(earlier) if earlier else 0)
        if more > min(left, most):
            return 0
        kept[_place(wanted)], left = wanted, left - more
        return more

    for each in ranked:
        shortest = _shortest(each)
        if each.has_paste or not take(replace(shortest, is_shortened=False), left / 2):
            take(shortest, left)
    for_pastes, for_questions = _PASTES * tokens, _QUESTIONS * tokens
    for each in newest_first:
        if (shown := kept.get(_place(each))) and shown.is_shortened:
            whole = replace(shown, is_shortened=False)
            for_pastes -= each.has_paste * take(whole, for_pastes if each.has_paste else left)
    for each in newest_first:
        if each.question and (shown := kept.get(_place(each))):
            asked = replace(shown, question=each.question, question_tokens=each.question_tokens)
            for_questions -= take(asked, for_questions)
    return tuple(sorted(kept.values(), key=_place))


def words_tokens(words: Iterable[Words]) -> int:
    return sum(map(_cost, words))


def text_of(history: History, words: Words) -> str:
    return history.entries[words.index].message.blocks[words.position].words


def _cost(words: Words) -> int:
    own = words.short_tokens if words.is_shortened else words.tokens + _QUOTE_TOKENS
    return own + words.question_tokens


def _place(words: Words) -> tuple[int, int]:
    return words.index, words.position


def _shortest(words: Words) -> Words:
    return replace(words, is_shortened=bool(words.gaps), question="", question_tokens=0)


def _gist(text: str, words: Words) -> str:
    """Enough of what was typed to judge it by."""
    if words.gaps:
        text = f"{text[: words.gaps[0].start]} {text[words.gaps[-1].stop :]}"
    return text if len(text) <= 400 else f"{text[:250]} {text[-150:]}"


def _preview(paste: str) -> str:
    return jsonio.well_formed(preview(paste.strip(), _PREVIEW))


def _checksum(term: str) -> int:
    return crc32(jsonio.utf8(term))


def _question(said: str, reply: str, waited: bool) -> str:
    """The model's sentences without which a short reply cannot be understood."""
    if size(reply[: _SHORT_REPLY + 1]) > _SHORT_REPLY or not said:
        return ""
    lines = sentences(said)
    questions = {number for number, line in enumerate(lines) if asks(line)}
    is_bare = size(reply) <= _BARE_REPLY and not asks(reply) and not reply.startswith("/")
    if not (questions or (waited and is_bare and size(said) > _BARE_REPLY)):
        return ""
    if len(said) <= _QUESTION_CHARACTERS:
        return clean(said, _QUESTION_CHARACTERS)
    echoed = terms(reply)

    def rank(number: int) -> float:
        line = lines[number]
        if number in questions:
            return 5 + number / len(lines)
        # What a question refers to comes just before it, and what it offers just after.
        near = 2 * (number + 1 in questions) + (number - 1 in questions)
        echoes = sum(size(term) > 3 for term in terms(line) & echoed)
        worth = 1.5 * near + min(2, echoes) / 2 + bool(particulars(line)) - leads_on(line)
        return worth + number / len(lines) - 2 * bool(questions)

    return excerpt(lines, _QUESTION_CHARACTERS, rank)
