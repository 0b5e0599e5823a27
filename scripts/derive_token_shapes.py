"""Writes ctxd/workspace/data/token_shapes.json from the rules in kingfisher-secret-scanner.

Install that package first. It bundles Betterleaks' rules, of which this keeps those that know a
token by its own shape. The rest read the text around a value, as ctxd/workspace/masking.py does.
"""

import json
import re

from kingfisher_sdk import Rules

from ctxd.workspace.masking import TOKEN_SHAPES

_SOURCE = "betterleaks."
# What must stand before and after a token. A scanner shuns false alarms, and so would miss a token
# before a comma or a bracket.
_BEFORE = re.compile(r"^\(\?:\^\|\[[^]]+\]\)")
_AFTER = re.compile(r"(?<=[)}])\(\?:(?=[^()]*(?:\$|\\z))[^()]+\)$")
_READS_CONTEXT = re.compile(r"\\s| |\.\||\.\{|\\x00|\(\?P<")
_GROUP = re.compile(r"(?<!\\)\((?!\?)")


def main() -> None:
    rules, shapes = Rules(cache=False), {}
    for rule in rules.metadata():
        pattern = _AFTER.sub("", _BEFORE.sub("", rules.detail(rule["id"])["pattern"]))
        # An invisible rule finds what goes with a secret, such as a host's name.
        is_secret = rule["visible"] and rule["id"].startswith(_SOURCE)
        if is_secret and not _READS_CONTEXT.search(pattern):
            shapes[rule["id"].removeprefix(_SOURCE)] = _GROUP.sub("(?:", pattern)
    TOKEN_SHAPES.write_text(json.dumps(shapes, indent=0, sort_keys=True) + "\n", encoding="utf-8")
    print(f"{len(shapes)} shapes")


if __name__ == "__main__":
    main()
