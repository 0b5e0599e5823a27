"""Exact counts for each family of models, so that no framing constant can change unnoticed.

The figures are ctxd's own, taken when `test_recorded_requests_match_the_bill` passed. Change one
only together with evidence from the provider: its documentation, or a recorded count.
"""

import pytest

from tests.histories import Script
from tests.test_request_counts import count, encoded, inline, noise, png, text, user

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ = {"name": "read", "description": "Reads a file.", "input_schema": SCHEMA}
TOOLS = {"tools": [READ]}
FUNCTION = {"name": "read", "description": "Reads a file.", "parameters": SCHEMA}
FLAT_TOOLS = {"tools": [{"type": "function"} | FUNCTION]}
PDF = inline(encoded(b"%PDF-1.4 <</Type /Pages /Count 2>>"), "document", "application/pdf")
THOUGHT = {"type": "thinking", "thinking": "Let me see.", "signature": noise(2000)}
THINKING = [user(text("Why?")), {"role": "assistant", "content": [THOUGHT, text("Because.")]}]


def opening(dialect):
    return Script(dialect, task="Read it.", system="Be brief.")


def common_requests(dialect, system, tools):
    """Each differs from an earlier one in a single thing that a provider frames."""
    plain = opening(dialect).body()
    bare = {key: value for key, value in plain.items() if key != system}
    schema = {"type": "json_schema", "schema": SCHEMA}
    formatted = (
        {"output_format": schema} if dialect == "anthropic" else {"text": {"format": schema}}
    )
    return {
        "bare": bare,
        "system": plain,
        "reply": opening(dialect).say("Which?").user("Both.").body(),
        "tools": plain | tools,
        "alone": bare | tools,
        "forced": plain | tools | {"tool_choice": "required"},
        "named": plain | tools | {"tool_choice": {"type": "tool", "name": "read"}},
        "serial": plain | tools | {"parallel_tool_calls": False},
        "schema": plain | formatted,
        "call": opening(dialect).step("one\ntwo").body(),
        "calls": opening(dialect).step("one\ntwo", '"three"').body(),
    }


def counts(model, dialect, requests):
    return {name: count(model, body, dialect).tokens for name, body in requests.items()}


def rows(table):
    """Each line of a table as its model, and its figures by column."""
    (_, *columns), *lines = map(str.split, table.strip().splitlines())
    return [
        pytest.param(model, dict(zip(columns, map(int, figures), strict=True)), id=model)
        for model, *figures in lines
    ]


# A model frames a request in the same way whichever dialect carries it, but for OpenAI's Responses.
TEXT_AND_TOOLS = """
model              bare  system  reply  tools  alone  forced  named  serial  schema  call  calls
gpt-4o               10      17     29     46     43      46     54      46      39    44     85
o3                    9      16     28     50     43      50     50      50      40    43     84
gpt-5                 9      16     30    131    124     131    131     131      40    49     89
gpt-5.2               9      16     30    131    124     131    131     131      40    49     89
gpt-5.4               9      16     30    131    124     131    131     131      40    49     89
gpt-5.6               9      16     30    131    124     131    131     131      40    49     89
claude-2.1           11      15     27    383    379     385    388     383     153    89    183
claude-3-haiku       10      13     23    328    325     416    418     328     145    82    171
claude-3-sonnet      10      13     23    223    220     299    301     223     145    82    171
claude-3-opus        10      13     23    594    591     345    347     594     145    82    171
claude-3-5-haiku     10      13     23    328    325     419    421     328     145    82    171
claude-3-5-sonnet    10      13     23    377    374     379    381     377     145    82    171
claude-opus-4-1      10      13     23    377    374     379    381     377     145    82    171
claude-sonnet-4-5    10      13     23    560    557     652    654     560     145    82    171
claude-opus-4-5      10      13     23    560    557     652    654     560     145    82    171
claude-sonnet-4-6    10      14     24    562    558     654    656     562     146    83    172
claude-opus-4-7      15      21     37    761    755     890    894     761     194    97    189
claude-opus-4-8      10      16     26    371    365     491    495     371     189    73    152
claude-opus-5        10      16     26    367    361     487    491     367     189    73    152
claude-sonnet-5      10      16     26    435    429     555    559     435     189    73    152
gemini-2.0-flash      3       6     10     15     12      15     15      15       6    16     26
gemini-2.5-pro        4       8     14     42     38      42     42      42       8    38     66
gemini-3-pro          4       8     14     48     44      48     48      48       8    41     72
gemini-3.5-flash      4       8     14     48     44      48     48      48       8    41     72
gemma-3              38      46     60    203    195     203    203     203      72    93    130
qwen3                39      48     64    211    202     211    211     211      76    97    136
"""
IN_RESPONSES = """
model    bare  system  reply  tools  alone  forced  named  serial  schema  call  calls
gpt-4o     10      17     29     44     37      52     52      65      38    42     67
o3          9      16     28     43     36      43     43      64      37    41     66
gpt-5       9      16     30     49     42      49     49     127      36    47     78
gpt-5.6     9      16     30     49     42      49     49     127      36    50     94
"""
MEDIA_AND_REASONING = """
model              icon   page  strip  screen  photo   pdf  thinks  thought  later
gpt-4o              262    772    772    1112    772  6007       9      230     21
o3                  231    681    681     981    681  6006       8      229     20
gpt-5               216    636    636     916    636  6006       8      231     22
gpt-5.2             209    576    314    1110   1821  6006       8      231     22
gpt-5.4             209    576    314    1110   2996  6006       8      231     22
gpt-5.6             209    576   2262    1110  11948  6006       8      231    237
gpt-4o-mini        8507  25508  25508   36842  25508  6007       9      230     21
gpt-4.1-mini        281    777    422    1498   2457  6007       9      230     21
gpt-4.1-nano        423   1176    637    2271   3727  6007       9      230     21
gpt-5-mini          209    576    314    1110   1821  6006       8      231     22
gpt-5-nano          260    719    390    1386   2274  6006       8      231     22
gpt-5.4-mini        280    776    421    1497   2456  6006       8      231     22
gpt-5.4-nano        422   1175    636    2270   3726  6006       8      231     22
o4-mini             297    823    447    1589   2607  6006       8      229     20
claude-opus-4-1     235    648    178    1206   1564  6007      38      390     19
claude-sonnet-4-5   235    648    178    1206   1564  6007      38      390     19
claude-opus-4-5     235    648    178    1206   1564  6007      38      390    395
claude-sonnet-4-6   235    648    178    1206   1564  6007      38      390    395
claude-opus-4-7     239    652    474    1210   4750  6011      43      559    566
claude-opus-4-8     234    647    469    1205   4745  6006      38      551    555
claude-sonnet-5     234    647    469    1205   4745  6006      38      551    555
gemini-2.0-flash   1290   1290   3354    1806   4386   516       2        8     10
gemini-2.5-pro      259   1291   3355    1807   4387   517       3       10     13
gemini-3-pro       1090   1065   1044    1101   1086  1121       3      409     13
gemini-3.5-flash   1090   1065   1044    1101   1086  1121       3      409    412
gemma-3             260    673    495    1231   4771  6035      37      464     51
qwen3               260    673    495    1231   4771  6035      38      466     54
"""
PROVIDERS_TOOLS = """
model              bash  text_editor  computer  memory  web_search
claude-sonnet-4-5   750         1270      1755    1575        3005
gpt-5               351          871      1356    1176        2606
gemini-2.5-pro      248          768      1253    1073         103
"""


@pytest.mark.parametrize(("model", "expected"), rows(TEXT_AND_TOOLS))
def test_text_tools_and_calls(model, expected):
    assert counts(model, "anthropic", common_requests("anthropic", "system", TOOLS)) == expected


@pytest.mark.parametrize(("model", "expected"), rows(IN_RESPONSES))
def test_text_tools_and_calls_in_the_responses_api(model, expected):
    requests = common_requests("openai-responses", "instructions", FLAT_TOOLS)
    assert counts(model, "openai-responses", requests) == expected


def media_requests():
    def showing(part):
        return {"messages": [user(part)]}

    return {
        "icon": showing(inline(png(400, 400))),
        "page": showing(inline(png(600, 800))),
        "strip": showing(inline(png(6000, 300))),
        "screen": showing(inline(png(1280, 720))),
        "photo": showing(inline(png(4000, 3500))),
        "pdf": showing(PDF),
        "thinks": showing(text("Why?")) | {"thinking": {"type": "enabled"}},
        "thought": {"messages": THINKING},
        "later": {"messages": [*THINKING, user(text("And?"))]},
    }


@pytest.mark.parametrize(("model", "expected"), rows(MEDIA_AND_REASONING))
def test_media_and_reasoning(model, expected):
    assert counts(model, "anthropic", media_requests()) == expected


def offering(kinds):
    return {
        kind: {"messages": [user(text("Go."))], "tools": [{"type": f"{kind}_20250124"}]}
        for kind in kinds
    }


@pytest.mark.parametrize(("model", "expected"), rows(PROVIDERS_TOOLS))
def test_tools_that_the_provider_defines(model, expected):
    assert counts(model, "anthropic", offering(expected)) == expected
