from contextlib import contextmanager

import pytest

from ctxd.caller import Caller
from ctxd.errors import CtxdError

REMOTE = Caller("acme", local=False)


def write(root, name, content):
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@contextmanager
def refused(reason):
    with pytest.raises(CtxdError) as caught:
        yield
    assert caught.value.reason == reason
