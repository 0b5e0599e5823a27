"""Base URLs, through which any SDK or agent has its requests fitted."""

import os
from typing import Unpack

from ctxd.client.bodies import MoreOptions, fit_options
from ctxd.client.calls import Call, call, unary
from ctxd.client.paths import PathLike, root_text
from ctxd.v1 import proxy_pb2 as pb


class ProxyCalls:
    @unary
    def base_url(
        self,
        upstream: str,
        window: int | None = None,
        max_output: int | None = None,
        *,
        conversation: str | None = None,
        model: str | None = None,
        workspace: PathLike | None = None,
        group: str = "",
        owned: bool = True,
        **options: Unpack[MoreOptions],
    ) -> Call[str]:
        """What to give an SDK in the place of `upstream`, the base URL that it would have had.

        Without a `conversation`, each request's own is found from its history. An on-demand daemon
        stays up while this process lives; or, if the URL is not `owned`, until it is revoked.
        """
        request = pb.CreateBaseUrlRequest(
            upstream=str(upstream),
            options=fit_options(b"", window, max_output, options),
            conversation_id=conversation or "",
            model=model or "",
            workspace=root_text(workspace),
            group=group,
            owner_pid=os.getpid() * owned,
        )
        return call(request, pb.CreateBaseUrlResponse).then(lambda reply: reply.base_url.url)

    @unary
    def base_urls(
        self, group: str = "", page_size: int = 0, page_token: str = ""
    ) -> Call[pb.ListBaseUrlsResponse]:
        """A page of the base URLs. For a `group`, it has their conversations too."""
        request = pb.ListBaseUrlsRequest(group=group, page_size=page_size, page_token=page_token)
        return call(request, pb.ListBaseUrlsResponse)

    @unary
    def revoke_base_url(self, base_url: str) -> Call[bool]:
        """Make a base URL, given whole or by its id, stop working. Returns whether it had."""
        request = pb.RevokeBaseUrlRequest(base_url=base_url)
        return call(request, pb.RevokeBaseUrlResponse).then(lambda reply: reply.revoked)
