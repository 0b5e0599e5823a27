"""The `ctxd` command. Each module in `commands` is one subcommand, loaded only when it is used."""

import atexit
import gc
import importlib
import os
import sys

import click

from ctxd import __version__
from ctxd.errors import CtxdError

# By who needs them, as the help lists them.
_GROUPS = {
    "Use ctxd with an agent or an SDK": ("run", "proxy", "replay"),
    "See what the model sees": ("ui", "inspect", "stats", "context", "conversations"),
    "Work on one request or text": ("count", "fit", "condense", "offload", "truncate-text"),
    "Look up models and errors": ("limits", "models", "classify-error"),
    "Build an editor or a host": ("files", "edits", "rules", "mcp", "ensure"),
    "Look after your data": ("settings", "redact", "gc", "export", "import", "backup", "restore"),
    "Run the daemon": ("status", "stop", "doctor", "serve", "access-tokens", "tenants"),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _GROUPS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in self.list_commands(ctx) else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """click suggests only commands that are loaded."""
        name, names = args[0], self.list_commands(ctx)
        if name in names or name.startswith("-") or ctx.resilient_parsing:
            return super().resolve_command(ctx, args)
        from difflib import get_close_matches

        close = get_close_matches(name, names, n=1, cutoff=0.7)
        hint = f"Did you mean {close[0]!r}?" if close else "`ctxd --help` lists them."
        raise click.UsageError(f"No such command {name!r}. {hint}", ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for title, names in _GROUPS.items():
            # Each one's whole first sentence, which click would cut at the end of the line.
            rows = [(name.ljust(width), _load(name).get_short_help_str(200)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)


def _load(name: str) -> click.Command:
    module = "import_" if name == "import" else name.replace("-", "_")
    command: click.Command = importlib.import_module(f"ctxd.cli.commands.{module}").command
    return command


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="`ctxd COMMAND --help` says more. A command exits with 1 on an error, and with 2 if it"
    " was called wrongly.",
)
@click.version_option(__version__, prog_name="ctxd")
def cli() -> None:
    """ctxd keeps an LLM's conversation within the model's context window, and stores what it cuts.

    The work is done by a daemon, which commands start when they need it.
    """


def main() -> None:
    # gRPC's own notices would break the rule of one line for an error.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # The collections of an exiting interpreter take a sixth of a short command's time.
    atexit.register(gc.freeze)
    try:
        sys.exit(cli(prog_name="ctxd", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        click.echo(f"ctxd: {error.format_message()}", err=True)
        sys.exit(error.exit_code)
    except CtxdError as error:
        sys.exit(f"ctxd: {error.message}")
    except OSError as error:
        sys.exit(f"ctxd: {error}")
    except click.Abort as error:
        interrupted = isinstance(error.__context__, KeyboardInterrupt)
        sys.exit(130 if interrupted else "ctxd: It was not confirmed, so nothing was done.")
