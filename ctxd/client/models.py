"""Model limits, budgets and providers' errors."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctxd.client.calls import Call, call, unary
from ctxd.client.paths import PathLike
from ctxd.messages.jsonio import well_formed
from ctxd.v1 import model_pb2 as pb
from ctxd.v1.report_pb2 import Budget

# A response body, an SDK's message or exception, or a body that has been parsed.
ErrorLike = str | bytes | BaseException | Mapping[str, Any] | list[Any]


def error_and_status(error: ErrorLike, status: int | None) -> tuple[str, int]:
    """The text to classify, and the HTTP status: the given one, else the exception's own."""
    if isinstance(error, BaseException):
        response: Any = getattr(error, "response", None)
        places = (
            (error, "status_code"),
            (error, "status"),
            (error, "code"),
            (response, "status_code"),
        )
        found = [getattr(holder, name, None) for holder, name in places]
        if isinstance(response, dict):
            # As botocore has it.
            found.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
        status = status or next((s for s in found if isinstance(s, int) and 100 <= s < 600), 0)
        text = f"{type(error).__name__}: {error}"
        # httpx and requests leave the body out of their messages, and a stream may be unread.
        with suppress(AttributeError, RuntimeError):
            text += f"\n{response.text}"
    elif isinstance(error, bytes):
        text = error.decode(errors="replace")
    else:
        text = error if isinstance(error, str) else json.dumps(error, default=str)
    return well_formed(text), status or 0


class ModelCalls:
    @unary
    def limits(self, model: str) -> Call[pb.GetLimitsResponse]:
        """A model's limits, however a host spells it. See `is_guess` for an unknown one."""
        return call(pb.GetLimitsRequest(model=model), pb.GetLimitsResponse)

    @unary
    def models(self, query: str = "", limit: int | None = None) -> Call[pb.ListModelsResponse]:
        """The models whose names hold all the words of `query`."""
        return call(pb.ListModelsRequest(query=query, limit=limit or 0), pb.ListModelsResponse)

    @unary
    def budget(
        self, model: str = "", window: int | None = None, max_output: int | None = None
    ) -> Call[Budget]:
        """How many input tokens a request may have, under the size policy."""
        request = pb.GetBudgetRequest(
            model=model, window=window or 0, max_output_tokens=max_output or 0
        )
        return call(request, pb.GetBudgetResponse).then(lambda reply: reply.budget)

    @unary
    def refresh_models(self, source: PathLike) -> Call[int]:
        """Read newer limits from a file or URL in LiteLLM's format. Returns how many models."""
        where = os.fspath(source)
        request = pb.RefreshCatalogueRequest(
            source=where if "://" in where else str(Path(where).absolute())
        )
        return call(request, pb.RefreshCatalogueResponse).then(lambda reply: reply.models)

    @unary
    def reset_models(self) -> Call[None]:
        """Go back to the catalogue that ctxd ships."""
        return call(pb.ResetCatalogueRequest(), pb.ResetCatalogueResponse).then(lambda _: None)

    @unary
    def classify_error(
        self, text: ErrorLike, status: int | None = None
    ) -> Call[pb.ClassifyErrorResponse]:
        """Whether a provider's error is a context overflow. Takes text, a dict or an exception."""
        text, status = error_and_status(text, status)
        return call(pb.ClassifyErrorRequest(text=text, status=status), pb.ClassifyErrorResponse)
