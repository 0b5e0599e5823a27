"""A long, invented agent run as an Anthropic request. `python examples/sample.py` prints it.

The agent moves an invoicing service from floats to decimals, one module at a time.
"""

import json
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

MODULES = (
    "invoice", "discount", "refund", "shipping", "tax", "payout",
    "subscription", "credit_note", "ledger", "statement", "reminder", "export",
)  # fmt: skip
OPERATIONS = (
    "gross", "net", "rounded", "prorated", "converted", "overdue", "monthly", "yearly",
    "disputed", "settled", "pending", "reversed", "average", "largest", "taxable", "exempt",
)  # fmt: skip
REMARKS = {
    "discount": "Round half to even everywhere. The accountants insist on it.",
    "tax": "Never change the public function signatures: other teams call them.",
    "ledger": "The yen has no minor unit, so do not assume two decimal places.",
}
TOOLS = {
    "read_file": ("Read a file.", ["path"]),
    "edit_file": ("Replace text in a file.", ["path", "old", "new"]),
    "bash": ("Run a shell command.", ["command"]),
}


def source(module: str, number: str) -> str:
    functions = (
        f"def {operation}_{module}_total(lines: list[Line], currency: str) -> {number}:\n"
        f'    """The {operation} amount of the {module.replace("_", " ")}, in its currency."""\n'
        f"    amounts = [{number}(line.unit_price) * line.quantity for line in lines]\n"
        f"    rate = exchange_rate(currency, on=lines[0].booked_at) if lines else {number}(1)\n"
        f"    log.debug('{operation} {module}: %d lines at %s', len(lines), rate)\n"
        f"    return round_money(sum(amounts) * rate * {index + 1} / {len(OPERATIONS)}, currency)\n"
        for index, operation in enumerate(OPERATIONS)
    )
    header = "from billing.money import Line, exchange_rate, log, round_money\n"
    return "\n\n".join([header, *functions])


def test_log(module: str, *, passes: bool) -> str:
    cases = [(op, currency) for op in OPERATIONS for currency in ("EUR", "USD", "JPY", "CHF")]
    lines = [f"tests/test_{module}.py::test_{op}_total[{unit}] PASSED" for op, unit in cases]
    failure = "E   TypeError: unsupported operand type(s) for *: 'decimal.Decimal' and 'float'"
    ending = [f"{len(cases)} passed"] if passes else [failure, "1 failed", "Exit code: 1"]
    return "\n".join(lines + ending)


def steps(module: str) -> Iterator[tuple[str, str, Json, str]]:
    """What the agent says, the tool that it calls, the arguments and the output."""
    path, run = f"billing/{module}.py", {"command": f"pytest -v tests/test_{module}.py"}
    yield f"Next is {path}.", "read_file", {"path": path}, source(module, "float")
    edit = {"path": path, "old": "float(", "new": "Decimal("}
    yield "Every total here goes through a float.", "edit_file", edit, "Replaced 32 occurrences."
    yield "Now its tests.", "bash", run, test_log(module, passes=False)
    edit = {"path": path, "old": "* rate *", "new": "* Decimal(str(rate)) *"}
    finding = f"The {module} tests fail because exchange_rate still returns a float."
    yield finding, "edit_file", edit, "Replaced 16 occurrences."
    yield "Checking the result.", "read_file", {"path": path}, source(module, "Decimal")
    yield "Running the tests again.", "bash", run, test_log(module, passes=True)


def conversation() -> Json:
    task = (
        "Invoices are sometimes a cent off. Move everything under billing/ from float to Decimal."
    )
    messages: list[Json] = [{"role": "user", "content": task}]
    for module in MODULES:
        if module in REMARKS:
            messages.append({"role": "assistant", "content": f"Shall I go on with {module}?"})
            messages.append({"role": "user", "content": f"Yes. {REMARKS[module]}"})
        for said, tool, arguments, output in steps(module):
            id = f"toolu_{len(messages):04}"
            call = {"type": "tool_use", "id": id, "name": tool, "input": arguments}
            result = {"type": "tool_result", "tool_use_id": id, "content": output}
            messages.append(
                {"role": "assistant", "content": [{"type": "text", "text": said}, call]}
            )
            messages.append({"role": "user", "content": [result]})
    tools = [
        {
            "name": name,
            "description": description,
            "input_schema": {
                "type": "object",
                "properties": {key: {"type": "string"} for key in keys},
            },
        }
        for name, (description, keys) in TOOLS.items()
    ]
    system = "You are a careful coding agent. Run the tests after each change."
    return {
        "model": "claude-sonnet-4-5",
        "max_tokens": 4000,
        "system": system,
        "tools": tools,
        "messages": messages,
    }


if __name__ == "__main__":
    print(json.dumps(conversation(), indent=1))
