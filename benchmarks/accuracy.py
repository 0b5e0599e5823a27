"""Counts against the providers' own, on recorded requests and on recorded conversations."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks.harness import Row, shared
from benchmarks.recordings import TOLERANCE, Recording, recordings
from ctxd.messages.dialects import DIALECTS
from ctxd.messages.model import Message
from ctxd.messages.request import read_request
from ctxd.tokens.breakdown import count_request
from ctxd.tokens.calibration import Calibration, Observation
from ctxd.tokens.counter import Counter
from ctxd.tokens.tokenizer import tokenizer_for

_APIS = ("openai-chat", "openai-responses", "anthropic", "gemini")


class Turn(NamedTuple):
    observed: Observation
    predicted: int
    # The last report plus the change in ctxd's count, with nothing learned.
    crude: int
    flagged: bool


def ctxd_count(recording: Recording) -> int:
    counter, messages = _read(recording.body, recording.dialect, recording.model)
    return count_request(counter, messages).tokens


def litellm_count(recording: Recording) -> int:
    """Zero where it raises. It is given the system prompt as a message, and no image's URL."""
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    from litellm.litellm_core_utils.token_counter import token_counter

    body = recording.body
    system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    try:
        tokens: int = token_counter(
            recording.model,
            messages=system + body["messages"],
            tools=body.get("tools"),
            tool_choice=body.get("tool_choice"),
            use_default_image_token_count=_has_remote_image(body),
        )
    except Exception:
        return 0
    return tokens


def replayed_turns() -> Iterator[Turn]:
    """Each recorded turn, predicted from the reports before it."""
    for path in sorted(shared("data/conversations").glob("*/*.usage.json")):
        body = json.loads(path.with_name(path.name.replace(".usage", "")).read_bytes())
        counter, messages = _read(body, path.parent.name, body["model"])
        leading = len(body[DIALECTS[path.parent.name].history_key]) - len(messages)
        calibration, seen, offset = Calibration.for_model(body["model"]), 0, 0
        for report in json.loads(path.read_bytes()):
            sent = messages[: report["messages"] - leading]
            count = count_request(counter, sent)
            new_turn = any(message.opens_turn for message in sent[seen:])
            observed = Observation(
                count.tokens, report["input_tokens"], True, new_turn, count.doubt
            )
            predicted = calibration.predict(count.tokens, extends=True, new_turn=new_turn)
            yield Turn(
                observed, predicted, count.tokens + offset, calibration.is_truncated(observed)
            )
            calibration = calibration.learn(observed)
            seen, offset = len(sent), observed.reported - observed.counted


def run() -> Iterator[Row]:
    # It needs the `bench` extra, which the tests that use this module do without.
    from benchmarks.held_out import held_out_counts

    by_api = {dialect: recordings(dialect) for dialect in _APIS}
    # OpenAI's two APIs share most of their constants, so all are fitted together.
    refitted = iter(held_out_counts([row for rows in by_api.values() for row in rows]))
    for dialect, rows in by_api.items():
        ours = list(map(ctxd_count, rows))
        # LiteLLM's counter reads only a list of messages.
        theirs = list(map(litellm_count, rows)) if "messages" in rows[0].body else None
        measures: dict[str, Callable[[list[Recording], list[int]], float]] = {
            f"{len(rows):,} requests within {TOLERANCE:.0%} or 3 tokens": _close,
            "the same, each source weighing alike": _close_by_source,
            "within 10% or 3 tokens": _near,
            "mean error": _mean_error,
        }
        for name, measure in measures.items():
            peer = ("LiteLLM", measure(rows, theirs)) if theirs else ("", None)
            yield Row(f"{dialect}: {name}", measure(rows, ours), "%", *peer)
        held_out = list(islice(refitted, len(rows)))
        for name, measure in list(measures.items())[:2]:
            yield Row(f"{dialect}, each source held out: {name}", measure(rows, held_out), "%")
    turns = list(replayed_turns())
    yield Row(
        f"anchored: {len(turns):,} turns within 1%",
        100 * fmean(abs(t.predicted / t.observed.reported - 1) <= 0.01 for t in turns),
        "%",
        "last report plus the change",
        100 * fmean(abs(t.crude / t.observed.reported - 1) <= 0.01 for t in turns),
    )


def _read(body: dict[str, Any], dialect: str, model: str) -> tuple[Counter, list[Message]]:
    request = read_request(json.dumps(body).encode(), DIALECTS[dialect])
    counter = Counter(model, tokenizer_for(model), request.frame)
    return counter, [entry.message for entry in request.entries()]


def _has_remote_image(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_remote_image, value))
    if not isinstance(value, dict):
        return False
    urls = (value.get(key) for key in ("url", "image_url"))
    remote = any(isinstance(url, str) and not url.startswith("data:") for url in urls)
    return remote or _has_remote_image(list(value.values()))


def _close(rows: list[Recording], counts: list[int]) -> float:
    return 100 * fmean(map(Recording.is_close, rows, counts))


def _near(rows: list[Recording], counts: list[int]) -> float:
    return 100 * fmean(row.is_close(tokens, 0.1) for row, tokens in zip(rows, counts, strict=True))


def _close_by_source(rows: list[Recording], counts: list[int]) -> float:
    by_source = defaultdict(list)
    for row, tokens in zip(rows, counts, strict=True):
        by_source[row.source].append(row.is_close(tokens))
    return 100 * fmean(map(fmean, by_source.values()))


def _mean_error(rows: list[Recording], counts: list[int]) -> float:
    """Over the requests that were counted at all."""
    pairs = zip(rows, counts, strict=True)
    return 100 * fmean(abs(tokens / row.reported - 1) for row, tokens in pairs if tokens)
