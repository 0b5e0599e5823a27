"""Leaves out the keys that a request's body may carry, for remote tools or for a gateway."""

import re
from typing import Any

from ctxd.messages import jsonio
from ctxd.messages.request import Fields

# Anthropic's and OpenAI's MCP servers and shells, Gemini's retrieval, and LiteLLM's own fields.
_NAME = (
    r"authorization(?:_token)?|(?:extra_|custom_?)?headers|domain_secrets"
    r"|api_?key|api_?auth|auth_?config|aws_secret_access_key|aws_session_token|vertex_credentials"
)
_IS_KEY = re.compile(_NAME, re.IGNORECASE).fullmatch
_MAY_HOLD_KEY = re.compile(rf'"(?i:{_NAME})"'.encode()).search
# In a schema, such a name is that of an argument.
_IS_SCHEMA = re.compile(r"parameters|input_examples|.*schema", re.IGNORECASE).fullmatch


def without_credentials(fields: Fields) -> Fields:
    return tuple(
        (name, jsonio.dumps(_cleaned(jsonio.loads(raw))) if _MAY_HOLD_KEY(raw) else raw)
        for name, raw in fields
        if not _IS_KEY(name)
    )


def _cleaned(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_cleaned, value))
    if not isinstance(value, dict):
        return value
    kept = ((name, item) for name, item in value.items() if not _IS_KEY(name))
    return {name: item if _IS_SCHEMA(name) else _cleaned(item) for name, item in kept}
