"""Makes a conversation from an export's files. Each part is checked against its hash."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Raw, json
from msgspec.structs import replace

from ctxd.conversations.loading import entry_of
from ctxd.conversations.registry import Conversations
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event
from ctxd.conversations.target import Target
from ctxd.conversations.transition import Transition
from ctxd.errors import AlreadyExists, InvalidArgument
from ctxd.fitting.history import History
from ctxd.fitting.references import parse_reference
from ctxd.housekeeping.exports import ExportedState, Line, Listed, Manifest, checksum_of
from ctxd.housekeeping.text_erasure import erase_again
from ctxd.messages import jsonio
from ctxd.messages.dialects import DIALECTS, OPENAI_CHAT, Dialect
from ctxd.messages.entries import digest, read_entry
from ctxd.messages.request import assemble
from ctxd.offload.names import FOLDERS, HISTORY_FILES, MANIFEST, MESSAGES, STATE, check_history_size
from ctxd.offload.outputs import label
from ctxd.offload.uploads import Upload
from ctxd.store import artifacts, nodes
from ctxd.store.first_format import identity_and_layout

if TYPE_CHECKING:
    from sqlalchemy import Connection

_SAVED_FILE = re.compile(rf"(?:{'|'.join(FOLDERS.values())})/a\d{{1,15}}\.txt")

_Tree = dict[bytes, nodes.Node]


class Imported(NamedTuple):
    conversation_id: str
    messages: int
    artifacts: int


class Import:
    """Give it the files with `add`, and end with `finish` or `clean_up`."""

    def __init__(self, conversations: Conversations, tenant: str) -> None:
        self._conversations, self._tenant = conversations, tenant
        self._files: dict[str, bytearray] = {}
        self._uploads: dict[str, Upload] = {}
        self._open: Upload | None = None

    def add(self, path: str, data: bytes) -> None:
        if path in HISTORY_FILES:
            check_history_size(sum(map(len, self._files.values())) + len(data))
            self._files.setdefault(path, bytearray()).extend(data)
        elif _SAVED_FILE.fullmatch(path):
            if path not in self._uploads:
                self._close()
                store = self._conversations
                self._open = self._uploads[path] = Upload(store.database, self._tenant, store.clock)
            self._uploads[path].add(data)

    def finish(self, chosen_id: Callable[[str], str]) -> Imported:
        """`chosen_id` takes the id in the manifest, and gives the one to use."""
        with self._reading(MANIFEST) as data:
            manifest = json.decode(data, type=Manifest)
            head = bytes.fromhex(manifest.head)
        with self._reading(STATE) as data:
            state = json.decode(data, type=ExportedState)
            setup = state.properties.setup
            dialect = DIALECTS[setup.dialect] if setup else OPENAI_CHAT
        with self._reading(MESSAGES) as data:
            tree = _tree(data, state, is_first_format=manifest.format == "ctxd/1")
            history = _history(tree, head, dialect, state)
        with self._reading(STATE):
            self._try_out(state, history)
        for item in manifest.items:
            self._check(item, tree)

        def store(before: Snapshot) -> tuple[Transition, None]:
            if before.key:
                problem = f'There is a conversation "{before.id}" already. Choose another id.'
                raise AlreadyExists("CONVERSATION_EXISTS", problem)
            after = replace(
                before.with_history(history), plan=state.plan, properties=state.properties
            )
            write, every = partial(self._write, manifest=manifest), list(tree.values())
            return Transition(Event.CREATED, before, after, writes=[write], nodes=every), None

        id = chosen_id(manifest.conversation)
        self._conversations.apply(self._tenant, id, store, create=True)
        self.clean_up()
        erase_again(self._conversations, self._tenant, id)
        return Imported(id, len(history), sum(bool(item.path) for item in manifest.items))

    def clean_up(self) -> None:
        for upload in self._uploads.values():
            upload.clean_up()

    def _close(self) -> None:
        if self._open:
            self._open.end()
            self._open.flush()

    @contextmanager
    def _reading(self, path: str) -> Iterator[bytes]:
        if path not in self._files:
            raise _malformed(path, "is missing")
        try:
            yield bytes(self._files[path]).removeprefix(codecs.BOM_UTF8)
        except (ValueError, LookupError, TypeError, RecursionError, InvalidArgument):
            raise _malformed(path, "is damaged, or was not written by ctxd") from None

    def _try_out(self, state: ExportedState, history: History) -> None:
        """A plan that does not suit the history would fail every later turn."""
        if state.plan.reach > len(history) or state.plan.hidden >= max(1, len(history)):
            raise ValueError
        if setup := state.properties.setup:
            frame = assemble(history.dialect, setup.fields, list(setup.leading)).frame
            configuration = self._conversations.configurations.get(self._tenant)
            Target(configuration, frame, setup.options).viewer(history).view(state.plan)

    def _check(self, item: Listed, tree: _Tree) -> None:
        if not item.path:
            reference = parse_reference(item.id)
            if not (reference and any(node.startswith(reference.node) for node in tree)):
                raise _malformed(MANIFEST, "lists a message that is not in the history")
        elif not (upload := self._uploads.get(item.path)):
            raise _malformed(label(item.path), "is missing")
        elif (upload.id, upload.size) != (item.id, item.size):
            raise _malformed(item.path, "has changed since the export, perhaps in its line ends")

    def _write(self, connection: "Connection", key: int, manifest: Manifest) -> None:
        for item in manifest.items:
            blob = None
            if item.path:
                self._uploads[item.path].end()
                blob = self._uploads[item.path].seal(connection)
            saved = min(item.saved, self._conversations.clock())
            row = (item.id, item.kind, label(item.description), item.size, saved, item.granted)
            artifacts.add(connection, key, artifacts.Artifact(*row, blob))


def _tree(data: bytes, state: ExportedState, *, is_first_format: bool) -> _Tree:
    erased = {raw: identity for identity, raw in state.properties.redactions.items()}
    tree: _Tree = {}
    for text in filter(bytes.strip, data.splitlines()):
        line = _line(text)
        id, parent, identity = map(bytes.fromhex, (line.node, line.parent, line.identity))
        raw = bytes(line.message)
        node = nodes.Node(id, parent, line.position, line.dialect, raw, identity, line.layout)
        # It raises for a message that cannot be read.
        read_entry(DIALECTS[node.dialect], raw)
        if is_first_format:
            identity, layout = identity_and_layout(node.dialect, raw)
            node = node._replace(identity=erased.get(raw, identity), layout=layout)
            is_whole = id == digest(parent, node.identity)
        else:
            is_whole = line.checksum == checksum_of(node)
        if not is_whole:
            raise ValueError
        tree[id] = node
    return tree


def _line(text: bytes) -> Line:
    # The message is cut out first, since msgspec refuses the lone surrogates that it may hold.
    fields, found, message = text.strip().partition(b',"message":')
    if not (found and message.endswith(b"}")):
        raise ValueError
    values = jsonio.loads(fields + b"}") | {"message": None}
    return replace(json.decode(jsonio.dumps(values), type=Line), message=Raw(message[:-1]))


def _history(tree: _Tree, head: bytes, dialect: Dialect, state: ExportedState) -> History:
    """Dialects that spell a message alike share its node, so all are read in the history's own."""
    branch: list[nodes.Node] = []
    while head and len(branch) <= len(tree):
        branch.append(tree[head])
        head = tree[head].parent
    branch.reverse()
    if any(node.position != position for position, node in enumerate(branch)):
        raise ValueError
    tombstones = set(state.properties.redactions.values())
    entries = [entry_of(node, dialect, tombstones) for node in branch]
    return History(dialect).extended(0, entries, ids=[node.id for node in branch])


def _malformed(path: str, problem: str) -> InvalidArgument:
    return InvalidArgument("MALFORMED_EXPORT", f"{path} {problem}. Export the conversation again.")
