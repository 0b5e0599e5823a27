"""The providers' HTTP APIs: which paths carry a history, and how each API words an error."""

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

from ctxd.errors import CannotFit, CtxdError
from ctxd.messages import jsonio
from ctxd.messages.model import Json

_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "OUT_OF_RANGE": 400,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
    "REQUEST_TOO_LARGE": 413,
    "TOO_DEEP": 400,
    "TOO_MANY_MESSAGES": 413,
    "TOO_MANY_VALUES": 413,
    # Codex falls back to plain HTTP on this status alone.
    "NO_UPGRADE": 426,
    "UPSTREAM_UNREACHABLE": 502,
}
_ANTHROPIC_TYPES = {
    400: "invalid_request_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
_OVERFLOW = "context_length_exceeded"


def _anthropic_error(error: CtxdError, status: int, text: str) -> Json:
    return {
        "type": "error",
        "error": {"type": _ANTHROPIC_TYPES.get(status, "api_error"), "message": text},
    }


def _openai_error(error: CtxdError, status: int, text: str) -> Json:
    kind = "invalid_request_error" if status < 500 else "server_error"
    code = _OVERFLOW if isinstance(error, CannotFit) else error.reason.lower()
    return {"error": {"message": text, "type": kind, "param": None, "code": code}}


def _gemini_error(error: CtxdError, status: int, text: str) -> Json:
    code = "INVALID_ARGUMENT" if status == 400 else error.code
    return {"error": {"code": status, "message": text, "status": code}}


class Api(NamedTuple):
    dialect: str
    # The ends of the paths that ask the model for a reply, and of others that carry a history.
    generates: str
    mentions: str
    error_body: Callable[[CtxdError, int, str], Json]
    # Its own words for an overflow, which agents look for.
    overflow: str

    def error(self, error: CtxdError) -> tuple[int, bytes]:
        """The status and the body."""
        status = _STATUSES.get(error.reason) or _STATUSES.get(error.code, 500)
        text = f"ctxd: {error.message}"
        if isinstance(error, CannotFit) and {"needed", "budget"} <= error.details.keys():
            text = f"{self.overflow.format_map(error.details)} {text}"
        return status, jsonio.dumps(self.error_body(error, status, text))


OPENAI_CHAT = Api(
    "openai-chat",
    r"/chat/completions",
    "",
    _openai_error,
    "This model's maximum context length is {budget} tokens. However, your messages resulted in"
    " {needed} tokens. Please reduce the length of the messages.",
)
_APIS = (
    OPENAI_CHAT,
    Api(
        "anthropic",
        # OpenAI's assistants have messages too. The second path is Vertex AI's.
        r"^(?!.*/threads/).*/messages"
        r"|/anthropic/models/(?P<model>(?!count-tokens)[^/]+):(?:streamR|r)awPredict",
        r"/messages/count_tokens|/models/count-tokens:rawPredict",
        _anthropic_error,
        "prompt is too long: {needed} tokens > {budget} maximum.",
    ),
    Api(
        "openai-responses",
        r"/responses",
        r"/responses/(?:compact|input_tokens)",
        _openai_error,
        "Your input exceeds the context window of this model. Please adjust your input and try"
        " again.",
    ),
    Api(
        "gemini",
        # Tuned models and Vertex AI's endpoints stand under other names.
        r"(?:/models/(?P<model>[^/]+))?:(?:streamG|g)enerateContent",
        r":countTokens",
        _gemini_error,
        "The input token count ({needed}) exceeds the maximum number of tokens allowed ({budget}).",
    ),
    Api(
        "openai-chat",
        r"/api/chat",
        "",
        lambda error, status, text: {"error": text},
        "the input length exceeds the context length: {needed} tokens > {budget}.",
    ),
)


class Call(NamedTuple):
    """What a request asks for, by its method and path."""

    api: Api = OPENAI_CHAT
    has_history: bool = False
    generates: bool = False
    # Where the path names it.
    model: str = ""


def call_at(method: str, path: str) -> Call:
    path = unquote(path).rstrip("/")
    for api in _APIS if method == "POST" else ():
        if found := re.search(f"(?:{api.generates})$", path):
            return Call(api, True, True, found.groupdict().get("model") or "")
        if api.mentions and re.search(f"(?:{api.mentions})$", path):
            return Call(api, True)
    return Call()
