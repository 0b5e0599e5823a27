"""How many input tokens a request may have."""

from msgspec import Struct

from ctxd.errors import InvalidArgument
from ctxd.models.catalogue import Limits

# Counts are 32-bit on the wire.
MAX_TOKENS = 2**31 - 1
DEFAULT_RESERVE = 8192


class Budget(Struct, frozen=True):
    tokens: int
    window: int
    reserve: int
    is_guess: bool = False
    # False where the user has switched truncation off: requests are then repaired, never cut.
    enforced: bool = True
    # Whether an overflow has lowered it.
    is_learned: bool = False
    # The option or setting that holds it below what the model takes, if one does.
    set_by: str = ""


def model_budget(
    limits: Limits, window: int | None, max_output: int | None, requested_output: int | None
) -> Budget:
    """min(input limit, 0.9 x window - reserve).

    `window` and `max_output` are the caller's own, and `requested_output` is in the request.
    """
    size = window or limits.window
    usable, share = max(size * 9 // 10, 1), size // 4
    if window and max_output and max_output >= usable:
        problem = (
            f"A maximum output of {max_output:,} tokens leaves no room for input in a window of"
            f" {window:,}, of which {usable:,} are used. Lower it, or raise the window."
        )
        raise InvalidArgument("NO_ROOM", problem, window=window, max_output=max_output)
    reserve = max_output or requested_output or 0
    if reserve <= 0:
        reserve = min(DEFAULT_RESERVE, limits.max_output_tokens or share, share)
    elif reserve >= usable:
        # Hosts ask for the whole window to mean "as much as there is room for".
        reserve = share
    input_limit = size if size > limits.window else limits.max_input_tokens
    return Budget(min(input_limit, usable - reserve), size, reserve)
