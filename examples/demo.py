"""Plays the sample conversation through a daemon, turn by turn, in a small window."""

import tempfile

from ctxd import Client
from ctxd.cli.report import report_lines
from ctxd.v1.conversation_pb2 import STANDING_RECORD
from examples.sample import conversation

WINDOW = 32_000


def main() -> None:
    body = conversation()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, Client(home=home) as ctx:
        print(f"ctxd {ctx.status().version} is running.", end=" ")
        print(f"Fitting {len(body['messages'])} messages into a window of {WINDOW:,} tokens.\n")
        chat, sent, cached, reference = ctx.conversation("demo"), 0, 0, ""
        chat.pin("Never push to main.")
        for turn, length in enumerate(range(1, len(body["messages"]) + 1, 2), 1):
            fitted = chat.prepare(body | {"messages": body["messages"][:length]}, window=WINDOW)
            sent, cached = sent + fitted.tokens, cached + fitted.report.cached_prefix_tokens
            if fitted.report.changes:
                print(f"turn {turn}:", "\n".join(report_lines(fitted.report)))
                reference = fitted.report.changes[-1].reference
        print(
            f"\nLast turn: {fitted.report.tokens_before:,} tokens before, {fitted.tokens:,} after."
        )
        print(f"A prompt cache already held {cached / sent:.0%} of all that was sent.")
        print("\nThe model gets this in the place of the hidden steps:\n")
        window = chat.history(window=True).messages
        record = next(each for each in window if each.standing == STANDING_RECORD)
        for line in record.blocks[0].text.splitlines():
            print("  |", line[:110])
        print(f"\nNothing is lost. The last output that was cut, {reference}, ends with:\n")
        print(chat.call_tool("context_tail", {"id": reference, "lines": 2}))
        ctx.stop()


if __name__ == "__main__":
    main()
