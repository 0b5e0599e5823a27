"""Makes a catalogue from a table in the format of LiteLLM's `model_prices_and_context_window`."""

from collections import defaultdict
from typing import Any

from ctxd.limits import MAX_ID_LENGTH
from ctxd.models.budget import MAX_TOKENS
from ctxd.models.catalogue import Catalogue, Limits
from ctxd.models.family import Vendor, family_of
from ctxd.models.names import provider_key, spelling_of

# Names that claim one key, each after its rank.
_Rivals = list[tuple[tuple[int, ...], str]]

_TEXT_MODES = ("chat", "responses", "completion")
# OpenAI holds 128,000 tokens of these windows back for output. The table gives either figure.
_OPENAI_INPUT_LIMITS = {400_000: 272_000, 1_050_000: 922_000}

# Models that hosts still name, but that their vendors no longer list: (window, output, names).
_RETIRED = (
    (200_000, 64_000, "claude-sonnet-4-20250514"),
    (200_000, 32_000, "claude-opus-4-1-20250805 claude-opus-4-20250514"),
    (200_000, 128_000, "claude-3-7-sonnet-20250219:thinking claude-3-7-sonnet:thinking"),
    (200_000, 8192, "claude-3-7-sonnet-20250219 claude-3-5-haiku-20241022"),
    (200_000, 8192, "claude-3-5-sonnet-20241022 claude-3-5-sonnet-20240620"),
    (200_000, 4096, "claude-3-opus-20240229 claude-3-sonnet-20240229 claude-3-haiku-20240307"),
    (200_000, 4096, "claude-2.1"),
    (100_000, 4096, "claude-2 claude-2.0 claude-instant-1.2"),
    (200_000, 16_384, "codex-mini-latest"),
    (128_000, 32_768, "o1-preview"),
    (128_000, 65_536, "o1-mini"),
    (128_000, 16_384, "gpt-4.5-preview chatgpt-4o-latest"),
    (128_000, 4096, "gpt-4-0125-preview gpt-4-vision-preview"),
    (32_768, 4096, "gpt-4-32k"),
    (1_048_576, 8192, "gemini-1.5-flash gemini-2.0-flash gemini-2.0-flash-lite"),
    (2_097_152, 8192, "gemini-1.5-pro"),
    (1_048_576, 65_536, "gemini-3-pro-preview"),
)


def retired_models() -> dict[str, Limits]:
    return {
        name: Limits(family_of(name).vendor.value, window, window, output)
        for window, output, names in _RETIRED
        for name in names.split()
    }


def read_table(table: dict[str, Any]) -> dict[str, Limits]:
    """The rows that describe a text model and give its input limit."""
    return {
        name: _limits(name, row)
        for name, row in table.items()
        if isinstance(row, dict)
        and row.get("mode", "chat") in _TEXT_MODES
        and _tokens(row.get("max_input_tokens"))
        and _is_name(name)
    }


def indexed(models: dict[str, Limits]) -> Catalogue:
    spellings = {name: spelling_of(name) for name in models}
    claims: defaultdict[str, _Rivals] = defaultdict(list)
    for name, (_, keys) in spellings.items():
        # "mistral-medium-latest" stands for "mistral-medium", but not for "mistral".
        for key in (keys[0], *(key for key in keys[1:] if not key.isalpha())):
            rank = not models[name].is_vendors, key != keys[0], "latest" not in name
            claims[key].append((rank, name))
    index = {key: _best(rivals, models) for key, rivals in claims.items()}
    for key, name in index.items():
        # Where a reseller alone lists a snapshot, the vendor's figures for the model are better.
        general = (index[each] for each in spellings[name].keys if each in index)
        same = (each for each in general if models[each].window == models[name].window)
        if not models[name].is_vendors:
            index[key] = next((each for each in same if models[each].is_vendors), name)

    hosted: defaultdict[str, _Rivals] = defaultdict(list)
    for name, (host, keys) in spellings.items():
        own, usual = models[name], models[index[keys[0]]]
        # A window above a closed model's own is a beta that the request has to ask for.
        is_beta = usual.provider in ("anthropic", "openai") and own.window > usual.window
        if not is_beta and not own.is_vendors:
            # A longer path names one of the host's regions.
            hosted[f"{host or own.provider}/{keys[0]}"].append(((name.count("/"),), name))
    index |= {key: _best(rivals, models) for key, rivals in hosted.items()}
    return Catalogue(models, index)


def _best(rivals: _Rivals, models: dict[str, Limits]) -> str:
    """Of those that rank first, the lower median of the different offers, by its shortest name."""
    best = min(rank for rank, _ in rivals)
    names = [name for rank, name in rivals if rank == best]
    longest_first = sorted(names, key=lambda name: (len(name), name), reverse=True)
    offers = {models[name]: name for name in longest_first}
    ordered = sorted(offers, key=lambda offer: (offer.window, offer.max_output_tokens))
    return offers[ordered[(len(ordered) - 1) // 2]]


def _limits(name: str, row: dict[str, Any]) -> Limits:
    window = max_input = _tokens(row["max_input_tokens"])
    provider = str(row.get("litellm_provider", ""))
    provider = provider_key(provider) if _is_name(provider) else ""
    if provider == "openai" or family_of(name).vendor is Vendor.OPENAI:
        pairs = (pair for pair in _OPENAI_INPUT_LIMITS.items() if max_input in pair)
        window, max_input = next(pairs, (window, max_input))
    return Limits(provider, window, max_input, _tokens(row.get("max_output_tokens")))


def _tokens(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 1 < value <= MAX_TOKENS else 0


def _is_name(text: str) -> bool:
    return len(text) <= MAX_ID_LENGTH and text.isprintable() and any(map(str.isalnum, text))
