"""Reaches a daemon without starting one."""

import os

from ctxd.client.admin import Admin
from ctxd.client.transport import Destination
from ctxd.home import Home


class _Running(Admin):
    def _open(self, target: Destination) -> None:
        super()._open(target._replace(starts=False))


def running_daemon() -> Admin | None:
    return _Running() if os.environ.get("CTXD_ADDRESS") or Home().running() else None
