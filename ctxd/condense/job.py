"""Has a model summarise steps, a part at a time.

Each summary is written from the one before it and the next part, so that a request is never larger
than the summariser's window, and a late summary costs what an early one did.
"""

import asyncio
import re
from collections.abc import Sequence
from contextlib import aclosing
from itertools import count
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from ctxd.condense import transcript
from ctxd.condense.allowance import Allowance
from ctxd.condense.prompts import Brief
from ctxd.condense.summarisers import Summariser
from ctxd.condense.values import Layer, Piece, Progress, Prompt, RunState, Stage, SummariserUsage
from ctxd.errors import CtxdError, FailedPrecondition, Unavailable
from ctxd.fitting.previews import preview
from ctxd.messages.jsonio import well_formed
from ctxd.messages.masking import Needle, masked_text
from ctxd.messages.model import Entry
from ctxd.settings.condense import MIN_WINDOW
from ctxd.tokens.tokenizer import BUILT_IN

# Less than all, since the tokenizer may be a guess, and the chat template is not counted.
_USABLE_WINDOW = 0.85
_MIN_PART_TOKENS = 150
# No model's count of a prompt is far below this tokenizer's.
_THRIFTIEST = BUILT_IN["o200k_base"]
_LEAST_READ = 0.7
_MAX_CHARACTERS_PER_TOKEN = 20
_MAX_COUNT = 2**31 - 1
_FIRST_DELAY = 0.5
_LONGEST_DELAY = 30.0
# Finish reasons, with those of compatible servers. Any other leaves a summary unfinished.
_WHOLE = ("stop", "end_turn", "stop_sequence", "eos", "eos_token")
_CUT_SHORT = ("length", "max_tokens", "model_context_window_exceeded", "model_length")
_REFUSED = ("content_filter", "refusal")
# Some servers leave a model's reasoning in its text.
_THOUGHT = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


class Job(Struct, frozen=True):
    summariser: Summariser
    brief: Brief
    allowance: Allowance
    task: Sequence[Entry]
    # The summary of all that comes before the steps. With no steps, it is the one that is wanted.
    base: Layer | None
    steps: Sequence[transcript.Step]
    erased: tuple[Needle, ...]


class Audience(Protocol):
    """The running condensation."""

    run_state: RunState

    def publish(self, run_state: RunState) -> None: ...
    async def keep(self, layer: Layer) -> None: ...
    async def ask_host(self, prompt: Prompt) -> Piece: ...


def output_limit(summariser: Summariser) -> int:
    return min(summariser.max_output_tokens, summariser.window // 4)


class Writer:
    def __init__(self, job: Job, audience: Audience) -> None:
        self._job, self._audience = job, audience
        self._summariser, self._max_output = job.summariser, output_limit(job.summariser)

    async def write(self) -> Layer:
        job, audience = self._job, self._audience
        notes = job.base.text if job.base else ""
        if job.base and not job.steps:
            audience.publish(audience.run_state.noting(cached=True).showing(text=notes))
            return job.base
        task, parts = await asyncio.to_thread(self._read)
        for number, part in enumerate(parts, 1):
            prompt, tokens = await asyncio.to_thread(self._prompt, task, notes, part.text)
            progress = Progress(Stage.WRITING, number, len(parts))
            notes = await self._with_retries(prompt, tokens, progress)
            if part.last:
                layer = Layer(notes, part.last.before, part.last.anchor)
                await audience.keep(layer)
        return layer

    def _read(self) -> tuple[str, list[transcript.Part]]:
        job, tokenizer = self._job, self._summariser.tokenizer()
        # The summary so far is in the prompt, and may be as long as a reply.
        room = self._input_limit() - self._max_output
        room -= tokenizer.count(job.brief.system + job.brief.user(" ", " ", ""))
        task = transcript.opening(job.task, tokenizer, room // 5)
        room -= tokenizer.count(task)
        if room < _MIN_PART_TOKENS:
            problem = (
                "The summariser's window has no room for messages. Raise it, or lower its output."
            )
            raise FailedPrecondition("WINDOW_TOO_SMALL", problem)
        return task, list(transcript.parts(job.steps, tokenizer, room))

    def _input_limit(self) -> int:
        return int(_USABLE_WINDOW * (self._summariser.window - self._max_output))

    def _prompt(self, task: str, notes: str, part: str) -> tuple[Prompt, int]:
        brief, tokenizer = self._job.brief, self._summariser.tokenizer()
        # Notes that a model with a larger window wrote may be too long for this one.
        while tokenizer.count(notes) > 1.2 * self._max_output:
            notes = preview(notes, len(notes) * 3 // 4)
        prompt = Prompt(brief.system, brief.user(task, notes, part), self._max_output)
        return prompt, tokenizer.count(prompt.system) + tokenizer.count(prompt.user)

    async def _with_retries(self, prompt: Prompt, tokens: int, progress: Progress) -> str:
        audience, tries = self._audience, count()
        while True:
            audience.publish(audience.run_state.at(progress))
            try:
                return await self._request(prompt, tokens, streams=progress.part == progress.parts)
            except Unavailable as error:
                retried = next(tries)
                delay = float(error.details.get("retry_after", _FIRST_DELAY * 2**retried))
                if retried >= self._summariser.retries or delay > _LONGEST_DELAY:
                    raise
            retrying = replace(progress, stage=Stage.RETRYING)
            audience.publish(audience.run_state.showing(text="").at(retrying))
            await asyncio.sleep(delay)

    async def _request(self, prompt: Prompt, tokens: int, *, streams: bool) -> str:
        audience, reply = self._audience, Piece()
        set_aside = tokens + self._max_output
        await self._spend(set_aside, must_fit=True)
        earlier = audience.run_state.condensation.usage
        audience.publish(audience.run_state.noting(usage=_plus(earlier, reply)))
        prompt = replace(prompt, number=earlier.requests + 1)
        try:
            async with aclosing(self._summariser.reply(prompt, audience.ask_host)) as pieces:
                async for piece in pieces:
                    reply = _joined(reply, piece)
                    reply = replace(reply, text=masked_text(reply.text, self._job.erased))
                    if len(reply.text) > _MAX_CHARACTERS_PER_TOKEN * self._max_output:
                        raise _cut_short()
                    if streams and piece.text:
                        audience.publish(audience.run_state.showing(text=reply.text))
        except (Unavailable, FailedPrecondition):
            # A server that was down, busy or refused the request has billed nothing.
            if not reply.text:
                await self._spend(-set_aside)
            raise
        audience.publish(audience.run_state.noting(usage=_plus(earlier, reply)))
        if reply.input_tokens:
            await self._spend(reply.input_tokens + reply.output_tokens - set_aside)
        if self._summariser.is_remote:
            await asyncio.to_thread(_check_all_was_read, prompt, reply.input_tokens)
        return _checked(reply)

    async def _spend(self, tokens: int, *, must_fit: bool = False) -> None:
        if self._summariser.is_remote:
            await asyncio.to_thread(self._job.allowance.spend, tokens, must_fit=must_fit)


def _joined(reply: Piece, piece: Piece) -> Piece:
    return Piece(
        reply.text + well_formed(piece.text),
        piece.finish or reply.finish,
        max(piece.input_tokens, 0) or reply.input_tokens,
        max(piece.output_tokens, 0) or reply.output_tokens,
    )


def _plus(usage: SummariserUsage, reply: Piece) -> SummariserUsage:
    return SummariserUsage(
        usage.requests + 1,
        min(_MAX_COUNT, usage.input_tokens + reply.input_tokens),
        min(_MAX_COUNT, usage.output_tokens + reply.output_tokens),
    )


def _checked(reply: Piece) -> str:
    finish = reply.finish.lower()
    if finish in _CUT_SHORT:
        raise _cut_short()
    if finish in _REFUSED:
        problem = "The summariser declined to summarise these messages. Use another."
        raise FailedPrecondition("SUMMARISER_REFUSED", problem)
    if finish not in _WHOLE:
        problem = "The summariser's stream broke off before its end. Try again."
        raise Unavailable("SUMMARISER_UNAVAILABLE", problem)
    if not (text := _THOUGHT.sub("", reply.text).strip()):
        raise FailedPrecondition("SUMMARY_EMPTY", "The summariser wrote nothing. Use another.")
    return text


def _cut_short() -> CtxdError:
    problem = "The summariser stopped at its output limit. Raise its max_output_tokens or window."
    return FailedPrecondition("SUMMARY_CUT_SHORT", problem)


def _check_all_was_read(prompt: Prompt, read: int) -> None:
    """Ollama drops what does not fit its context length, and answers as if it had not."""
    sent = _THRIFTIEST.count(prompt.system + prompt.user)
    # A count below any real context length is a proxy's placeholder, and proves nothing.
    if MIN_WINDOW <= read < _LEAST_READ * sent:
        problem = (
            f"The summariser read {read:,} of about {sent:,} tokens. Lower its window in the"
            " settings, or raise its server's context length."
        )
        raise FailedPrecondition("PROMPT_TRUNCATED", problem)
