"""The three clients have the same methods and options, but for those that the manual lists."""

import re
from pathlib import Path

import pytest

from ctxd.client.api import Client, Conversation
from ctxd.client.bodies import MoreOptions

ROOT = Path(__file__).parent.parent
PYTHON = {"Client": Client, "Conversation": Conversation}
OPTIONS = {*MoreOptions.__annotations__, "window", "max_output"}

# Rust has no overloads, optional arguments or `close`, so these differ by design.
RUST_LACKS = {"Client": {"close"}, "Conversation": {"is_context_tool"}}
RUST_ALONE = {
    "Client": {"new", "with_options", "call", "stream", "upload"}
    | {"context_tools_json", "typed_context_tools"},
    "Conversation": {"id", "workspace", "record_input_tokens", "pin_message"},
}
TYPESCRIPT_ALONE = {"Client": {"constructor", "service"}, "Conversation": {"constructor"}}


def source(pattern):
    return "\n".join(path.read_text() for path in sorted(ROOT.glob(f"clients/{pattern}")))


def snake(name):
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def methods(owner):
    return {name for name in dir(owner) if name[0] != "_" and callable(getattr(owner, name))}


def pythons_alone():
    manual = (ROOT / "docs/clients.md").read_text()
    section = manual.split("## What is Python's alone\n")[1].split("\n## ")[0]
    return set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*", section, re.M))))


def rust_methods(owner):
    blocks = re.findall(rf"^impl {owner} {{$(.*?)^}}", source("rust/src/*.rs"), re.M | re.S)
    return set(re.findall(r"pub (?:async )?fn (\w+)", "".join(blocks)))


def typescript_methods(owner):
    text = source("typescript/src/*.ts") + source("typescript/src/node/*.ts")
    pattern = rf"^export class {owner}(?: extends (\w+))? {{$(.*?)^}}"
    parent, block = re.search(pattern, text, re.M | re.S).groups()
    own = re.findall(r"^  (?:override )?(?:async )?\*?(\w+)[<(]", block, re.M)
    return {*map(snake, own)} | (typescript_methods(parent) if parent else set())


@pytest.mark.parametrize("owner", PYTHON)
def test_typescript_has_pythons_methods(owner):
    shared = methods(PYTHON[owner]) - pythons_alone()
    assert typescript_methods(owner) == shared | TYPESCRIPT_ALONE[owner]


@pytest.mark.parametrize("owner", PYTHON)
def test_rust_has_pythons_methods(owner):
    shared = methods(PYTHON[owner]) - pythons_alone()
    assert rust_methods(owner) == shared - RUST_LACKS[owner] | RUST_ALONE[owner]


def test_the_manual_lists_only_methods_that_python_has():
    assert pythons_alone() <= methods(Client) | methods(Conversation)


def test_each_client_has_every_option_of_fitting():
    rust = source("rust/src/bodies.rs").split("macro_rules! fit_setters")[1]
    # Rust's `options` sets the lists of tools.
    setters = {name for name in OPTIONS if not name.endswith("_tools")} | {"options"}
    assert set(re.findall(r"pub fn (\w+)", rust)) == setters

    typescript = source("typescript/src/bodies.ts").split("interface FitOptions")[1].split("\n}")[0]
    names = re.findall(r'"(\w+)"|(\w+)\?:', typescript)
    assert {snake(picked or own) for picked, own in names} == OPTIONS
