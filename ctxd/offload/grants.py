"""Lets another conversation read content. It gets rows of its own, so they outlive the giver."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event
from ctxd.conversations.transition import Transition
from ctxd.fitting.references import history_reference, message_reference
from ctxd.offload.ids import bare_id, is_artifact_id, linked_artifacts
from ctxd.offload.library import Library, messages_of, reference_in
from ctxd.offload.names import ContentKind
from ctxd.offload.transcript import transcript
from ctxd.store import artifacts, relatives, trees
from ctxd.store.artifacts import Artifact

if TYPE_CHECKING:
    from sqlalchemy import Connection


def grant(library: Library, to: str, given: Sequence[str]) -> list[str]:
    """The ids that the other conversation now lists. With none given, it gets everything."""
    now, ids = library.conversations.clock(), [bare_id(id) for id in given]
    rows: dict[str, Artifact] = {}
    shared: dict[bytes, None] = {}
    with library.snapshot() as source:
        saved = {artifact.id: artifact for artifact in library.artifacts()}
        if not ids:
            ids = [history_reference(source.history.head)] * bool(source.history) + list(saved)
        for id in ids:
            if is_artifact_id(id):
                rows[id] = library.artifact(id)
                continue
            reference = reference_in(id)
            messages = messages_of(source, reference)
            id = (history_reference if reference.is_history else message_reference)(reference.node)
            about = f"{len(messages):,} messages" if len(messages) > 1 else "A message"
            size = len(transcript(messages))
            rows[id] = Artifact(id, ContentKind.HISTORY, f"{about} shared with you", size, now)
            for node, entry in messages:
                shared[node] = None
                rows |= {each: saved[each] for each in linked_artifacts(entry.raw) & saved.keys()}
        key, given_from = source.key, source.properties

    def write(connection: "Connection", target: int) -> None:
        # As they are stored now, so that nothing which was erased meanwhile comes back.
        trees.copy(connection, key, target, shared)
        for row in rows.values():
            artifacts.add(connection, target, row._replace(saved=now, granted=True))
        relatives.inherit(connection, key, target)

    def receive(before: Snapshot) -> tuple[Transition, None]:
        # If the other's host sends an erased message as its own history, it stays erased.
        own, after = before.properties, before
        if shared:
            redactions = given_from.redactions | own.redactions
            erased = own.erased.joined(given_from.erased)
            after = before.with_properties(redactions=redactions, erased=erased)
        return Transition(Event.OFFLOAD, before, after, writes=[write]), None

    if to != library.id:
        library.conversations.apply(library.tenant, to, receive, create=True)
    return list(rows)
