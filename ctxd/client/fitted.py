"""The result of fitting a request."""

from typing import Any, NamedTuple

from ctxd.contract import enum_words
from ctxd.v1 import report_pb2 as pb


class Change(NamedTuple):
    """One thing that left the window."""

    # Why it left, such as "stubbed" or "hidden".
    kind: str
    message_index: int
    message_count: int
    tokens_saved: int
    # The id that reads the original back. Empty where nothing is stored.
    reference: str


class Repair(NamedTuple):
    """One thing that a provider would have refused."""

    # What was wrong, such as "missing_result".
    kind: str
    message_index: int
    description: str


class Fitted(NamedTuple):
    """A request that fits, and what was done to it."""

    # What to send, in the form in which it was given. A dict shares unchanged messages with the
    # original, which is never modified.
    body: Any
    tokens: int
    # Every figure, as the daemon sent it.
    report: pb.Report
    # The turn's id, and the revision to append to. Zero without a conversation.
    revision: int = 0

    @property
    def budget(self) -> int:
        """The most tokens that the request could have had."""
        return self.report.budget.tokens

    @property
    def accuracy(self) -> str:
        """How far `tokens` can be trusted: "exact", "anchored", "modelled" or "estimated"."""
        return enum_words(pb.Accuracy, self.report.accuracy)

    @property
    def changes(self) -> list[Change]:
        """What this call took out of the window. Empty between cuts."""
        return [
            Change(
                enum_words(pb.ChangeKind, change.kind),
                change.message_index,
                change.message_count,
                change.tokens_saved,
                change.reference,
            )
            for change in self.report.changes
        ]

    @property
    def repairs(self) -> list[Repair]:
        """What a provider would have refused, and how it was mended."""
        return [
            Repair(enum_words(pb.RepairKind, repair.kind), repair.message_index, repair.description)
            for repair in self.report.repairs
        ]

    def __repr__(self) -> str:
        """It leaves out the body, which is long, and which a log should not hold."""
        report = self.report
        return (
            f"<Fitted {self.tokens:,} of {self.budget:,} tokens ({self.accuracy}),"
            f" messages={report.messages_after}/{report.messages_before},"
            f" changes={len(report.changes)}, repairs={len(report.repairs)},"
            f" revision={self.revision}>"
        )
