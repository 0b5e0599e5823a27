"""Settings and statistics."""

import json
from collections.abc import Mapping
from typing import Any

from ctxd.client.calls import Call, call, unary
from ctxd.v1 import settings_pb2 as pb


class SettingsCalls:
    """Only a local caller may change settings, or name a `tenant`."""

    @unary
    def settings(self, key: str = "", tenant: str = "") -> Call[dict[str, Any]]:
        """The settings in force by dotted key: all of them, or those under `key`."""
        return _get_settings(key, tenant).then(
            lambda reply: {each.key: json.loads(each.value_json) for each in reply.settings}
        )

    @unary
    def describe_settings(self, key: str = "", tenant: str = "") -> Call[pb.GetSettingsResponse]:
        """The same, with the file's path and which of them it sets."""
        return _get_settings(key, tenant)

    @unary
    def update_settings(self, values: Mapping[str, Any], tenant: str = "") -> Call[None]:
        """Set values by dotted key, all or none: {"size.mode": "fixed"}."""
        settings = [pb.Setting(key=key, value_json=json.dumps(values[key])) for key in values]
        request = pb.UpdateSettingsRequest(settings=settings, tenant=tenant)
        return call(request, pb.UpdateSettingsResponse).then(lambda _: None)

    @unary
    def reset_settings(self, *keys: str, tenant: str = "") -> Call[None]:
        """Put settings or tables back to their defaults. With no key, all of them."""
        request = pb.ResetSettingsRequest(keys=keys, tenant=tenant)
        return call(request, pb.ResetSettingsResponse).then(lambda _: None)

    @unary
    def size_policy(
        self, model: str = "", provider: str = "", *, text: bool = False, tenant: str = ""
    ) -> Call[pb.SizePolicy]:
        """The size policy in force for conversations or, with `text`, for terminal text."""
        scope = pb.PolicyScope(text=text, provider=provider, model=model, tenant=tenant)
        request = pb.GetSizePolicyRequest(scope=scope)
        return call(request, pb.GetSizePolicyResponse).then(lambda reply: reply.policy)

    @unary
    def update_size_policy(
        self,
        policy: pb.SizePolicy | None = None,
        model: str = "",
        provider: str = "",
        *,
        text: bool = False,
        tenant: str = "",
        reset_first: bool = False,
    ) -> Call[pb.SizePolicy]:
        """Save the fields that `policy` sets, and return the policy that is then in force."""
        scope = pb.PolicyScope(text=text, provider=provider, model=model, tenant=tenant)
        request = pb.UpdateSizePolicyRequest(scope=scope, policy=policy, reset_first=reset_first)
        return call(request, pb.UpdateSizePolicyResponse).then(lambda reply: reply.policy)

    @unary
    def statistics(self, tenant: str = "") -> Call[pb.GetStatisticsResponse]:
        """How often ctxd has cut, condensed and offloaded, and the tokens that this saved."""
        return call(pb.GetStatisticsRequest(tenant=tenant), pb.GetStatisticsResponse)

    @unary
    def reset_statistics(self, tenant: str = "") -> Call[None]:
        """Set the statistics to zero."""
        request = pb.ResetStatisticsRequest(tenant=tenant)
        return call(request, pb.ResetStatisticsResponse).then(lambda _: None)


def _get_settings(key: str, tenant: str) -> Call[pb.GetSettingsResponse]:
    return call(pb.GetSettingsRequest(key=key, tenant=tenant), pb.GetSettingsResponse)
