"""Requests that name history which the provider holds, and carry only what follows it.

The conversation stores the whole chain as one history, so it is counted, searched and pinned like
any other. A reply that ctxd was not shown is a placeholder in it. What the provider holds cannot
be cut. So a cut starts a new chain with a whole request, if the history has no placeholder.
"""

from msgspec import Struct
from msgspec.structs import replace

from ctxd.conversations.matching import Match, match_appended
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Chain, Link, Reply
from ctxd.errors import CannotFit, InvalidArgument
from ctxd.fitting.goal import Goal
from ctxd.fitting.plan import Plan
from ctxd.fitting.planner import fits
from ctxd.fitting.unsent import with_outputs_shortened
from ctxd.fitting.view import View
from ctxd.fitting.viewer import Viewer
from ctxd.messages import jsonio
from ctxd.messages.dialects import Dialect
from ctxd.messages.entries import make_entry, read_entry
from ctxd.messages.frame import Held
from ctxd.messages.masking import masked_json
from ctxd.messages.model import Entry
from ctxd.messages.repair import Item
from ctxd.messages.request import Request, assemble
from ctxd.tokens.usage import Reported

# How many replies back a host may branch.
_MOST_LINKS = 32


class Chained(Struct, frozen=True):
    """A turn of a chain."""

    held: Held
    link: Link
    # The conversation's chain once the turn is stored.
    chain: Chain

    @property
    def can_restart(self) -> bool:
        return self.held.can_drop and self.link.is_whole

    def restarted(self) -> "Chained":
        """The provider's side of every earlier link now differs from the plan's."""
        links = tuple(replace(link, is_left=True) for link in self.chain.links)
        return Chained(self.held, replace(self.link, is_left=True), Chain(links))

    def with_notes_unsent(self, plan: Plan, earlier: Plan) -> Plan:
        """New notes must follow what the provider holds, even in a request with no entries."""
        last = self.link.length - 1
        early = [note for note in plan.notes if note.after < last and note not in earlier.notes]
        notes = (replace(note, after=last) if note in early else note for note in plan.notes)
        return replace(plan, notes=tuple(notes)) if early else plan

    def unsent(self, view: View) -> list[Item]:
        """The view's entries that the provider does not hold yet."""
        places = reversed(range(len(view.items)))
        last = next((at for at in places if 0 <= view.items[at].source < self.link.length), -1)
        return view.items[last + 1 :]


def chained(
    snapshot: Snapshot, request: Request, held: Held, entries: list[Entry]
) -> tuple[Request, Match, Chained]:
    """The request with the system messages that opened the chain, and its place in the history."""
    chain, history, dialect = snapshot.properties.chain, snapshot.history, request.dialect
    goes_on = snapshot.properties.setup is not None and history.dialect is dialect
    if link := _earlier_link(snapshot, held, entries) if goes_on else None:
        match = Match(link.length, entries, {})
    elif goes_on := goes_on and _follows_last_turn(chain, held):
        reply = [read_entry(dialect, raw) for raw in chain.reply.entries]
        is_whole = bool(reply) and _is_whole(snapshot)
        reply = reply or [_placeholder(dialect, held, chain.reply.tokens)]
        match = match_appended(snapshot, reply + entries)
        # A condensation or an undo has changed the plan since the provider got its history.
        is_left = is_whole and held.can_drop and snapshot.state.plan > snapshot.state.turn
        link = Link(held.id, len(history) + len(reply), is_whole, is_left)
    else:
        reply = [_placeholder(dialect, held, 0)] if held.names_reply else []
        match, link = Match(0, reply + entries, {}), Link(held.id, len(reply), is_whole=False)
    earlier = (each for each in chain.links if goes_on and each.length < link.length)
    leading = snapshot.last_request().whole_history if goes_on else []
    request = replace(request, frame=assemble(dialect, request.fields, leading).frame)
    return request, match, Chained(held, link, Chain((*earlier, link)[-_MOST_LINKS:]))


def unchained(request: Request, held: Held) -> Request:
    """The request as the first of a new chain."""
    fields = tuple((key, raw) for key, raw in request.fields if key != held.key)
    return assemble(request.dialect, fields, [entry.raw for entry in request.frame.leading])


def with_reply(snapshot: Snapshot, reported: Reported) -> Snapshot:
    """Keeps what the next request will leave out if it goes on from this reply."""
    chain, frame = snapshot.properties.chain, snapshot.last_request().frame
    if not (chain.links or frame.dialect.may_hold(frame.fields)):
        return snapshot
    entries = tuple(map(jsonio.dumps, reported.reply))
    if needles := snapshot.needles:
        entries = tuple(masked_json(raw, needles) for raw in entries)
    try:
        is_read = all(read_entry(frame.dialect, raw).message.blocks for raw in entries)
    except InvalidArgument:
        is_read = False
    id = jsonio.well_formed(reported.reply_id)
    reply = Reply(snapshot.state.turn, reported.output_tokens, id, entries if is_read else ())
    return snapshot.with_properties(chain=replace(chain, reply=reply))


def without_cut(viewer: Viewer, plan: Plan, goal: Goal, chained: Chained) -> Plan | None:
    """The plan for a chain that cannot start again, where only the newest step is not sent yet."""
    if fits(viewer, plan, goal):
        return plan
    unsent = range(chained.link.length, len(viewer.history))
    shortened = with_outputs_shortened(viewer, plan, goal, unsent)
    if shortened and fits(viewer, shortened, goal):
        return shortened
    return plan if chained.held.is_managed else None


def cannot_cut(chained: Chained | None, refusal: CannotFit) -> CannotFit:
    if not chained:
        why = "Make the cached content smaller, or send less beside it."
    elif chained.held.can_drop:
        why = (
            "ctxd cannot start a new chain, since it has not seen all of the model's replies."
            " Give record_usage each whole response, or send the whole history without"
            f' "{chained.held.key}".'
        )
    else:
        why = f'Send the whole history without "{chained.held.key}", so that ctxd can cut it.'
    needed, budget = (int(refusal.details[key]) for key in ("needed", "budget"))
    problem = (
        f"With what the provider holds, which cannot be cut, the request needs {needed:,} tokens."
        f" The budget is {budget:,}. {why}"
    )
    return CannotFit("HELD_HISTORY_CANNOT_FIT", problem, needed=needed, budget=budget)


def _placeholder(dialect: Dialect, held: Held, tokens: int) -> Entry:
    return make_entry(dialect, dialect.unseen_reply(held.id, max(1, tokens)))


def _earlier_link(snapshot: Snapshot, held: Held, entries: list[Entry]) -> Link | None:
    """The link that the request repeats: it is a retry, or branches from an earlier reply."""
    chain, history = snapshot.properties.chain, snapshot.history
    link = next((each for each in reversed(chain.links) if each.id == held.id), None)
    if not link or link.length > len(history):
        return None
    if held.names_reply:
        return link
    # The id is the same on every turn, so only a request that was never answered can be a retry.
    last = [entry.identity for entry in history.entries[link.length :]]
    is_retry = not chain.reply.turn and last == [entry.identity for entry in entries]
    return link if is_retry else None


def _is_whole(snapshot: Snapshot) -> bool:
    links = snapshot.properties.chain.links
    return links[-1].is_whole if links else not snapshot.last_request().frame.continues


def _follows_last_turn(chain: Chain, held: Held) -> bool:
    """It is taken to, unless an id shows otherwise."""
    if held.names_reply:
        return chain.reply.id in ("", held.id)
    return not chain.links or chain.links[-1].id == held.id
