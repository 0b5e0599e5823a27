"""Text counting, beside a plain tiktoken loop and beside ctok.

ctok needs Python 3.12: set CTOK_PYTHON to an interpreter that has it.
"""

import json
import math
import os
import subprocess
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import Row, conversations, elapsed_ms
from ctxd.messages.jsonio import utf8
from ctxd.tokens.tokenizer import BUILT_IN, clear_cache
from ctxd.tokens.tokenizers.base import forget_counts
from scripts.derive_openai_ranks import reference_encoding

MEGABYTE = 1_000_000
_TIME_CTOK = """
import json, sys, time, ctok
text, version = json.load(sys.stdin)
ctok.token_count("load the vocabulary", version)
started = time.perf_counter()
ctok.token_count(text, version)
print(1e3 * (time.perf_counter() - started))
"""


def run() -> Iterator[Row]:
    texts = list(dict.fromkeys(text for _, body in conversations() for text in _strings(body)))
    yield from _openai(_first(texts, 4 * MEGABYTE))

    # Prose and code in equal parts; the share of spaces leaves out signatures and images.
    prose = [text for text in texts if text.count(" ") > len(text) / 10 and text.isascii()]
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = [module.read_text(encoding="utf-8") for module in modules]
    chinese = [line for text in texts for line in text.splitlines() if _mostly_chinese(line)]
    english = _first(prose, MEGABYTE // 2) + _first(code, MEGABYTE // 2)
    yield from _claude("English and code", "\n".join(english))
    yield from _claude("Chinese", "\n".join(_first(list(dict.fromkeys(chinese)), MEGABYTE)))

    for name in ("o200k_base", "claude-v3"):
        count = BUILT_IN[name].count
        floor = _best_ms(partial(count, "\n".join(english)), clear_cache)
        for label, unit in (("spaces", " "), ("letters", "a"), ("dots", "."), ("digits", "7")):
            took = _best_ms(partial(count, unit * MEGABYTE), clear_cache)
            yield Row(f"{name}: a million {label}", took, "ms", "a megabyte of text", floor)


def _openai(texts: list[str]) -> Iterator[Row]:
    ours, theirs = BUILT_IN["o200k_base"], reference_encoding("o200k_base")
    plain = _best_ms(lambda: [len(theirs.encode_ordinary(text)) for text in texts])
    count = partial(ours.count_many, texts)
    yield Row("o200k_base: 4 MB unseen", _best_ms(count, clear_cache), "ms", "tiktoken", plain)
    yield Row("o200k_base: 4 MB seen", _best_ms(count), "ms", "tiktoken", plain)


def _claude(label: str, text: str) -> Iterator[Row]:
    def speed(milliseconds: float) -> float:
        return len(utf8(text)) / 1e3 / milliseconds

    python = os.environ.get("CTOK_PYTHON")
    for name, version in (("claude-v3", "3.0"), ("claude-v4.7", "4.7")):
        peer, peer_speed = "ctok not run: CTOK_PYTHON is unset", None
        if python:
            job = json.dumps([text, version])
            took = subprocess.check_output([python, "-c", _TIME_CTOK], input=job, text=True)
            peer, peer_speed = "ctok", speed(float(took))
        count = partial(BUILT_IN[name].count, text)
        for state, forget in (("first pass", clear_cache), ("words known", forget_counts)):
            ours = speed(_best_ms(count, forget))
            yield Row(f"{name}: {label}, {state}", ours, "MB/s", peer, peer_speed)


def _best_ms(work: Callable[[], object], before: Callable[[], None] = lambda: None) -> float:
    best = math.inf
    for _ in range(3):
        before()
        best = min(best, elapsed_ms(work))
    return best


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        # Without a space it is an id, a signature or an image, which is not counted as text.
        if " " in value:
            yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _strings(child)


def _first(texts: list[str], size: int) -> list[str]:
    taken = []
    for text in texts:
        taken.append(text)
        if (size := size - len(utf8(text))) <= 0:
            break
    return taken


def _mostly_chinese(line: str) -> bool:
    return not line.isascii() and 2 * sum("\u4e00" <= each <= "\u9fff" for each in line) > len(line)
