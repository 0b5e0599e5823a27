"""Takes bytes into the store a batch at a time, so that memory and each write stay small."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from blake3 import blake3

from ctxd.errors import Aborted, CtxdError
from ctxd.offload.ids import artifact_id
from ctxd.offload.names import check_output_size
from ctxd.store import artifacts
from ctxd.store.artifacts import CHUNK_BYTES, Chunk
from ctxd.store.database import Database
from ctxd.store.packing import pack

if TYPE_CHECKING:
    from sqlalchemy import Connection

log = logging.getLogger(__name__)

ABANDONED_AFTER_SECONDS = 24 * 3600
_BATCH_BYTES = 2 * 2**20


class Upload:
    """Nothing can read it until it is sealed. Sealed or not, it must be cleaned up."""

    def __init__(self, database: Database, tenant: str, clock: Callable[[], float]) -> None:
        self._database, self._tenant, self._clock = database, tenant, clock
        self.size = 0
        self._hash = blake3()
        self._rest = b""
        self._stop = self._lines = 0
        self._waiting: list[Chunk] = []
        self._blob: int | None = None

    @property
    def id(self) -> str:
        return artifact_id(self._hash.digest())

    def add(self, data: bytes) -> None:
        self.size += len(data)
        check_output_size(self.size)
        self._hash.update(data)
        data, start = self._rest + data, 0
        while len(data) - start > CHUNK_BYTES:
            # A chunk that ends with a line can be searched by itself.
            stop = start + CHUNK_BYTES
            stop = data.rfind(b"\n", start + CHUNK_BYTES // 2, stop) + 1 or stop
            self._add_chunk(data[start:stop])
            start = stop
            if sum(len(chunk.packed) for chunk in self._waiting) >= _BATCH_BYTES:
                self.flush()
        self._rest = data[start:]

    def end(self) -> None:
        if self._rest:
            self._add_chunk(self._rest)
            self._rest = b""

    def flush(self) -> None:
        with self._database.writing() as connection:
            if not self._blob:
                artifacts.remove_abandoned(connection, self._clock() - ABANDONED_AFTER_SECONDS)
            blob = self._write(connection, None)
        self._blob, self._waiting = blob, []

    def seal(self, connection: "Connection") -> int:
        """After `end`: the key of the blob that has these bytes. An artifact must refer to it."""
        digest = self._hash.digest()
        known = artifacts.find_blob(connection, self._tenant, digest)
        return known or self._write(connection, digest)

    def clean_up(self) -> None:
        """Delete what was written, unless sealing kept it."""
        if not self._blob:
            return
        try:
            with self._database.reading() as connection:
                if not (more := artifacts.is_unfinished(connection, self._blob)):
                    return
            while more:
                with self._database.writing() as connection:
                    more = artifacts.shrink(connection, self._blob, _BATCH_BYTES // CHUNK_BYTES)
            self._database.reclaim()
        except CtxdError as error:
            log.warning("An unfinished upload stays until a later clean-up: %s", error.reason)

    def _add_chunk(self, data: bytes) -> None:
        self._stop += len(data)
        self._waiting.append(Chunk(self._stop, self._lines, pack(data)))
        self._lines += data.count(b"\n")

    def _write(self, connection: "Connection", digest: bytes | None) -> int:
        blob, now = self._blob, self._clock()
        if not blob:
            blob = artifacts.add_blob(connection, self._tenant, digest, now)
        elif not artifacts.update_blob(connection, blob, digest, now):
            raise Aborted("UPLOAD_EXPIRED", "The upload was idle for too long. Send it again.")
        artifacts.add_chunks(connection, blob, self._waiting)
        return blob
