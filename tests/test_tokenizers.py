import random
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxd.tokens.accuracy import Accuracy
from ctxd.tokens.tokenizer import BUILT_IN, Tokenizer, clear_cache, tokenizer_for
from ctxd.tokens.tokenizers import base, slicing
from ctxd.tokens.tokenizers.shipped import read_shipped
from scripts.derive_openai_ranks import pinned_hash, reference_encoding

PARTS = [
    *("the", "The", "HTTP", "'s", "'LL", "'", "é", "\u0301", "文", "。", "😀", "7", "2024", "²"),
    *(" ", " ", "  ", " " * 64, "\n", "\r\n", "\t", "\xa0", "\x1c", "\0", "\ud83d"),
    *("/", ".", "_", "});", "<|endoftext|>"),
]


@pytest.fixture(scope="module", params=["o200k_base", "cl100k_base"])
def pair(request):
    reference = reference_encoding(request.param)
    return BUILT_IN[request.param], lambda text: len(reference.encode_ordinary(text))


class Lengths(Tokenizer):
    def __init__(self):
        super().__init__("lengths", Accuracy.EXACT)
        self.asked = []

    def _count_unseen(self, texts):
        self.asked += texts
        return list(map(len, texts))


@pytest.mark.parametrize(
    ("model", "name", "accuracy"),
    [
        ("gpt-3.5-turbo", "cl100k_base", Accuracy.EXACT),
        ("azure/gpt-35-turbo", "cl100k_base", Accuracy.EXACT),
        ("gpt-4-0613", "cl100k_base", Accuracy.EXACT),
        ("gpt-4-1106-preview", "cl100k_base", Accuracy.EXACT),
        ("openai/GPT-4o-mini", "o200k_base", Accuracy.EXACT),
        ("gpt-4.1", "o200k_base", Accuracy.EXACT),
        ("o3-mini", "o200k_base", Accuracy.EXACT),
        ("gpt-oss:20b", "o200k_base", Accuracy.EXACT),
        ("us.anthropic.claude-3-5-haiku-20241022-v1:0", "claude-v3", Accuracy.EXACT),
        ("claude-sonnet-4-20250514", "claude-v3", Accuracy.EXACT),
        ("claude-opus-4-7", "claude-v4.7", Accuracy.EXACT),
        ("claude-sonnet-5", "claude-v4.8", Accuracy.EXACT),
        ("claude-2.1", "cautious-estimate", Accuracy.ESTIMATED),
        ("gemini-2.5-flash", "gemini-estimate", Accuracy.ESTIMATED),
        ("qwen3:8b", "cautious-estimate", Accuracy.ESTIMATED),
    ],
)
def test_a_model_gets_its_tokenizer(model, name, accuracy):
    tokenizer = tokenizer_for(model)
    assert (tokenizer.name, tokenizer.accuracy) == (name, accuracy)


@pytest.mark.parametrize("name", ["o200k_base", "cl100k_base"])
def test_shipped_ranks_have_the_hash_that_tiktoken_pins(name):
    assert sha256(read_shipped(f"{name}.tiktoken")).hexdigest() == pinned_hash(name)


@given(st.lists(st.sampled_from(PARTS) | st.text(max_size=3)).map("".join))
def test_counts_equal_tiktoken(pair, text):
    tokenizer, reference = pair
    assert tokenizer.count(text) == reference(text)


def test_slicing_at_any_boundary_changes_no_count(pair, monkeypatch):
    tokenizer, reference = pair
    monkeypatch.setattr(slicing, "SLICE", 2)
    chance = random.Random(0)
    texts = ["".join(chance.choices(PARTS, k=chance.randrange(40))) for _ in range(500)]
    assert tokenizer.count_many(texts) == list(map(reference, texts))


@pytest.mark.parametrize("unit", [" ", "\n", "a", "7", "文", "\0", " \t"])
def test_long_runs_equal_tiktoken(pair, unit):
    tokenizer, reference = pair
    text = "x" + unit * 70_001 + "y"
    assert tokenizer.count(text) == reference(text)


def test_a_million_spaces_on_which_tiktoken_panics():
    tokenizer = BUILT_IN["o200k_base"]
    # The longest token is 128 spaces.
    assert tokenizer.count(" " * (128 * 8000 + 1) + "x") == 8001
    assert tokenizer.count("x" + " " * (128 * 8000 + 1) + "x") == 8002


@pytest.mark.parametrize("name", BUILT_IN)
def test_any_string_is_counted(name):
    tokenizer = BUILT_IN[name]
    assert tokenizer.count_many([]) == []
    assert tokenizer.count("") == 0
    assert tokenizer.count("cut \ud83d" * 9) == tokenizer.count("cut \ufffd" * 9)
    assert tokenizer.count("<|endoftext|>") > 3


@pytest.mark.parametrize("name", ["o200k_base", "claude-v3"])
def test_threads_get_the_counts_of_one_thread(name):
    texts = [f"Line {n} of the harbour log, 第{n}行.\n" * (n * 100) for n in range(32)]
    expected = BUILT_IN[name].count_many(texts)
    clear_cache()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(BUILT_IN[name].count, texts * 2)) == expected * 2


def test_a_text_is_counted_once_until_the_cache_is_cleared():
    tokenizer, long = Lengths(), "x" * 300_000
    assert tokenizer.count_many(["a", long, "a", "", long + "y"]) == [1, 300_000, 1, 0, 300_001]
    assert (tokenizer.count(long), tokenizer.count("")) == (300_000, 0)
    assert len(tokenizer.asked) == 4
    clear_cache()
    tokenizer.count(long)
    assert len(tokenizer.asked) == 5


def test_the_cache_is_bounded():
    tokenizer = Lengths()
    texts = list(map(str, range(base.CACHED_COUNTS + 1)))
    assert tokenizer.count_many(texts) == list(map(len, texts))
    tokenizer.asked.clear()
    tokenizer.count_many([texts[0], texts[-1]])
    assert tokenizer.asked == [texts[0]]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [("Hello there, world", 4), ("1234567", 7), ("Done.\n\nNext", 4), ("get_weather", 3)],
)
def test_gemini_splits_digits_punctuation_and_line_breaks(text, tokens):
    assert tokenizer_for("gemini-2.5-pro").count(text) == tokens


@pytest.mark.parametrize("text", ["港口的日志没有按时区保存", "3141592653", "if x:\n    go()\n"])
def test_an_unknown_model_is_counted_above_the_known_ones(text):
    known = [BUILT_IN[name].count(text) for name in ("cl100k_base", "gemini-estimate")]
    assert tokenizer_for("some-new-model").count(text) > max(known)
