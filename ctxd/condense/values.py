"""What is asked of a condensation, and what can be seen of one. Stored as MessagePack."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from ctxd.errors import CtxdError


class Ask(Struct, frozen=True):
    """Zero and empty mean the default."""

    name: str
    summariser: str = ""
    focus: str = ""
    prompt: str = ""
    keep_last: int = 0
    # The first message to keep, by its id or its index in the host's request.
    before_message: str | int | None = None
    no_fallback: bool = False
    fresh: bool = False
    host_window: int = 0
    dry_run: bool = False
    automatic: bool = False


class Phase(StrEnum):
    RUNNING = "running"
    APPLIED = "applied"
    READY = "ready"
    PREVIEWED = "previewed"
    CANCELLED = "cancelled"
    FAILED = "failed"


class Stage(StrEnum):
    READING = "reading"
    WRITING = "writing"
    RETRYING = "retrying"
    FALLING_BACK = "falling_back"
    APPLYING = "applying"


class Progress(Struct, frozen=True, array_like=True):
    stage: Stage
    part: int = 0
    parts: int = 0


class SummariserUsage(Struct, frozen=True, array_like=True):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Prompt(Struct, frozen=True):
    system: str
    user: str
    max_output_tokens: int
    # Counts a condensation's requests.
    number: int = 0


class Piece(Struct, frozen=True):
    """Part of a model's reply. The last one, or near it, says why the reply ended."""

    text: str = ""
    finish: str = ""
    input_tokens: int = 0
    output_tokens: int = 0


class Answer(Struct, frozen=True):
    """The whole reply of a host's model to the prompt with this number."""

    number: int
    piece: Piece


class Layer(Struct, frozen=True):
    """A model's summary of the entries before `before`, of which the last is the node `anchor`."""

    text: str
    before: int
    anchor: bytes


class Condensation(Struct, frozen=True, omit_defaults=True):
    """Also the detail of its two revisions, so it holds no text of the conversation."""

    name: str
    summariser: str
    state: Phase = Phase.RUNNING
    automatic: bool = False
    tokens_before: int = 0
    tokens_after: int = 0
    messages: int = 0
    original_tokens: int = 0
    summary_tokens: int = 0
    reference: str = ""
    seconds: float = 0
    usage: SummariserUsage = SummariserUsage()
    fell_back: bool = False
    cached: bool = False
    # The error that made it fail or fall back.
    code: str = ""
    reason: str = ""
    message: str = ""

    @property
    def kind(self) -> str:
        """What the statistics count it as."""
        return "fallback" if self.fell_back else "condensation"


class Content(Struct, frozen=True):
    progress: tuple[Progress, ...] = ()
    # The summariser's text so far; and, at the end, the whole message that it is part of.
    text: str = ""
    summary: str = ""
    # The prompt that a host's model has yet to answer.
    prompt: Prompt | None = None


class RunState(Struct, frozen=True):
    condensation: Condensation
    content: Content = Content()

    @property
    def ended(self) -> bool:
        return self.condensation.state is not Phase.RUNNING

    def noting(self, **fields: object) -> "RunState":
        return RunState(replace(self.condensation, **fields), self.content)

    def showing(self, **fields: object) -> "RunState":
        return RunState(self.condensation, replace(self.content, **fields))

    def at(self, progress: Progress) -> "RunState":
        return self.showing(progress=(*self.content.progress, progress))

    def after(self, error: CtxdError) -> "RunState":
        """With the error noted, and without the part of a summary that came before it."""
        noted = self.noting(code=error.code, reason=error.reason, message=error.message)
        return noted.showing(text="", prompt=None)

    def stopped(self, error: CtxdError, state: Phase = Phase.FAILED) -> "RunState":
        return self.after(error).noting(state=state)
