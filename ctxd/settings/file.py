"""Reads settings.toml. Its errors name no path and no tenant, since any caller may see them."""

import json
import re
import tomllib
from pathlib import Path

from ctxd.errors import FailedPrecondition
from ctxd.logs.text import pasting_mistake
from ctxd.settings.tables import Table

_PLACE = re.compile(r"\(at line (\d+), column (\d+)\)$")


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
        problem = ": ".join(filter(None, (without_keys, _advice(text, str(error)))))
        raise broken(f"It is not valid TOML: {problem}.") from None


def _advice(text: str, error: str) -> str:
    if error.startswith(("Invalid hex value", "Unescaped '\\'")):
        return "put a text with backslashes, such as a Windows path, in single quotes"
    if not (place := _PLACE.search(error)):
        return ""
    return pasting_mistake(text.split("\n")[int(place[1]) - 1], int(place[2]) - 1)


def broken(problem: str, **details: str) -> FailedPrecondition:
    message = f"settings.toml has a mistake. {problem} Correct the file; no restart is needed."
    return FailedPrecondition("SETTINGS_BROKEN", message, **details)
