"""Writes ctxd/models/data/catalogue.json from the table in the litellm wheel that is named.

Get the wheel with `pip download --no-deps litellm`.
"""

import json
import sys
import zipfile
from pathlib import Path

import msgspec

from ctxd.models.catalogue import SHIPPED, ListedRates, Listing
from ctxd.models.derive import indexed, read_table
from ctxd.models.family import family_of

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
# Anthropic's last prices for those, by the start of the name.
_RETIRED_RATES = {
    ("claude-opus-4", "claude-3-opus"): ListedRates(0, 15, 1.5, 18.75, 30),
    ("claude-sonnet-4", "claude-3-7", "claude-3-5-sonnet"): ListedRates(0, 3, 0.3, 3.75, 6),
    ("claude-3-5-haiku",): ListedRates(0, 0.8, 0.08, 1, 1.6),
    ("claude-3-haiku",): ListedRates(0, 0.25, 0.03, 0.3, 0.5),
}


def retired_models() -> dict[str, Listing]:
    return {
        name: Listing(
            family_of(name).vendor.value,
            window,
            window,
            output,
            tuple(rates for starts, rates in _RETIRED_RATES.items() if name.startswith(starts)),
        )
        for window, output, names in _RETIRED
        for name in names.split()
    }


def one_row_a_line(table: dict[str, object]) -> str:
    rows = (msgspec.json.encode({key: table[key]}).decode()[1:-1] for key in sorted(table))
    return "{\n" + ",\n".join(rows) + "\n}"


def main() -> None:
    wheel = Path(sys.argv[1])
    source = zipfile.Path(wheel, "litellm/model_prices_and_context_window_backup.json")
    listed, retired = read_table(json.loads(source.read_bytes())), retired_models()
    # A reseller's row may have the bare name of a model that its vendor has retired.
    own = {
        name: row for name, row in retired.items() if listed.get(name, row).provider != row.provider
    }
    catalogue = indexed(retired | listed | own)
    models, index = one_row_a_line(dict(catalogue.models)), one_row_a_line(dict(catalogue.index))
    SHIPPED.write_text(f'{{"models": {models},\n"index": {index}}}\n', encoding="utf-8")
    print(f"{len(catalogue.models)} models from {wheel.name}")


if __name__ == "__main__":
    main()
