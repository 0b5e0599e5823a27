"""What a host asks of a turn, and the whole request that this comes to."""

from msgspec import Struct
from msgspec.structs import replace

from ctxd.conversations.chains import Chained, chained, unchained
from ctxd.conversations.matching import Match, match_appended, match_whole
from ctxd.conversations.pieces import Pieces
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.target import Options
from ctxd.errors import Aborted, InvalidArgument
from ctxd.fitting.view import View
from ctxd.messages.dialects import Dialect
from ctxd.messages.masking import Needle, masked_json
from ctxd.messages.request import Request, assemble, completed, read_request
from ctxd.store import conversations as stored


class Body(Struct, frozen=True):
    """A provider's request, as JSON that has not been read yet."""

    data: bytes
    dialect: Dialect | None = None
    # For a continuation: the last request's id, and how many of its entries come before these.
    continues: tuple[str, int] | None = None


class TurnRequest(Struct, frozen=True):
    content: Body | Request
    options: Options = Options()
    # If not zero, the content is only what the host has appended since this revision.
    since: int = 0
    dry_run: bool = False
    request_id: str = ""
    # The folder that the conversation's files are in, and whether to begin with notices of changes.
    workspace: str = ""
    file_notices: bool = False
    # Whether keys in the body are stored. A later turn that only appends needs them.
    stores_credentials: bool = True


class Resolved(Struct, frozen=True):
    # The request whose frame the fitted history goes into.
    request: Request
    options: Options
    match: Match
    chained: Chained | None = None

    @property
    def going_on(self) -> Chained | None:
        """The chain, unless this turn starts a new one."""
        return self.chained if self.request.frame.held else None

    def restarted(self) -> "Resolved":
        """As a whole request, which starts a new chain."""
        if not self.chained:
            return self
        request = unchained(self.request, self.chained.held)
        return replace(self, request=request, chained=self.chained.restarted())


def resolved(snapshot: Snapshot, asked: TurnRequest, last: View | None) -> Resolved:
    given = _read(snapshot, asked)
    if not snapshot.properties.erased.needles:
        return _matched(snapshot, asked, given, given, last)
    request = snapshot.tombstones_in(given.dialect).masked(given, clean=snapshot.history.raws)
    found = _matched(snapshot, asked, request, given, last)
    # The host's own entries may hold an erased text, so the reply must not name them.
    return replace(found, match=replace(found.match, is_whole=False))


def erased_arrivals(snapshot: Snapshot, asked: Resolved) -> list[Needle]:
    """The erased texts in a request, if they are the first that this conversation meets.

    Masking slows every turn, so until then only what is new is searched.
    """
    every = snapshot.erased_by_tenant
    if snapshot.properties.erased.needles or not every:
        return []
    match, request, setup = asked.match, asked.request, snapshot.properties.setup
    entries = (*request.frame.leading, *match.entries, *match.swaps.values())
    new = {*(entry.raw for entry in entries), *(raw for _, raw in request.fields)}
    if setup:
        new -= {*setup.leading, *(raw for _, raw in setup.fields)}
    holders = [raw for raw in new if masked_json(raw, every) is not raw]
    return [each for each in every if any(masked_json(raw, (each,)) is not raw for raw in holders)]


def _matched(
    snapshot: Snapshot, asked: TurnRequest, request: Request, unmasked: Request, last: View | None
) -> Resolved:
    if asked.since:
        return _appended(snapshot, asked, request)
    if held := request.frame.held:
        entries = [*request.frame.leading, *request.entries()]
        request, match, link = chained(snapshot, request, held, entries)
        return Resolved(request, asked.options, match, link)
    if request.dialect is snapshot.history.dialect:
        return Resolved(request, asked.options, match_whole(snapshot, request, unmasked, last))
    return Resolved(request, asked.options, Match(0, request.entries(), {}, is_whole=True))


def hold(snapshot: Snapshot, asked: TurnRequest) -> tuple[None, None]:
    """Keep a piece of a history. It changes nothing that is stored."""
    snapshot.memo(Pieces, Pieces).keep(asked.request_id, _read(snapshot, asked))
    return None, None


def _read(snapshot: Snapshot, asked: TurnRequest) -> Request:
    body, model = asked.content, asked.options.model
    if isinstance(body, Request):
        return body
    if asked.since:
        own = snapshot.last_request().dialect
        dialect = body.dialect or (None if own.is_typed else own)
        return read_request(body.data, dialect, model, appended=True)
    opening = snapshot.opening(*body.continues) if body.continues and any(body.continues) else None
    return read_request(body.data, body.dialect, model, opening=opening)


def _appended(snapshot: Snapshot, asked: TurnRequest, appended: Request) -> Resolved:
    """The last turn's frame and options stay, except for what the host sends again."""
    request = snapshot.last_request()
    if appended.dialect is not request.dialect:
        problem = f"The history is in the {request.dialect.name} dialect. Send it whole to switch."
        raise InvalidArgument("DIALECT_CHANGED", problem)
    entries = appended.entries()
    if _was_applied(snapshot, asked):
        entries = []
    if len(appended.fields) > 1:
        fields = tuple((dict(request.fields) | dict(appended.fields)).items())
        request = assemble(request.dialect, fields, [entry.raw for entry in request.frame.leading])
    request = completed(request, appended.history)
    options = snapshot.target().options
    if asked.options.window or asked.options.max_output:
        options = replace(options, budget=0)
    if appended.frame.model:
        options = replace(options, model="")
    if held := request.frame.held:
        request, match, link = chained(snapshot, request, held, appended.entries())
        return Resolved(request, options.overridden_by(asked.options), match, link)
    match = match_appended(snapshot, entries) if entries else Match(len(snapshot.history), [], {})
    return Resolved(request, options.overridden_by(asked.options), match)


def _was_applied(snapshot: Snapshot, asked: TurnRequest) -> bool:
    """Whether this very request changed the history last. Raises if another did."""
    changed_at = snapshot.state.history_revision
    if changed_at <= asked.since <= snapshot.revision:
        return False
    with snapshot.database.reading() as connection:
        id = asked.request_id
        if id and stored.has_request(connection, snapshot.key, id, changed_at - 1):
            return True
    problem = f"The history has changed since revision {asked.since}. Send it whole."
    raise Aborted("STALE_REVISION", problem, revision=snapshot.revision)
