"""`make demo` prints one screen, and what it claims there is so."""

import re
import subprocess
import sys

from examples.demo import OLD_OUTPUT
from tests.daemons import ROOT


def test_the_demo_fits_a_screen_and_shows_each_promise():
    command = [sys.executable, "-m", "examples.demo"]
    screen = subprocess.check_output(command, cwd=ROOT, text=True)

    def number(before):
        return float(re.search(rf"{before} \$?([\d,]+(?:\.\d+)?)", screen)[1].replace(",", ""))

    # The shell's prompt takes the 24th line.
    assert len(screen.splitlines()) < 24 and max(map(len, screen.splitlines())) < 80
    assert number("largest request had") <= number("room for only") < number("grows to")
    assert "has 3 of their 3 rules" in screen
    assert 0 < number("the input costs") < number("everything costs")
    assert "is not in the last request" in screen and f"{OLD_OUTPUT} PASSED" in screen
