"""What a cut must achieve, and what it must respect."""

from collections.abc import Set

from msgspec import Struct

from ctxd.fitting.file_use import FileTools
from ctxd.fitting.plan import Summary
from ctxd.fitting.stubs.text import Links
from ctxd.models.acceptance import Caps
from ctxd.models.budget import Budget


class Policy(Struct, frozen=True):
    exempt_tools: frozenset[str] = frozenset()
    file_tools: FileTools = FileTools()
    shorten_user_text: bool = True


class Goal(Struct, frozen=True):
    # The budget, in the provider's tokens and in ctxd's own count.
    budget: int
    allowance: int
    links: Links
    policy: Policy = Policy()
    caps: Caps | None = None
    # Whether to leave headroom for what is uncertain. Recorded usage makes that needless.
    cautious: bool = True
    # Whether to cut far below the budget, so that many turns pass before the next cut.
    deep: bool = True
    # Whether to keep only what is worth its price in money, however much would fit.
    economical: bool = False
    # Entries that stay word for word.
    pinned: Set[int] = frozenset()
    # The ids of calls whose reads no longer match the file.
    outdated: Set[str] = frozenset()
    # A summary that is ready for use.
    summary: Summary | None = None
    # Where the budget comes from, for a refusal to say.
    limits: Budget | None = None
    # The steps before this entry's are hidden whatever the size. The newest step never is.
    hide_before: int = 0
