"""What a conversation has learned from the provider's own counts."""

from msgspec import Struct


class Observation(Struct, frozen=True):
    """One request, as ctxd counted it and as the provider did."""

    counted: int
    reported: int
    # Whether it extends the last observed request: the same model, and no cut in between.
    extends: bool
    # Whether a user turn has opened since the last observed request.
    new_turn: bool


class Calibration(Struct, frozen=True):
    """For one model at one endpoint. Stored as MessagePack, so every field has a default."""

    counted: int = 0
    reported: int = 0

    @property
    def anchored(self) -> bool:
        return self.reported > 0

    def predict(self, counted: int, *, extends: bool, new_turn: bool) -> int:
        """The provider's count for a request that ctxd counts as `counted`."""
        return counted + self.reported - self.counted

    def allowance(self, budget: int) -> int:
        """The largest count of ctxd's that is safely within the budget for the provider."""
        return budget - self.reported + self.counted

    def is_truncated(self, observed: Observation) -> bool:
        """Whether the provider saw far less than was sent. Nothing is learned from that."""
        return observed.reported < observed.counted // 2

    def learn(self, observed: Observation) -> "Calibration":
        return Calibration(observed.counted, observed.reported)
