"""The summaries that models have written of a conversation's present branch."""

from collections.abc import Callable, Iterator

from ctxd.condense.plans import resumes_after
from ctxd.condense.values import Layer
from ctxd.conversations.snapshot import Snapshot
from ctxd.errors import NotFound
from ctxd.fitting.references import parse_reference
from ctxd.messages import jsonio
from ctxd.store import condensations as stored

_MOST_LISTED = 100


def furthest(snapshot: Snapshot, wanted: Callable[[stored.SummaryHeader], bool]) -> Layer | None:
    return next(iter(_layers(snapshot, wanted, 1)), None)


def within(snapshot: Snapshot, before: int) -> list[Layer]:
    """Those that stop at an entry or earlier, the shortest first."""
    return _layers(snapshot, lambda header: header.reach <= before, _MOST_LISTED)[::-1]


def reach_of(snapshot: Snapshot, reference: str) -> int:
    """The entry after those that a summary stands for. With no reference, the window's summary."""
    before = next(_reaches(snapshot, reference), 0) if reference else snapshot.plan.hidden
    if before <= snapshot.history.span(0).stop:
        problem = "The history has no such summary. Use the reference of a condensation's result."
        raise NotFound("SUMMARY_NOT_FOUND", problem)
    return before


def _reaches(snapshot: Snapshot, reference: str) -> Iterator[int]:
    if (parsed := parse_reference(reference)) and parsed.is_history:
        yield from (i for i, id in enumerate(snapshot.history.ids, 1) if id.startswith(parsed.node))


def _layers(
    snapshot: Snapshot, wanted: Callable[[stored.SummaryHeader], bool], most: int
) -> list[Layer]:
    with snapshot.database.reading() as connection:
        headers = [
            header
            for header in stored.summary_headers(connection, snapshot.key)
            if wanted(header) and resumes_after(snapshot.history, header.reach, header.anchor)
        ]
        texts = [stored.summary_text(connection, snapshot.key, each) for each in headers[:most]]
    pairs = zip(texts, headers, strict=False)
    return [Layer(jsonio.from_utf8(text), each.reach, each.anchor) for text, each in pairs]
