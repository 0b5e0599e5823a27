"""Saves one output if it is over its threshold, and writes the text that the model gets for it."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from ctxd.conversations.registry import Conversations
from ctxd.conversations.state import Erased
from ctxd.errors import CtxdError
from ctxd.fitting.previews import Previewer
from ctxd.fitting.stubs.text import human_size, is_stub, saved_line
from ctxd.limits import MAX_REQUEST_BYTES
from ctxd.messages.quoting import one_line
from ctxd.offload.content import readable
from ctxd.offload.erased_output import ErasedOutput
from ctxd.offload.ids import LONGEST_REPLY, replying_tool
from ctxd.offload.names import ContentKind, check_output_size, context_tool
from ctxd.offload.uploads import Upload
from ctxd.settings.offload import OffloadSettings
from ctxd.store import artifacts, statistics
from ctxd.store import conversations as stored

log = logging.getLogger(__name__)

_MOST_CHARACTERS = 32_000
_BYTES_PER_TOKEN = 4
_NOT_TEXT = re.compile("[\x00-\x06\x0e-\x1a\ufffd]")


class Output(Struct, frozen=True):
    tenant: str
    conversation: str
    tool: str = ""
    description: str = ""
    kind: ContentKind = ContentKind.ARTIFACT
    threshold: int | None = None
    # Whether the call can go again to the next daemon, if this one has lost its database.
    may_retry: bool = False


class Saved(Struct, frozen=True):
    text: str
    size: int
    id: str = ""
    warning: str = ""


class Saving:
    """Give it the bytes with `add`, and end with `finish` or `clean_up`."""

    def __init__(
        self, conversations: Callable[[], Conversations], settings: OffloadSettings, output: Output
    ) -> None:
        # Opening the store may fail too, and small output does not need it.
        self._conversations = conversations
        self._settings, self._output = settings, output
        given = output.threshold
        self._threshold = settings.threshold_for(output.tool) if given is None else given
        self._is_exempt = not output.conversation or bool(context_tool(output.tool))
        may_stay = MAX_REQUEST_BYTES if self._is_exempt else max(self._threshold, LONGEST_REPLY)
        self._most_held = min(may_stay, MAX_REQUEST_BYTES)
        # The output so far, for as long as it may yet be returned whole.
        self._held: bytearray | None = bytearray()
        # If saving fails, as much is shown as would have been passed through.
        self._unsaved_characters = min(
            max(settings.preview_characters, self._threshold), _MOST_CHARACTERS
        )
        self._previewer = Previewer(self._unsaved_characters)
        self._size = 0
        self._upload: Upload | None = None
        self._erased = ErasedOutput(Erased())
        self._warning = ""

    def add(self, data: bytes) -> None:
        self._size += len(data)
        check_output_size(self._size)
        if self._held is None:
            self._store(data)
        elif self._size <= self._most_held:
            self._held += data
        else:
            held, self._held = bytes(self._held), None
            self._store(held + data)

    def finish(self) -> Saved:
        if self._held is not None:
            held = bytes(self._held)
            if self._stays(held):
                return Saved(readable(held), self._size)
            self._store(held)
        self._keep(self._erased.end())
        if self._upload and (tombstone := self._erased.tombstone(self._upload.id)):
            self.clean_up()
            return Saved(tombstone, self._size)
        if self._upload and not self._warning:
            with self._tolerating_faults():
                return self._commit(self._upload)
        shown = self._preview(self._unsaved_characters)
        note = f"[Warning: this output ({human_size(self._size)}) was truncated, and not saved.]"
        return Saved(f"{shown}\n{note}", self._size, warning=self._warning)

    def clean_up(self) -> None:
        if self._upload:
            self._upload.clean_up()

    def _stays(self, data: bytes) -> bool:
        if self._is_exempt:
            return True
        try:
            text = data.decode()
        except UnicodeDecodeError:
            return False
        return len(data) <= self._threshold or is_stub(text) or bool(replying_tool(text))

    def _store(self, data: bytes) -> None:
        output = self._output
        if not output.conversation:
            self._warning = "The output is too large to return. Give a conversation to save it in."
        if not (self._upload or self._warning):
            with self._tolerating_faults():
                store = self._conversations()
                self._erased = ErasedOutput(store.erased(output.tenant, output.conversation))
                self._upload = Upload(store.database, output.tenant, store.clock)
        self._keep(self._erased.masked(data))

    def _keep(self, data: bytes) -> None:
        self._previewer.add(data)
        if self._upload and not self._warning:
            with self._tolerating_faults():
                self._upload.add(data)

    def _commit(self, upload: Upload) -> Saved:
        conversations, output = self._conversations(), self._output
        description = label(self._erased.masked_text(output.description)) or _description(
            label(output.tool)
        )
        shown = self._preview(self._settings.preview_characters)
        text = f"{shown}\n{saved_line(description, upload.id, human_size(upload.size))}"
        saved_tokens = (self._size - len(text.encode())) // _BYTES_PER_TOKEN
        upload.end()
        while True:
            with conversations.database.writing() as connection:
                if key := stored.find(connection, output.tenant, output.conversation):
                    now, blob = conversations.clock(), upload.seal(connection)
                    row = (upload.id, output.kind, description, upload.size, now, False, blob)
                    artifacts.add(connection, key, artifacts.Artifact(*row))
                    statistics.record(connection, output.tenant, "offload", saved_tokens)
                    break
            with conversations.open(output.tenant, output.conversation, create=True):
                pass
        upload.clean_up()
        return Saved(text, upload.size, upload.id)

    def _preview(self, characters: int) -> str:
        shown = self._previewer.preview(characters)
        return "[Binary data]" if len(_NOT_TEXT.findall(shown)) > len(shown) / 4 else shown

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except CtxdError as error:
            if self._output.may_retry and error.reason == "DATABASE_MOVED":
                raise
            log.warning("Output was not saved: %s", error.reason)
            self._warning = f"The output was not saved. {error.message}"
            self.clean_up()


def label(text: str) -> str:
    """A description as it is stored and shown."""
    return "".join(filter(str.isprintable, one_line(text, 120)))


def _description(tool: str) -> str:
    return f"Full {tool[:80]} output" if tool else "Full output"
