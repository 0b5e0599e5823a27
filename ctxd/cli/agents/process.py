"""Runs a command as if it stood in this one's place: terminal, signals and exit status."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

# A terminal sends the first two to the command itself.
_TYPED = ("SIGINT", "SIGQUIT")
_PASSED_ON = (*_TYPED, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns its status, or the negative of the signal that ended it."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _: object) -> None:
        if not child:
            early.append(number)
        elif not (signal.Signals(number).name in _TYPED and _has_the_terminal()):
            child.send_signal(number)

    for each in signal.Signals:
        # One that is ignored, as under nohup, stays so in the command.
        if each.name in _PASSED_ON and signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, pass_on)
    child = subprocess.Popen(command, env=environment, close_fds=False)
    for number in early:
        child.send_signal(number)
    return child.wait()


def exit_with(status: int) -> NoReturn:
    if status < 0:
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)


def _has_the_terminal() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
