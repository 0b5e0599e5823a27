"""What a condensation works on: a stored conversation, or a request that is not stored."""

from abc import ABC, abstractmethod

from msgspec.structs import replace

from ctxd.condense import plans
from ctxd.condense.allowance import Allowance
from ctxd.condense.job import Job, output_limit
from ctxd.condense.plans import Shown
from ctxd.condense.prompts import Brief
from ctxd.condense.summarisers import summariser_for
from ctxd.condense.transcript import steps_between
from ctxd.condense.values import (
    Answer,
    Ask,
    Condensation,
    Content,
    Layer,
    Progress,
    RunState,
    Stage,
)
from ctxd.conversations.target import Target
from ctxd.messages import jsonio
from ctxd.messages.entries import digest
from ctxd.messages.masking import Needle, masked_text

# A model is asked for so many words for each token of the messages, and of the budget.
_WORDS_BY_SOURCE = 0.025
_WORDS_BY_BUDGET = 0.04
# Small models write twice what they are asked for, and a summary that is cut short is lost.
_WORDS_BY_LIMIT = 0.2
_FEWEST_WORDS = 120


class Subject(ABC):
    """Its methods block. Making one applies the guards, and copies what a model is to read."""

    def __init__(
        self,
        ask: Ask,
        target: Target,
        shown: Shown,
        wanted: int | None,
        allowance: Allowance,
        erased: tuple[Needle, ...] = (),
    ) -> None:
        """`wanted` is the first entry to keep, if the ask names a message."""
        focus, prompt = masked_text(ask.focus, erased), masked_text(ask.prompt, erased)
        ask = replace(ask, focus=focus, prompt=prompt)
        settings, history = target.configuration.settings.condense, shown.history
        summariser = summariser_for(ask, target)
        if wanted is None:
            wanted = len(history) - (ask.keep_last or settings.keep_last)
        self.ask, self.before = ask, plans.checked_boundary(shown, wanted)
        self.anchor = history.ids[self.before - 1]
        # A background summary needs no fallback: the next cut writes the built-in one anyway.
        self.may_fall_back = settings.fallback and not (ask.no_fallback or ask.automatic)
        name = ask.summariser or settings.summariser
        started = RunState(
            Condensation(ask.name, name, automatic=ask.automatic, tokens_before=shown.tokens),
            Content((Progress(Stage.READING),)),
        )
        self.started = plans.measured(started, shown.viewer, self.before)
        self.job: Job | None = None
        if not summariser:
            return
        if not ask.automatic:
            summariser.check()
            # This raises, before a model is paid, if even the built-in summary would save nothing.
            plans.condensed(shown, self.before, None)
        words = min(
            max(_FEWEST_WORDS, _WORDS_BY_SOURCE * self.started.condensation.original_tokens),
            max(_FEWEST_WORDS, _WORDS_BY_BUDGET * shown.goal.budget),
            _WORDS_BY_LIMIT * output_limit(summariser),
        )
        brief = Brief(ask.prompt or settings.prompt, ask.focus, int(words))
        recipe = [summariser.identity, output_limit(summariser), brief.system, brief.focus]
        self.recipe = digest(jsonio.dumps(recipe))
        base = self._base(shown)
        first = history.span(0).stop
        steps = steps_between(history, base.before if base else first, self.before)
        self.job = Job(summariser, brief, allowance, history.entries[:first], base, steps, erased)

    def _base(self, shown: Shown) -> Layer | None:
        """The summary that leaves the least to read."""
        layers = [] if self.ask.fresh else [self._cached(shown)]
        if summary := shown.plan.summary:
            anchor = shown.history.ids[summary.before - 1]
            layers.append(Layer(jsonio.from_utf8(summary.text), summary.before, anchor))
        usable = (layer for layer in layers if layer and layer.before <= self.before)
        return max(usable, key=lambda layer: layer.before, default=None)

    @abstractmethod
    def _cached(self, shown: Shown) -> Layer | None:
        """An earlier summary of the start of this history."""

    @abstractmethod
    def keep(self, layer: Layer) -> None:
        """Remember a summary of the steps so far, for a later condensation to build on."""

    @abstractmethod
    def renew(self, run_state: RunState) -> Answer | None:
        """Show that the runner is alive. Raises `Aborted` if it is to stop."""

    @abstractmethod
    def apply(self, run_state: RunState, layer: Layer | None) -> RunState:
        """End with a model's summary, or with the built-in one. Changes nothing if it raises."""

    @abstractmethod
    def end(self, stopped: RunState) -> RunState:
        """End with no change. Gives an earlier ending instead, if there was one."""
