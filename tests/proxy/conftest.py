import pytest

from tests.proxy.provider import Provider


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture
def url(ctx, provider):
    """Its budget holds about six of a host's steps."""
    made = ctx.base_url(provider.url, window=5000, max_output=500)
    yield made
    ctx.revoke_base_url(made)
