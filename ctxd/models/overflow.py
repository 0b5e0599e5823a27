"""Tells a context overflow from the provider errors that look like one.

The rules read words, not providers, so that a wording never seen before has a fair chance. They
run on a bounded part of the text, and every repeat in them is bounded.
"""

import re
from enum import StrEnum

from msgspec import Struct

from ctxd.models.wording import plain_words, read_figures


class ErrorKind(StrEnum):
    OVERFLOW = "overflow"
    # The input and the requested output do not fit together.
    OVERFLOW_WITH_OUTPUT = "overflow_with_output"
    RATE_LIMIT = "rate_limit"
    QUOTA = "quota"
    PAYLOAD_TOO_LARGE = "payload_too_large"
    IMAGE_LIMIT = "image_limit"
    MAX_TOKENS_INVALID = "max_tokens_invalid"
    OUTPUT_CUT = "output_cut"
    OTHER = "other"


class ProviderError(Struct, frozen=True):
    """The figures are tokens as the provider counts them, and are set for an overflow only."""

    kind: ErrorKind
    limit: int | None = None
    # The size that was compared with `limit`: the input, plus the output where that is named.
    requested: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    # Whether `limit` covers input and output together, rather than the input alone.
    limit_is_window: bool = False
    # Whether the provider stopped counting, so that the request may be far larger than it says.
    is_lower_bound: bool = False
    # Whether a signature, or encrypted reasoning, is not valid where it stands.
    refuses_reasoning: bool = False
    # Whether it objects to cache markers, as some gateways and subscriptions do.
    refuses_markers: bool = False

    @property
    def overflow(self) -> bool:
        """Whether fewer input tokens are the cure."""
        return self.kind in (ErrorKind.OVERFLOW, ErrorKind.OVERFLOW_WITH_OUTPUT)


def _near(first: str, second: str) -> str:
    """The two in one sentence, in either order."""
    return rf"(?:{first})[^.]{{0,90}}(?:{second})|(?:{second})[^.]{{0,90}}(?:{first})"


_TOO_BIG = (
    r"exceed|overflow|too (?:long(?! to)|large|big|many|much)"
    r"|(?:long|larg|great|bigg)er than|more than"
    r"|\bover (?:the|its|limit)|beyond|surpass|(?:not|n t|cannot) fit|no room|reached|\bfull\b"
    r"|(?:must|should) (?:be|have) (?:less|fewer|at most|shorter|no more|<)|\d (?:tokens )?>"
)
_WINDOW = (
    r"context (?:window|length|size|limit)|(?:max(?:imum)?|model s|available|the) context\b"
    r"(?! cach| dead)|\b(?:n|num) ctx"
    r"|max(?:imum)? (?:supported )?(?:model|seq(?:uence)?) len"
    r"|(?:input|prompt) (?:token )?limit"
    r"|max(?:imum)? (?:allowed )?(?:prompt|input) (?:length|tokens)"
)
_INPUT = r"\b(?:prompts?|inputs?|messages|conversation|history|context(?! deadline| cancel))\b"
_OUTPUT_LIMIT = (
    r"\bmax(?:imum)? (?:(?:new|output|completion|gen) )?tokens(?! allowed| of \d{1,9} exceeded)"
    r"|max gen len|num predict|(?:output|completion) tokens?\b|max(?:imum)? output"
)
_MEDIA = r"\b(?:images?|pdfs?|videos?|audio|media|documents?|attachments?)\b"
_BYTES = r"\bbytes?\b|\d ?[kmg]i?b\b|payload|request (?:body|entity|size)|body (?:size|limit)"

_PATTERNS = {
    "finished early": (
        r"(?:finish|stop|done) reason\W{0,4}(?:is |was )?(?:length|max tokens)"
        r"|reason\W{0,4}max output tokens|length finish reason"
        r"|(?:output|response|reply|completion) (?:was |is )?(?:truncated|cut off)"
        r"|(?:could not|unable to) (?:finish|parse)[^.]{0,80}limit (?:was )?reached"
    ),
    "window": _near(_WINDOW, _TOO_BIG)
    + rf"|(?:{_WINDOW})[^.]{{0,30}}\d{{3}}.{{0,60}}(?:however|\bbut\b|request|not enough)"
    + rf"|(?:however|\bbut\b)[^.]{{0,40}}(?:{_WINDOW})[^.]{{0,30}}\d{{3}}"
    # vLLM subtracts the prompt from the window, and then complains of what is left.
    + r"|max tokens must be at least 1, got -\d",
    "rate": (
        r"(?<!-)rate ?limit|concurren|throttl|too many requests|\b[tr]p[mdh]\b"
        r"|(?:retry|try again) (?:in|after)"
        r"|(?:tokens?|requests?) ?(?:per |/ ?)(?:sec|min|hour|day)|please wait|slow down"
        r"|resource (?:has been )?exhausted|限流|频率"
    ),
    "quota": (
        r"insufficient (?:quota|funds|balance)|credits?\b|\bbalance\b|payment required|余额"
        r"|(?:daily|weekly|monthly|usage|spend(?:ing)?|billing)(?: \w+){0,2} "
        r"(?:limit|cap)\b|limit for (?:today|this (?:week|month))"
    ),
    "memory": r"out of memory|(?:available|system|enough) memory",
    "any quota": r"\bquota\b",
    "bad output limit": _near(
        _OUTPUT_LIMIT,
        _TOO_BIG + r"|invalid|not valid|not less|range"
        r"|must|should|above|at most|unsupported|not supported",
    ),
    "input": r"(?<!param: )(?<!invalid )(?<!malformed )(?<!check your )(?<!mat your )"
    r"\b(?:prompts?|inputs?|messages?(?!:))\b"
    r"(?! valid| request| should be)|\btotal\b",
    "media": _near(_MEDIA, _TOO_BIG + "|maximum of|at most"),
    "bytes": _near(_BYTES, _TOO_BIG + "|limit") + r"|(?:request|content) too large|message size",
    "field": (
        r"string (?:too long|above max)|array (?:too long|above max)|batch size"
        r"|(?:budget|thinking|reasoning) tokens|\b(?:name|id|description|stop sequences?)"
        r" (?:is )?too long|expired"
    ),
    "tokens": _near(r"(?<!api )(?<!access )(?<!auth )\btokens?\b", _TOO_BIG)
    + r"|tokens? limit|max size: \d+ tokens",
    "long input": (
        rf"(?:{_INPUT}|\bmessage )[^.:]{{0,40}}"
        r"(?:too (?:long(?! to)|large|big)|exceed[^.]{0,30}length)"
        r"|prompt: expected max length"
        rf"|(?:{_INPUT}) (?:length|size)[^.]{{0,30}}(?:{_TOO_BIG}|should be)"
        r"|(?:reduce|shorten) (?:the |your )?(?:length of (?:the |your )?)?"
        r"(?:prompt|input|messages)"
        r"|requests too large|超长|过长|(?:上下文|输入|长度|token)[^。]{0,20}超[过出限]"
        r"|超[过出][^。]{0,20}(?:上下文|长度|token)"
    ),
}
_SIGNS = {name: re.compile(pattern) for name, pattern in _PATTERNS.items()}

# The first row wins that has one of its signs or statuses, and not the sign that rules it out.
_RULES: tuple[tuple[ErrorKind, set[str | int], str], ...] = (
    (ErrorKind.OUTPUT_CUT, {"finished early"}, ""),
    (ErrorKind.QUOTA, {402}, ""),
    (ErrorKind.OTHER, {"memory"}, "input"),
    (ErrorKind.MAX_TOKENS_INVALID, {"output alone"}, "throttled"),
    # Gateways pass an overflow on under any status, even 429.
    (ErrorKind.OVERFLOW, {"window"}, "rate"),
    (ErrorKind.RATE_LIMIT, {"rate"}, ""),
    (ErrorKind.QUOTA, {"quota"}, ""),
    (ErrorKind.RATE_LIMIT, {429}, ""),
    (ErrorKind.QUOTA, {"any quota"}, ""),
    (ErrorKind.OTHER, {"field", 401}, ""),
    (ErrorKind.OVERFLOW, {"tokens"}, ""),
    (ErrorKind.IMAGE_LIMIT, {"media"}, ""),
    (ErrorKind.PAYLOAD_TOO_LARGE, {"bytes"}, ""),
    (ErrorKind.OVERFLOW, {"long input"}, ""),
    (ErrorKind.PAYLOAD_TOO_LARGE, {413}, ""),
)

_STATUS = re.compile(r"(?:^|code|status|error|http|failed)\W{0,4}([45]\d\d)\b", re.IGNORECASE)
_NAMES_WINDOW = re.compile(
    r"context(?! length exceeded)|window|n ctx|(?:model|seq(?:uence)?) len|\btotal\b|completion"
)
_NAMES_MARKERS = re.compile(r"cache ?(?:control|(?:break)?point)|prompt caching")
_REFUSES_REASONING = re.compile(
    _near(
        r"signature\W{1,3}in\W{1,3}(?:redacted )?thinking|thought signature|encrypted content",
        r"invalid(?! request| argument)|not valid|corrupt|missing|not be (?:verified|decrypted)",
    )
    + r"|bound to a different conversation|thinking[^.]{0,90}cannot be modified"
)
_LOWER_BOUND = re.compile(r"at least \d\d|upper bound|contains more than")


def classify_error(text: str, status: int = 0) -> ProviderError:
    """`text` is a response body or an SDK's message. `status` is the HTTP status, if known."""
    if not status and (quoted := _STATUS.search(text[:200])):
        status = int(quoted[1])
    words = plain_words(text)
    if _REFUSES_REASONING.search(words):
        return ProviderError(ErrorKind.OTHER, refuses_reasoning=True)
    kind = _kind(words, status)
    if kind is ErrorKind.OVERFLOW:
        return _overflow(words)
    is_refusal = kind is ErrorKind.OTHER and status < 500
    return ProviderError(kind, refuses_markers=is_refusal and bool(_NAMES_MARKERS.search(words)))


def _kind(words: str, status: int) -> ErrorKind:
    signs = {status, *(name for name, pattern in _SIGNS.items() if pattern.search(words))}
    if "bad output limit" in signs and "input" not in signs and "got -" not in words:
        signs.add("output alone")
    if signs & {"rate", "quota", 429}:
        signs.add("throttled")
    matches = (kind for kind, needs, unless in _RULES if signs & needs and unless not in signs)
    return next(matches, ErrorKind.OTHER)


def _overflow(words: str) -> ProviderError:
    limit, sizes, output = read_figures(words)
    requested = input_tokens = max(sizes, default=None)
    if requested and output:
        is_total = len(sizes) > 1 and requested > output
        input_tokens = requested - output if is_total else requested
        requested = input_tokens + output
    if requested and limit and requested < limit:
        requested = None
    return ProviderError(
        ErrorKind.OVERFLOW_WITH_OUTPUT if output else ErrorKind.OVERFLOW,
        limit,
        requested,
        input_tokens,
        output,
        limit_is_window=bool(limit and (output or _NAMES_WINDOW.search(words))),
        is_lower_bound=bool(requested and _LOWER_BOUND.search(words)),
    )
