"""Keeps erased messages and texts erased when the host sends them again."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from ctxd.conversations.state import Erased
from ctxd.errors import InvalidArgument
from ctxd.messages import traces
from ctxd.messages.dialects import Dialect
from ctxd.messages.entries import read_entry, tombstone
from ctxd.messages.masking import masked_json
from ctxd.messages.model import Entry
from ctxd.messages.request import Request, assemble
from ctxd.store.first_format import identity_and_layout


class Tombstones:
    def __init__(self, dialect: Dialect, redactions: dict[bytes, bytes], erased: Erased) -> None:
        self.dialect, self.redactions, self.erased = dialect, redactions, erased
        self.raws = set(redactions.values())
        self._identities = dict(erased.aliases)
        for identity, raw in redactions.items():
            # It may be from a branch in another dialect.
            with suppress(InvalidArgument):
                self._identities.setdefault(read_entry(dialect, raw).identity, identity)

    def identity_of(self, entry: Entry) -> bytes:
        """A tombstone or a masked message that the host sends back is the original."""
        return self._identities.get(entry.identity, entry.identity)

    def unless_erased(self, entry: Entry, step: int) -> Entry:
        """The entry as it is once stored."""
        identity = self.identity_of(entry)
        known = entry if identity == entry.identity else replace(entry, identity=identity)
        if not self.redactions:
            return known
        # Schema 0001 kept nothing of an erased message but its identity under the first rules.
        first, _ = identity_and_layout(self.dialect.name, entry.raw)
        raw = self.redactions.get(identity) or self.redactions.get(first)
        if not raw and (trace := traces.matching(self.erased.traces, entry, step)):
            raw = tombstone(self.dialect, entry, trace.text)
        if not raw:
            return known
        return replace(read_entry(self.dialect, raw), identity=identity, redacted=True)

    def without_erased(self, entries: Iterable[Entry], step: int, after_model: bool) -> list[Entry]:
        """For entries that follow one of this step, which may be the model's."""
        kept = []
        for entry in entries:
            step += entry.message.from_model and not after_model
            after_model = entry.message.from_model
            kept.append(self.unless_erased(entry, step))
        return kept

    def masked(self, request: Request, clean: Sequence[bytes] = ()) -> Request:
        """Without the erased texts. Entries that equal the `clean` ones need no search."""
        if not (needles := self.erased.needles):
            return request
        history = list(request.history)
        for index, raw in enumerate(history):
            is_clean = index < len(clean) and raw == clean[index]
            if not is_clean and (new := masked_json(raw, needles)) is not raw:
                # Once masked, a message that was erased whole might not be known again.
                entry = self.unless_erased(read_entry(request.dialect, raw, index), step=0)
                history[index] = entry.raw if entry.redacted else new
        fields = tuple((key, masked_json(raw, needles)) for key, raw in request.fields)
        leading = [masked_json(entry.raw, needles) for entry in request.frame.leading]
        framed = assemble(request.dialect, fields, leading)
        mended = framed.mended or request.mended
        return replace(framed, history=history, is_list=request.is_list, mended=mended)
