"""The agents that `ctxd run` knows, by the names of their commands."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ctxd.cli.agents import claude, codex, gemini, litellm, opencode, pi
from ctxd.cli.agents.launch import Launch
from ctxd.cli.agents.providers import ANTHROPIC, GEMINI, OPENAI


class Agent(NamedTuple):
    set_up: Callable[[Launch], object]
    takes_mcp: bool = False


AGENTS = {
    "aider": Agent(litellm.set_up_aider),
    "claude": Agent(claude.set_up, takes_mcp=True),
    "codex": Agent(codex.set_up, takes_mcp=True),
    "gemini": Agent(gemini.set_up, takes_mcp=True),
    "mini": Agent(litellm.set_up_mini),
    "opencode": Agent(opencode.set_up, takes_mcp=True),
    "pi": Agent(pi.set_up),
}
_ANY_OTHER = Agent(lambda launch: launch.route(ANTHROPIC, OPENAI, GEMINI))


def name_of(program: str) -> str:
    return Path(program).stem.lower()


def agent_for(program: str) -> Agent:
    return AGENTS.get(name_of(program), _ANY_OTHER)
