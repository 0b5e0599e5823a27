"""ModelService."""

from msgspec.structs import asdict

from ctxd.caller import Caller
from ctxd.contract import enum_value
from ctxd.models.overflow import classify_error
from ctxd.models.prices import Prices
from ctxd.rpc.arguments import check_not_negative
from ctxd.rpc.core import Core
from ctxd.rpc.requests import budget_message
from ctxd.settings.listing import is_path
from ctxd.v1 import model_pb2 as pb


class ModelService:
    def __init__(self, core: Core) -> None:
        self._configurations = core.engine.configurations

    def get_limits(self, request: pb.GetLimitsRequest, caller: Caller) -> pb.GetLimitsResponse:
        configuration = self._configurations.get(caller.tenant)
        profile = configuration.profile(request.model)
        budget = configuration.budget(request.model, None, None)
        return pb.GetLimitsResponse(
            name=profile.name,
            is_guess=profile.is_guess,
            is_overridden=profile.is_overridden,
            reserved_tokens=budget.reserve,
            budget=budget.tokens,
            relative=profile.relative,
            prices=_prices_message(profile.prices),
            **asdict(profile.limits),
        )

    def list_models(self, request: pb.ListModelsRequest, caller: Caller) -> pb.ListModelsResponse:
        check_not_negative(request, "limit")
        configuration = self._configurations.get(caller.tenant)
        own = (name for name in configuration.settings.models if caller.local or not is_path(name))
        words = set(request.query.lower().split())
        names = sorted({*self._configurations.catalogue().models, *own})
        names = [name for name in names if all(word in name.lower() for word in words)]
        reply = pb.ListModelsResponse(total=len(names))
        for name in names[: request.limit or None]:
            limits = configuration.profile(name).limits
            reply.models.add(
                name=name,
                window=limits.window,
                max_input_tokens=limits.max_input_tokens,
                max_output_tokens=limits.max_output_tokens,
            )
        return reply

    def get_budget(self, request: pb.GetBudgetRequest, caller: Caller) -> pb.GetBudgetResponse:
        check_not_negative(request, "window", "max_output_tokens")
        configuration = self._configurations.get(caller.tenant)
        found = configuration.budget(request.model, request.window, request.max_output_tokens)
        return pb.GetBudgetResponse(budget=budget_message(found), enforced=found.enforced)

    def refresh_catalogue(
        self, request: pb.RefreshCatalogueRequest, caller: Caller
    ) -> pb.RefreshCatalogueResponse:
        caller.require_local("refresh the catalogue")
        count = self._configurations.refresh_catalogue(request.source)
        return pb.RefreshCatalogueResponse(models=count)

    def reset_catalogue(
        self, _: pb.ResetCatalogueRequest, caller: Caller
    ) -> pb.ResetCatalogueResponse:
        caller.require_local("reset the catalogue")
        self._configurations.reset_catalogue()
        return pb.ResetCatalogueResponse()

    def classify_error(
        self, request: pb.ClassifyErrorRequest, _: Caller
    ) -> pb.ClassifyErrorResponse:
        error = classify_error(request.text, request.status)
        fields = asdict(error) | {"kind": enum_value(pb.ErrorKind, error.kind)}
        return pb.ClassifyErrorResponse(overflow=error.overflow, **fields)


def _prices_message(prices: Prices) -> pb.Prices:
    def price(multiple: float, is_assumed: bool = False) -> pb.Price:
        if prices.input is None or (prices.input and is_assumed):
            return pb.Price(multiple=multiple)
        return pb.Price(dollars=float(f"{multiple * prices.input:.6g}"), multiple=multiple)

    tiers = [
        pb.PriceTier(
            above=tier.above,
            input=price(tier.plain),
            cache_read=price(tier.read, prices.read_is_assumed),
            cache_writes=[
                pb.CacheWrite(lifetime_seconds=seconds, price=price(write, prices.write_is_assumed))
                for seconds, write in zip(prices.lifetimes, tier.writes, strict=True)
            ],
        )
        for tier in prices.tiers
    ]
    return pb.Prices(
        tiers=tiers,
        min_cache_prefix=prices.min_prefix,
        cache_is_automatic=prices.is_automatic,
        takes_cache_markers=prices.takes_markers,
    )
