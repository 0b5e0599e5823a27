import asyncio

import pytest

from ctxd.home import Home
from ctxd.rpc.core import Core


@pytest.fixture
def new_core(tmp_path_factory):
    """Daemons' insides on one database, for calls as a network caller or from several daemons."""
    home = Home(tmp_path_factory.mktemp("home"))
    home.create()
    made = []

    async def make():
        made.append(Core(home, 0))
        return made[-1]

    yield lambda: asyncio.run(make())
    for core in made:
        core.close()
