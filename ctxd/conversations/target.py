"""What a request is fitted to: the model, its counter and its budget, from options and settings."""

from functools import cached_property

from msgspec import Struct
from msgspec.structs import asdict, replace

from ctxd.caching.forecast import Outlook
from ctxd.caching.markers import Markable
from ctxd.caching.stateless import lone_outlook
from ctxd.fitting.file_use import FileTools
from ctxd.fitting.goal import Goal, Policy
from ctxd.fitting.history import History
from ctxd.fitting.outcome import Outcome
from ctxd.fitting.stubs.text import READ_TOOL, Links
from ctxd.fitting.viewer import Viewer
from ctxd.limits import MAX_ID_LENGTH
from ctxd.messages.frame import Frame
from ctxd.messages.jsonio import well_formed
from ctxd.messages.origin.conventions import Conventions, joined
from ctxd.models.acceptance import UNLIMITED, acceptance_of, caps_within
from ctxd.models.budget import Budget
from ctxd.models.caches import cache_rules
from ctxd.models.names import at_ollama
from ctxd.settings.configuration import Configuration
from ctxd.settings.size import SizeMode
from ctxd.tokens.counter import Counter
from ctxd.tokens.tokenizer import tokenizer_for


class Options(Struct, frozen=True):
    """What a caller may set. Zero, empty and None mean the default."""

    model: str = ""
    # Tells apart servers that offer one model with different limits or counts.
    endpoint: str = ""
    window: int = 0
    max_output: int = 0
    budget: int = 0
    # The opposite of `shorten_user_text`, under which name older versions stored their default.
    refuses_long_text: bool | None = None
    exempt_tools: tuple[str, ...] = ()
    read_tools: tuple[str, ...] = ()
    write_tools: tuple[str, ...] = ()
    edit_tools: tuple[str, ...] = ()
    conventions: Conventions = Conventions()
    economy: bool | None = None
    cache: bool | None = None

    def overridden_by(self, other: "Options") -> "Options":
        default = asdict(Options())
        return replace(self, **{k: v for k, v in asdict(other).items() if v != default[k]})


def model_name(named: str, frame: Frame) -> str:
    name = well_formed((named or frame.model)[:MAX_ID_LENGTH])
    return at_ollama(name) if frame.settings.is_for_ollama else name


def conventions_for(configuration: Configuration, options: Options) -> Conventions:
    return joined(configuration.settings.fitting.conventions, options.conventions)


def counter_for(configuration: Configuration, model: str, frame: Frame) -> Counter:
    return Counter(model, tokenizer_for(model, configuration.tokenizer_source(model)), frame)


class Target:
    def __init__(self, configuration: Configuration, frame: Frame, options: Options) -> None:
        self.configuration, self.frame, self.options = configuration, frame, options
        self.model = model_name(options.model, frame)
        self.accepted = acceptance_of(self.model, frame.dialect)
        self.counter = counter_for(configuration, self.model, frame)
        served = frame.window and configuration.served_window(self.model, frame.window)
        self.budget = self.budget_under(options.window or served)
        settings = configuration.settings.fitting
        self.conventions = conventions_for(configuration, options)
        self.policy = Policy(
            frozenset(settings.exempt_tools + options.exempt_tools),
            FileTools(
                settings.read_tools + options.read_tools,
                settings.write_tools + options.write_tools,
                settings.edit_tools + options.edit_tools,
            ),
            shorten_user_text=not options.refuses_long_text,
        )
        is_default = configuration.profile(self.model).size.mode is SizeMode.ECONOMY
        wants_economy = is_default if options.economy is None else options.economy
        self.economical = wants_economy and self.budget.enforced
        # MCP hosts put the server's name in front of a tool's.
        self._read_tool = next((t.name for t in frame.tools if t.name.endswith(READ_TOOL)), "")

    @cached_property
    def markable(self) -> Markable:
        prices = self.configuration.prices(self.model)
        return Markable(self.frame, cache_rules(self.model, self.frame, prices))

    @property
    def places_markers(self) -> bool:
        usual = self.configuration.settings.fitting.cache or self.economical
        return usual if self.options.cache is None else self.options.cache

    def lone_outlook(self, outcome: Outcome, history: History) -> Outlook:
        """For a request with no conversation."""
        return lone_outlook(self.markable, history, outcome, self.places_markers)

    def budget_under(self, window: int | None) -> Budget:
        if self.options.budget:
            usual = self.configuration.budget(self.model, None, None)
            tokens = self.options.budget
            return replace(usual, tokens=tokens, enforced=True, is_guess=False, set_by="budget")
        asked, own = self.options.max_output or None, self.frame.max_output
        return self.configuration.budget(self.model, window, asked, own)

    def goal(self, budget: Budget, *, stored: bool) -> Goal:
        """Without a store there is no next turn to keep the cache warm for, so a cut is shallow."""
        tokens = budget.tokens if budget.enforced else UNLIMITED
        caps = caps_within(self.accepted, budget.window) if budget.enforced else None
        links, economical = Links(stored, self._read_tool), stored and self.economical
        return Goal(
            tokens,
            tokens,
            links,
            self.policy,
            caps,
            deep=stored,
            economical=economical,
            limits=budget,
        )

    def viewer(self, history: History, earlier: Viewer | None = None) -> Viewer:
        """It takes over all that the earlier viewer has counted, if those counts still hold."""
        if (
            earlier
            and earlier.counter.key == self.counter.key
            and earlier.frame.continues == self.frame.continues
        ):
            return earlier.following(history, self.frame, self.counter)
        return Viewer(history, self.frame, self.accepted, self.counter)
