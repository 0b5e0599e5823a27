"""The [proxy] section."""

from typing import Annotated

from msgspec import Meta

from ctxd.settings.section import Section

_URL = r"(?i:https?)://[^\s?#@]+"


class ProxySettings(Section, frozen=True):
    # The only upstreams that network callers may have base URLs for.
    upstreams: tuple[Annotated[str, Meta(pattern=rf"^{_URL}$")], ...] = ()
    # Where network callers reach the proxy's port, through a reverse proxy of the operator's.
    public_url: Annotated[str, Meta(pattern=rf"^({_URL})?$")] = ""
