"""Writes ctxd/models/data/catalogue.json from the table in the litellm wheel that is named.

Get the wheel with `pip download --no-deps litellm`.
"""

import json
import sys
import zipfile
from pathlib import Path

import msgspec

from ctxd.models.catalogue import SHIPPED
from ctxd.models.derive import indexed, read_table, retired_models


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
