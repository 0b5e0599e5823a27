"""What RFC 9110 asks of the headers that a gateway passes on."""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urljoin

from multidict import CIMultiDict

MAX_HEADER_BYTES = 64 * 2**10
_OF_ONE_HOP = frozenset(
    {
        "connection",
        "expect",
        "host",
        "http2-settings",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)
_OF_ONE_BODY = ("content-encoding", "content-digest", "content-md5", "digest", "repr-digest")


def joined(headers: Mapping[str, str], name: str) -> str:
    """A header that is a list, and so may be repeated. `name` is in lower case."""
    return ", ".join(value for key, value in headers.items() if key.lower() == name)


def passed_on(headers: Mapping[str, str]) -> CIMultiDict[str]:
    """Without those that are about one connection."""
    named = {name.strip().lower() for name in joined(headers, "connection").split(",")}
    dropped = _OF_ONE_HOP | named
    return CIMultiDict((k, v) for k, v in headers.items() if k.lower() not in dropped)


def describe_new_body(headers: CIMultiDict[str], body: bytes) -> None:
    for name in _OF_ONE_BODY:
        headers.popall(name, None)
    headers["Content-Length"] = str(len(body))


def relocated(location: str, url: str, upstream: str, root: str) -> str:
    """A Location in the reply to `url`. `root` is the base URL, relative to the caller's request.

    A caller that followed it straight to the upstream would send its whole history, erased or not.
    """
    with suppress(ValueError):
        location = urljoin(url, location)
    rest = location.removeprefix(upstream)
    return root + rest if rest != location and rest[:1] in "/?#" else location
