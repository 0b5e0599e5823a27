"""Condense now, with the model that scripts/with-local-llm serves."""

import os

import pytest
from playwright.sync_api import expect

from tests.condense.test_real_model import story
from tests.web.pages import WINDOW, expect_tokens, press, region, rows

pytestmark = [pytest.mark.llm, pytest.mark.timeout(900)]


def test_a_real_model_condenses_from_the_page(new_daemon, page, show):
    url, model = (os.environ.get(f"CTXD_TEST_LLM_{name}") for name in ("URL", "MODEL"))
    assert url and model, "Run this under scripts/with-local-llm, as `make test-llm` does."
    daemon = new_daemon(
        settings='[condense]\nsummariser = "local"\nbackground = false\nkeep_last = 3\n'
        # The smallest models cannot keep to six headings, nor stop.
        'prompt = "What was the bug? Answer in one sentence."\n'
        f'[condense.summarisers.local]\nprotocol = "openai"\nmodel = "{model}"\n'
        f'url = "{url.rstrip("/")}/v1"\n'
        "window = 4096\nmax_output_tokens = 100\ntemperature = 0\ntimeout = 300\n"
    )
    with daemon.client() as ctx:
        before = ctx.conversation("real").prepare(story().body())
    show(daemon, "real")
    press(page, "Condense now")
    status = region(page, "Condensation").get_by_role("status")
    expect(status).to_contain_text("Condensed", timeout=600_000)
    with daemon.client() as ctx:
        *_, last = ctx.conversation("real").watch_condensation()
    result = last.result
    assert result.usage.requests and result.usage.output_tokens > 1
    # A model that runs on is replaced by the built-in summariser, and the page must say so.
    assert result.reason in ("", "SUMMARY_CUT_SHORT")
    assert ("stood in" in status.inner_text()) == result.fell_back
    expect(region(page, "Condensation").locator("pre")).to_have_text(result.summary)
    expect_tokens(page, result.tokens_after)
    expect(rows(page, WINDOW).filter(has_text="summary")).to_have_count(1)
    press(page, "Undo the condensation after turn 1")
    expect_tokens(page, before.tokens)
