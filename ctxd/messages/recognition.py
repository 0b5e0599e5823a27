"""Tells a body's dialect from its unparsed fields."""

import re
from collections.abc import Mapping, Sequence

from ctxd.messages.dialects import DIALECTS, Dialect
from ctxd.messages.dialects.parts import malformed
from ctxd.messages.jsonio import utf8

_SPOKEN = [dialect for dialect in DIALECTS.values() if not dialect.is_typed]
HISTORY_KEYS = list(dict.fromkeys(dialect.history_key for dialect in _SPOKEN))
WRAPPER_KEYS = [key for dialect in _SPOKEN for key in dialect.wrapper_keys]
_SIGNED = [dialect for dialect in _SPOKEN if dialect.entry_sign]
# Quotes inside JSON strings are escaped, so the signs match structure only.
_ENTRY_SIGN = re.compile(b'"(?:%b)' % b"|".join(b"(%b)" % d.entry_sign for d in _SIGNED))


def recognise(fields: Mapping[str, bytes], model: str, kept: Sequence[bytes]) -> Dialect:
    """The frame decides, then the entries, then the model. `kept` entries open the history."""
    key = next((key for key in HISTORY_KEYS if key in fields), None)
    if not key:
        *others, last = (f'"{key}"' for key in HISTORY_KEYS)
        raise malformed(f"The request has no history: it needs {', '.join(others)} or {last}.")
    candidates = [dialect for dialect in _SPOKEN if dialect.history_key == key]
    if len(candidates) == 1:
        return candidates[0]
    history = [*kept, fields[key]]
    for dialect in candidates:
        if dialect.owns_frame(fields, history[0]):
            return dialect
    for sign in filter(None, map(_ENTRY_SIGN.search, history)):
        return _SIGNED[(sign.lastindex or 1) - 1]
    name = fields.get("model") or utf8(model)
    return next(dialect for dialect in candidates if dialect.is_usual_for(name, history))
