import functools
import json
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxd.errors import FailedPrecondition, InvalidArgument, Unavailable
from ctxd.models.catalogue import shipped_catalogue
from ctxd.models.derive import indexed
from ctxd.settings.configuration import Configuration

KNOWN = [
    (200_000, 64_000, "claude-sonnet-4-5 claude-sonnet-4-20250514 claude-haiku-4-5-20251001"),
    (200_000, 32_000, "claude-opus-4-1-20250805 claude-opus-4-20250514"),
    (200_000, 128_000, "claude-3-7-sonnet-20250219:thinking"),
    (200_000, 8192, "claude-3-7-sonnet-20250219 claude-3-5-sonnet-20241022"),
    (200_000, 8192, "claude-3-5-haiku-20241022"),
    (200_000, 4096, "claude-3-opus-20240229 claude-3-haiku-20240307"),
    (400_000, 128_000, "gpt-5-2025-08-07 gpt-5-mini-2025-08-07 gpt-5-nano-2025-08-07 gpt-5-codex"),
    (1_047_576, 32_768, "gpt-4.1 gpt-4.1-mini gpt-4.1-nano"),
    (200_000, 100_000, "o1 o3 o3-high o3-low o3-mini o3-mini-high o3-mini-low"),
    (200_000, 100_000, "o4-mini o4-mini-high o4-mini-low"),
    (1_050_000, 128_000, "gpt-6.3-astra"),
    (128_000, 32_768, "o1-preview"),
    (128_000, 65_536, "o1-mini"),
    (128_000, 16_384, "gpt-4o gpt-4o-mini gpt-5-chat-latest"),
    (200_000, 16_384, "codex-mini-latest"),
]

SPELLINGS = {
    "claude-sonnet-4-5": [
        " Claude Sonnet 4.5 ",
        "anthropic/claude-sonnet-4.5",
        "anthropic:claude-sonnet-4-5",
        "openrouter/anthropic/claude-4.5-sonnet:beta",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "arn:aws:bedrock:us-east-1:1:inference-profile/eu.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "projects/p/locations/l/publishers/anthropic/models/claude-sonnet-4-5@20250929",
    ],
    "claude-sonnet-4-20250514": ["claude-sonnet-4-0", "bedrock/anthropic.claude-sonnet-4"],
    "claude-3-5-sonnet-20241022": ["claude-3-5-sonnet-v2@20241022", "claude-3.5-sonnet-latest"],
    "gpt-4o-mini": ["GPT-4O-MINI", "ft:gpt-4o-mini-2024-07-18:acme::x1", "gpt-4o-mini-2031-01-01"],
    "gpt-4.1": ["azure/gpt-4.1", "openai:gpt-4.1", "gpt-4-1"],
    "gpt-4-turbo": ["gpt-4-0125-preview", "openai/gpt-4-1106-preview"],
    "gemini-2.5-pro": ["models/gemini-2.5-pro", "google/gemini-2.5-pro-preview-05-06"],
    "Qwen/Qwen2.5-Coder-7B-Instruct": ["qwen2.5-coder-7b-instruct-q4_K_M.gguf"],
}


def configured(**table):
    return Configuration(table, shipped_catalogue)


@pytest.mark.parametrize(("window", "output", "models"), KNOWN)
def test_known_models(ctx, window, output, models):
    for model in models.split():
        limits = ctx.limits(model)
        assert (limits.window, limits.max_output_tokens, limits.is_guess) == (window, output, False)


@pytest.mark.parametrize("model", SPELLINGS)
def test_spellings(ctx, model):
    usual = ctx.limits(model)
    for spelling in SPELLINGS[model]:
        limits = ctx.limits(spelling)
        assert (limits.window, limits.is_guess) == (usual.window, False), spelling


@pytest.mark.parametrize(
    "model", ["", "acme-7", "gpt-2", "chat", "x/" * 50_000], ids=lambda m: m[:9]
)
def test_an_unknown_model_is_a_flagged_guess(ctx, model):
    limits = ctx.limits(model)
    assert (limits.window, limits.max_output_tokens, limits.is_guess) == (128_000, 16_384, True)
    assert ctx.budget(model).is_guess
    assert not ctx.budget(model, window=9000).is_guess


@pytest.mark.parametrize(
    ("model", "relative"),
    [
        ("claude-opus-5-6[1m]", "claude-opus-5-5"),
        ("claude-opus-5-10", "claude-opus-5-5"),
        ("claude-haiku-4-9", "claude-haiku-4-5"),
        ("claude-sonnet-latest", "claude-sonnet-5-5"),
        ("us.anthropic.claude-opus-5-9-v1:0", "anthropic.claude-opus-5-5"),
        ("gpt-6.9-astra", "gpt-6.3-astra"),
        ("gpt-astra-latest", "gpt-6.3-astra"),
        ("gpt-6.9-mini", "gpt-5.4-mini"),
        ("o5-mini", "o4-mini"),
        ("gemini-3.9-flash", "gemini/gemini-3.8-flash"),
        ("deepseek-v9-pro", "deepseek-v4-pro"),
        ("qwen9-14b-claude-opus-5-distill", ""),
    ],
)
def test_an_unlisted_model_takes_its_nearest_relatives_limits(ctx, model, relative):
    limits, like = ctx.limits(model), ctx.limits(relative)
    assert (limits.name, limits.relative, limits.is_guess) == ("", relative, True)
    assert (limits.window, limits.max_input_tokens) == (like.window, like.max_input_tokens)


@pytest.mark.parametrize(
    ("model", "window", "is_guess"),
    [
        ("ollama/llama3.1", 32_768, True),
        ("qwen3:8b", 32_768, True),
        ("llama3:8b-instruct-q4_K_M", 8192, True),
        ("ollama/mine", 32_768, True),
        ("claude-sonnet-4-5:1m", 200_000, False),
        ("gpt-oss:120b-cloud", 131_072, False),
    ],
)
def test_a_local_ollamas_window_is_a_guess(ctx, model, window, is_guess):
    limits = ctx.limits(model)
    assert (limits.window, limits.is_guess) == (window, is_guess)


def test_ollama_gives_no_more_than_the_trained_length(ctx):
    def window(model):
        body = {"model": model, "messages": [{"role": "user", "content": "Hi"}]}
        return ctx.fit(body | {"options": {"num_ctx": 65_536}}).report.budget.window

    assert [window(model) for model in ("gemma2", "llama3.1", "mine")] == [8192, 65_536, 65_536]
    wide = {"providers": {"ollama": {"window": 65_536}}}
    assert configured(**wide).profile("gemma2:9b").limits.window == 8192
    stretched = configured(**wide, models={"gemma2": {"window": 16_384}})
    assert stretched.profile("gemma2:9b").limits.window == 16_384
    assert stretched.served_window("gemma2:9b", 65_536) == 16_384


def test_a_host_may_offer_less_than_the_vendor(ctx):
    assert ctx.limits("github_copilot/gpt-4o").window < ctx.limits("gpt-4o").window


def test_the_stored_index_is_the_one_that_the_code_builds():
    assert indexed(shipped_catalogue().models).index == shipped_catalogue().index


@pytest.mark.parametrize(
    ("model", "window", "max_output", "tokens"),
    [
        ("gpt-4o", 64_000, 8000, 49_600),
        ("gpt-4o", None, None, 115_200 - 8192),
        ("gpt-4", None, None, 7372 - 2048),
        ("gpt-4", None, 8192, 7372 - 2048),
        ("gpt-5", None, None, 272_000),
        ("gpt-5", None, 128_000, 232_000),
        ("gpt-5", 400_000, None, 272_000),
        ("claude-sonnet-4-5", 1_000_000, 8000, 892_000),
        ("claude-3-haiku", None, None, 180_000 - 4096),
    ],
)
def test_budget(ctx, model, window, max_output, tokens):
    assert ctx.budget(model, window, max_output).tokens == tokens


def test_a_callers_own_figures_must_leave_room(ctx):
    with pytest.raises(InvalidArgument, match="no room") as raised:
        ctx.budget("gpt-4o", window=8000, max_output=7200)
    assert raised.value.reason == "NO_ROOM"
    with pytest.raises(InvalidArgument, match="negative"):
        ctx.budget("gpt-4o", window=-1)


def test_a_requests_own_maximum_gives_way_to_the_callers_window():
    assert configured().budget("gpt-4o", 16_000, None, 32_000).tokens == 14_400 - 4000
    assert configured().budget("gpt-4o", 16_000, None, 1000).tokens == 14_400 - 1000


@given(st.text(), st.none() | st.integers(1, 2**31 - 1), st.none() | st.integers(-5, 2**40))
def test_a_budget_is_positive_and_leaves_its_reserve(model, window, requested):
    budget = configured().budget(model, window, None, requested)
    assert 0 < budget.tokens <= budget.window - budget.reserve


def test_overrides_apply_from_general_to_exact():
    configuration = configured(
        providers={"Ollama": {"window": 4096}},
        models={
            "Llama3.1": {"tokenizer": "cl100k_base"},
            "ollama/llama3.1:70b": {"window": 32_768},
            "claude-sonnet-4-5": {"window": 1_000_000},
            "gpt-5": {"max_input_tokens": 100_000},
            "mine": {"max_input_tokens": 2000},
        },
    )

    def figures(model):
        profile = configuration.profile(model)
        return profile.limits.window, profile.limits.max_input_tokens, profile.is_guess

    assert figures("ollama_chat/llama3.1:8b") == (4096, 4096, False)
    assert figures("ollama/llama3.1:70b") == (32_768, 32_768, False)
    assert figures("us.anthropic.claude-sonnet-4-5-20250929-v1:0") == (10**6, 10**6, False)
    assert figures("gpt-5-2025-08-07") == (400_000, 100_000, False)
    assert figures("gpt-5-mini") == (400_000, 272_000, False)
    assert figures("mine") == (2000, 2000, False)
    assert configuration.tokenizer_source("ollama/llama3.1:70b") == "cl100k_base"
    assert configuration.tokenizer_source("llama3") == ""


def test_listing(ctx):
    found = ctx.models("GPT-5 nano", limit=2)
    assert len(found.models) == 2 < found.total
    assert all("nano" in model.name and model.window == 400_000 for model in found.models)
    assert ctx.models(limit=1).total > 4000


@pytest.fixture
def served(tmp_path):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_refresh(new_daemon, served, tmp_path):
    table = {
        "acme/rocket-2": {"max_input_tokens": 50_000, "litellm_provider": "acme", "mode": "chat"},
        "acme/gpt-4o": {"max_input_tokens": 9000, "litellm_provider": "acme"},
        "sample_spec": {"max_input_tokens": "the input limit"},
        "painter": {"max_input_tokens": 77, "mode": "image_generation"},
    }
    (tmp_path / "new.json").write_text(json.dumps(table))
    (tmp_path / "page.json").write_text("<html>")
    (tmp_path / "empty.json").write_text("[]")
    daemon = new_daemon(env={"no_proxy": "127.0.0.1"})
    with daemon.client() as ctx:
        assert ctx.limits("rocket-2").is_guess
        assert ctx.refresh_models(f"{served}/new.json") == 2
        with pytest.raises(Unavailable, match="not found"):
            ctx.refresh_models(f"{served}/gone.json")
        for source in (f"{served}/page.json", tmp_path / "empty.json", tmp_path, tmp_path / "no"):
            with pytest.raises(InvalidArgument, match="as it was"):
                ctx.refresh_models(source)
        for text, cause in [("", "is empty"), ("{}\n{}", "several"), ('{\n"a": 1,}', "line 2")]:
            (tmp_path / "bad.json").write_text(text)
            with pytest.raises(InvalidArgument, match=cause):
                ctx.refresh_models(tmp_path / "bad.json")
        daemon.restart()
        windows = [ctx.limits(model).window for model in ("Rocket 2", "acme/gpt-4o", "gpt-4o")]
        assert windows == [50_000, 9000, 128_000]
        ctx.reset_models()
        assert ctx.limits("rocket-2").is_guess
        daemon.run("models", "refresh", "new.json", cwd=tmp_path)
        assert "50,000" in daemon.run("limits", "rocket-2").stdout


def test_a_damaged_refresh_is_named_and_can_be_reset(new_daemon):
    daemon = new_daemon()
    (daemon.home.path / "models.json").write_text("{")
    with daemon.client() as ctx:
        with pytest.raises(FailedPrecondition, match="ctxd models reset"):
            ctx.limits("gpt-5")
        ctx.reset_models()
        assert ctx.limits("gpt-5").max_input_tokens == 272_000


def test_a_source_past_the_size_limit_is_refused(new_daemon, served, tmp_path):
    table = json.dumps({"rocket-2": {"max_input_tokens": 50_000}})
    (tmp_path / "big.json").write_text(table.ljust(32 * 2**20 + 1))
    with new_daemon(env={"no_proxy": "127.0.0.1"}).client() as ctx:
        for source in (tmp_path / "big.json", f"{served}/big.json"):
            with pytest.raises(InvalidArgument, match="over 32 MiB") as caught:
                ctx.refresh_models(source)
            assert caught.value.reason == "INVALID_CATALOGUE"
        assert ctx.limits("rocket-2").is_guess


@pytest.mark.parametrize("sign", [{"options": {"temperature": 0}}, {"keep_alive": "5m"}])
@pytest.mark.parametrize("model", ["llama3.2", "deepseek-r1", "gpt-oss"])
def test_a_bare_name_in_ollamas_own_request_has_ollamas_guessed_window(ctx, chat, model, sign):
    body = {"model": model, "messages": [{"role": "user", "content": "Hello."}]} | sign
    for fitted in (ctx.fit(body), chat.prepare(body)):
        assert fitted.body == body and not fitted.report.cost.HasField("input")
        assert fitted.report.budget.is_guess and fitted.report.budget.window == 32_768
    assert not ctx.fit(body | {"model": "gpt-4o"}).report.budget.is_guess
