"""One condensation, as it runs on this daemon's event loop.

It keeps only its newest snapshot, which readers compare with the last one that they saw. So a
reader that comes late has all the text, and one that is slow holds nobody up.
"""

import asyncio
import logging
import traceback
from collections.abc import Callable
from contextlib import suppress

from ctxd.condense.job import Job, Writer
from ctxd.condense.subject import Subject
from ctxd.condense.values import Answer, Layer, Piece, Progress, Prompt, RunState, Stage
from ctxd.errors import Aborted, CtxdError, Unavailable

log = logging.getLogger(__name__)

# How often the lease is renewed, and other daemons hear of new text.
BEAT_SECONDS = 0.3


class Run:
    def __init__(self, subject: Subject, changed: Callable[[], None]) -> None:
        self.subject, self.run_state = subject, subject.started
        self._changed = changed
        self._poked = asyncio.Event()
        self._awaited: asyncio.Future[Piece] | None = None

    async def run(self) -> None:
        try:
            ended = await self._condense()
        except Exception as error:
            ended = self.run_state.stopped(_reportable(error))
            # If this cannot be stored, the lease runs out.
            with suppress(CtxdError):
                ended = await asyncio.to_thread(self.subject.end, ended)
        self.publish(ended)

    def poke(self) -> None:
        """Look at the store now: the condensation may have been ended there."""
        self._poked.set()

    def answer(self, answer: Answer) -> None:
        prompt, awaited = self.run_state.content.prompt, self._awaited
        if prompt and prompt.number == answer.number and awaited and not awaited.done():
            awaited.set_result(answer.piece)

    def publish(self, run_state: RunState) -> None:
        self.run_state = run_state
        self._changed()

    async def keep(self, layer: Layer) -> None:
        await asyncio.to_thread(self.subject.keep, layer)

    async def ask_host(self, prompt: Prompt) -> Piece:
        self._awaited = asyncio.get_running_loop().create_future()
        self.publish(self.run_state.showing(prompt=prompt))
        self.poke()
        piece = await self._awaited
        self.publish(self.run_state.showing(prompt=None))
        return piece

    async def _condense(self) -> RunState:
        if job := self.subject.job:
            try:
                return await self._apply(await self._write_under_lease(job))
            except CtxdError as error:
                if isinstance(error, Aborted) or not self.subject.may_fall_back:
                    raise
                fallen = self.run_state.after(error).noting(fell_back=True, cached=False)
                self.publish(fallen.at(Progress(Stage.FALLING_BACK)))
        self.publish(self.run_state.at(Progress(Stage.WRITING, 1, 1)))
        return await self._apply(None)

    async def _apply(self, layer: Layer | None) -> RunState:
        self.publish(self.run_state.at(Progress(Stage.APPLYING)))
        return await asyncio.to_thread(self.subject.apply, self.run_state, layer)

    async def _write_under_lease(self, job: Job) -> Layer:
        writing = asyncio.create_task(Writer(job, self).write())
        writing.add_done_callback(lambda _: self.poke())
        try:
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._poked.wait(), BEAT_SECONDS)
                self._poked.clear()
                if writing.done():
                    return writing.result()
                # The lease outlasts a short absence of the database.
                with suppress(Unavailable):
                    if answer := await asyncio.to_thread(self.subject.renew, self.run_state):
                        self.answer(answer)
        finally:
            # Its request is closed before anyone hears that the condensation has ended.
            writing.cancel()
            await asyncio.gather(writing, return_exceptions=True)


def _reportable(error: Exception) -> CtxdError:
    if isinstance(error, CtxdError):
        return error
    # The exception's own text may quote a message, so only its type and place show.
    kind, place = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    log.error("A condensation failed with %s\n%s", kind, place)
    return CtxdError("INTERNAL", f"ctxd failed with {kind}. This is a bug: see its log.")
