"""An agent's command line and environment, while they are being made."""

import json
import sys
import tomllib
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from dotenv import dotenv_values

from ctxd.errors import InvalidArgument

Json = dict[str, Any]
# The MCP server's name in every agent.
SERVER = "ctxd"


class Variables(NamedTuple):
    """Those that name one provider's base URL. The first that is set counts."""

    names: tuple[str, ...]
    default: str

    def upstream(self, environment: Mapping[str, str]) -> str:
        return next(filter(None, map(environment.get, self.names)), self.default)


@dataclass
class Launch:
    program: str
    arguments: list[str]
    environment: dict[str, str]
    # Gives the base URL for an upstream.
    base_url: Callable[[str], str]
    # Only the user can read it, and it goes when the run ends.
    folder: Path
    # The group of the run's base URLs. Empty if ctxd's tools cannot be served.
    mcp_group: str = ""
    at_end: ExitStack = field(default_factory=ExitStack)

    @property
    def mcp_server(self) -> Json:
        """As most agents spell one. Some give it none of their own environment."""
        own = {name: value for name, value in self.environment.items() if name.startswith("CTXD_")}
        arguments = ["-P", "-m", "ctxd", "mcp", "--group", self.mcp_group]
        arguments += ["--workspace", str(Path.cwd())]
        return {"command": sys.executable, "args": arguments, "env": own}

    def route(self, *each: Variables, seen: Mapping[str, str] | None = None) -> dict[str, str]:
        """Point variables at the proxy, and return them. `seen` is what the agent would see."""
        routed: dict[str, str] = {}
        for variables in each:
            url = self.base_url(variables.upstream(self.environment if seen is None else seen))
            routed |= dict.fromkeys(variables.names, url)
        self.environment |= routed
        return routed

    def home(self, variable: str, usual: str) -> Path:
        return Path(self.environment.get(variable) or Path.home() / usual).expanduser()

    def write(self, name: str, content: Json | str) -> str:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return str(path)

    def given(self, *names: str) -> list[str]:
        """The values of an option of the agent's."""
        return [value for _, value in self._places(names)]

    def take(self, *names: str) -> list[str]:
        """As `given`, and the option is removed."""
        found = self._places(names)
        for span, _ in reversed(found):
            del self.arguments[span]
        return [value for _, value in found]

    def add(self, *arguments: str, after: tuple[str, ...] = ()) -> None:
        """In front, or behind the last use of an option."""
        at = max((span.stop for span, _ in self._places(after)), default=0)
        self.arguments[at:at] = arguments

    def _places(self, names: tuple[str, ...]) -> list[tuple[slice, str]]:
        found = []
        for at, argument in enumerate(self.arguments):
            name, joined, value = argument.partition("=")
            if argument == "--":
                break
            if name in names and joined:
                found.append((slice(at, at + 1), value))
            elif name in names and self.arguments[at + 1 :]:
                found.append((slice(at, at + 2), self.arguments[at + 1]))
        return found


def text_in(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""


def parsed(text: str, source: object, parse: Callable[[str], Any] = json.loads) -> Json:
    """To go on without a file that cannot be read might send a key to the wrong provider."""
    try:
        value = parse(text) if text.strip() else {}
    except ValueError as error:
        problem = f"{source} may name the agent's provider, and cannot be read: {error}."
        raise InvalidArgument("MALFORMED_CONFIGURATION", problem) from None
    return value if isinstance(value, dict) else {}


def settings_in(path: Path) -> Json:
    return parsed(text_in(path), path, tomllib.loads if path.suffix == ".toml" else json.loads)


def variables_in(*paths: Path) -> dict[str, str]:
    """Of `.env` files. A later one wins."""
    files = (dotenv_values(path, encoding="utf-8-sig") for path in paths if path.is_file())
    return {name: value for file in files for name, value in file.items() if value}


def merged(*layers: Json) -> Json:
    result: Json = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result
