import json

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxd.models.overflow import ErrorKind, classify_error

# (text, limit, requested)
OVERFLOWS = [
    ("prompt is too long", None, None),
    ('{"error": {"type": "prompt_too_long"}}', None, None),
    ("context_length_exceeded", None, None),
    ("ContextWindowExceededError", None, None),
    ("requests too large", None, None),
    ("Please reduce the length of the messages or completion.", None, None),
    ("stop_reason: model_context_window_exceeded", None, None),
    ("Too many input tokens. Max input tokens: 8192, request input token count: 9001", 8192, 9001),
    ("prompt is too long: 213,462 tokens \\u003e 200,000 maximum", 200_000, 213_462),
    ("Range of input length should be [1, 129024]", 129_024, None),
    ("Your request exceeded model token limit: 262144 (requested: 291351)", 262_144, 291_351),
    ("Input length (265330) exceeds model's maximum context length (262144).", 262_144, 265_330),
    ("Input length 9000 exceeds the maximum allowed input length of 8000 tokens", 8000, 9000),
    ("Prompt has 32,769 tokens, but the configured context size is 32,768 tokens", 32_768, 32_769),
    ("Prompt tokens (5000) exceeds context size (4096)", 4096, 5000),
    ("Requested tokens (2285) exceed context window of 2048", 2048, 2285),
    ("The prompt is too long: 140000, model maximum context length: 131071", 131_071, 140_000),
    ("The prompt (length 5951) is longer than the maximum model length of 4096.", 4096, 5951),
    ("`inputs` must have less than 4096 tokens. Given: 4545", 4096, 4545),
    ("413 Request body too large for gpt-4o model. Max size: 8000 tokens.", 8000, None),
    ("invalid params, context window exceeds limit (2013)", None, None),
    ('{"error":{"code":"1261","message":"Prompt \\u8d85\\u957f"}}', None, None),
    ("max_tokens must be at least 1, got -186.", None, None),
    ("the number of input tokens 9000 cannot exceed the total tokens limit 8192", 8192, 9000),
    ("Total tokens of image and text exceed max message tokens.", None, None),
    ("It is 150000 tokens, over the 128k token limit of llama-3.1-70b", 128_000, 150_000),
    ("The history does not fit in the 32768-token context window (id 88231).", 32_768, None),
    ("Context limit exceeded: 9100 tokens, limit 8192", 8192, 9100),
    ("429 from upstream: maximum context length is 4096 tokens, but you sent 5000", 4096, 5000),
    (
        "Unable to submit request because the input token count is 40000 but model only supports"
        " up to 32768. Reduce the input token count and try again.",
        32_768,
        40_000,
    ),
    (
        "This model's maximum context length is 8192 tokens. However, your messages resulted in"
        " 9000 tokens (8500 in the messages, 500 in the functions).",
        8192,
        9000,
    ),
    ("max tokens of 200000 exceeded", 200_000, None),
    ("tokens in request more than max tokens allowed", None, None),
    ("prompt is too long. Headers: {'x-ratelimit-remaining-tokens': '40'}", None, None),
    (
        "5021: The estimated number of input and maximum output tokens (8810) exceeded this model"
        " context window limit (8192)",
        8192,
        8810,
    ),
    ("attempt failed; " * 5000 + "prompt is too long: 9000 tokens > 8000 maximum", 8000, 9000),
]  # fmt: skip

# (text, limit, input, output)
WITH_OUTPUT = [
    ("prompt (20000 tokens) + max tokens (4000) exceeds the context (16000)", 16_000, 20_000, 4000),
    (
        "This model's maximum context length is 4097 tokens, however you requested 4130 tokens"
        " (130 in your prompt; 4000 for the completion).",
        4097, 130, 4000,
    ),
    (
        "'max_tokens' or 'max_completion_tokens' is too large: 32000. This model's maximum context"
        " length is 40960 tokens and your request has 15000 input tokens (32000 > 40960 - 15000).",
        40_960, 15_000, 32_000,
    ),
    (
        "Requested token count exceeds the model's maximum context length of 131072 tokens. You"
        " requested a total of 140000 tokens: 120000 tokens from the input messages and 20000"
        " tokens for the completion.",
        131_072, 120_000, 20_000,
    ),
    (
        "This endpoint's maximum context length is 8000 tokens. However, you requested about 9500"
        " tokens (5000 of text input, 500 of tool input, 4000 in the output).",
        8000, 5500, 4000,
    ),
    (
        "You passed 1000 input tokens and requested 500 output tokens. However, the model's context"
        " length is only 1200 tokens, resulting in a maximum input length of 700 tokens.",
        1200, 1000, 500,
    ),
]  # fmt: skip

LOOK_ALIKES = [
    ("ThrottlingException: Too many tokens per day", 0, "rate_limit"),
    ("Tokens per minute limit exceeded - too many tokens processed.", 0, "rate_limit"),
    ("Error code: 429 - too many tokens", 0, "rate_limit"),
    ("Request too large on tokens per min (TPM): Limit 6000, Requested 9000", 413, "rate_limit"),
    ("You would exceed the rate limit of 8,000 output tokens per minute", 429, "rate_limit"),
    ("", 429, "rate_limit"),
    ('{"code": "insufficient_quota", "message": "You exceeded your quota"}', 429, "quota"),
    ("Your credit balance is too low to access the API.", 400, "quota"),
    ("Monthly token limit exceeded", 403, "quota"),
    ("Prompt tokens limit exceeded: 9000 > 4000. Upgrade to a paid account", 402, "quota"),
    ("<h1>413 Request Entity Too Large</h1>", 0, "payload_too_large"),
    ("request_too_large: Request exceeds the maximum size", 413, "payload_too_large"),
    ("Request payload size exceeds the limit: 20971520 bytes.", 400, "payload_too_large"),
    ("", 413, "payload_too_large"),
    ("messages.1.content.0.image.source: image exceeds 5 MB maximum", 400, "image_limit"),
    ("A maximum of 100 PDF pages may be provided.", 400, "image_limit"),
    ("Invalid value, the valid range of max_tokens is [1, 8192]", 400, "max_tokens_invalid"),
    ("`max_tokens` must be less than or equal to `8192`, the maximum value for `max_tokens` is less"
     " than the `context_window` for this model", 400, "max_tokens_invalid"),
    ("max_tokens=200000 cannot be greater than max_model_len=131072", 400, "max_tokens_invalid"),
    ("maxOutputTokens is 9000 but the supported range is 1 to 8193", 400, "max_tokens_invalid"),
    ("finish_reason: 'length'", 0, "output_cut"),
    ('{"candidates": [{"finishReason": "MAX_TOKENS"}]}', 200, "output_cut"),
    ('{"stop_reason": "max_tokens"}', 200, "output_cut"),
    ('{"incomplete_details": {"reason": "max_output_tokens"}}', 200, "output_cut"),
    ("Could not parse response content as the length limit was reached", 0, "output_cut"),
    ("context deadline exceeded", 500, "other"),
    ('Post "/v1/messages": context deadline exceeded while reading the prompt', 0, "other"),
    ("Invalid 'tools': array too long. Expected an array with maximum length 128", 400, "other"),
    ("The access token has exceeded its lifetime", 0, "other"),
    ("Maximum call stack size exceeded", 0, "other"),
    ("Your token has expired; maximum session length exceeded", 0, "other"),
    ("Timed out: the prompt took too long to process", 0, "other"),
    ("Cannot load: context length 131072 is too large for available memory", 500, "other"),
    ("You have reached your token limit for today", 0, "quota"),
    ("Concurrency limit exceeded: too many tokens in flight", 0, "rate_limit"),
    ("max_tokens 100000 exceeds the limit. Please check your input.", 400, "max_tokens_invalid"),
    ("Overloaded", 529, "other"),
    ("", 0, "other"),
]  # fmt: skip


@pytest.mark.parametrize(("text", "limit", "requested"), OVERFLOWS, ids=lambda v: str(v)[:40])
def test_overflow(text, limit, requested):
    for wrapped in (text, json.dumps({"error": {"message": text, "param": None}})):
        error = classify_error(wrapped)
        assert (error.kind, error.limit, error.requested) == ("overflow", limit, requested)
        assert error.overflow


@pytest.mark.parametrize(("text", "limit", "input", "output"), WITH_OUTPUT)
def test_overflow_with_output(text, limit, input, output):
    error = classify_error(text, 400)
    assert error.overflow and error.limit_is_window
    assert (error.limit, error.input_tokens, error.output_tokens) == (limit, input, output)
    assert (error.kind, error.requested) == ("overflow_with_output", input + output)


@pytest.mark.parametrize(("text", "status", "kind"), LOOK_ALIKES)
def test_look_alike(text, status, kind):
    error = classify_error(text, status)
    assert (error.kind, error.overflow, error.limit) == (kind, False, None)


def test_an_input_limit_is_told_from_a_window():
    text = "Input tokens exceed the configured limit of 272000 tokens. context_length_exceeded"
    assert not classify_error(text).limit_is_window
    assert classify_error("The prompt exceeds the context length of 4096").limit_is_window


def test_a_count_that_stopped_early_is_a_lower_bound():
    text = "The maximum context length is 4096 tokens. However, your prompt has {}4097 input tokens"
    assert classify_error(text.format("at least ")).is_lower_bound
    assert not classify_error(text.format("")).is_lower_bound


def test_recorded_errors(shared):
    for line in (shared / "data/errors.jsonl").read_text().splitlines():
        row = json.loads(line)
        for status in (row["status"] or 0, 0):
            error = classify_error(row["body"], status)
            # The labels have no kind for output that was cut off.
            kind = "other" if error.kind is ErrorKind.OUTPUT_CUT else error.kind
            found = (error.overflow, kind, error.limit, error.requested, error.input_tokens)
            names = ("overflow", "kind", "limit", "requested", "input_tokens")
            assert found == tuple(row[name] for name in names), row["body"]


PIECES = ["prompt is too long", " max_tokens ", " > ", " + ", "9" * 5000, "0", "4096", " tokens"]


@given(
    st.lists(st.sampled_from([*PIECES, "\ud800", "\0", "\\u", "٣٣٣"]) | st.text()), st.integers()
)
def test_any_text_gives_figures_that_fit_the_wire(pieces, status):
    error = classify_error("".join(pieces), status)
    figures = (error.limit, error.requested, error.input_tokens, error.output_tokens)
    assert all(0 <= figure < 2**31 for figure in figures if figure is not None)


def test_the_client_takes_text_dicts_and_exceptions(ctx):
    body = {"error": {"message": "prompt is too long: 9000 tokens > 8000 maximum \ud83d"}}
    response = httpx.Response(400, content=json.dumps(body), request=httpx.Request("POST", "/"))
    without_body = httpx.HTTPStatusError("Bad Request", request=response.request, response=response)
    for error in (body, json.dumps(body).encode(), ValueError(body), without_body):
        found = ctx.classify_error(error)
        assert (found.overflow, found.limit, found.requested) == (True, 8000, 9000)
        assert not found.HasField("output_tokens")


def test_the_client_reads_the_status_of_an_exception(ctx):
    error = RuntimeError("too many tokens")
    assert ctx.classify_error(error).overflow
    error.status_code = 429
    assert not ctx.classify_error(error).overflow


def test_command(daemon):
    done = daemon.run("classify-error", "--status", 400, stdin="prompt is too long: 9000 > 8000")
    assert done.stdout == "overflow; limit 8,000; requested 9,000\n"
