"""The names from hidden steps that the model is likeliest to need again.

Those are the project's own: paths, names that some text defines, and names that the model spoke
of. A library's names, such as `toString`, the model knows without being told.
"""

import re

from ctxd.fitting.exchanges import Exchange
from ctxd.fitting.names import defined_in, is_path
from ctxd.fitting.record.ledger import NameNote
from ctxd.fitting.record.prose import clean, sentences
from ctxd.fitting.step_reader import StepReader

_MOST_NAMES = 250
# A name's weight halves in about this many steps.
_HALF_LIFE = 40
# A name that the model used itself is likelier to be used again than one that it only saw.
_USED = 4.0
# How much is read of a call or a file, of another output, and of a file in a step older than two
# half-lives. The older an output is, the less of it counts.
_CHARACTERS = 12_000
_PRINTED_CHARACTERS = 3000
_OLD_CHARACTERS = 400
_ENCODED = re.compile(r"\b[A-Za-z0-9+/]{60,}")
# Constants, codes such as those of bookings, types, and the members of a class.
_IS_OWN = re.compile(r"[A-Z]+[\d_][A-Z\d_]*|(?:[A-Z][a-z]+){2,}|(?:this|self)\..*")


class Vocabulary:
    def __init__(self, names: tuple[NameNote, ...], reader: StepReader, steps: range) -> None:
        self._reader, self._newest = reader, steps.stop
        fading = 0.5 ** (len(steps) / _HALF_LIFE)
        self._weights = {note.name: note.weight * fading for note in names}
        # The project's own names, each with the file that defines it if that is known.
        self._own = {note.name: note.path for note in names}

    def names(self) -> tuple[NameNote, ...]:
        weights, own = self._weights, self._own
        wanted = (n for n in weights if n in own or is_path(n) or _IS_OWN.fullmatch(n))
        # What a name is worth, against the room that it takes.
        ranked = sorted(wanted, key=lambda name: weights[name] / (len(name) + 20), reverse=True)
        return tuple(NameNote(n, weights[n], own.get(n, "")) for n in ranked[:_MOST_NAMES])

    def add(self, step: int, said: str, exchanges: list[Exchange]) -> None:
        age = self._newest - step
        freshness = 0.5 ** (age / _HALF_LIFE)
        if age > 2 * _HALF_LIFE:
            for each in exchanges:
                if each.read and each.output:
                    self._add_text(each.output.block.text[:_OLD_CHARACTERS], freshness, each)
            return
        prose = _ENCODED.sub("", " ".join(sentences(said))) if said else ""
        for name in self._count(prose, _USED * freshness):
            if "." not in name or name.count(".") > 1:
                self._own.setdefault(name, "")
        for exchange in exchanges:
            if exchange.call:
                self._add_text(exchange.call.block.text[:_CHARACTERS], _USED * freshness, exchange)
            if exchange.output:
                length = _CHARACTERS if exchange.read else _PRINTED_CHARACTERS
                self._add_text(
                    exchange.output.block.text[: int(length * freshness)], freshness, exchange
                )

    def _add_text(self, text: str, weight: float, exchange: Exchange) -> None:
        if names := self._count(text, weight):
            path = clean(exchange.files[0].path, 300) if len(exchange.files) == 1 else ""
            for name in names.keys() & defined_in(text):
                self._own[name] = path or self._own.get(name, "")

    def _count(self, text: str, weight: float) -> dict[str, float]:
        names, weights = self._reader.names(text) if text else {}, self._weights
        # A name says more about a short text than about a listing of thousands.
        weight /= max(1, len(names) / 20) ** 0.5
        for name, own in names.items():
            weights[name] = weights.get(name, 0) + weight * own
        return names
