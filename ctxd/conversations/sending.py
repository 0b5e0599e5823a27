"""What a turn keeps so that its request can be made again, and checked against the one sent."""

from ctxd.caching.markers import Marking
from ctxd.conversations.asks import Resolved
from ctxd.conversations.state import Sending
from ctxd.fitting.view import View
from ctxd.messages.entries import digest

_SPELLING_BYTES = 6


def sending_of(asked: Resolved, view: View, marking: Marking) -> Sending:
    return Sending(
        tuple((mark.place, mark.lifetime) for mark in marking.marks),
        # A stored frame does not say how else the history was given.
        spelling_of(view, marking) if asked.request.is_list else b"",
        len(asked.going_on.unsent(view)) if asked.going_on else None,
    )


def spelling_of(view: View, marking: Marking) -> bytes:
    """Of the marked entries, and the size of the others. The view's id has their words."""
    first, size, marked = len(view.frame.leading), view.total("size"), []
    for place in sorted({*marking.entries, *(mark.place for mark in marking.marks)}):
        if place >= first:
            own = view.items[place - first].entry.raw
            marked.append(marking.entries.get(place, own))
            size -= len(own)
    framed = sum(map(len, marking.fields.values()))
    return digest(b"%d %d" % (size, framed), *marked)[:_SPELLING_BYTES]
