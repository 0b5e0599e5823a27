"""The commands use one word for one thing, and their help is whole."""

import re
import shlex
from collections import defaultdict

import click
import pytest

from ctxd.cli import cli
from tests.daemons import ROOT
from tests.test_docs import COMMAND, parse


def commands(command=cli):
    context = click.Context(command, terminal_width=78)
    yield context
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name))


def options():
    return [p for c in commands() for p in c.command.params if isinstance(p, click.Option)]


def test_a_name_means_one_option_and_always_takes_a_value_or_never():
    meanings = defaultdict(set)
    for option in options():
        for name in option.opts:
            meanings[name].add((max(option.opts, key=len), option.is_flag))
    assert {name: found for name, found in meanings.items() if len(found) > 1} == {}


def test_a_conversation_is_always_called_so():
    assert {o.metavar for o in options() if o.name == "conversation"} == {"CONVERSATION"}
    for each in cli.get_command(None, "conversations").commands.values():
        arguments = [p.name for p in each.params if isinstance(p, click.Argument)]
        assert arguments[:1] in ([], ["conversation"])


def test_the_limits_of_a_number_show_in_an_error_but_not_in_the_help(daemon):
    assert not [c.command.name for c in commands() if "214748364" in c.get_help()]
    for wrong in (0, 2**31):
        done = daemon.run("limits", "gpt-5", "--window", wrong, check=False)
        assert done.returncode == 2 and "1<=x<=2147483647" in done.stderr


def test_the_help_lists_each_command_once(daemon):
    listed = re.findall(r"^  ([a-z][\w-]+)  ", daemon.run("--help").stdout, re.MULTILINE)
    modules = (ROOT / "ctxd/cli/commands").glob("[a-z]*.py")
    assert sorted(listed) == sorted(each.stem.rstrip("_").replace("_", "-") for each in modules)


def test_no_help_is_missing_or_cut_short():
    assert not [option.name for option in options() if not (option.help or option.hidden)]
    lines = [line for each in commands() for line in each.get_help().splitlines()]
    assert not [line for line in lines if line.endswith("...") and line.startswith("  ")]


def test_the_examples_in_the_help_use_options_that_exist():
    helps = [each.command.help.partition("\b")[2] for each in commands()]
    examples = [each for text in helps for each in COMMAND.findall(re.sub(r"\n +", "\n", text))]
    assert examples
    for example in examples:
        parse(cli, shlex.split(example))


@pytest.mark.parametrize(
    ("typed", "tokens"), [("32000", 32_000), ("32k", 32_000), ("1.5M", 1_500_000)]
)
def test_tokens_may_be_given_in_thousands_or_millions(typed, tokens):
    names = ("window", "max_output", "budget", "max_tokens")
    assert {o.type.convert(typed, o, None) for o in options() if o.name in names} == {tokens}


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("inspct", "Did you mean 'inspect'?"),
        ("help", "`ctxd --help` lists them."),
        ("condense task-42", "For a stored conversation, use -c."),
    ],
)
def test_a_likely_mistake_gets_a_hint(line, hint):
    with pytest.raises(click.UsageError) as raised:
        cli(line.split(), standalone_mode=False)
    assert raised.value.format_message().endswith(hint)
