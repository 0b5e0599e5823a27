"""Offers the files in play: excerpts of each one's current text, and an outline of the rest."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from math import ceil, inf, sqrt

from ctxd.fitting.choice import worth
from ctxd.fitting.choice.guides import Requests
from ctxd.fitting.choice.selection import Piece
from ctxd.fitting.draft import CHARACTERS_PER_TOKEN, Draft
from ctxd.fitting.file_use import Access
from ctxd.fitting.names import defined_in, foremost
from ctxd.fitting.stubs.choice import At
from ctxd.fitting.working_set.copies import HEADING, Copy, Excerpt, excerpts
from ctxd.fitting.working_set.files import FileInPlay
from ctxd.messages import jsonio
from ctxd.messages.model import Origin

# In tokens: what stands around a file's path, and around an excerpt.
_AROUND_FILE, _AROUND_EXCERPT = 16, 4
# An outline gets so many characters for the square root of the file's length.
_OUTLINE_CHARACTERS = 8
_OUTLINE_CHARACTERS_PER_TOKEN = 3
# Names that a file only uses are taken from so much of it. Short names are mostly of locals.
_OUTLINE_SCANNED, _SHORT_NAME = 12_000, 5
# A file is completed if what is left out is at most this share of what stays.
_HOLES = 0.25
# The names under discussion are those in so many of the model's newest steps, and the user's.
_TOPIC_STEPS, _TOPIC_NAMES = 10, 150
_MOST_CLOSENESS = 2


class FileOffers:
    def __init__(self, draft: Draft, outputs: Mapping[At, Piece]) -> None:
        """`outputs` are those that may stay in their place."""
        self._draft, self._outputs = draft, outputs
        self._now = draft.history.newest_step
        self._requests = Requests(draft.history)
        self._heading = draft.viewer.note(jsonio.utf8(HEADING))
        self._excerpts: dict[FileInPlay, list[tuple[Excerpt, Piece]]] = {}
        self._outlines: dict[FileInPlay, tuple[int, Piece]] = {}

    def offer(self, files: list[FileInPlay]) -> list[Piece]:
        if not (files := [file for file in files if file.known.passages]):
            return []
        heading, topic = Piece(0, partial(int, self._heading.tokens)), self._topic()
        pieces = [heading]
        for file in files:
            title = Piece(
                0, partial(self._tokens, file.path + file.known.doubt, _AROUND_FILE), heading
            )
            own = list(self._offer_file(file, title, topic))
            title.worth = max(piece.worth for piece in own)
            heading.worth = max(heading.worth, title.worth)
            pieces += [title, *own]
        return pieces

    def completions(self, taken: Mapping[Piece, int], slack: float) -> dict[Piece, int]:
        """The rest of each file of which nearly all stays. Small holes mislead, and save little."""
        more: dict[Piece, int] = {}
        for offered in self._excerpts.values():
            rest = [piece for _, piece in offered if not (piece in taken or piece.is_repeat(taken))]
            if len(rest) <= _HOLES * sum(piece in taken for _, piece in offered):
                tokens = {piece: piece.tokens() for piece in rest}
                if sum(tokens.values()) <= slack:
                    slack -= sum(tokens.values())
                    more |= tokens
        return more

    def chosen(self, taken: Mapping[Piece, int]) -> Iterator[tuple[FileInPlay, int, bool]]:
        """Each file with the tokens that it took, and whether all of its text stays."""
        for file, offered in self._excerpts.items():
            own = [piece for _, piece in offered]
            tokens = sum(taken.get(piece, 0) for piece in (*own, self._outlines[file][1]))
            yield file, tokens, all(piece in taken or piece.is_repeat(taken) for piece in own)

    def copy(self, file: FileInPlay, taken: Mapping[Piece, int]) -> Copy:
        offered = [pair for pair in self._excerpts[file] if not pair[1].is_repeat(taken)]
        kept = [excerpt for excerpt, piece in offered if piece in taken]
        characters, outline = self._outlines[file]
        rest = "\n".join(excerpt.text for excerpt, piece in offered if piece not in taken)
        if not rest or outline not in taken:
            return Copy(file, kept, [])
        shown = "\n".join(excerpt.text for excerpt in kept)
        names = self._draft.reader.names(rest[:_OUTLINE_SCANNED])
        # What the file defines comes before what it only uses.
        names = names | {name: inf for name in defined_in(rest) if len(name) > _SHORT_NAME}
        return Copy(file, kept, foremost(names, characters, shown))

    def _offer_file(self, file: FileInPlay, title: Piece, topic: list[str]) -> Iterator[Piece]:
        weight, parts = self._weight(file), list(excerpts(file))
        length = sum(len(excerpt.text) for excerpt in parts)
        age = self._requests.age_as_guide(file)
        least = 0 if age is None else worth.of_guide(age, length / CHARACTERS_PER_TOKEN)
        self._excerpts[file] = []
        for excerpt, closeness in zip(parts, _closeness(parts, topic), strict=True):
            sightings = excerpt.sightings
            size = min(each.characters for each in sightings) / CHARACTERS_PER_TOKEN
            value = max(least, worth.of_file_part(weight * (1 + worth.ON_TOPIC * closeness), size))
            outputs = [
                self._outputs.get(each.output) if each.output else None for each in sightings
            ]
            repeats = tuple(filter(None, outputs)) if all(outputs) else ()
            tokens = partial(self._tokens, excerpt.text, _AROUND_EXCERPT)
            self._excerpts[file].append((excerpt, Piece(value, tokens, title, repeats)))
            yield self._excerpts[file][-1][1]
        characters = min(length // 8, int(_OUTLINE_CHARACTERS * sqrt(length)))
        size = characters / _OUTLINE_CHARACTERS_PER_TOKEN
        outline = Piece(
            worth.of_file_part(worth.OUTLINE * weight, size), partial(ceil, size), title
        )
        self._outlines[file] = characters, outline
        yield outline

    def _weight(self, file: FileInPlay) -> float:
        uses = [
            (worth.READ if touch.use.access is Access.READ else worth.EDIT, self._now - touch.step)
            for touch in file.touches
        ]
        if (named := self._requests.last_naming(file)) is not None:
            uses.append((worth.MENTION, self._now - named))
        return worth.weight_of_file(uses)

    def _topic(self) -> list[str]:
        reader = self._draft.reader
        steps = range(max(1, self._now - _TOPIC_STEPS), self._now + 1)
        blocks = (place.block for step in steps for place in reader.places(step))
        said = [block.text for block in blocks if block.origin is Origin.MODEL]
        names = reader.names("\n".join(self._requests.newest() + said))
        return sorted(names, key=names.__getitem__, reverse=True)[:_TOPIC_NAMES]

    def _tokens(self, text: str, around: int) -> int:
        doubt = self._heading.doubt / self._heading.tokens * self._draft.goal.cautious
        return ceil((self._draft.count(text) + around) * (1 + doubt))


def _closeness(parts: list[Excerpt], topic: Collection[str]) -> list[float]:
    """How much each excerpt has to do with the topic. A name is shared among all that hold it."""
    scores = [0.0] * len(parts)
    whole = "\n".join(excerpt.text for excerpt in parts) if len(parts) > 3 else ""
    for name in filter(whole.__contains__, topic):
        having = [number for number, excerpt in enumerate(parts) if name in excerpt.text]
        for number in having:
            scores[number] += 1 / len(having)
    return [min(score, _MOST_CLOSENESS) for score in scores]
