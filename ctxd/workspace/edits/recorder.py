"""Keeps edit histories in the store, at the cost of one small write for a keystroke.

A history in memory is used only while the store has its revision, so daemons can share a database.
"""

import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from cachetools import LRUCache
from msgspec import json, msgpack
from msgspec.structs import replace

from ctxd.conversations.erased_texts import tenant_needles
from ctxd.errors import Aborted, CtxdError, FailedPrecondition
from ctxd.store import edits as store
from ctxd.store.database import Database
from ctxd.workspace import masking
from ctxd.workspace.edits.changes import Change, Masker, check_size, splices_of
from ctxd.workspace.edits.history import DocumentEvent, EditHistory, Recent, RecentEdit
from ctxd.workspace.text import lines_of

_MAX_JOURNAL_BYTES = 8192
_ATTEMPTS = 5
_LINES_AROUND_CURSOR = 5
_EDITS_PART = ""

# Returns an event to apply and journal, or changes the history itself, which takes a checkpoint.
_Update = Callable[[EditHistory, Masker], DocumentEvent | None]


class Owner(NamedTuple):
    tenant: str
    workspace: str


class Stamp(NamedTuple):
    time: float
    request_id: str
    # Edits up to this time have expired.
    expiry: float


class _Copy:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.history = EditHistory(Recent(), {})
        # None: the history in memory may be anything.
        self.revision: str | None = None
        self.journal = b""


class Recorder:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._copies: LRUCache[Owner, _Copy] = LRUCache(32)
        self._lock = threading.Lock()

    def change(
        self, owner: Owner, path: str, before: str | None, changes: Sequence[Change], stamp: Stamp
    ) -> None:
        """A document is opened by its whole text: `before`, or a first change with no range."""
        check_size(len(before or ""))
        check_size(sum(len(change.text) for change in changes))
        inserted = sum(len(change.text) for change in changes if change.range)

        def update(history: EditHistory, masked: Masker) -> DocumentEvent | None:
            known = history.documents.get(path)
            if before is not None:
                lines = lines_of(masked(before))
            elif known is not None:
                lines = known
            elif changes and not changes[0].range:
                lines = lines_of(masked(changes[0].text))
            else:
                problem = "The daemon does not have this file's text. Send it as `before`."
                raise FailedPrecondition("DOCUMENT_NOT_OPEN", problem)
            if inserted > _MAX_JOURNAL_BYTES:
                check_size(inserted + sum(map(len, lines)))
            splices = splices_of(lines, changes, masked)
            event = DocumentEvent(path, splices, stamp.time, stamp.request_id)
            if lines is known or lines == known:
                return event
            history.open(path, lines)
            history.apply(event)
            return None

        self._write(owner, update, stamp)

    def excerpt(self, owner: Owner, path: str, line: int, old: str, new: str, stamp: Stamp) -> None:
        """An edit from a host that sends no documents."""
        check_size(max(len(old), len(new)))

        def update(history: EditHistory, masked: Masker) -> None:
            history.close(path)
            before, after = (lines_of(masked(text)) if text else [] for text in (old, new))
            history.add(path, line, before, after, stamp.time)
            history.recent.can_extend = False
            history.remember(stamp.request_id)

        self._write(owner, update, stamp)

    def close(self, owner: Owner, path: str, stamp: Stamp) -> None:
        self._write(owner, lambda history, _: history.close(path), stamp)

    def clear(self, owner: Owner, path: str | None, stamp: Stamp) -> None:
        def update(history: EditHistory, _: Masker) -> None:
            history.forget(path)
            for each in [path] if path else list(history.documents):
                history.close(each)

        self._write(owner, update, stamp)
        self._database.reclaim()

    def read(self, owner: Owner, path: str, line: int | None) -> tuple[list[RecentEdit], str]:
        """The edits, oldest first, and the text around a line of an open document."""
        copy = self._copy(owner)
        with copy.lock:
            self._refresh(owner, copy)
            lines = copy.history.documents.get(path, [])
            reach = _LINES_AROUND_CURSOR
            around = [] if line is None else lines[max(0, line - reach) : line + reach + 1]
            return list(copy.history.recent.edits), "\n".join(around)

    def from_enclosing(self, owner: Owner) -> Iterator[RecentEdit]:
        """The edits of a workspace's files that were recorded for the folders above it."""
        root = PurePosixPath(owner.workspace)
        with self._database.reading() as connection:
            above = [p for p in root.parents if store.revision(connection, owner.tenant, str(p))]
        for folder in above:
            for edit in self.read(Owner(owner.tenant, str(folder)), "", None)[0]:
                if (path := folder / edit.path).is_relative_to(root):
                    yield replace(edit, path=str(path.relative_to(root)))

    def _copy(self, owner: Owner) -> _Copy:
        with self._lock:
            return self._copies.get(owner) or self._copies.setdefault(owner, _Copy())

    def _refresh(self, owner: Owner, copy: _Copy) -> bool:
        """Whether the copy was out of date."""
        with self._database.reading() as connection:
            revision = store.revision(connection, *owner)
            if revision == copy.revision:
                return False
            parts, journal = store.load(connection, *owner)
        edits = parts.pop(_EDITS_PART, None)
        documents = {path: text.decode().split("\n") for path, text in parts.items()}
        copy.history = EditHistory(
            msgpack.decode(edits, type=Recent) if edits else Recent(), documents
        )
        for event in json.Decoder(DocumentEvent).decode_lines(journal):
            copy.history.apply(event)
        copy.revision, copy.journal = revision, journal
        return True

    def _write(self, owner: Owner, update: _Update, stamp: Stamp) -> None:
        copy = self._copy(owner)
        with copy.lock:
            for _ in range(_ATTEMPTS):
                if not copy.revision:
                    self._refresh(owner, copy)
                if stamp.request_id in copy.history.recent.requests:
                    return
                with self._database.reading() as connection:
                    erased = tenant_needles(connection, owner.tenant)
                try:
                    event = update(copy.history, partial(masking.masked, erased=erased))
                except CtxdError:
                    # Another daemon may have had the changes that this one builds on.
                    if self._refresh(owner, copy):
                        continue
                    raise
                if self._commit(owner, copy, event, stamp.expiry):
                    return
        raise Aborted("CONFLICT", "Other writers keep changing this history. Try again.")

    def _commit(
        self, owner: Owner, copy: _Copy, event: DocumentEvent | None, expiry: float
    ) -> bool:
        history, expected, copy.revision = copy.history, copy.revision or "", None
        journal = b""
        if event:
            history.apply(event)
            journal = copy.journal + json.encode(event) + b"\n"
        parts: dict[str, bytes | None] = {}
        if not 0 < len(journal) <= _MAX_JOURNAL_BYTES:
            history.forget(until=expiry)
            journal, parts = b"", {_EDITS_PART: msgpack.encode(history.recent)}
            for path in history.unsaved:
                lines = history.documents.get(path)
                parts[path] = None if lines is None else "\n".join(lines).encode()
            history.unsaved.clear()
        revision = secrets.token_hex(8)
        with self._database.writing() as connection:
            if not store.advance(connection, *owner, expected, revision, journal):
                return False
            if parts:
                store.save_parts(connection, *owner, parts)
        copy.revision, copy.journal = revision, journal
        return True
