"""CondenseService."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import islice

from ctxd.caller import Caller
from ctxd.condense import layers, summarisers
from ctxd.condense.allowance import Allowance
from ctxd.condense.leases import Leases, not_found
from ctxd.condense.run import BEAT_SECONDS, Run
from ctxd.condense.runs import RunName
from ctxd.condense.stateless import StatelessSubject
from ctxd.condense.values import Ask, Condensation, Content, Phase, RunState
from ctxd.conversations.inspection import history_from
from ctxd.conversations.target import Target
from ctxd.engine.results import Fitted
from ctxd.errors import Aborted, InvalidArgument, error_class
from ctxd.fitting.references import history_reference
from ctxd.rpc.arguments import check_not_negative, checked_id, optional_id
from ctxd.rpc.condensations import (
    answer_of,
    ask_of,
    condensation_message,
    events_since,
    revision_message,
)
from ctxd.rpc.core import Core
from ctxd.rpc.history import history_page
from ctxd.rpc.requests import options_of, request_of, write_fitted, write_full_report
from ctxd.rpc.wakeups import Wakeups
from ctxd.store import conversations as stored
from ctxd.v1 import condense_pb2 as pb

# How often a watcher looks for what other daemons have written.
_POLL_SECONDS = 1.0
_PAGE = 500
_DEFAULT_WAIT_SECONDS = 100.0


class CondenseService:
    def __init__(self, core: Core) -> None:
        self._core, self._conversations = core, core.engine.conversations
        self._runs = core.summaries.runs
        self._wakeups = Wakeups(core)
        core.run_listeners.append(self._wakeups.wake)
        self._conversations.listeners.append(lambda *name: self._wakeups.wake(name))

    async def condense(
        self, request: pb.CondenseRequest, caller: Caller
    ) -> AsyncGenerator[pb.CondenseResponse]:
        ask = ask_of(request.options, request.name, dry_run=request.validate_only)
        leases = await self._leases(request.conversation_id, caller)
        run = await self._runs.start(caller.tenant, request.conversation_id, ask)
        name = RunName(caller.tenant, leases.key, ask.name)
        async with aclosing(self._follow(name, run, leases, raises=True)) as events:
            async for event in events:
                yield pb.CondenseResponse(event=event)

    async def condense_stateless(
        self, request: pb.CondenseStatelessRequest, caller: Caller
    ) -> AsyncGenerator[pb.CondenseStatelessResponse]:
        ask = ask_of(request.options)
        subject = await self._core.run(self._stateless_subject, request, ask, caller)
        name = RunName(caller.tenant, 0, ask.name)
        run, task = self._runs.launch(name, subject)
        try:
            async with aclosing(self._follow(name, run, None, raises=True)) as events:
                async for event in events:
                    if event.HasField("result"):
                        done = run.run_state.condensation
                        await self._core.run(self._complete, event, request, subject, done, caller)
                    yield pb.CondenseStatelessResponse(event=event)
        finally:
            task.cancel()

    async def watch_condensation(
        self, request: pb.WatchCondensationRequest, caller: Caller
    ) -> AsyncGenerator[pb.WatchCondensationResponse]:
        leases = await self._leases(request.conversation_id, caller)
        found = await self._core.run(leases.read, optional_id(request.name, "name"))
        if found.ended:
            # Its run may not have heard of a cancellation yet, and would still show its prompt.
            for event in events_since(Content(), found):
                yield pb.WatchCondensationResponse(event=event)
            return
        name = RunName(caller.tenant, leases.key, found.condensation.name)
        async with aclosing(self._follow(name, None, leases, raises=False)) as events:
            async for event in events:
                yield pb.WatchCondensationResponse(event=event)

    async def wait_for_condensation(
        self, request: pb.WaitForCondensationRequest, caller: Caller
    ) -> pb.WaitForCondensationResponse:
        if not request.timeout_seconds >= 0:
            raise InvalidArgument("INVALID_NUMBER", "timeout_seconds may not be negative.")
        now = self._core.loop.time
        deadline = now() + (request.timeout_seconds or _DEFAULT_WAIT_SECONDS)
        leases = await self._leases(request.conversation_id, caller)
        with self._wakeups.listening((caller.tenant, request.conversation_id)) as changed:
            while await self._core.run(leases.sweep) and now() < deadline:
                await self._wakeups.wait(changed, min(BEAT_SECONDS, deadline - now()))
        newest = await self._core.run(leases.find, "")
        return pb.WaitForCondensationResponse(
            condensation=condensation_message(newest) if newest else None
        )

    async def cancel_condensation(
        self, request: pb.CancelCondensationRequest, caller: Caller
    ) -> pb.CancelCondensationResponse:
        leases = await self._leases(request.conversation_id, caller)
        ended = await self._core.run(leases.cancel, optional_id(request.name, "name"))
        self._runs.poke(leases.key)
        return pb.CancelCondensationResponse(condensation=condensation_message(ended))

    async def answer_prompt(
        self, request: pb.AnswerPromptRequest, caller: Caller
    ) -> pb.AnswerPromptResponse:
        answer, name = answer_of(request), checked_id(request.name, "name")
        id = request.conversation_id
        leases = await self._leases(id, caller) if id else None
        if run := self._runs.get(RunName(caller.tenant, leases.key if leases else 0, name)):
            run.answer(answer)
        elif leases:
            await self._core.run(leases.leave_answer, name, answer)
        else:
            raise not_found()
        return pb.AnswerPromptResponse()

    def expand_summary(
        self, request: pb.ExpandSummaryRequest, caller: Caller
    ) -> pb.ExpandSummaryResponse:
        check_not_negative(request, "offset", "limit", "max_characters")
        id = checked_id(request.conversation_id, "conversation_id")
        with self._conversations.open(caller.tenant, id) as snapshot:
            first = snapshot.history.span(0).stop
            before = layers.reach_of(snapshot, request.reference)
            reply = pb.ExpandSummaryResponse(total=before - first)
            if (left := reply.total - request.offset) > 0:
                rest = history_from(snapshot, first + request.offset)
                listed = islice(rest, min(left, request.limit or left))
                reply.messages.extend(history_page(snapshot, listed, request.max_characters))
            for layer in () if request.offset else layers.within(snapshot, before):
                reference = history_reference(layer.anchor)
                reply.layers.add(
                    reference=reference, messages=layer.before - first, text=layer.text
                )
        return reply

    def list_summarisers(
        self, request: pb.ListSummarisersRequest, caller: Caller
    ) -> pb.ListSummarisersResponse:
        settings = self._core.engine.configurations.get(caller.tenant).settings.condense
        return pb.ListSummarisersResponse(
            names=summarisers.names(settings), default_name=settings.summariser
        )

    async def watch_conversation(
        self, request: pb.WatchConversationRequest, caller: Caller
    ) -> AsyncGenerator[pb.WatchConversationResponse]:
        check_not_negative(request, "after_revision")
        leases, seen = await self._leases(request.conversation_id, caller), request.after_revision
        with self._wakeups.listening((caller.tenant, request.conversation_id)) as changed:
            while True:
                page = await self._core.run(self._revisions, leases, seen)
                for message in page:
                    yield message
                seen = page[-1].revision if page else seen
                if page and not page[-1].is_newest:
                    continue
                if request.replay_only:
                    return
                await self._wakeups.wait(changed, _POLL_SECONDS)

    async def _leases(self, id: str, caller: Caller) -> Leases:
        await self._runs.started(caller.tenant, checked_id(id, "conversation_id"))
        return await self._core.run(Leases, self._conversations, caller.tenant, id)

    async def _follow(
        self, name: RunName, run: Run | None, leases: Leases | None, *, raises: bool
    ) -> AsyncGenerator[pb.CondenseEvent]:
        """From memory if this daemon runs it, and otherwise from the store."""
        seen = Content()
        with self._wakeups.listening(name) as changed:
            while True:
                if run := run or self._runs.get(name):
                    now = run.run_state
                elif leases:
                    now = await self._core.run(leases.read, name.name)
                for event in events_since(seen, now):
                    yield event
                if now.ended:
                    break
                seen = now.content
                await self._wakeups.wait(changed, BEAT_SECONDS)
        if raises:
            _raise_if_failed(now)

    def _revisions(self, leases: Leases, after: int) -> list[pb.WatchConversationResponse]:
        leases.sweep()
        with self._conversations.database.reading() as connection:
            page = stored.revisions_after(connection, leases.key, after, _PAGE)
            newest = stored.newest_number(connection, leases.key) or after
        if after > newest:
            problem = f"The conversation has only {newest} revisions. Watch it from 0."
            raise Aborted("STALE_REVISION", problem, revision=newest)
        return [revision_message(each, is_newest=each.revision == newest) for each in page]

    def _stateless_subject(
        self, request: pb.CondenseStatelessRequest, ask: Ask, caller: Caller
    ) -> StatelessSubject:
        core, body = self._core, request_of(request.request)
        configuration = core.engine.configurations.get(caller.tenant)
        options = options_of(request.request.model, request.fit_options)
        target = Target(configuration, body.frame, options)
        settings = configuration.settings.condense
        allowance = Allowance(core.engine.database, core.engine.clock, caller.tenant, settings)
        return StatelessSubject(ask, body, target, request.checkpoint, allowance)

    def _complete(
        self,
        last: pb.CondenseEvent,
        request: pb.CondenseStatelessRequest,
        subject: StatelessSubject,
        done: Condensation,
        caller: Caller,
    ) -> None:
        if not (outcome := subject.outcome):
            return
        splice, saved = request.fit_options.accept_splice, outcome.tokens_before - outcome.tokens
        fitted = Fitted(outcome, subject.request, subject.outlook(outcome))
        write_fitted(last.fitted, request.request, fitted, accept_splice=splice)
        write_full_report(last.report, fitted)
        last.checkpoint = subject.checkpoint
        self._core.engine.note_saving(caller, done.kind, saved, done.summary_tokens)


def _raise_if_failed(run_state: RunState) -> None:
    ended = run_state.condensation
    if ended.state is Phase.FAILED:
        raise error_class(ended.code)(ended.reason, ended.message, name=ended.name)
