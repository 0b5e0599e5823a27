"""A conversation at one revision, as a value.

It may read the store, but never writes to it. What it works out on the way, such as counts, is kept
in `memos` and `viewing`, so it is used under its conversation's lock.
"""

from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from ctxd.conversations.pieces import Pieces
from ctxd.conversations.state import Properties, State, Turn
from ctxd.conversations.target import Options, Target
from ctxd.conversations.tombstones import Tombstones
from ctxd.errors import FailedPrecondition, NotFound
from ctxd.fitting.history import History
from ctxd.fitting.outline import Outline
from ctxd.fitting.plan import Plan
from ctxd.fitting.view import View
from ctxd.fitting.viewer import Viewer
from ctxd.messages.dialects import DIALECTS, OPENAI_CHAT, Dialect
from ctxd.messages.frame import Frame
from ctxd.messages.masking import Needle, longest_first
from ctxd.messages.model import Kind
from ctxd.messages.request import Opening, Request, assemble, cannot_continue
from ctxd.settings.configuration import Configuration
from ctxd.store.database import Database
from ctxd.store.plans import FIRST_PLAN, PlanHeader, PlanRun

T = TypeVar("T")


class LastTurn(Struct, frozen=True):
    turn: Turn
    # The plan and the view that were sent, if this process prepared the turn.
    plan: Plan | None = None
    view: View | None = None
    # The last whole request that this process prepared, and its id, for the next to continue.
    request: Request | None = None
    request_id: str = ""


class _Viewing(Struct):
    target: Target | None = None
    viewer: Viewer | None = None


class Snapshot(Struct, frozen=True):
    database: Database
    tenant: str
    id: str
    configuration: Callable[[], Configuration]
    clock: Callable[[], float]
    # Both are zero until the conversation is stored.
    key: int = 0
    revision: int = 0
    state: State = State()
    properties: Properties = Properties()
    # The snapshot is out of date once these change, whatever its revision.
    erased_by_tenant: tuple[Needle, ...] = ()
    history: History = History(OPENAI_CHAT)
    plan: Plan = Plan()
    plan_header: PlanHeader = FIRST_PLAN
    plan_run: PlanRun | None = None
    outline: Outline | None = None
    last: LastTurn | None = None
    memos: dict[type, Any] = {}
    viewing: _Viewing = field(default_factory=_Viewing)

    def blank(self) -> "Snapshot":
        """The conversation before anything was stored."""
        return Snapshot(self.database, self.tenant, self.id, self.configuration, self.clock)

    def with_history(self, history: History) -> "Snapshot":
        return replace(self, history=history, viewing=copy(self.viewing))

    def with_properties(self, **changes: Any) -> "Snapshot":
        return replace(self, properties=replace(self.properties, **changes))

    def with_memo(self, memo: object) -> "Snapshot":
        return replace(self, memos=self.memos | {type(memo): memo})

    def memo(self, kind: type[T], build: Callable[[], T]) -> T:
        """The one value of a feature's own class. Later revisions keep it until a reload.

        One that can grow large has `held_bytes`, which counts against the daemon's memory.
        """
        if kind not in self.memos:
            self.memos[kind] = build()
        memo: T = self.memos[kind]
        return memo

    @property
    def needles(self) -> tuple[Needle, ...]:
        """Of every erased text that must not enter it: its own, and its tenant's."""
        return longest_first(self.properties.erased.needles + self.erased_by_tenant)

    @property
    def tombstones(self) -> Tombstones:
        return self.tombstones_in(self.history.dialect)

    def tombstones_in(self, dialect: Dialect) -> Tombstones:
        erased = self.properties.erased
        erased = erased.with_needles(self.erased_by_tenant) if erased.needles else erased
        basis = (dialect, self.properties.redactions, erased)
        known: Tombstones | None = self.memos.get(Tombstones)
        if not known or (known.dialect, known.redactions, known.erased) != basis:
            known = self.memos[Tombstones] = Tombstones(*basis)
        return known

    def require_stored(self) -> None:
        if not self.key:
            raise NotFound.conversation(self.id)

    def last_request(self) -> Request:
        """The last turn's request, without its history."""
        setup = self.properties.setup
        if not setup:
            problem = f'The conversation "{self.id}" has no history yet. Prepare a turn first.'
            raise FailedPrecondition("NO_HISTORY", problem)
        return assemble(DIALECTS[setup.dialect], setup.fields, list(setup.leading))

    def opening(self, request_id: str, kept: int) -> Opening:
        """The first entries of the last whole request or piece, which must have this id."""
        pieces = self.memos.get(Pieces)
        if pieces and pieces.request_id == request_id and kept == len(pieces.opening.entries):
            opening: Opening = pieces.opening
            return opening
        if self.last and self.last.request and self.last.request_id == request_id:
            request = self.last.request
            if 0 <= kept <= len(entries := request.whole_history):
                return Opening(request.dialect.history_key, entries[:kept])
        raise cannot_continue()

    def target(self, frame: Frame | None = None, options: Options | None = None) -> Target:
        """For a frame and options; by default, those of the last turn."""
        frame, setup = frame or self.last_request().frame, self.properties.setup
        options = options or (setup.options if setup else Options())
        configuration, known = self.configuration(), self.viewing.target
        if not (
            known
            and known.frame is frame
            and known.configuration is configuration
            and known.options == options
        ):
            known = self.viewing.target = Target(configuration, frame, options)
        return known

    def viewer(self, target: Target | None = None) -> Viewer:
        self.viewing.viewer = (target or self.target()).viewer(self.history, self.viewing.viewer)
        return self.viewing.viewer

    def view(self) -> View:
        """The history under the plan: what the last turn sent, unless the plan changed since."""
        return self.viewer().view(self.plan)

    def shows(self, index: int, position: int) -> bool:
        """Whether a block of the history is in the window, whole."""
        history, plan = self.history, self.plan
        is_hidden = plan.hides(index, history)
        if position in plan.edits.get(index, ()) or (is_hidden and index not in plan.spared):
            return False
        entry = history.entries[index]
        return not entry.redacted and not (
            is_hidden and entry.message.blocks[position].kind is Kind.TOOL_RESULT
        )
