"""SettingsService."""

from typing import Any

from msgspec.structs import asdict

from ctxd.caching.money import Spending
from ctxd.caller import Caller
from ctxd.contract import enum_value, enum_words
from ctxd.errors import InvalidArgument
from ctxd.messages import jsonio
from ctxd.rpc.arguments import checked_id, optional_id
from ctxd.rpc.caching import write_spending
from ctxd.rpc.core import Core
from ctxd.settings.editing import edit
from ctxd.settings.listing import entries
from ctxd.settings.tables import Key, dotted, parse_key
from ctxd.settings.validation import check_key
from ctxd.v1 import settings_pb2 as pb


class SettingsService:
    def __init__(self, core: Core) -> None:
        self._core = core

    def get_settings(
        self, request: pb.GetSettingsRequest, caller: Caller
    ) -> pb.GetSettingsResponse:
        prefix = parse_key(request.key) if request.key else ()
        check_key(prefix)
        configuration = self._core.engine.configurations.get(_tenant(request.tenant, caller))
        settings = [
            pb.Setting(key=dotted(key), value_json=jsonio.dumps(value).decode(), is_set=is_set)
            for key, value, is_set, is_public in entries(
                configuration.settings, configuration.table
            )
            if key[: len(prefix)] == prefix and (is_public or caller.local)
        ]
        path = jsonio.well_formed(str(self._core.home.settings)) if caller.local else ""
        return pb.GetSettingsResponse(settings=settings, path=path)

    def update_settings(
        self, request: pb.UpdateSettingsRequest, caller: Caller
    ) -> pb.UpdateSettingsResponse:
        values = {parse_key(setting.key): _value(setting) for setting in request.settings}
        self._edit(caller, request.tenant, values, [])
        return pb.UpdateSettingsResponse()

    def reset_settings(
        self, request: pb.ResetSettingsRequest, caller: Caller
    ) -> pb.ResetSettingsResponse:
        self._edit(caller, request.tenant, {}, [parse_key(key) for key in request.keys] or [()])
        return pb.ResetSettingsResponse()

    def get_size_policy(
        self, request: pb.GetSizePolicyRequest, caller: Caller
    ) -> pb.GetSizePolicyResponse:
        return pb.GetSizePolicyResponse(policy=self._policy(request.scope, caller))

    def update_size_policy(
        self, request: pb.UpdateSizePolicyRequest, caller: Caller
    ) -> pb.UpdateSizePolicyResponse:
        table = _table_key(request.scope)
        fields = {field.name: value for field, value in request.policy.ListFields()}
        if fields.get("mode") in pb.SizeMode.values():
            fields["mode"] = enum_words(pb.SizeMode, fields["mode"])
        self._edit(caller, request.scope.tenant, {table: fields}, [table] * request.reset_first)
        return pb.UpdateSizePolicyResponse(policy=self._policy(request.scope, caller))

    def get_statistics(
        self, request: pb.GetStatisticsRequest, caller: Caller
    ) -> pb.GetStatisticsResponse:
        from ctxd.store import spending, statistics

        with self._core.engine.database.reading() as connection:
            totals = statistics.totals(connection, _tenant(request.tenant, caller))
            spent = Spending(*spending.total(connection, _tenant(request.tenant, caller)))
        events = {kind: total.events for kind, total in totals.items()}
        saved = sum(total.tokens_saved for total in totals.values())
        reply = pb.GetStatisticsResponse(
            truncations=events.get("cut", 0) + events.get("text", 0),
            condensations=events.get("condensation", 0),
            offloads=events.get("offload", 0),
            tokens_saved=saved,
            average_tokens_saved=saved / (sum(events.values()) or 1),
            largest_summary_tokens=max((t.largest_summary for t in totals.values()), default=0),
            kinds=[
                pb.KindStatistics(kind=kind, events=total.events, tokens_saved=total.tokens_saved)
                for kind, total in sorted(totals.items())
            ],
        )
        write_spending(reply.spending, spent)
        return reply

    def reset_statistics(
        self, request: pb.ResetStatisticsRequest, caller: Caller
    ) -> pb.ResetStatisticsResponse:
        from ctxd.store import spending, statistics

        caller.require_local("reset statistics")
        with self._core.engine.database.writing() as connection:
            statistics.clear(connection, _tenant(request.tenant, caller))
            spending.clear(connection, _tenant(request.tenant, caller))
        return pb.ResetStatisticsResponse()

    def _edit(self, caller: Caller, tenant: str, values: dict[Key, Any], resets: list[Key]) -> None:
        caller.require_local("change the settings")
        edit(self._core.home.settings, optional_id(tenant, "tenant"), values, resets)

    def _policy(self, scope: pb.PolicyScope, caller: Caller) -> pb.SizePolicy:
        configuration = self._core.engine.configurations.get(_tenant(scope.tenant, caller))
        profile = configuration.profile(scope.model, scope.provider)
        policy = profile.text if scope.text else profile.size
        return pb.SizePolicy(**asdict(policy) | {"mode": enum_value(pb.SizeMode, policy.mode)})


def _tenant(named: str, caller: Caller) -> str:
    if named in ("", caller.tenant):
        return caller.tenant
    caller.require_local("name another tenant")
    return checked_id(named, "tenant")


def _value(setting: pb.Setting) -> Any:
    try:
        value = jsonio.loads(setting.value_json)
        jsonio.check_depth([value])
    except InvalidArgument as error:
        problem = f"The value of {setting.key} is wrong. {error.message}"
        raise InvalidArgument("INVALID_SETTING", problem, key=setting.key) from None
    return value


def _table_key(scope: pb.PolicyScope) -> Key:
    section = "text" if scope.text else "size"
    if scope.model:
        name = f"{scope.provider}/{scope.model}" if scope.provider else scope.model
        return "models", checked_id(name, "model"), section
    if scope.provider:
        return "providers", checked_id(scope.provider, "provider"), section
    return (section,)
