"""Garbage collection, redaction, export and import."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, overload

from ctxd.client.calls import Awaiting, Blocking, Call, OnConversation, call, streaming, unary
from ctxd.client.offload import file_pieces
from ctxd.client.paths import PathLike
from ctxd.errors import AlreadyExists, InvalidArgument
from ctxd.offload.names import FOLDERS, HISTORY_FILES, MANIFEST, check_history_size
from ctxd.v1 import housekeeping_pb2 as pb

_LONGEST_NAME = 200


class HousekeepingCalls:
    @unary
    def erase_text(self, text: str, *, only_in: str = "") -> Call[pb.RedactResponse]:
        """Erase a text wherever it stands, or from one conversation. There is no undo.

        It is masked in later requests too, until `allow_text`.
        """
        request = pb.RedactRequest(text=text, conversation_id=only_in, only_here=bool(only_in))
        return call(request, pb.RedactResponse)

    @unary
    def allow_text(self, text: str) -> Call[pb.RedactResponse]:
        """Stop masking a text that was erased by mistake."""
        return call(pb.RedactRequest(allowed_text=text), pb.RedactResponse)

    @unary
    def gc(
        self,
        *,
        unused_seconds: float | None = None,
        max_bytes: int | None = None,
        dry_run: bool = False,
    ) -> Call[pb.CollectGarbageResponse]:
        """Delete conversations by age or down to a size, the least recently used first."""
        request = pb.CollectGarbageRequest(
            unused_seconds=unused_seconds, max_bytes=max_bytes, validate_only=dry_run
        )
        return call(request, pb.CollectGarbageResponse)

    @unary
    def import_conversation(
        self, folder: PathLike, id: str = ""
    ) -> Call[pb.ImportConversationResponse]:
        """Read back the folder that `export` returned, under its own id or another."""
        root = Path(folder)
        if not (root / MANIFEST).is_file():
            problem = f"{root} has no {MANIFEST}. Give the folder of one exported conversation."
            raise InvalidArgument("MALFORMED_EXPORT", problem)
        files = [root / name for name in HISTORY_FILES]
        check_history_size(sum(path.stat().st_size for path in files if path.is_file()))
        files += [path for name in FOLDERS.values() for path in root.glob(f"{name}/*.txt")]
        parts = chain(_parts(root, files), [pb.ImportConversationRequest(last=True)])
        first = pb.ImportConversationRequest(conversation_id=id)
        return call(first, pb.ImportConversationResponse, parts)


class ConversationHousekeepingCalls(OnConversation):
    @unary
    def redact(self, message: str | int, *, only_here: bool = False) -> Call[pb.RedactResponse]:
        """Erase a message, by id or index, and all that was derived from it. There is no undo.

        It also goes from the forks and grantees that share it, unless `only_here`.
        """
        request = pb.RedactRequest(conversation_id=self.id, only_here=only_here)
        if isinstance(message, int):
            request.message_index = message
        else:
            request.message_id = message
        return call(request, pb.RedactResponse)

    @overload
    def export(self: Blocking, folder: PathLike) -> Path: ...  # type: ignore[misc]
    @overload
    def export(self: Awaiting, folder: PathLike) -> Coroutine[Any, Any, Path]: ...  # type: ignore[misc]
    def export(self: Any, folder: PathLike) -> Any:
        """Write the conversation to a new folder inside `folder`, and return its path."""
        target = Path(folder, _folder_name(self.id))

        async def awaited() -> Path:
            with _writing(target) as write:
                async for piece in self._export():
                    write(piece)
            return target

        if isinstance(self, Awaiting):
            return awaited()
        with _writing(target) as write:
            for piece in self._export():
                write(piece)
        return target

    @streaming
    def _export(self) -> Call[pb.FilePiece]:
        request = pb.ExportConversationRequest(conversation_id=self.id)
        return call(request, pb.ExportConversationResponse).then(lambda reply: reply.piece)


def _parts(root: Path, files: list[Path]) -> Iterator[pb.ImportConversationRequest]:
    for path in filter(Path.is_file, files):
        with path.open("rb") as file:
            for data in chain([b""], file_pieces(file)):
                piece = pb.FilePiece(path=path.relative_to(root).as_posix(), data=data)
                yield pb.ImportConversationRequest(piece=piece)


def _folder_name(id: str) -> str:
    """One name, whatever the id holds. The manifest has the id itself."""
    from urllib.parse import quote

    name = quote(id, safe="")[:_LONGEST_NAME]
    return f"%2E{name[1:]}" if name.startswith(".") else name


@contextmanager
def _writing(target: Path) -> Iterator[Callable[[pb.FilePiece], None]]:
    """The folder appears whole or not at all, and only its owner may read it."""
    from tempfile import TemporaryDirectory

    if target.exists():
        raise AlreadyExists("EXPORT_EXISTS", f"{target} exists. Move it, or export elsewhere.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".ctxd-", dir=target.parent) as temporary:
        root = Path(temporary, "export").resolve()
        root.mkdir(0o700)
        for name in FOLDERS.values():
            (root / name).mkdir()

        def write(piece: pb.FilePiece) -> None:
            path = (root / piece.path).resolve()
            if not path.is_relative_to(root):
                raise InvalidArgument("MALFORMED_EXPORT", "The daemon named a file outside it.")
            with path.open("ab") as file:
                file.write(piece.data)

        yield write
        root.rename(target)
