"""Plays the sample conversation through a daemon in a small window, and prints one screen."""

import json
import re
import tempfile
from collections.abc import Iterator

from ctxd import Client, Conversation, Fitted
from examples.sample import REMARKS, conversation

WINDOW = 32_000
# The first test run printed this, long before the last call.
OLD_OUTPUT = "tests/test_invoice.py::test_gross_total[JPY]"
CHART_ROWS, CHART_WIDTH = 6, 50


def main() -> None:
    body = conversation()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, Client(home=home) as ctx:
        chat = ctx.conversation("demo")
        # A host calls `prepare` before each model call, and sends the result's `body`.
        turns = [
            chat.prepare(body | {"messages": body["messages"][:length]}, window=WINDOW, cache=True)
            for length in range(1, len(body["messages"]) + 1, 2)
        ]
        print(*chart(turns), "", *findings(chat, turns), sep="\n")
        ctx.stop()
    print("\nNext: `.venv/bin/ctxd ui` opens a page where you can explore this sample.")


def chart(turns: list[Fitted]) -> Iterator[str]:
    whole, budget = turns[-1].report.tokens_before, turns[-1].budget
    yield f"An invented agent calls its model {len(turns)} times. Its history grows to {whole:,}"
    yield f"tokens, but a request has room for only {budget:,}. So ctxd fits each request:"
    yield ""
    yield "  call  history    sent   (# sent to the model, . left out)"
    for row in range(1, CHART_ROWS + 1):
        call = row * len(turns) // CHART_ROWS
        history, sent = turns[call - 1].report.tokens_before, turns[call - 1].tokens
        bar = ("#" * (CHART_WIDTH * sent // whole)).ljust(CHART_WIDTH * history // whole, ".")
        yield f"  {call:>4}  {history:>7,}  {sent:>6,}   {bar}"


def findings(chat: Conversation, turns: list[Fitted]) -> Iterator[str]:
    last_request = json.dumps(turns[-1].body)
    yield f"It fits. The largest request had {max(turn.tokens for turn in turns):,} tokens."

    kept = [remark for remark in REMARKS.values() if remark in last_request]
    yield f"The user's words stay. The last request has {len(kept)} of their {len(REMARKS)} rules:"
    yield from (f'    "{remark}"' for remark in kept)

    cuts, cost = sum(bool(turn.changes) for turn in turns), turns[-1].report.spending.cost
    yield f"The prompt cache stays warm. Only {cuts} calls cut anything, so at Claude's prices"
    yield f"    the input costs ${cost.input:.2f}. Sending everything costs ${cost.everything:.2f}."

    where = "is in" if OLD_OUTPUT in last_request else "is not in"
    yield f"Nothing is lost. The first test run {where} the last request; a search finds:"
    yield f"    {chat.grep(re.escape(OLD_OUTPUT)).matches[0].text}"


if __name__ == "__main__":
    main()
