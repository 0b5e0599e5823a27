"""The [offload] section."""

from typing import Annotated

from msgspec import Meta, field

from ctxd.settings.section import Section

_Bytes = Annotated[int, Meta(ge=0, le=4 * 2**20)]
_SHELLS = ("bash", "shell", "exec_command", "execute_command", "run_command")


class OffloadSettings(Section, frozen=True):
    # Output of more bytes than these is saved.
    threshold: _Bytes = 1024
    terminal_threshold: _Bytes = 2048
    bash_threshold: _Bytes = 5120
    tool_thresholds: dict[str, _Bytes] = field(default_factory=dict)
    preview_characters: Annotated[int, Meta(ge=2, le=2500)] = 800
    # In units of 2**20 bytes. Zero: no quota.
    quota_megabytes: Annotated[float, Meta(ge=0, le=2**40)] = 0.0

    def threshold_for(self, tool: str) -> int:
        name = tool.lower()
        for own, threshold in self.tool_thresholds.items():
            if own.lower() == name:
                return threshold
        if "terminal" in name:
            return self.terminal_threshold
        return self.bash_threshold if any(word in name for word in _SHELLS) else self.threshold
