"""A conversation's tracked files in memory, and changes to them that are not yet stored."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, msgpack
from msgspec.structs import replace

from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event
from ctxd.conversations.transition import Transition
from ctxd.errors import ResourceExhausted
from ctxd.messages.masking import masked
from ctxd.store import files as store
from ctxd.store.database import Database
from ctxd.workspace.files.model import Record, TrackedFile, Tracking

if TYPE_CHECKING:
    from sqlalchemy import Connection

MAX_TRACKED_FILES = 10_000
_ALL_FILES = ""


class StoredFiles(Struct, frozen=True):
    """As of a snapshot's revision."""

    tracking: Tracking = Tracking()
    files: dict[str, TrackedFile] = {}
    last_number: int = 0


def stored_of(snapshot: Snapshot) -> StoredFiles:
    def read() -> StoredFiles:
        if not snapshot.key:
            return StoredFiles()
        with snapshot.database.reading() as connection:
            return _read(connection, snapshot.key)

    return snapshot.memo(StoredFiles, read)


def _read(connection: "Connection", key: int) -> StoredFiles:
    rows = store.files(connection, key)
    data = rows.pop(_ALL_FILES, None)
    tracking = msgpack.decode(data, type=Tracking) if data else Tracking()
    files = {path: msgpack.decode(data, type=TrackedFile) for path, data in rows.items()}
    return StoredFiles(tracking, files, max((f.record.number for f in files.values()), default=0))


def roots_of(database: Database, tenant: str, ids: Sequence[str] | None = None) -> dict[str, str]:
    """The workspace of each conversation that has one. The one with the newest turn is first."""
    with database.reading() as connection:
        rows = store.of_conversations(connection, tenant, _ALL_FILES, ids)
    return {id: root for id, data in rows if (root := msgpack.decode(data, type=Tracking).root)}


def erase_quotes(connection: "Connection", key: int) -> None:
    """Forget every file's text, and that the model was told of its changes."""
    store.erase_texts(connection, key)
    for path, file in _read(connection, key).files.items():
        if file.told:
            store.put(connection, key, path, msgpack.encode(replace(file, told=b"")), {})


class Draft:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._stored = snapshot, stored_of(snapshot)
        self.tracking, self._last_number = self._stored.tracking, self._stored.last_number
        self._changed: dict[str, TrackedFile] = {}
        self._texts: defaultdict[str, dict[str, bytes | None]] = defaultdict(dict)
        self._records: list[tuple[int, str, bytes]] = []
        self._retracted: list[int] = []
        self._cleared = False

    @property
    def is_changed(self) -> bool:
        return bool(self._changed or self._cleared) or self.tracking != self._stored.tracking

    def all(self, among: Iterable[str] | None = None) -> dict[str, TrackedFile]:
        if among is None:
            return self._stored.files | self._changed
        return {path: file for path in among if (file := self.get(path))}

    def get(self, path: str) -> TrackedFile | None:
        return self._changed.get(path) or self._stored.files.get(path)

    def put(self, path: str, file: TrackedFile) -> None:
        """If the file's record is new, the log gains it. If it is older, the log loses the last."""
        old = self.get(path)
        if not old and len(self._stored.files or self._changed) >= MAX_TRACKED_FILES:
            problem = f"A conversation may track {MAX_TRACKED_FILES:,} files. Start a new one."
            raise ResourceExhausted("TOO_MANY_FILES", problem, limit=MAX_TRACKED_FILES)
        number = old.record.number if old else 0
        if file.record.number > number:
            self._records.append((file.record.number, path, msgpack.encode(file.record)))
        elif file.record.number < number:
            self._retracted.append(number)
        if file != old:
            self._changed[path] = file

    def next_number(self) -> int:
        self._last_number += 1
        return self._last_number

    def text(self, path: str, column: str) -> bytes | None:
        if column in self._texts.get(path, ()):
            return self._texts[path][column]
        with self._snapshot.database.reading() as connection:
            return store.text(connection, self._snapshot.key, path, column)

    def put_text(self, path: str, column: str, text: bytes | None) -> None:
        self._texts[path][column] = text and self.without_erased(text)

    def without_erased(self, text: bytes) -> bytes:
        return masked(text, self._snapshot.needles)

    def log(self) -> list[tuple[str, Record]]:
        """As stored, oldest first."""
        with self._snapshot.database.reading() as connection:
            rows = store.records(connection, self._snapshot.key)
        return [(path, msgpack.decode(data, type=Record)) for path, data in rows]

    def clear(self) -> None:
        self._stored, self._cleared = StoredFiles(), True

    @property
    def stored(self) -> StoredFiles:
        """What the store has after `write`."""
        return StoredFiles(self.tracking, self.all(), self._last_number)

    def transition(self) -> Transition | None:
        """None if nothing has changed, or if a new conversation would hold only its workspace."""
        snapshot, tracking = self._snapshot, self.tracking
        has_news = self._changed or tracking.notices or tracking.rule_tokens is not None
        if not (self.is_changed and (snapshot.key or has_news)):
            return None
        return Transition(
            Event.FILES, snapshot, snapshot.with_memo(self.stored), writes=[self.write]
        )

    def write(self, connection: "Connection", key: int) -> None:
        if self._cleared:
            store.clear(connection, key)
        if self.tracking != self._stored.tracking:
            store.put(connection, key, _ALL_FILES, msgpack.encode(self.tracking), {})
        for path, file in self._changed.items():
            store.put(connection, key, path, msgpack.encode(file), self._texts.get(path, {}))
        store.add_records(connection, key, self._records)
        for number in self._retracted:
            store.remove_record(connection, key, number)
