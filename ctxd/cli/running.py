"""Reaches a daemon without starting one."""

import os

from ctxd.client.admin import Admin
from ctxd.home import Home


def running_daemon() -> Admin | None:
    if os.environ.get("CTXD_ADDRESS"):
        return Admin()
    endpoint = Home().running()
    return Admin(endpoint.address, token=endpoint.token) if endpoint else None
