"""Generates an agent's work on a made-up repository, with what each action needs to have seen."""

import random
from typing import NamedTuple

from tests.histories import Script

_NOUNS = (
    *("order", "invoice", "basket", "coupon", "parcel", "refund", "ledger"),
    *("tariff", "vendor", "stock", "route", "depot", "label", "quota"),
    *("audit", "batch", "token", "claim", "shift", "crate"),
)
_VERBS = ["load", "save", "check", "merge", "split", "price", "queue", "void", "sync", "rank"]
_TRAITS = ["raw", "net", "old", "next", "spare", "total", "local", "final"]
RULE = "Never touch the migrations folder."


class Action(NamedTuple):
    # The request on which the model chose it.
    body: dict
    # Paths and identifiers that it uses, which only earlier steps can have told it.
    names: list[str]
    # The lines that it replaces, if it is an edit.
    replaced: str


class _Module:
    """A few functions that others may call, among many local names that nobody will."""

    def __init__(self, rng, noun, area):
        self.path = f"src/{area}/{noun}_{rng.choice(_TRAITS)}.py"
        self.functions = [f"{verb}_{area}_{noun}" for verb in rng.sample(_VERBS, 3)]
        self.lines = []
        for function in self.functions:
            self.lines.append(f"def {function}(item):")
            for _ in range(12):
                local = "_".join([rng.choice(_TRAITS), *rng.sample(_NOUNS, 2)])
                self.lines.append(f"    {local} = item[{rng.randrange(99)}] * {rng.randrange(999)}")
            self.lines += ["    return item", ""]


def coding_session(dialect, seed, tasks=24):
    """Each task reads three modules, edits one to call a function seen before, and runs a test."""
    rng = random.Random(seed)
    modules = [
        _Module(rng, noun, area) for noun in _NOUNS for area in ("api", "core", "jobs", "ui")
    ]
    rng.shuffle(modules)
    script, seen, changed = Script(dialect, task="Move the shop to the new prices."), [], []

    def act(tool, arguments, output, names=(), replaced=""):
        action = Action(script.body(), list(names), replaced)
        script.step(output, tool=tool, arguments=arguments)
        return action

    for task in range(tasks):
        if task % 6 == 2:
            script.say(f"{task} are done.").user("Go on." if task > 2 else RULE)
        found = [modules.pop() for _ in range(3)]
        listing = "\n".join(module.path for module in found)
        yield act("bash", {"command": f"grep -rl 'price {task}' src"}, listing)
        for module in found:
            yield act("read_file", {"path": module.path}, "\n".join(module.lines), [module.path])
        seen += found
        # Mostly a recent one, as in real work, and now and then one from long ago.
        helper = rng.choice(seen[-rng.choice([6, 12, 24, 72]) :])
        target, function = rng.choice(found), rng.choice(helper.functions)
        at = rng.randrange(1, 7)
        old, new = "\n".join(target.lines[at : at + 2]), f"    item = {function}(item)"
        target.lines[at : at + 2] = [new]
        edit = {"path": target.path, "old_string": old, "new_string": new}
        yield act("edit_file", edit, "Edited.", [target.path, function], old)
        changed.append(target.path)
        again = rng.choice(changed)
        log = "\n".join(f"case {n} of {task} ... ok" for n in range(60))
        yield act("bash", {"command": f"pytest --cov {again}"}, f"{log}\n60 passed", [again])
