"""Which plan applies when the history has branched."""

from copy import copy

from msgspec.structs import replace

from ctxd.conversations import gaps
from ctxd.conversations.matching import Match
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.stored_plans import read_plan
from ctxd.fitting.history import History
from ctxd.fitting.plan import Plan
from ctxd.messages.model import Entry, Message
from ctxd.store.plans import FIRST_PLAN, PlanHeader, headers


def inherited_plan(
    before: Snapshot, draft: Snapshot, match: Match
) -> tuple[Plan, PlanHeader | None]:
    """The plan that a turn with the draft's history starts from.

    Unless it is the last plan as it is, it comes with the header of the one that it resumes.
    """
    plan, resumes = _plan_for_branch(draft, before.history)
    if match.gap or (match.is_whole and plan.is_hosts_gap):
        new = gaps.bridged(draft.history, plan, match.gap)
        return new, resumes if new is plan else FIRST_PLAN
    return plan, resumes


def _plan_for_branch(snapshot: Snapshot, old: History) -> tuple[Plan, PlanHeader | None]:
    history, plan = snapshot.history, snapshot.plan
    unchanged = history.shared_with(old)
    if unchanged < plan.reach and history.dialect is old.dialect:
        unchanged = _saying_the_same(old, history, unchanged, plan)
        # It is stored again, with an anchor on the new branch.
        plan = copy(plan)
    if plan.hidden <= unchanged and history.starts_step(plan.hidden):
        kept = plan.within(unchanged)
        return kept, None if kept is snapshot.plan else snapshot.plan_header
    with snapshot.database.reading() as connection:
        for header in headers(connection, snapshot.key):
            if header.reach and history.has(header.reach - 1, header.anchor):
                earlier, *_ = read_plan(
                    connection, snapshot.key, header.id, snapshot.properties.pins
                )
                if history.starts_step(earlier.hidden):
                    return earlier, header
    return plan.restored().within(unchanged), FIRST_PLAN


def _saying_the_same(old: History, new: History, start: int, plan: Plan) -> int:
    """Up to where the plan still suits. On resuming, hosts rewrite the task and the signatures."""
    task = old.span(0)
    if new.span(0) != task:
        return start
    for index in range(start, min(len(old), len(new), plan.reach)):
        was, now = old.entries[index].message, new.entries[index].message
        is_free = index in task and index not in plan.edits
        if not is_free and _content(was) != _content(now):
            return index
    return min(len(old), len(new), plan.reach)


def _content(message: Message) -> object:
    return message.role, [(b.kind, b.name, b.text, b.media, b.attachments) for b in message.blocks]


def changed_reminders(snapshot: Snapshot, match: Match) -> set[tuple[int, int]]:
    """The edited blocks that the host has since replaced. Only an ephemeral one can be."""
    return {
        (index, position)
        for index, entry in match.swaps.items()
        for position in snapshot.plan.edits.get(index, ())
        if _text_at(entry, position) != _text_at(snapshot.history.entries[index], position)
    }


def _text_at(entry: Entry, position: int) -> list[str]:
    return [block.text for block in entry.message.blocks[position : position + 1]]


def without_edits(plan: Plan, stale: set[tuple[int, int]]) -> Plan:
    if not stale:
        return plan
    edits = {
        i: {at: e for at, e in own.items() if (i, at) not in stale} for i, own in plan.edits.items()
    }
    return replace(plan, edits={index: own for index, own in edits.items() if own})
