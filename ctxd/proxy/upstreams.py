"""Sends requests to upstreams, under the environment's proxy and certificate settings.

It adds nothing of its own to a request, keeps no cookie and follows no redirect.
"""

import os
import ssl
from functools import lru_cache
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from ctxd.errors import FailedPrecondition, Unavailable
from ctxd.proxy.headers import MAX_HEADER_BYTES

_CONNECT_SECONDS = 30
# OpenSSL reads SSL_CERT_FILE and SSL_CERT_DIR by itself. The providers' SDKs also obey these.
_AUTHORITY_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def tls_context() -> ssl.SSLContext:
    """It reads many files, so it is no work for the event loop."""
    context = ssl.create_default_context()
    for path in filter(None, map(os.environ.get, _AUTHORITY_VARIABLES)):
        if Path(path).is_file():
            context.load_verify_locations(path)
    return context


class Upstreams:
    def __init__(self, tls: ssl.SSLContext) -> None:
        # Not `trust_env`, which would also add the passwords of ~/.netrc.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=tls),
            # A model may think for long. The caller's own time-out ends an exchange that stalls.
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_field_size=MAX_HEADER_BYTES,
        )

    async def send(
        self, method: str, url: str, headers: CIMultiDict[str], body: bytes
    ) -> aiohttp.ClientResponse:
        """Returns once the reply's headers have come."""
        target = URL(url, encoded=True)
        try:
            return await self._session.request(
                method,
                target,
                headers=headers,
                data=_Body(body) if body else None,
                allow_redirects=False,
                proxy=_proxy_for(target.origin()),
            )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # The exception's own text may quote the query, and with it a key.
            problem = f"{target.origin()} gave no answer ({type(error).__name__})."
            raise Unavailable("UPSTREAM_UNREACHABLE", problem) from None

    async def close(self) -> None:
        await self._session.close()


class _Body(aiohttp.Payload):
    """Written in slices, so that the transport never copies a large body whole."""

    _SLICE = 2**18

    def __init__(self, body: bytes) -> None:
        super().__init__(body)
        self._size = len(body)

    async def write(self, writer: "aiohttp.abc.AbstractStreamWriter") -> None:
        view = memoryview(self._value)
        for start in range(0, len(view), self._SLICE):
            await writer.write(view[start : start + self._SLICE])

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return bytes(self._value).decode(encoding, errors)


@lru_cache(256)
def _proxy_for(origin: URL) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(origin.scheme) or proxies.get("all")
    # NO_PROXY has an IPv6 address without its brackets.
    if not proxy or any(
        map(proxy_bypass, (origin.host or "", origin.host_port_subcomponent or ""))
    ):
        return None
    if proxy.lower().startswith("socks"):
        problem = "The daemon's environment names a SOCKS proxy. Set HTTPS_PROXY, or NO_PROXY."
        raise FailedPrecondition("SOCKS_PROXY", problem)
    return proxy if "://" in proxy else f"http://{proxy}"
