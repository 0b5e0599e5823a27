"""The only writer of a conversation's history, plan and state.

Writing the next revision is the compare-and-swap: if another daemon has written since the snapshot
was taken, `commit` raises `Aborted` and stores nothing.
"""

from msgspec import msgpack
from msgspec.structs import astuple, replace

from ctxd.build import reader_fingerprint
from ctxd.conversations.erased_texts import tenant_needles
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event, Properties
from ctxd.conversations.stored_plans import encoded
from ctxd.conversations.transition import Transition
from ctxd.errors import Aborted
from ctxd.fitting.outline import Outline
from ctxd.messages.entries import lasting
from ctxd.messages.layout import layout_of
from ctxd.store import conversations as stored
from ctxd.store import frames, nodes, plans, refusals, spending, statistics

# A cut writes the outline again if that spares a load this many more entries.
_OUTLINE_STRIDE = 32


def commit(transition: Transition) -> Snapshot:
    """Store the next revision in one transaction, and return its snapshot."""
    before, after, cut = transition.before, transition.after, transition.cut
    taken, now = transition.snapshot, before.clock()
    state, header = taken.state, taken.plan_header
    values = (msgpack.encode(state), msgpack.encode(transition.detail), transition.request_id)
    revision = stored.Revision(
        transition.revision, transition.event, now, *values, _departure(transition)
    )
    new, properties = transition.nodes or _new_nodes(transition), _changed(before, after)
    outline = _new_outline(transition)
    with before.database.writing(concurrent=not (transition.writes or cut or outline)) as to:
        if tenant_needles(to, before.tenant) != before.erased_by_tenant:
            raise Aborted("CONFLICT", "A text was erased meanwhile. Try again.")
        key = before.key or stored.create(to, before.tenant, before.id, now)
        stored.add_revision(to, key, revision)
        if new:
            nodes.add(to, before.tenant, key, new)
        if "setup" in properties and before.properties.setup:
            frames.retire(to, key, transition.revision, properties["setup"])
        if properties:
            stored.write_properties(to, key, properties)
        run = before.plan_run
        if transition.event is Event.REDACTION:
            # Each may hold what was erased.
            frames.remove_all(to, key)
            refusals.remove_all(to, key)
            plans.remove_all(to, key)
            stored.remove_outline(to, key)
            run = None
        if after.plan is not before.plan:
            run = plans.add(to, key, header, encoded(after.plan), run)
        if outline:
            stored.write_outline(to, key, reader_fingerprint(), msgpack.encode(outline))
        if cut:
            statistics.record(to, before.tenant, cut.kind, cut.tokens_saved, cut.summary_tokens)
        if transition.spent:
            spending.add(to, before.tenant, key, astuple(transition.spent))
        for write in transition.writes:
            write(to, key)
    return replace(taken, key=key, plan_run=run, outline=outline or after.outline)


def _departure(transition: Transition) -> int | None:
    """The entry at which a turn's view parts from the history, if it does."""
    last = transition.after.last
    if transition.event is not Event.TURN or not (last and last.view):
        return None
    agreed = last.view.agreement_with(transition.after.history)
    return agreed if agreed < len(last.view.items) else None


def _new_nodes(transition: Transition) -> list[nodes.Node]:
    history, new = transition.after.history, []
    for index in range(transition.unchanged, len(history)):
        entry = lasting(history.dialect, history.entries[index])
        place = (history.ids[index], history.ids[index - 1] if index else b"", index)
        new.append(
            nodes.Node(*place, history.dialect.name, entry.raw, entry.identity, layout_of(entry))
        )
    return new


def _changed(before: Snapshot, after: Snapshot) -> dict[str, bytes]:
    return {
        name: msgpack.encode(value)
        for name in Properties.__struct_fields__
        if (value := getattr(after.properties, name)) != getattr(before.properties, name)
    }


def _new_outline(transition: Transition) -> Outline | None:
    """A history that is sent whole needs none: its window is all of it."""
    after = transition.after
    history, old = after.history, after.outline
    if transition.event is not Event.TURN or not after.plan.hidden:
        return None
    # Hosts still change their last steps, and an outline is of no use if they do.
    steps = max(history.newest_step - 2, 0)
    reach = history.starts[steps]
    holds = old and old.reach < len(history) and history.has(old.reach - 1, old.ids[-1])
    if reach < _OUTLINE_STRIDE or (old and holds and not _is_due(transition, old, reach)):
        return None
    return history.outline(reach, after.viewer().totals(steps), old)


def _is_due(transition: Transition, old: Outline, reach: int) -> bool:
    return bool(transition.cut) and reach >= old.reach + _OUTLINE_STRIDE
