"""The user's own words are told from a paste in the same message."""

import json
import random

import pytest

from ctxd.fitting.pastes import parts_of

PASTES = {
    "log": "".join(f"2027-01-01 12:00:{i} worker {i} failed at row {i * 7}\n" for i in range(90)),
    "huge log": "".join(f"[warn] the worker {i} is slow\n" for i in range(9000)),
    "trace": "".join(
        f'  File "/app/m{i}.py", line {i}, in f\n    return g(x)\n' for i in range(40)
    ),
    "fence": "```\n"
    + "".join(f"Chapter {chr(65 + i) * 9} reads well.\n\n" for i in range(26))
    + "```\n",
    "json": json.dumps([{"id": i, "state": "open"} for i in range(200)]) + "\n",
    "csv": "".join(f"{i},{i * 31},north,{i / 7:.2f}\r\n" for i in range(99)),
}
WORDS = [
    "Never touch src/billing/*.py. Here it is:",
    "永远不要修改 vendor 目录。",
    "Ne touche à rien.",
]


def typed(message, **options):
    parts = parts_of(message, **options)
    assert "".join(part.text for part in parts) == message
    return [part.text.strip() for part in parts if not part.pasted]


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("words", WORDS)
def test_words_above_and_below_a_paste(words, paste):
    assert typed(f"{words}\n{PASTES[paste]}\nWhy does it fail?") == [words, "Why does it fail?"]


def test_words_between_two_pastes():
    message = f"{PASTES['log']}\nAnd leave this second one alone:\n{PASTES['trace']}"
    assert typed(message) == ["And leave this second one alone:"]


def test_prose_inside_pasted_json_is_part_of_the_paste():
    page = "".join(f"The {chr(97 + i) * 9} page is slow to load. " for i in range(26))
    rows = "".join(f'  "row{i}": {i},\n' for i in range(60))
    assert typed(f'Why?\n{{\n{rows}  "text": "{page}",\n{rows}}}') == ["Why?"]


def test_a_short_snippet_and_a_list_of_rules_are_the_users_own():
    rules = "".join(f"- Keep the {chr(97 + i) * 7} module as it is now.\n" for i in range(26))
    message = f"{rules}Run this:\n```sh\nmake test\n```\nThanks."
    assert typed(message) == [message]


def test_of_long_prose_the_two_ends_are_typed():
    words = random.Random(1).choices(["river", "stone", "quiet", "under", "the", "old"], k=9000)
    prose = "".join(" ".join(words[i : i + 9]) + ". " for i in range(0, 9000, 9))
    head, tail = typed(f"Shorten this. {prose}Keep the names.", most_typed=400)
    assert head.startswith("Shorten this.") and head.endswith(".")
    assert tail.endswith("Keep the names.") and len(head + tail) <= 400


def test_any_text_joins_up_again_within_the_limit():
    rng = random.Random(2)
    bits = [*PASTES.values(), *WORDS, "\n", "```", "x" * 900, " " * 700, "\ud83d"]
    for _ in range(40):
        most = rng.choice([0, 50, 4000])
        message = "".join(rng.choices(bits, k=rng.randrange(5)))
        assert sum(map(len, typed(message, most_typed=most))) <= most
