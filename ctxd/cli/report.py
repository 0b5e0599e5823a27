"""A report in a few lines."""

from collections import Counter
from collections.abc import Iterator

from ctxd.cli.money import cost_lines
from ctxd.contract import enum_words
from ctxd.v1 import report_pb2 as pb

_CHANGES = {
    "offloaded": "oversized outputs cut to a preview",
    "superseded": "superseded file reads stubbed",
    "stubbed": "old outputs stubbed",
    "hidden": "messages hidden behind a record",
    "shortened": "blocks shortened",
    "pasted": "of the user's messages cut to their own words and a preview",
    "reasoning_removed": "old reasoning blocks removed",
    "recall_dropped": "earlier notes of recall dropped",
}


def report_lines(report: pb.Report) -> Iterator[str]:
    accuracy, budget = enum_words(pb.Accuracy, report.accuracy), report.budget
    guess = " (a guess: give the model's window in the settings)" if budget.is_guess else ""
    kept = report.cached_prefix_tokens
    yield (
        f"{report.tokens_before:,} -> {report.tokens_after:,} tokens ({accuracy}),"
        f" budget {budget.tokens:,}{guess}; {report.messages_before:,} ->"
        f" {report.messages_after:,} messages; {kept:,} tokens of prefix kept"
    )
    yield from change_lines(report)


def change_lines(report: pb.Report) -> Iterator[str]:
    """What left the window, what was recalled and repaired, and the cost."""
    counts: Counter[str] = Counter()
    saved: Counter[str] = Counter()
    for change in report.changes:
        kind = "pasted" if change.is_users else enum_words(pb.ChangeKind, change.kind)
        counts[kind] += change.message_count
        saved[kind] += change.tokens_saved
    for kind, count in counts.items():
        yield f"  {count:>5,} {_CHANGES[kind]}, saving {saved[kind]:,} tokens"
    if passages := len(report.recalled):
        yield f"  {passages:>5,} passages recalled, in {report.recalled_tokens:,} tokens"
    places: dict[str, list[str]] = {}
    for repair in report.repairs:
        places.setdefault(repair.description, []).append(str(repair.message_index))
    for description, indexes in places.items():
        listed = ", ".join(indexes[:8]) + (", ..." if indexes[8:] else "")
        yield f"  {len(indexes):>5,} repaired: {description} At message {listed}."
    yield from cost_lines(report)
