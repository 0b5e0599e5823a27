"""Reads settings.toml. Its errors name no path and no tenant, since any caller may see them."""

import json
import re
import tomllib
from pathlib import Path

from ctxd.errors import FailedPrecondition
from ctxd.settings.tables import Table


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb", buffering=0) as file:
            return file.readall()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise broken(f"It cannot be read: {error.strerror}.") from None


def decoded(content: bytes) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise broken(f"Line {line} is not UTF-8.") from None


def parsed(text: str) -> Table:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        without_keys = re.sub(r"\('.*?',?\)", "a table", str(error))
        raise broken(f"It is not valid TOML: {without_keys}.") from None


def broken(problem: str, **details: str) -> FailedPrecondition:
    message = f"settings.toml has a mistake. {problem} Correct the file; no restart is needed."
    return FailedPrecondition("SETTINGS_BROKEN", message, **details)
