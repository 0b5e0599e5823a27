"""Reaches a daemon without starting one."""

import os

from ctxd.client.api import Client
from ctxd.home import Home


def running_daemon() -> Client | None:
    if os.environ.get("CTXD_ADDRESS"):
        return Client()
    endpoint = Home().running()
    return Client(endpoint.address, token=endpoint.token) if endpoint else None
