"""Cuts a request that fits, when that makes the conversation cheaper.

A cut costs a rewrite of the prompt cache now, and the chance that the model must read something
again. It saves what the text that leaves would cost on each later turn. Costs are in plain input
tokens, so that they can be compared where the price in money is unknown.
"""

from collections.abc import Callable
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from ctxd.fitting.choice.worth import RECENT_STEPS
from ctxd.fitting.goal import Goal
from ctxd.fitting.plan import Plan
from ctxd.fitting.planner import replan
from ctxd.fitting.view import View
from ctxd.fitting.viewer import Viewer
from ctxd.models.prices import Prices, Rates

# Should the conversation end just after a cut, it has cost at most this much more than it would
# have with no cuts.
_MOST_REGRET = 0.04
# That also holds at the terms that punish a cut most, since a gateway may not bill as listed.
_HARSHEST = (Rates(0, 1, 0.1, (1.25,)),)
# A cut is worth its losses only if it takes so many tokens, and such a share of the request. The
# share is lower if the cache is cold anyway.
_LEAST_TOKENS, _LEAST_SHARE, _LEAST_SHARE_IF_FREE = 8000, 0.45, 0.2
# A cut is taken to cause so many extra turns, which each read so many tokens again.
_REREADS, _REREAD_TOKENS = 0.5, 2000


class Account(Struct, frozen=True, array_like=True):
    """What economy carries from one turn to the next."""

    # How much more may be spent within the bound on regret: at the model's terms, and the harshest.
    credit: tuple[float, float] = (0, 0)
    # What the last cut that was planned would keep, besides the recent steps.
    keeps: int = 0


class Economy:
    """For one turn."""

    def __init__(
        self,
        viewer: Viewer,
        plan: Plan,
        account: Account,
        prices: Prices,
        lifetime: int,
        cached: Callable[[View], int],
    ) -> None:
        """`cached` tells how many tokens of a view the provider's cache would serve at this time.

        `lifetime` is the one for which the request is written to the cache, in seconds.
        """
        self._viewer, self._account = viewer, account
        self._plan, self._standing = plan, viewer.view(plan)
        self._lifetime, self._cached = lifetime, cache(cached)
        self._terms = prices, replace(prices, tiers=_HARSHEST, lifetimes=prices.lifetimes[:1])

    def may_pay(self) -> bool:
        """A guess that takes no planning, so that a turn with no cut stays quick."""
        kept = max(self._opening(), self._account.keeps) + self._recent()
        return self._pays(kept, min(self._opening(), self._cached(self._standing)))

    def cut(self, goal: Goal) -> Plan:
        """The plan after a cut, or the same plan if the cut would not pay."""
        shorter = replan(self._viewer, self._plan, goal, by_choice=True)
        view = self._viewer.view(shorter)
        self._account = replace(self._account, keeps=max(0, view.tokens - self._recent()))
        return shorter if self._pays(view.tokens, self._cached(view)) else self._plan

    def account(self, sent: View) -> Account:
        """After this turn."""
        return replace(self._account, credit=self._credit(sent.tokens, self._cached(sent)))

    def _pays(self, kept: int, kept_cached: int) -> bool:
        history, prices, tokens = self._viewer.history, self._terms[0], self._standing.tokens
        if tokens - kept < _LEAST_TOKENS or min(self._credit(kept, kept_cached)) < 0:
            return False
        uncut = self._cost(prices, tokens, self._cached(self._standing))
        rewrite = self._cost(prices, kept, kept_cached) - uncut
        if tokens - kept < (_LEAST_SHARE if rewrite > 0 else _LEAST_SHARE_IF_FREE) * tokens:
            return False
        risk = _REREADS * self._cost(prices, kept + _REREAD_TOKENS, kept)
        saving = self._cost(prices, tokens, tokens) - self._cost(prices, kept, kept)
        # If a history grows steadily, counting on so many turns gives the cheapest spacing of cuts.
        turns = (history.newest_step - history.step_of(max(0, self._plan.length - 1))) / 2
        return turns * saving > rewrite + risk

    def _credit(self, tokens: int, cached: int) -> tuple[float, float]:
        whole, shared = self._viewer.whole_tokens(), self._cached(self._standing)
        # What earlier cuts took out would have been cached, if what follows it is.
        shared += (whole - self._standing.tokens) * (shared > self._opening())
        own, harshest = (
            credit
            + (1 + _MOST_REGRET) * self._cost(prices, whole, shared)
            - self._cost(prices, tokens, cached)
            for credit, prices in zip(self._account.credit, self._terms, strict=True)
        )
        return own, harshest

    def _cost(self, prices: Prices, tokens: int, cached: int) -> float:
        if tokens < prices.min_prefix:
            return prices.weight(plain=tokens)
        read = min(cached, tokens) if cached >= prices.min_prefix else 0
        return prices.weight(read=read, written=tokens - read, lifetime=self._lifetime)

    def _opening(self) -> int:
        """The tokens that no cut changes."""
        return self._viewer.counter.frame_cost.tokens + self._viewer.plain_tokens(range(1))

    def _recent(self) -> int:
        steps = self._viewer.history.newest_step + 1
        return self._viewer.plain_tokens(range(max(1, steps - RECENT_STEPS), steps))
