"""Every constant of request framing, by model. Figures are tokens unless they say otherwise.

They come from the providers' documentation where it gives them, and are otherwise fitted to
recorded requests. A row holds from its version until the next row of its line.
"""

from msgspec import Struct
from msgspec.structs import replace

from ctxd.messages.dialects import Dialect
from ctxd.models.family import Family, Vendor
from ctxd.tokens.images import Crops, Formula, Grid, Patches, Tiles


class Framing(Struct, frozen=True, kw_only=True):
    # Which renderer writes the text.
    syntax: str
    # Whether the provider states the framing of plain text, so that its count is exact.
    documented: bool = False
    # Every request; each message; a system prompt.
    request: int
    message: int
    system: int
    # What a message of the model's adds.
    reply: int = 0
    # The hidden prompt that comes with tools, and what it gains when the model must call a tool,
    # or may call only one at a time.
    tools: int = 0
    forced: int = 0
    serial: int = 0
    # Around the start of a call that the provider writes for the model.
    named: int = 0
    # Around each tool's definition.
    tool: int = 0
    # What tools or a response schema add when there is no system prompt for them to join.
    no_system: int = 0
    # The hidden prompts for a response schema, for thinking with a budget, and without one.
    schema: int = 0
    thinking: int = 0
    adaptive: int = 0
    # The hidden prompt for Claude's `task_budget`.
    task_budget: int = 0
    # Whether each answer is headed by the response schema's name, and what goes around that.
    names_replies: bool = False
    schema_reply: int = 0
    # Whether the provider writes the start of a reply that must call a named tool or follow a
    # schema, and of one that must call a tool when there is only one.
    prefills: bool = False
    prefills_only_tool: bool = False
    # Around each call, each of its arguments and each result.
    call: int
    argument: int = 0
    result: int
    # Each time that a user turn goes from a tool's result to anything else.
    after_result: int = 0
    # What a call differs by when the provider cannot restore it from its item's id.
    no_item_id: int = 0
    # What a step's only result differs by, and what a step with several calls adds.
    lone: int = 0
    parallel: int = 0
    # Whether parallel calls are the arguments of one call to a hidden tool, even without ids.
    wraps_calls: bool = False
    # Whether the results of parallel calls are quoted as JSON strings.
    quotes_results: bool = False
    image: Formula
    around_image: int = 0
    # Guesses at a page of a document, and at a tool that the provider defines.
    page: int = 3000
    built_in: int = 2500
    # Whether reasoning stays in the context after its turn.
    keeps_reasoning: bool = False
    # Whether the text of a thought is read as any other text, on top of its signature.
    thoughts_are_text: bool = False
    # Tokens for each character of a signature, after those that even an empty one has.
    signature_rate: float = 0.21
    signature_base: int = 0


# fmt: off
_OPEN = Framing(
    syntax="template", request=30, message=5, system=5, tools=100, tool=4, call=16, result=10,
    image=Patches(28, 2576, 4784),
)

_GPT = Framing(
    syntax="openai", documented=True, request=3, message=4, system=4, tools=-1, named=4,
    no_system=4, schema=1, schema_reply=1, call=4, result=4, parallel=24, wraps_calls=True,
    quotes_results=True, prefills=True, names_replies=True,
    image=Tiles(85, 170), signature_rate=0.19, signature_base=870,
)
_O = replace(
    _GPT, documented=False, request=2, tools=4, no_system=0, schema=4, prefills=False,
    image=Tiles(75, 150),
)
_GPT_5 = replace(
    _O, tools=85, reply=2, schema_reply=2, call=8, result=6, parallel=33, quotes_results=False,
    image=Tiles(70, 140),
)
_GPT_5_2 = replace(_GPT_5, image=Patches(32, 2048, 1536, 1.2))
_GPT_5_4 = replace(_GPT_5, image=Patches(32, 2048, 2500, 1.2, ("original",)))
_GPT_5_6 = replace(
    _GPT_5, image=Patches(32, 2048, 2500, 1.2, ("", "auto", "original")), keeps_reasoning=True,
)
# What differs in the Responses API, by first version. Each row adds to those before it.
_RESPONSES: dict[tuple[int, int], dict[str, int]] = {
    (0, 0): {
        "tools": -3, "serial": 21, "no_system": 0, "schema": 1, "call": 5, "no_item_id": -3,
        "wraps_calls": False, "names_replies": False, "prefills_only_tool": True,
    },
    (5, 0): {"tools": 3, "serial": 78, "schema": 0, "call": 9, "parallel": 38},
    (5, 4): {"no_item_id": 0, "wraps_calls": True},
}

_CLAUDE = Framing(
    syntax="claude", request=4, message=3, system=0, tools=313, forced=2, named=-4, tool=1,
    schema=81, thinking=29, call=16, argument=7, result=19, after_result=6, lone=-5, parallel=16,
    image=Patches(28, 1568, 1568), around_image=3, signature_rate=0.21, signature_base=210,
)
_CLAUDE_4_5 = replace(_CLAUDE, tools=496, forced=92)
_CLAUDE_4_6 = replace(_CLAUDE_4_5, system=1, tools=497, keeps_reasoning=True)
_CLAUDE_4_7 = replace(
    _CLAUDE_4_6, request=6, message=5, tools=675, forced=129, schema=120, task_budget=35, call=8,
    argument=9, image=Patches(28, 2576, 4784), signature_rate=0.3,
)
_CLAUDE_4_8 = replace(
    _CLAUDE_4_7, request=4, message=2, tools=290, forced=120, call=0, argument=4, after_result=0,
)

_GEMINI = Framing(
    syntax="gemini-2", request=0, message=0, system=0, call=0, result=0,
    image=Crops(258, 384), page=258, built_in=100, thoughts_are_text=True, signature_rate=0,
)
_GEMINI_2_5 = replace(
    _GEMINI, syntax="gemini-2.5", message=1, system=1, result=5,
    image=Crops(258, 768),
)
_GEMINI_3 = replace(
    _GEMINI_2_5, syntax="gemini-3", tool=4, call=8, image=Grid(1120), page=560, signature_rate=0.21,
    signature_base=100,
)
# fmt: on

# By vendor, then line and first version. A row without a line holds for all lines.
FRAMINGS: dict[Vendor, list[tuple[str, tuple[int, int], Framing]]] = {
    Vendor.OTHER: [("", (0, 0), _OPEN)],
    Vendor.OPENAI: [
        ("", (0, 0), _GPT),
        ("o", (0, 0), _O),
        ("", (5, 0), _GPT_5),
        ("", (5, 2), _GPT_5_2),
        ("", (5, 4), _GPT_5_4),
        ("", (5, 6), _GPT_5_6),
    ],
    Vendor.ANTHROPIC: [
        ("", (0, 0), _CLAUDE),
        ("haiku", (3, 0), replace(_CLAUDE, tools=264, forced=88)),
        ("sonnet", (3, 0), replace(_CLAUDE, tools=159, forced=76)),
        ("opus", (3, 0), replace(_CLAUDE, tools=530, forced=-249)),
        # Its patches come in squares of four.
        ("haiku", (3, 5), replace(_CLAUDE, tools=264, forced=91, image=Patches(56, 1568, 392, 4))),
        ("sonnet", (3, 5), _CLAUDE),
        ("", (4, 0), replace(_CLAUDE, serial=-26)),
        ("", (4, 5), _CLAUDE_4_5),
        ("opus", (4, 5), replace(_CLAUDE_4_5, keeps_reasoning=True)),
        ("", (4, 6), _CLAUDE_4_6),
        ("opus", (4, 6), replace(_CLAUDE_4_6, adaptive=17)),
        ("", (4, 7), _CLAUDE_4_7),
        ("", (4, 8), _CLAUDE_4_8),
        ("", (5, 0), replace(_CLAUDE_4_8, tools=286)),
        ("sonnet", (5, 0), replace(_CLAUDE_4_8, tools=354)),
    ],
    Vendor.GOOGLE: [
        ("", (0, 0), _GEMINI),
        ("", (2, 5), _GEMINI_2_5),
        ("", (3, 0), _GEMINI_3),
        ("", (3, 5), replace(_GEMINI_3, keeps_reasoning=True)),
        ("gemma", (0, 0), _OPEN),
    ],
}
# Later models take the newest row, and their counts are estimates.
NEWEST_MEASURED = {
    Vendor.OTHER: (99, 0),
    Vendor.OPENAI: (5, 6),
    Vendor.ANTHROPIC: (5, 0),
    Vendor.GOOGLE: (3, 7),
}

# OpenAI's small models bill images at a multiple, by line, version and a word in the name.
SMALL_MODEL_IMAGES: dict[tuple[str, tuple[int, int], str], Formula] = {
    ("gpt", (4, 0), "mini"): Tiles(2833, 5667),
    ("gpt", (4, 1), "mini"): Patches(32, 2048, 1536, 1.62),
    ("gpt", (4, 1), "nano"): Patches(32, 2048, 1536, 2.46),
    ("gpt", (5, 0), "mini"): Patches(32, 2048, 1536, 1.2),
    ("gpt", (5, 0), "nano"): Patches(32, 2048, 1536, 1.5),
    ("gpt", (5, 4), "mini"): Patches(32, 2048, 1536, 1.62),
    ("gpt", (5, 4), "nano"): Patches(32, 2048, 1536, 2.46),
    ("o", (4, 0), "mini"): Patches(32, 2048, 1536, 1.72),
}

# Tools whose definition the provider supplies, by the start of their type.
BUILT_IN_TOOLS = {
    "bash": 245,
    "text_editor": 765,
    "computer_toolset": 4230,
    "browser_toolset": 6320,
    "computer": 1250,
    "memory": 1070,
}


def framing_for(model: str, family: Family, dialect: Dialect) -> Framing:
    *_, framing = (
        row
        for line, since, row in FRAMINGS[family.vendor]
        if line in ("", family.line) and since <= family.version
    )
    for since, changes in _RESPONSES.items():
        if family.vendor is Vendor.OPENAI and dialect.itemised and since <= family.version:
            framing = replace(framing, **changes)
    for (line, version, size), image in SMALL_MODEL_IMAGES.items():
        if (line, version) == (family.line, family.version) and size in model.lower():
            return replace(framing, image=image)
    return framing
