"""Fitting terminal and log text."""

from ctxd.client.calls import Call, call, unary
from ctxd.messages.jsonio import well_formed
from ctxd.v1 import text_pb2 as pb


class TextCalls:
    @unary
    def truncate_text(
        self,
        text: str,
        model: str | None = None,
        *,
        provider: str | None = None,
        max_tokens: int | None = None,
        max_lines: int | None = None,
        system_prompt: str = "",
        working_directory: str = "",
        privilege_level: str = "",
    ) -> Call[pb.TruncateTextResponse]:
        """Keep the newest lines that fit: by default, 500 lines and 4,000 tokens in all."""
        request = pb.TruncateTextRequest(
            text=well_formed(text),
            model=model or "",
            provider=provider or "",
            max_tokens=max_tokens or 0,
            max_lines=max_lines or 0,
            system_prompt=well_formed(system_prompt),
            working_directory=well_formed(working_directory),
            privilege_level=well_formed(privilege_level),
        )
        return call(request, pb.TruncateTextResponse)
