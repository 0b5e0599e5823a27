"""The HTTP server: the page and the calls, behind checks of Host and Origin.

The page's files hold no data, so they need no token.
"""

import asyncio
import re
import socket
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import uvicorn
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ctxd.rpc.router import Router
from ctxd.rpc.web.calls import Calls

_PAGE = Path(__file__).with_name("page")
_FILES = {
    "/": ("index.html", "text/html"),
    "/inspector.js": ("inspector.js", "text/javascript"),
    "/inspector.css": ("inspector.css", "text/css"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
    "/sample.json": ("sample.json", "application/json"),
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = [
    ("cache-control", "no-store"),
    ("content-security-policy", _POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
]
# Only these, against DNS rebinding. Any port is taken, since a tunnel may change it.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")
_DRAIN_SECONDS = 1


class Site:
    """It serves from the moment that it is made, on the running event loop."""

    def __init__(self, router: Router, bound: socket.socket, token: str) -> None:
        self.port: int = bound.getsockname()[1]
        self.token = token
        # The origins that may call, besides the page's own.
        self.origins: set[str] = set()
        self._files = {
            path: Response((_PAGE / name).read_bytes(), media_type=media_type)
            for path, (name, media_type) in _FILES.items()
        }
        calls: Any = Calls(router, token)
        self._calls = CORSMiddleware(
            calls,
            allow_origins=["*"],
            allow_methods=["POST"],
            allow_headers=["*"],
            expose_headers=["grpc-status", "grpc-message", "grpc-status-details-bin"],
        )
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            headers=_HEADERS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        self._server = _Server(config)
        self._serving = asyncio.create_task(self._server.serve([bound]))

    async def close(self) -> None:
        self._server.should_exit = True
        await self._serving

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app_for(scope)(scope, receive, send)

    def _app_for(self, scope: Scope) -> ASGIApp:
        """Only an origin that has passed here gets CORS headers."""
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not _OWN_HOST.fullmatch(host):
            return PlainTextResponse("Use the address that `ctxd ui` prints.", 403)
        if origin not in (None, f"http://{host}", *self.origins):
            return PlainTextResponse("This origin may not call. See `ctxd ui --allow-origin`.", 403)
        if scope["method"] in ("GET", "HEAD") and scope["path"] in self._files:
            return self._files[scope["path"]]
        return self._calls


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """The daemon handles signals itself, so uvicorn must not."""
        return nullcontext()
