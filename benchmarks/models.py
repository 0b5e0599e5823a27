"""Limits, budgets, errors and text truncation."""

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, fresh_daemon, median_ms, shared
from ctxd.home import Home
from ctxd.models.catalogue import shipped_catalogue
from ctxd.models.overflow import classify_error
from ctxd.settings.configuration import Configurations

MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
LOG = "".join(f"step {number}: compiled one more module\n" for number in range(30_000))


def run() -> Iterator[Row]:
    # Without this, litellm fetches its table when it is imported.
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    import litellm
    from litellm.litellm_core_utils.exception_mapping_utils import ExceptionCheckers

    load = median_ms(shipped_catalogue.__wrapped__, 9)
    table = Path(litellm.__path__[0], "model_prices_and_context_window_backup.json")
    peer = median_ms(lambda: json.loads(table.read_bytes()), 9)
    yield Row("load the catalogue", load, "ms", "LiteLLM's table", peer)

    with tempfile.TemporaryDirectory() as folder:
        home = Home(folder)
        home.settings.write_text('[size]\nmode = "percentage"\n')
        configurations = Configurations(home)
        own = median_ms(lambda: configurations.get("").budget(MODEL, None, None), 2000)
    peer = median_ms(lambda: litellm.get_model_info(MODEL), 2000)
    yield Row("settings and budget, in process", 1e3 * own, "µs", "LiteLLM's lookup", 1e3 * peer)

    with fresh_daemon() as ctx:
        floor = median_ms(ctx.status)
        yield Row("limits", median_ms(lambda: ctx.limits(MODEL)), "ms", "an empty call", floor)
        logs = (f"{number}\n{LOG}{number}" for number in range(18))
        cut = median_ms(lambda: ctx.truncate_text(next(logs), "gpt-4o"), 9)
        counted = median_ms(lambda: ctx.count_text(next(logs), "gpt-4o"), 9)
        yield Row("truncate 1 MB of log", cut, "ms", "counting it", counted)

    rows = [json.loads(line) for line in shared("data/errors.jsonl").read_text().splitlines()]
    right = sum(classify_error(r["body"], r["status"] or 0).overflow == r["overflow"] for r in rows)
    is_overflow = ExceptionCheckers.is_error_str_context_window_exceeded
    peer = sum(is_overflow(row["body"]) == row["overflow"] for row in rows)
    scale = 100 / len(rows)
    yield Row(
        "recorded errors told right", right * scale, "%", "LiteLLM's shared phrases", peer * scale
    )
