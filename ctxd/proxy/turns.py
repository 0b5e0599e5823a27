"""One request's dealings with the engine. All of it blocks, and runs on worker threads."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from ctxd.caching.money import Bill, Spending
from ctxd.conversations.asks import TurnRequest
from ctxd.conversations.target import Options
from ctxd.engine.engine import Engine
from ctxd.errors import CannotFit, CtxdError
from ctxd.limits import MAX_ID_LENGTH
from ctxd.messages.dialects import DIALECTS
from ctxd.messages.entries import read_entry
from ctxd.messages.request import Request, read_request
from ctxd.models.overflow import classify_error
from ctxd.proxy.apis import Call
from ctxd.proxy.base_urls import BaseUrl
from ctxd.proxy.encodings import decoded
from ctxd.proxy.erased import inherit_erasures, without_erased
from ctxd.proxy.finding import Finder, Place
from ctxd.proxy.headers import joined
from ctxd.proxy.marks import Marks, Trail, hint_in
from ctxd.store import base_urls, tips
from ctxd.store.base_urls import UrlTotals

log = logging.getLogger(__name__)

_LIMITS = ("REQUEST_TOO_LARGE", "TOO_DEEP", "TOO_MANY_MESSAGES", "TOO_MANY_VALUES")
_SIZES = {"needed", "budget", "limited_by"}
_SCHEMA = re.compile(rb'"response(?:Json)?Schema"')
# The hint of a conversation that a host has named. No other line takes such a one over.
_NAMED = b"named"


class Outgoing(NamedTuple):
    # None where the request's own bytes go on.
    body: bytes | None = None
    # What the reply's headers will say.
    headers: Mapping[str, str] = {}


class _Read(NamedTuple):
    request: Request
    trail: Trail
    place: Place


class ProxiedTurn:
    def __init__(
        self,
        engine: Engine,
        marks: Marks,
        base_url: BaseUrl,
        call: Call,
        headers: Mapping[str, str],
    ) -> None:
        self._engine, self._marks, self._base_url, self._call = engine, marks, base_url, call
        self._caller, self._binding = base_url.caller, base_url.binding
        self._dialect = DIALECTS[call.api.dialect]
        self._encoding = joined(headers, "content-encoding")
        self._hint = _NAMED if self._binding.conversation else hint_in(headers)
        self._options = _options_for(base_url, call, headers)
        # Kept for as long as the request may have to be fitted again.
        self._read: _Read | None = None
        self._conversation = ""
        # Zero while no turn is stored.
        self._revision = 0
        # Of the request as it was last fitted: its tokens before and after, and its cost.
        self._size: tuple[int, int] | None = None
        self._bill = Bill()

    def outgoing(self, body: bytes) -> Outgoing:
        """Raises if the request must not be sent."""
        if not self._call.generates:
            return Outgoing(self._without_erased(body))
        try:
            request = read_request(
                decoded(body, self._encoding), self._dialect, self._options.model
            )
            trail = self._marks.of(self._caller.tenant, request)
            place = Finder(self._engine, self._base_url, self._hint).place(
                trail.marks, len(request.history)
            )
            if place.is_new:
                inherit_erasures(self._engine, self._base_url, place.conversation, request)
            self._read, self._conversation = _Read(request, trail, place), place.conversation
            if may_be_one_off := self._may_be_one_off(self._read):
                self._marks.note_unstored(self._caller.tenant, trail)
            return self._fitted(self._read, store=not may_be_one_off)
        except Exception as error:
            self._read = None
            if isinstance(error, CannotFit) or _reason(error) in _LIMITS:
                self._warn("A request was refused", error)
                raise
            return self.unfitted(body, error)

    def unfitted(self, body: bytes, cause: Exception) -> Outgoing:
        """Raises if it cannot be told whether the body holds erased text."""
        checked = self._without_erased(body)
        self._warn("A request was passed on without being fitted", cause)
        return Outgoing(checked, {"X-Ctxd-Unfitted": _reason(cause)})

    def after_error(self, text: str, status: int) -> Outgoing | None:
        """Another request, if the error is one that fitting again may cure."""
        refusal = classify_error(text, status)
        if not (self._read and (self._revision or refusal.overflow or refusal.refuses_markers)):
            return None
        try:
            if not self._revision:
                self._fitted(self._read, store=True)
            return self._fitted(self._read, store=True) if self._report(text, status) else None
        except CannotFit:
            return None
        except Exception as error:
            self._warn("An overflow could not be tried again", error)
            return None

    def settle(self) -> None:
        """The reply has begun, so the request need not be kept."""
        self._read = None

    def learn(self, usage: bytes, error: str) -> None:
        """From a reply that began well, and has ended."""
        engine, bill = self._engine, self._bill
        try:
            if error and self._revision:
                self._report(error, 0)
            elif usage and self._revision:
                report = engine.record_usage(
                    self._caller, self._conversation, usage, self._revision
                )
                bill = report.settled.bill
        except Exception as failure:
            self._warn("A reply's usage was not recorded", failure)
        if self._size and not error:
            spent = Spending.of(bill)
            totals = UrlTotals(1, *self._size, spent.unpriced_turns, spent.cost, spent.everything)
            with suppress(CtxdError), engine.database.writing(concurrent=True) as connection:
                base_urls.add_up(connection, self._base_url.id, totals)

    @property
    def is_fitted(self) -> bool:
        return bool(self._size)

    def _report(self, text: str, status: int) -> bool:
        id, turn = self._conversation, self._revision
        return self._engine.report_error(self._caller, id, text, status, turn).retry

    def _may_be_one_off(self, read: _Read) -> bool:
        """Nothing is lost if it is not one: the next turn stores this one's messages too."""
        if read.trail.marks:
            return read.place.is_new and not self._shows_a_line(read)
        if not self._binding.conversation:
            return True
        is_under_way = bool(read.place.tip and read.place.tip.node)
        return is_under_way and not read.request.frame.continues

    def _shows_a_line(self, read: _Read) -> bool:
        """Replies alone do not, since examples and transcripts to judge hold them too."""
        request = read.request
        if _asks_for_a_verdict(request):
            return False
        last = read_entry(request.dialect, request.history[-1]).message
        # A model that gets a tool's result is in the middle of its work.
        return bool(last.results) or self._marks.continues_unstored(self._caller.tenant, read.trail)

    def _fitted(self, read: _Read, *, store: bool) -> Outgoing:
        asked = TurnRequest(
            read.request,
            self._options,
            dry_run=not store,
            workspace=self._binding.workspace,
            file_notices=True,
            stores_credentials=False,
        )
        fitted = self._engine.prepare(self._caller, self._conversation, asked)
        if not store and fitted.outcome.changes:
            # What was cut must stay readable.
            return self._fitted(read, store=True)
        self._revision = fitted.revision if store else 0
        try:
            if store:
                self._move_tip(read)
        except CtxdError as error:
            self._warn("A turn may not be found again", error)
        outcome, request = fitted.outcome, fitted.request
        self._size = outcome.tokens_before, outcome.tokens
        self._bill = fitted.outlook.forecast.bill
        headers = {
            "X-Ctxd-Tokens": str(outcome.tokens),
            "X-Ctxd-Tokens-Before": str(outcome.tokens_before),
        }
        if store and not self._binding.conversation:
            headers["X-Ctxd-Conversation"] = self._conversation
        frame_is_same = request is read.request and not (
            request.mended or fitted.outlook.marking.fields
        )
        is_same = frame_is_same and fitted.entries == request.whole_history
        return Outgoing(None if is_same else fitted.body, headers)

    def _move_tip(self, read: _Read) -> None:
        engine, tenant, old = self._engine, self._caller.tenant, read.place.tip
        key = old.conversation if old else engine.conversations.key(tenant, self._conversation)
        marks = read.trail.marks or [b""]
        url, now = self._base_url.id, engine.clock()
        new = tips.Tip(key, self._revision, marks[0], marks[-1], self._hint, url, now)
        with engine.database.writing(concurrent=True) as connection:
            tips.put(connection, new, old)
        self._read = read._replace(place=read.place._replace(tip=new))

    def _without_erased(self, body: bytes) -> bytes | None:
        return without_erased(self._engine, self._base_url, self._dialect, body, self._encoding)

    def _warn(self, what: str, error: Exception) -> None:
        fields = {"base_url": self._base_url.id, "tenant": self._caller.tenant}
        if isinstance(error, CannotFit):
            fields |= {name: error.details[name] for name in _SIZES & error.details.keys()}
        trace = None if isinstance(error, CtxdError) else error
        log.warning("%s: %s", what, _reason(error), extra={"fields": fields}, exc_info=trace)


def _reason(error: Exception) -> str:
    return error.reason if isinstance(error, CtxdError) else "INTERNAL"


def _asks_for_a_verdict(request: Request) -> bool:
    """As agents do about a part of their history: they want JSON, and offer no tools."""
    fields = dict(request.fields)
    wants_json = "response_format" in fields or _SCHEMA.search(fields.get("generationConfig", b""))
    return bool(wants_json) and not request.frame.tools


def _options_for(base_url: BaseUrl, call: Call, headers: Mapping[str, str]) -> Options:
    """What the path and the headers say, where the base URL's own options are silent."""
    options = base_url.binding.options
    is_long = "context-1m" in joined(headers, "anthropic-beta")
    return replace(
        options,
        model=options.model or call.model[:MAX_ID_LENGTH],
        endpoint=base_url.binding.upstream[:MAX_ID_LENGTH],
        window=options.window or is_long * 1_000_000,
    )
