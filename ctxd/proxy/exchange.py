"""One request, from the caller to the upstream, and its reply back as it comes."""

import asyncio
import logging
import re
from contextlib import ExitStack, suppress
from urllib.parse import unquote

from aiohttp import ClientError, ClientResponse, HttpVersion11, web

from ctxd.caller import current_tenant
from ctxd.errors import CtxdError, InvalidArgument, PermissionDenied, ResourceExhausted
from ctxd.limits import MAX_REQUEST_BYTES
from ctxd.proxy.apis import call_at
from ctxd.proxy.base_urls import BaseUrl, BaseUrls, no_such_base_url
from ctxd.proxy.encodings import readable_only
from ctxd.proxy.headers import describe_new_body, joined, passed_on, relocated
from ctxd.proxy.marks import Marks
from ctxd.proxy.replies import ReplyReader
from ctxd.proxy.surroundings import Surroundings
from ctxd.proxy.turns import Outgoing, ProxiedTurn
from ctxd.proxy.upstreams import Upstreams

log = logging.getLogger(__name__)

_TARGET = re.compile(r"/(?P<token>[0-9a-f]{40})(?P<path>/[^?#]*)?(?P<query>\?[^#]*)?")
# It would lead out of the upstream's own path.
_PARENT = re.compile(r"[/\\]\.\.(?:[/\\;]|$)")
# An overflow comes under any status, even as the first event of a stream. The reply's headers wait
# for the start of its body so long, and an error's body is read so far.
_PEEK_SECONDS, _ERROR_SECONDS, _ERROR_BYTES = 0.25, 5, 2**18
_MOST_RETRIES = 4
# A body of no stated length takes its room in the daemon's queue in steps of this size.
_UNSTATED_BYTES = 4 * 2**20


class Exchange:
    def __init__(
        self,
        request: web.Request,
        daemon: Surroundings,
        base_urls: BaseUrls,
        upstreams: Upstreams,
        marks: Marks,
    ) -> None:
        self._request, self._daemon = request, daemon
        self._base_urls, self._upstreams, self._marks = base_urls, upstreams, marks
        self._call = call_at(request.method, request.rel_url.raw_path)
        self._turn: ProxiedTurn | None = None
        self._outgoing = Outgoing()

    async def answer(self) -> web.StreamResponse:
        try:
            base_url, url = await self._addressed()
            current_tenant.set(base_url.caller.tenant)
            with self._daemon.admitted(base_url.caller, stream=True):
                return await self._relayed(base_url, url)
        except CtxdError as error:
            if error.code in ("UNAVAILABLE", "RESOURCE_EXHAUSTED"):
                log.warning("A request to the proxy failed: %s", error.reason)
            return self._refusal(error)
        except Exception as error:
            log.error("The proxy failed with %s", type(error).__name__, exc_info=error)
            problem = f"It failed with {type(error).__name__}. This is a bug: see its log."
            return self._refusal(CtxdError("INTERNAL", problem))

    async def _addressed(self) -> tuple[BaseUrl, str]:
        """The base URL, and the URL to send to. Nothing of a stranger's request is read."""
        headers = self._request.headers
        # Node sends Sec-Fetch-Mode too, but neither of these.
        if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            raise PermissionDenied("CROSS_ORIGIN", "Web pages may not use a base URL.")
        if not (target := _TARGET.fullmatch(self._request.raw_path)):
            raise no_such_base_url()
        base_url = await self._daemon.run(self._base_urls.with_token, target["token"])
        if "websocket" in headers.get("upgrade", "").lower():
            raise InvalidArgument("NO_UPGRADE", "There are no WebSockets here. Use plain HTTP.")
        path = target["path"] or ""
        if _PARENT.search(unquote(path)):
            raise InvalidArgument("INVALID_PATH", 'A path may not hold "..".')
        return base_url, base_url.binding.upstream + path + (target["query"] or "")

    async def _relayed(self, base_url: BaseUrl, url: str) -> web.StreamResponse:
        reply, reader, first = await self._begun(url, await self._prepared(base_url))
        turn = self._turn if self._turn and self._turn.is_fitted and reply.ok else None
        if self._turn:
            self._turn.settle()
        headers = passed_on(reply.headers)
        headers.update(self._outgoing.headers)
        if location := headers.get("location"):
            root = "../" * (self._request.rel_url.raw_path.count("/") - 1) + base_url.token
            headers["Location"] = relocated(location, url, base_url.binding.upstream, root)
        response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
        if self._request.version < HttpVersion11:
            # It has no chunks, so only closing ends a body of no stated length.
            response.force_close()
        try:
            await response.prepare(self._request)
            piece = first
            # The caller has all of a reply of known length with its last piece, and may go on.
            while not (reply.content.at_eof() and "content-length" in headers):
                await response.write(piece)
                if not (piece := await reply.content.readany()):
                    break
                if turn:
                    reader.feed(piece)
            learning, turn = self._learn(turn, reader), None
            if learning:
                await asyncio.shield(learning)
            await response.write_eof(piece)
        except (ClientError, OSError):
            # With a clean end, half a reply would pass for a whole one.
            if transport := self._request.transport:
                transport.close()
        finally:
            # It closes the connection unless the reply has ended, and so cancels the request.
            reply.release()
            self._learn(turn, reader)
        return response

    async def _prepared(self, base_url: BaseUrl) -> bytes:
        """Returns the request's own body."""
        request, daemon, caller = self._request, self._daemon, base_url.caller
        if (size := request.content_length or 0) > MAX_REQUEST_BYTES:
            raise ResourceExhausted.too_large()
        with ExitStack() as places:
            places.enter_context(daemon.admitted(caller, size=size))
            # Not `request.read()`, which would keep the body for as long as the reply streams.
            pieces, length = [], 0
            while piece := await request.content.readany():
                pieces.append(piece)
                if (length := length + len(piece)) > MAX_REQUEST_BYTES:
                    raise ResourceExhausted.too_large()
                if length > size + _UNSTATED_BYTES:
                    places.enter_context(daemon.admitted(caller, size=length - size))
                    size = length
            body = b"".join(pieces)
            pieces.clear()
            if self._call.has_history:
                self._turn = ProxiedTurn(
                    daemon.engine, self._marks, base_url, self._call, request.headers
                )
                try:
                    if self._call.generates:
                        await daemon.check_storage(caller, len(body))
                except ResourceExhausted as full:
                    self._outgoing = await daemon.run(self._turn.unfitted, body, full)
                else:
                    self._outgoing = await daemon.run(self._turn.outgoing, body)
        return body

    async def _begun(self, url: str, own: bytes) -> tuple[ClientResponse, ReplyReader, bytes]:
        """The first reply that is not an error which fitting again may cure."""
        retries = 0
        while True:
            headers, body = passed_on(self._request.headers), self._outgoing.body
            if self._call.generates and "accept-encoding" in headers:
                headers["Accept-Encoding"] = readable_only(joined(headers, "accept-encoding"))
            if body:
                describe_new_body(headers, body)
            reply = await self._upstreams.send(self._request.method, url, headers, body or own)
            try:
                reader = ReplyReader(reply.content_type, reply.headers.get("content-encoding", ""))
                first = await _start_of(reply) if self._call.generates else b""
                reader.feed(first)
                error = reader.error() if reply.ok else reader.text()
                refitted = None
                if error and self._turn and retries < _MOST_RETRIES:
                    status = 0 if reply.ok else reply.status
                    refitted = await self._daemon.run(self._turn.after_error, error, status)
            except BaseException:
                reply.close()
                raise
            if not refitted:
                self._outgoing = self._outgoing._replace(body=None)
                return reply, reader, first
            reply.release()
            self._outgoing, retries = refitted, retries + 1

    def _learn(
        self, turn: ProxiedTurn | None, reader: ReplyReader
    ) -> "asyncio.Future[None] | None":
        return self._daemon.run(lambda: turn.learn(*reader.ended())) if turn else None

    def _refusal(self, error: CtxdError) -> web.Response:
        status, body = self._call.api.error(error)
        headers = {"X-Ctxd-Error": error.reason}
        return web.Response(
            status=status, body=body, content_type="application/json", headers=headers
        )


async def _start_of(reply: ClientResponse) -> bytes:
    """If the reply breaks off here, the next read fails too."""
    start = b""
    with suppress(TimeoutError, ClientError):
        async with asyncio.timeout(_PEEK_SECONDS if reply.ok else _ERROR_SECONDS):
            while piece := await reply.content.readany():
                start += piece
                if reply.ok or len(start) > _ERROR_BYTES:
                    break
    return start
