"""ProxyService."""

from ctxd.caching.money import Spending
from ctxd.caller import Caller
from ctxd.proxy.base_urls import BaseUrl, Binding, normal_upstream
from ctxd.rpc.arguments import check_not_negative, checked_id, optional_id
from ctxd.rpc.caching import write_spending
from ctxd.rpc.core import Core
from ctxd.rpc.requests import options_of
from ctxd.v1 import proxy_pb2 as pb
from ctxd.workspace.boundary import workspace_of

_MAX_PAGE = 1000


class ProxyService:
    def __init__(self, core: Core) -> None:
        self._core, self._listener = core, core.proxy

    async def create_base_url(
        self, request: pb.CreateBaseUrlRequest, caller: Caller
    ) -> pb.CreateBaseUrlResponse:
        check_not_negative(request, "owner_pid")
        binding = Binding(
            normal_upstream(request.upstream),
            options_of(request.model, request.options),
            optional_id(request.conversation_id, "conversation_id"),
            (await self._core.run(workspace_of, caller, request.workspace)).root,
            optional_id(request.group, "group"),
        )
        made = await self._listener.create(caller, binding, request.owner_pid * caller.local)
        return pb.CreateBaseUrlResponse(base_url=self._message(made, caller))

    async def list_base_urls(
        self, request: pb.ListBaseUrlsRequest, caller: Caller
    ) -> pb.ListBaseUrlsResponse:
        check_not_negative(request, "page_size")
        size = min(request.page_size or _MAX_PAGE, _MAX_PAGE)
        group = optional_id(request.group, "group")
        after = optional_id(request.page_token, "page_token")
        base_urls = await self._listener.base_urls()
        page = await self._core.run(base_urls.listed, caller, group, after, size + 1)
        return pb.ListBaseUrlsResponse(
            base_urls=[self._message(each, caller) for each in page[:size]],
            next_page_token=page[size - 1].id if page[size:] else "",
            conversation_ids=await self._core.run(base_urls.conversations, page) if group else (),
        )

    async def revoke_base_url(
        self, request: pb.RevokeBaseUrlRequest, caller: Caller
    ) -> pb.RevokeBaseUrlResponse:
        named = checked_id(request.base_url.strip(), "base_url")
        return pb.RevokeBaseUrlResponse(revoked=await self._listener.revoke(caller, named))

    def _message(self, base_url: BaseUrl, caller: Caller) -> pb.BaseUrl:
        address, binding = self._listener.address, base_url.binding
        if not caller.local:
            settings = self._core.engine.configurations.get(caller.tenant).settings
            address = settings.proxy.public_url.rstrip("/") or address
        totals = base_url.totals
        message = pb.BaseUrl(
            id=base_url.id,
            url=address and f"{address}/{base_url.token}",
            upstream=binding.upstream,
            conversation_id=binding.conversation,
            group=binding.group,
            create_time=base_url.created,
            requests=totals.requests,
            tokens_before=totals.tokens_before,
            tokens_after=totals.tokens_after,
        )
        spending = Spending(totals.requests, totals.unpriced, totals.cost, totals.everything)
        write_spending(message.spending, spending)
        return message
