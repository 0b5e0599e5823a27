"""The plan after an erasure."""

from collections.abc import Iterable

from msgspec.structs import replace

from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Pin
from ctxd.fitting.plan import Plan
from ctxd.fitting.planner import after_change
from ctxd.messages.model import Entry, Kind


def plan_without(snapshot: Snapshot, nodes: set[bytes], pins: Iterable[Pin]) -> Plan:
    """The plan without all that may quote the nodes. The next turn cuts again if it must."""
    history, plan = snapshot.history, snapshot.plan
    erased = [index for index, node in enumerate(history.ids) if node in nodes]
    steps = set(map(history.step_of, erased))
    edits = {i: own for i, own in plan.edits.items() if history.step_of(i) not in steps}
    if plan.summary or (erased and erased[0] < plan.hidden):
        plan = replace(plan.restored(), length=plan.length, budget=plan.budget)
    # Notices go too, since one may quote a file that a message held.
    shown = {pin.id for pin in pins}
    plan = replace(plan, edits=edits, notes=tuple(n for n in plan.notes if n.pin in shown))
    # A step that has lost its signed reasoning must be sent as another provider's would be.
    if signed := [index for index in erased if _is_signed(history.entries[index])]:
        foreign = max(plan.foreign, signed[-1] + 1)
        plan = replace(plan, foreign=foreign, reasoning_from=max(foreign, plan.reasoning_from))
    has_changed = erased or plan.notes != snapshot.plan.notes
    return after_change(snapshot.viewer(), plan) if has_changed else plan


def _is_signed(entry: Entry) -> bool:
    return any(block.kind is Kind.REASONING or block.signature for block in entry.message.blocks)
