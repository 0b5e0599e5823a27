"""Makes a catalogue from a table in the format of LiteLLM's `model_prices_and_context_window`."""

import re
from collections import defaultdict
from typing import Any

from ctxd.limits import MAX_ID_LENGTH
from ctxd.models.budget import MAX_TOKENS
from ctxd.models.catalogue import Catalogue, ListedRates, Listing
from ctxd.models.family import Vendor, family_of
from ctxd.models.names import provider_key, spelling_of
from ctxd.models.prices import MILLION, usual_prices

# Names that claim one key, each after its rank.
_Rivals = list[tuple[tuple[int, ...], str]]

_TEXT_MODES = ("chat", "responses", "completion")
# OpenAI holds 128,000 tokens of these windows back for output. The table gives either figure.
_OPENAI_INPUT_LIMITS = {400_000: 272_000, 1_050_000: 922_000}
_TIER = re.compile(r"input_cost_per_token(_above_(\d{1,6})k_tokens)")


def read_table(table: dict[str, Any]) -> dict[str, Listing]:
    """The rows that describe a text model and give its input limit."""
    return {
        name: _listing(name, row)
        for name, row in table.items()
        if isinstance(row, dict)
        and row.get("mode", "chat") in _TEXT_MODES
        and _tokens(row.get("max_input_tokens"))
        and _is_name(name)
    }


def indexed(models: dict[str, Listing]) -> Catalogue:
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


def _best(rivals: _Rivals, models: dict[str, Listing]) -> str:
    """Of those that rank first, the lower median of the different offers, by its shortest name."""
    best = min(rank for rank, _ in rivals)
    names = [name for rank, name in rivals if rank == best]
    longest_first = sorted(names, key=lambda name: (len(name), name), reverse=True)
    offers = {_offer(models[name]): name for name in longest_first}
    ordered = sorted(offers, key=lambda offer: offer[:2])
    return offers[ordered[(len(ordered) - 1) // 2]]


def _offer(row: Listing) -> tuple[int, int, int, str]:
    return row.window, row.max_output_tokens, row.max_input_tokens, row.provider


def _listing(name: str, row: dict[str, Any]) -> Listing:
    window = max_input = _tokens(row["max_input_tokens"])
    provider = str(row.get("litellm_provider", ""))
    provider = provider_key(provider) if _is_name(provider) else ""
    if provider == "openai" or family_of(name).vendor is Vendor.OPENAI:
        pairs = (pair for pair in _OPENAI_INPUT_LIMITS.items() if max_input in pair)
        window, max_input = next(pairs, (window, max_input))
    output, min_prefix = map(
        _tokens, map(row.get, ("max_output_tokens", "prompt_cache_min_tokens"))
    )
    return Listing(provider, window, max_input, output, _tiers(name, row), min_prefix)


def _tiers(name: str, row: dict[str, Any]) -> tuple[ListedRates, ...]:
    """The table gives tiers as endings of its keys, or as a list of ranges."""
    endings = {int(found[2]) * 1000: found[1] for found in map(_TIER.fullmatch, row) if found}
    tiers = {above: (row, ending) for above, ending in ({0: ""} | endings).items()}
    ranges = row.get("tiered_pricing")
    for tier in ranges if isinstance(ranges, list) else ():
        match tier:
            case {"range": [start, _]}:
                tiers[_tokens(start)] = tier, ""
    marks = usual_prices(family_of(name)).takes_markers
    rates = [_rates(above, *tiers[above], marks) for above in sorted(tiers)]
    # The table has a zero where it lacks a price, as well as for what is free.
    if not rates[0].input:
        return ()
    # OpenAI lists every discount that it gives.
    may_cache = row.get("supports_prompt_caching") and row.get("litellm_provider") != "openai"
    if not (rates[0].read or marks or may_cache):
        # With no cache, a prefix that was sent before costs what it did then.
        rates = [ListedRates(tier.above, tier.input, tier.input) for tier in rates]
    return tuple(tier for tier in rates if tier.input)


def _rates(above: int, row: dict[str, Any], ending: str, marks: bool) -> ListedRates:
    def price(*keys: str) -> float:
        return next(filter(None, (_dollars(row.get(key + ending)) for key in keys)), 0)

    write = "cache_creation_input_token_cost"
    plain = price("input_cost_per_token")
    read = price("cache_read_input_token_cost", "input_cost_per_token_cache_hit")
    if marks:
        long_write = price(f"{write}_above_1hr", f"{write}_above_12hr")
        return ListedRates(above, plain, read, price(write), long_write)
    # These are charges for a cache that the user makes, or for its storage.
    is_apart = "explicit_cache_read_input_token_cost" in row or price(write) < plain
    return ListedRates(above, plain, read, 0 if is_apart else price(write))


def _dollars(value: object) -> float:
    """For a million tokens, from the price of one."""
    return round(value * MILLION, 6) if isinstance(value, int | float) and 0 < value < 1 else 0


def _tokens(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 1 < value <= MAX_TOKENS else 0


def _is_name(text: str) -> bool:
    return len(text) <= MAX_ID_LENGTH and text.isprintable() and any(map(str.isalnum, text))
