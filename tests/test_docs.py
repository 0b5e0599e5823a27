"""The manual as a reader uses it: its snippets run, its commands exist and its links lead on."""

import os
import re
import shlex
import tempfile
from urllib.parse import unquote

import click
import pytest

from ctxd.cli import cli
from tests.daemons import ROOT, Daemon
from tests.manual import FENCE, PAGES, blocks, read

# The languages of a block that shows what the snippet just before it prints.
OUTPUTS = ("", "markdown")
# A comment after `print` that is a value, and not a remark.
PRINTED = re.compile(r"^ *print\(.*\) +# ((?:\d|True|False|[{\[]).*)$", re.MULTILINE)
# It starts a line, or follows a pipe, `$(` or its folder, and ends where the shell takes over.
COMMAND = re.compile(r"(?:^|[|(] *|/bin/)ctxd +((?:'[^']*'|\"[^\"]*\"|[^|<>)#\n])+)", re.MULTILINE)
LINK = re.compile(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)")


def prose(page):
    return FENCE.sub("", read(page))


def is_shown_by(printed, shown):
    """A page may leave out an id or a long passage, and put … in its place."""
    pattern = ".+".join(map(re.escape, shown.strip().split("…")))
    return bool(re.fullmatch(pattern, printed.strip(), re.DOTALL))


def commands(page):
    scripts = [fence[3].replace("\\\n", " ") for fence in blocks(page, "sh", "ini")]
    spans = [span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", prose(page))]
    return [line for text in scripts + spans for line in COMMAND.findall(text)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def parse(command, words):
    """As click does, but values are not checked, and a group may be named alone."""
    context = click.Context(command)
    context.allow_interspersed_args = not isinstance(command, click.Group)
    _, rest, _ = command.make_parser(context).parse_args(words)
    if rest:
        child = isinstance(command, click.Group) and command.get_command(context, rest[0])
        if not child:
            raise click.UsageError(f"{command.name} does not take {rest[0]}")
        parse(child, rest[1:])


@pytest.fixture(scope="module")
def readers_daemon(tmp_path_factory):
    """One for all pages, as a reader has."""
    daemon = Daemon(tmp_path_factory.mktemp("home"))
    yield daemon
    daemon.discard()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_snippets_run_and_print_what_is_shown(
    page, readers_daemon, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(os, "environ", readers_daemon.env)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    outputs = {fence.start(): fence[3] for fence in blocks(page, *OUTPUTS)}
    namespace = {}
    for snippet in blocks(page, "python"):
        # With these, a traceback has the page's own line numbers.
        lines_before = "\n" * snippet.string.count("\n", 0, snippet.start(3))
        exec(compile(lines_before + snippet[3], ROOT / page, "exec"), namespace)

        printed = capsys.readouterr().out
        assert set(PRINTED.findall(snippet[3])) <= set(printed.splitlines())
        if shown := outputs.get(snippet.end() + len("\n\n")):
            assert is_shown_by(printed, shown), printed


@pytest.mark.parametrize("shown", ["saved as", "saved as a2", "kept as …", "saved as a1…"])
def test_a_wrong_output_is_noticed(shown):
    assert is_shown_by("saved as a1\n", "saved as …")
    assert not is_shown_by("saved as a1\n", shown)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")])
def test_settings_snippets_load(page, readers_daemon):
    with readers_daemon.client() as ctx:
        for snippet in blocks(page, "toml"):
            readers_daemon.home.settings.write_text(snippet[3])
            try:
                for tenant in ["default", *re.findall(r"^\[tenants\.(\w+)", snippet[3], re.M)]:
                    ctx.settings(tenant=tenant)
            finally:
                readers_daemon.home.settings.unlink()


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands_and_their_options_exist(page):
    for line in commands(page):
        try:
            parse(cli, shlex.split(line))
        except click.UsageError as error:
            pytest.fail(f"ctxd {line}: {error.format_message()}")


@pytest.mark.parametrize("line", ["tally", "count --tally", "rules tally", "stop now"])
def test_a_wrong_command_is_noticed(line):
    with pytest.raises(click.UsageError):
        parse(cli, shlex.split(line))


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    for path, anchor in LINK.findall(prose(page)):
        target = (ROOT / page).parent / unquote(path) if path else ROOT / page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
