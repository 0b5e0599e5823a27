"""The daemon's log: one JSON object a line, or plain lines on a terminal.

An exception's own text may quote a message or a key, so only its type and place are written.
"""

import asyncio
import json
import logging
import sys
import threading
import traceback
from datetime import UTC, datetime
from typing import Any

from cachetools import TTLCache

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 5


class JsonOrPlain(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            fields["exception"] = type(error).__name__
            fields["stack"] = [f"{each.filename}:{each.lineno} {each.name}" for each in frames]
        if self._as_json:
            head = {"time": time, "level": level, "logger": record.name, "message": message}
            return json.dumps(head | fields)
        return " ".join([time, level, message, *(f"{k}={v}" for k, v in fields.items() if v)])


class _Repeats(logging.Filter):
    """Drops a warning that was just written, so that an outage does not fill the disk."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._recent: TTLCache[object, bool] = TTLCache(1000, _REPEAT_SECONDS)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        key = record.getMessage(), getattr(record, "fields", {}).get("tenant")
        with self._lock:
            if key in self._recent:
                return False
            self._recent[key] = True
        return True


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonOrPlain(as_json=not sys.stderr.isatty()))
    if level != "debug":
        handler.addFilter(_Repeats())
    # Libraries stay at warnings: below that, providers' SDKs log whole requests.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("ctxd").setLevel(level.upper())
    logging.captureWarnings(True)
    # A log that cannot be written, as on a full disk, is no reason to print a record's arguments.
    logging.raiseExceptions = False
    threading.excepthook = lambda failure: log.error("A thread failed", exc_info=failure.exc_value)


def log_loop_error(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """The loop's own handler would print the task and its arguments."""
    log.error("A background task failed", exc_info=context.get("exception"))
