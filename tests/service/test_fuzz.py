"""Damaged input, through a real daemon: an answer or a typed error, and nothing else.

CTXD_TEST_FUZZ is the number of inputs for each test, and CTXD_TEST_SEED chooses them.
"""

import json
import os
import random
import uuid

import pytest

from ctxd import CtxdError
from ctxd.offload.definitions import DEFINITIONS
from tests.histories import DIALECTS, Script, prose
from tests.service.mutations import (
    ODD_TEXTS,
    damaged_bytes,
    mutated,
    mutated_message,
    odd_value,
    rich_body,
)
from tests.typed_hosts import to_prompt

INPUTS = int(os.environ.get("CTXD_TEST_FUZZ", "80"))
SEED = os.environ.get("CTXD_TEST_SEED", "0")
MODELS = ("gpt-4o", "gpt-5", "claude-sonnet-4-5", "gemini-2.5-pro", "gemini-3-pro", "qwen3")
ERRORS = (
    "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens"
    " (8000 in the messages, 1000 in the completion).",
    '{"error":{"type":"invalid_request_error","message":"prompt is too long: 210000 tokens'
    ' > 200000 maximum"}}',
    "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
    "input length and `max_tokens` exceed context limit: 190000 + 20000 > 200000",
    "Rate limit reached on tokens per min (TPM): Limit 30000, Used 2000, Requested 29000.",
    '{"error":{"type":"exceed_context_size_error","n_prompt_tokens":5000,"n_ctx":4096}}',
)

pytestmark = pytest.mark.timeout(120 + INPUTS)


class Trials:
    """Numbered sources of randomness, and the calls that failed in the wrong way."""

    def __init__(self, name):
        self._name, self._number, self.answers, self.faults = name, 0, 0, []

    def __iter__(self):
        for self._number in range(INPUTS):
            yield random.Random(f"{SEED} {self._name} {self._number}")

    def call(self, method, *arguments, **options):
        try:
            reply = method(*arguments, **options)
        except CtxdError as error:
            if error.code not in ("INVALID_ARGUMENT", "OUT_OF_RANGE", "FAILED_PRECONDITION"):
                self.faults.append(f"{self._number} {method.__name__}: {error.message}")
            return None
        self.answers += 1
        return reply


@pytest.fixture
def trials(request, ctx):
    pid, made = ctx.status().pid, Trials(request.node.name)
    yield made
    assert not made.faults
    # Input that is always refused at the door would test nothing.
    assert made.answers > INPUTS / 4
    assert ctx.status().pid == pid


def _use(ctx, trials, rng, body, dialect):
    """Everything that reads a request, and then what reads it back from the store."""
    model, window = rng.choice(MODELS), rng.choice([700, 1200, 2000, 100_000])
    if not trials.call(ctx.count, body, model, dialect):
        return
    trials.call(ctx.fit, body, window=window, max_output=100, dialect=dialect, model=model)
    chat = ctx.conversation(uuid.uuid4().hex)
    if trials.call(chat.prepare, body, window, 100, dialect, model=model):
        trials.call(chat.history, window=rng.random() < 0.5)
        trials.call(chat.grep, "file")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_request_bodies(ctx, trials, dialect):
    for rng in trials:
        body = json.dumps(mutated(rng, rich_body(dialect)), separators=(",", ":")).encode()
        body = damaged_bytes(rng, body) if rng.random() < 0.1 else body
        _use(ctx, trials, rng, body, rng.choice([dialect] * 6 + [None, rng.choice(DIALECTS)]))


def test_typed_prompts(ctx, trials):
    for rng in trials:
        prompt = to_prompt(rich_body(rng.choice(DIALECTS)))
        _use(ctx, trials, rng, mutated_message(rng, prompt), None)


def test_the_arguments_of_context_tools(chat, trials):
    chat.prepare(Script("anthropic").steps(12).body(), window=3000, max_output=100)
    chat.offload(prose(3000).encode() + b"\xff\x00\r\n" + "修复😀".encode() * 900, threshold=1)
    ids = [item.id for item in chat.list_context().items]
    for rng in trials:
        for name, definition in DEFINITIONS.items():
            pattern = "".join(rng.choices(["file", *"()[]{}|*+?^$.\\QEC1,", *ODD_TEXTS[:9]], k=3))
            sound = {"id": rng.choice(ids), "pattern": pattern, "kind": "", "case_sensitive": True}
            arguments = {
                key: odd_value(rng) if rng.random() < 0.3 else sound.get(key, rng.randrange(40_000))
                for key in definition.parameters
            }
            text = json.dumps(mutated(rng, arguments) if rng.random() < 0.2 else arguments)
            if rng.random() < 0.1:
                text = damaged_bytes(rng, text.encode()).decode(errors="replace")
            # The model is told what was wrong, so not even a typed error will do.
            assert chat.call_tool(name, text)
            trials.answers += 1


def test_providers_errors(ctx, chat, trials):
    body = Script("openai-chat").steps(4).body()
    figures = ("0", "-1", "1", "9" * 10, "9" * 5000, "1,2,3", "1e99", "٣٤٥٦", "²", "128k", "1.5M")
    for rng in trials:
        words = rng.choice(ERRORS).split(" ")
        for _ in range(rng.randrange(4)):
            at = rng.randrange(len(words))
            numeric = any(map(str.isdigit, words[at]))
            words[at] = rng.choice(figures if numeric else [*ODD_TEXTS, *ERRORS, words[at] * 999])
        text, status = " ".join(words), rng.choice([0, 400, 413, 429, -1, 2**31 - 1])
        trials.call(ctx.classify_error, text, status=status)
        # What is learned from an error must not break a later turn.
        trials.call(chat.prepare, body, endpoint=uuid.uuid4().hex if status else "")
        trials.call(chat.report_error, text, status)
