"""What the engine gives back."""

from collections.abc import Mapping

from msgspec import Struct

from ctxd.caching.forecast import Outlook
from ctxd.caching.money import Spending
from ctxd.fitting.outcome import Outcome
from ctxd.messages.repair import Item
from ctxd.messages.request import Request
from ctxd.tokens.breakdown import RequestCount


class Counted(Struct, frozen=True):
    model: str
    tokenizer: str
    count: RequestCount
    # The tokens of the system messages that lead the history.
    leading: list[int]


class Fitted(Struct, frozen=True):
    outcome: Outcome
    # The request whose frame the fitted history goes into.
    request: Request
    outlook: Outlook
    # Whether the request's history is the one that the view is of, entry for entry.
    is_whole: bool = True
    # The host's bytes for entries that ctxd had written, by their identity and source.
    echoes: Mapping[tuple[bytes, int], bytes] = {}
    # Also the turn's id. After a dry run, the revision that the conversation still has.
    revision: int = 0
    # Whether the next request may leave out the entries that it shares with this one.
    continuable: bool = False
    # Where the provider holds the start of the view: the entries after it.
    unsent: list[Item] | None = None
    # The conversation's, with this turn.
    spending: Spending | None = None

    @property
    def entries(self) -> list[bytes]:
        """The fitted history with its markers, from the frame's leading entries on."""
        items = self.outcome.view.items if self.unsent is None else self.unsent
        entries = self.request.leading() if self.unsent is None else []
        entries += [self.echoes.get((i.entry.identity, i.source), i.entry.raw) for i in items]
        held = len(self.request.frame.leading) + len(self.outcome.view.items) - len(entries)
        for place, raw in self.outlook.marking.entries.items():
            if place >= held:
                entries[place - held] = raw
        return entries

    @property
    def body(self) -> bytes:
        return self.request.body_of(self.entries, self.outlook.marking.fields)
