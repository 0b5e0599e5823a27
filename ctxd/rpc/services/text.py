"""TextService."""

from msgspec.structs import asdict

from ctxd.caller import Caller
from ctxd.contract import enum_value
from ctxd.fitting.text import Header, Reason, fit_text
from ctxd.models.budget import model_budget
from ctxd.rpc.arguments import check_not_negative
from ctxd.rpc.core import Core
from ctxd.tokens.tokenizer import tokenizer_for
from ctxd.v1 import text_pb2 as pb
from ctxd.v1.report_pb2 import Accuracy


class TextService:
    def __init__(self, core: Core) -> None:
        self._core = core

    def truncate_text(
        self, request: pb.TruncateTextRequest, caller: Caller
    ) -> pb.TruncateTextResponse:
        check_not_negative(request, "max_tokens", "max_lines")
        configuration = self._core.engine.configurations.get(caller.tenant)
        profile = configuration.profile(request.model, request.provider)
        policy = profile.text.for_call(request.max_tokens, request.max_lines)
        header = Header(request.system_prompt, request.working_directory, request.privilege_level)
        tokenizer = tokenizer_for(request.model, profile.tokenizer)
        budget = model_budget(profile.limits, None, None, None)
        fitted = fit_text(request.text, header, policy, budget, tokenizer.count)
        reply = pb.TruncateTextResponse(
            removed_tokens=max(fitted.original_tokens - fitted.kept_tokens, 0),
            was_truncated=fitted.reason is not Reason.NONE,
            accuracy=enum_value(Accuracy, tokenizer.accuracy.name),
            **asdict(fitted) | {"reason": enum_value(pb.TruncationReason, fitted.reason)},
        )
        if reply.was_truncated:
            self._core.engine.note_saving(caller, "text", reply.removed_tokens)
        return reply
