from collections.abc import Iterable
from pathlib import Path

import click

from ctxd.cli.numbers import TOKENS
from ctxd.cli.output import json_option, print_json
from ctxd.cli.workspace import workspace_option
from ctxd.client.api import Client
from ctxd.contract import enum_words
from ctxd.v1 import rules_pb2 as pb

_WHEN = {
    pb.RULE_ACTIVATION_FILES: "  (for {})",
    pb.RULE_ACTIVATION_DESCRIBED: "  (if the model chooses)",
    pb.RULE_ACTIVATION_MANUAL: "  (only by name)",
}


@click.group("rules")
def command() -> None:
    """List, switch and print rule files such as AGENTS.md.

    A rule is a file of instructions for the model. A workflow is one that applies only when it is
    asked for by name.
    """


@command.command("list")
@workspace_option
@json_option
def list_(workspace: Path, as_json: bool) -> None:
    """List the rules and workflows, and whether each is on."""
    with Client() as ctx:
        listing = ctx.list_rules(workspace)
    if as_json:
        print_json(listing)
        return
    _print(listing.rules)
    _warn(listing.problems)


@command.command()
@click.argument("path")
@workspace_option
def enable(path: str, workspace: Path) -> None:
    """Switch a rule or a workflow on."""
    with Client() as ctx:
        _print([ctx.toggle_rule(path, True, workspace=workspace)])


@command.command()
@click.argument("path")
@workspace_option
def disable(path: str, workspace: Path) -> None:
    """Switch a rule or a workflow off."""
    with Client() as ctx:
        _print([ctx.toggle_rule(path, False, workspace=workspace)])


@command.command()
@click.argument("paths", nargs=-1)
@click.option("--workflow", help="Print this workflow, or this one rule, instead.")
@click.option("--max-tokens", type=TOKENS, help="The most tokens to print.")
@click.option("--model", "-m", help="The model whose tokens are counted.")
@workspace_option
@json_option
def render(
    paths: tuple[str, ...],
    workflow: str | None,
    max_tokens: int | None,
    model: str | None,
    workspace: Path,
    as_json: bool,
) -> None:
    """Print the rules as the model would get them.

    These are the enabled rules that always apply, and those for the files at PATHS.
    """
    with Client() as ctx:
        done = ctx.render_rules(
            workspace, model=model, max_tokens=max_tokens, workflow=workflow, paths=paths
        )
    if as_json:
        print_json(done)
        return
    click.echo(done.text, nl=bool(done.text))
    unfit = "It does not fit. Raise --max-tokens."
    _warn([*done.problems, *(pb.RuleProblem(path=r.path, message=unfit) for r in done.omitted)])


@command.command()
@click.argument("path", required=False)
@click.option("--workflows", is_flag=True, help="Convert the workflows file instead.")
@workspace_option
def convert(path: str | None, workflows: bool, workspace: Path) -> None:
    """Turn a single rules file into a folder that holds it."""
    with Client() as ctx:
        done = ctx.convert_rules_file(workspace, path, workflows=workflows)
    click.echo(f"Moved to {done.path}." if done.path else "There is no file to convert.")
    if done.kept_backup:
        click.echo(f"The trash would not take the backup, {done.kept_backup}.", err=True)


@command.command()
@workspace_option
def watch(workspace: Path) -> None:
    """Print the rules and then each change, as JSON Lines."""
    with Client() as ctx:
        for event in ctx.watch_rules(workspace):
            print_json(event)


def _print(rules: Iterable[pb.Rule]) -> None:
    for rule in rules:
        scope, kind = enum_words(pb.RuleScope, rule.scope), enum_words(pb.RuleKind, rule.kind)
        when = _WHEN.get(rule.activation, "").format(", ".join(rule.globs))
        click.echo(f"{'on' if rule.enabled else 'off':<4}{scope:<10}{kind:<9}{rule.path}{when}")


def _warn(problems: Iterable[pb.RuleProblem]) -> None:
    for problem in problems:
        click.echo(f"Left out {problem.path}: {problem.message}", err=True)
