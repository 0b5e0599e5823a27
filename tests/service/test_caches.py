"""A hit is quick, so a cache that tenants shared would tell one what another has sent."""

import asyncio

from ctxd.caller import Caller
from ctxd.home import Home
from ctxd.rpc.core import Core
from ctxd.rpc.router import Router
from ctxd.tokens.tokenizer import tokenizer_for
from ctxd.v1 import token_pb2 as pb


def test_a_text_is_counted_once_for_each_tenant(tmp_path, monkeypatch):
    counted = []
    monkeypatch.setattr(
        tokenizer_for("gpt-4o"), "_count_unseen", lambda texts: counted.extend(texts) or [1]
    )
    method = pb.DESCRIPTOR.services_by_name["TokenService"].methods_by_name["CountText"]
    request = pb.CountTextRequest(text=str(tmp_path), model="gpt-4o").SerializeToString()

    async def calls():
        router = Router(Core(Home(tmp_path), 0))
        for tenant in ("acme", "acme", "other", "other"):
            await router.unary(method, request, Caller(tenant, local=False))
        router.core.close()

    asyncio.run(calls())
    assert counted == [str(tmp_path)] * 2
