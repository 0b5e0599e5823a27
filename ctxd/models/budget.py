"""How many input tokens a request may have."""

from msgspec import Struct


class Budget(Struct, frozen=True):
    tokens: int
    window: int
    reserve: int
    is_guess: bool = False
    # False where the user has switched truncation off: requests are then repaired, never cut.
    enforced: bool = True
