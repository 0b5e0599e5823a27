"""Runs the named benchmarks, or all, and prints a Markdown table for each."""

import importlib
import os
import pkgutil
import sys
from pathlib import Path

from benchmarks.harness import Missing, Row

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"


def figure(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def line(row: Row) -> str:
    peer = ratio = ""
    if row.peer_value is not None:
        peer = figure(row.peer_value, row.unit)
        ratio = f"{row.peer_value / row.value:.3g}" if row.value else ""
    return f"| {row.name} | {figure(row.value, row.unit)} | {row.peer} | {peer} | {ratio} |"


def main() -> None:
    every = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    for name in sys.argv[1:] or [name for name in every if name != "__main__"]:
        if run := getattr(importlib.import_module(f"benchmarks.{name}"), "run", None):
            print(f"\n### {name}\n\n| measure | ctxd | beside | its figure | its / ctxd's |")
            print("| --- | --- | --- | --- | --- |")
            try:
                for row in run():
                    print(line(row), flush=True)
            except Missing as missing:
                print(f"\nSkipped: {missing}.")


main()
