import os
import secrets
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from ctxd.cli.agents import process
from ctxd.cli.agents.launch import Launch
from ctxd.cli.agents.table import agent_for, name_of
from ctxd.cli.fit_options import fit_options, given
from ctxd.cli.money import dollars
from ctxd.client.api import Client
from ctxd.errors import CtxdError
from ctxd.home import Home
from ctxd.v1.proxy_pb2 import BaseUrl
from ctxd.v1.report_pb2 import Cost

_NOT_FOUND = 127
_CHECK_SECONDS = 1


@click.command("run", context_settings={"allow_interspersed_args": False})
@fit_options
@click.argument("words", nargs=-1, required=True, metavar="-- AGENT [ARGUMENTS]...")
def command(words: tuple[str, ...], **options: Any) -> None:
    """Run a coding agent, with each of its requests fitted.

    AGENT is claude, codex, opencode, gemini, pi, aider or mini. The first four also get tools to
    read back what was cut. Any other command gets ctxd's base URLs in the usual variables, such as
    OPENAI_BASE_URL. It exits as the agent does.

    \b
    Examples:
      ctxd run -- claude
      ctxd run --economy -- codex exec "Fix the build."
    """
    if not (program := shutil.which(words[0])):
        click.echo(f'ctxd: There is no command "{words[0]}".', err=True)
        process.exit_with(_NOT_FOUND)
    agent, group = agent_for(program), f"{name_of(program)[:40]} {secrets.token_hex(8)}"
    with Client() as ctx, ExitStack() as at_end:
        # Inside another run, the variables name that one's base URLs.
        behind = {each.url: each.upstream for each in ctx.base_urls().base_urls}

        def base_url(upstream: str) -> str:
            upstream = behind.get(upstream, upstream)
            return ctx.base_url(upstream, workspace=Path.cwd(), group=group, **given(options))

        at_end.callback(_revoke, ctx, group)
        folder = Path(at_end.enter_context(TemporaryDirectory(prefix="ctxd-run-")))
        mcp_group = group if agent.takes_mcp and _can_serve_tools() else ""
        launch = Launch(
            str(Path(program).absolute()),
            [*words[1:]],
            _environment(),
            base_url,
            folder,
            mcp_group,
            at_end,
        )
        agent.set_up(launch)
        with _kept_running(ctx):
            status = process.run([launch.program, *launch.arguments], launch.environment)
        with suppress(CtxdError, OSError):
            click.echo(f"ctxd: {_savings(ctx.base_urls(group).base_urls)}", err=True)
    process.exit_with(status)


def _can_serve_tools() -> bool:
    if not (found := find_spec("mcp")):
        advice = "To let the agent read back what is cut, install the extra: ctxd-daemon[mcp]."
        click.echo(f"ctxd: {advice}", err=True)
    return bool(found)


def _environment() -> dict[str, str]:
    """A web proxy could not reach this machine's loopback. The daemon uses it instead."""
    environment = os.environ | {"CTXD_HOME": str(Home().path)}
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        direct = environment.get("no_proxy") or environment.get("NO_PROXY", "")
        direct = direct if direct == "*" else f"{direct},127.0.0.1".lstrip(",")
        environment |= {"no_proxy": direct, "NO_PROXY": direct}
    return environment


@contextmanager
def _kept_running(ctx: Client) -> Iterator[None]:
    """Any call starts a daemon that has stopped, and the agent itself makes none."""
    ended = threading.Event()

    def check() -> None:
        while not ended.wait(_CHECK_SECONDS):
            with suppress(CtxdError):
                ctx.status()

    threading.Thread(target=check, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _revoke(ctx: Client, group: str) -> None:
    with suppress(CtxdError):
        for each in ctx.base_urls(group).base_urls:
            ctx.revoke_base_url(each.id)


def _savings(base_urls: Sequence[BaseUrl]) -> str:
    if not (requests := sum(each.requests for each in base_urls)):
        return f"No model call was fitted. If any came, {Home().log} says why."
    before = sum(each.tokens_before for each in base_urls)
    saved = max(0, before - sum(each.tokens_after for each in base_urls))
    calls = f"{requests:,} model call{'s' * (requests > 1)}"
    line = f"{calls}; saved {saved:,} of {before:,} input tokens ({saved / before:.0%})"
    everything = sum(each.spending.cost.everything for each in base_urls)
    cost = Cost(everything=everything, input=sum(each.spending.cost.input for each in base_urls))
    if not everything:
        return f"{line}."
    unpriced = sum(each.spending.unpriced_turns for each in base_urls)
    left_out = f", not counting {unpriced:,} of unknown price" * bool(unpriced)
    paid, whole = dollars(cost, "input"), dollars(cost, "everything")
    return f"{line}; input cost {paid} against {whole} with no cuts{left_out}."
