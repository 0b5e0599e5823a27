"""A history too large for one request comes in pieces, which wait in memory for its last."""

from msgspec import Struct

from ctxd.errors import ResourceExhausted
from ctxd.limits import MAX_HISTORY_BYTES
from ctxd.messages.request import Opening, Request


class Pieces(Struct):
    # The request that brought the newest piece, and all the entries so far.
    request_id: str = ""
    opening: Opening | None = None
    held_bytes: int = 0

    def keep(self, request_id: str, request: Request) -> None:
        entries = request.whole_history
        if (size := sum(map(len, entries))) > MAX_HISTORY_BYTES:
            problem = f"A history may have {MAX_HISTORY_BYTES >> 20:,} MiB. Start a new one."
            raise ResourceExhausted("REQUEST_TOO_LARGE", problem, limit=MAX_HISTORY_BYTES)
        self.request_id, self.held_bytes = request_id, size
        self.opening = Opening(request.dialect.history_key, entries)
