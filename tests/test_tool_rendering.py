"""The text that each provider writes for tools, and the rules that depend on a request's words."""

import pytest

from ctxd.messages.frame import Tool
from ctxd.tokens.framing import python, typescript
from tests.test_request_counts import count, text, user

STRING = {"type": "string"}
NOTED = {"type": "string", "description": "One.\n  Two."}


def holding(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)[:1]}


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        (holding(a=STRING, b={"type": "integer"}), "{ a: string, b?: number }"),
        (holding(a=NOTED), "{\n// One.\n// Two.\na: string,\n}"),
        (holding(a=STRING | {"default": "x"}), '{\na: string, // default: "x"\n}'),
        (holding(a={"enum": ["x", "y"], "default": "x"}), '{\na: "x" | "y", // default: x\n}'),
        (holding(a=STRING | {"nullable": True}), "{ a: string | null }"),
        (holding(a=STRING | {"examples": ["x"]}), '{\n// Examples:\n// - "x"\na: string,\n}'),
        (holding(a={"type": "array", "items": STRING}), "{ a: string[] }"),
        (
            holding(a={"type": "array", "items": {"$ref": "#/$defs/B"}})
            | {"$defs": {"B": holding(b=NOTED)}},
            "{\na: Array<\n{\n// One.\n// Two.\nb: string,\n}\n>,\n}",
        ),
    ],
)
def test_openai_reads_typescript(schema, written):
    assert typescript.function(Tool("f", "", schema, {})) == f"type f = (_: {written}) => any;\n\n"


def test_gemini_2_5_reads_python():
    stops = {"type": "array", "items": holding(city=STRING | {"description": "Where."})}
    schema = holding(stops=stops, by={"enum": ["rail", "sea"]})
    assert python.function(Tool("plan_trip", "Plans.", schema, {})).split("\n") == [
        "@dataclasses.dataclass(kw_only=True)",
        "class PlanTripStops:",
        *('  """', "", "  Attributes:", "    city: Where.", '  """', "  city: str", "", ""),
        "def plan_trip(",
        "    stops: list[PlanTripStops],",
        "    by: Literal['rail', 'sea'] | None = None,",
        ") -> dict:",
        *('  """Plans.', "", "  Args:", "    stops: ", "    by: ", '  """', "", ""),
    ]


ASK = {"role": "user", "content": "Go."}


def chat(*messages, model="gpt-4o", **fields):
    return count(model, {"messages": [*messages], **fields}, "openai-chat").tokens


def function(name):
    return {"type": "function", "function": {"name": name}}


def test_a_forced_call_costs_its_name():
    tools = [function("go"), function("go_far")]
    short, long = (chat(ASK, tools=tools, tool_choice=tool) for tool in tools)
    assert long - short == 1


def test_each_answer_costs_the_name_of_the_response_format():
    def growth(name):
        named = {"json_schema": {"name": name, "schema": STRING}}
        answered = chat(ASK, {"role": "assistant", "content": "1"}, ASK, response_format=named)
        return answered - chat(ASK, response_format=named)

    assert growth("go_far") - growth("go") == 1


def test_spaces_in_arguments_are_billed_only_for_a_call_that_the_provider_restores():
    def tokens(arguments, **more):
        call = {"type": "function_call", "call_id": "a", "name": "f", "arguments": arguments}
        return count("gpt-4o", {"input": [ASK, call | more]}).tokens

    assert tokens('{"a": "b"}') == tokens('{"a":"b"}') == tokens('{"a":"b"}', id="fc_1") - 3
    assert tokens('{"a": "b"}', id="fc_1") > tokens('{"a":"b"}', id="fc_1")


def test_the_break_after_a_system_prompt_joins_its_full_stop():
    def tools_cost(prompt):
        system = {"role": "system", "content": prompt}
        return chat(system, ASK, tools=[function("go")]) - chat(system, ASK)

    assert tools_cost("Be brief") == tools_cost("Be brief.") + 1


def test_claude_starts_a_new_turn_for_text_after_a_result():
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f"}]}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
    endings = ([user(result)], [user(result, text("Go"))], [user(result), user(text("Go"))])
    bare, beside, after = (
        count("claude-sonnet-4-5", {"messages": [ASK, call, *end]}).tokens for end in endings
    )
    assert beside == after == bare + 1 + 6


@pytest.mark.parametrize(
    ("model", "context", "stays"),
    [
        ("gpt-5.5", "auto", False),
        ("gpt-5.5", "all_turns", True),
        ("gpt-5.6", "auto", True),
        ("gpt-6.3-astra", "current_turn", False),
    ],
)
def test_earlier_reasoning_is_billed_from_gpt_5_6(model, context, stays):
    thought = {"type": "reasoning", "summary": [], "encrypted_content": "x" * 9000}
    history = [ASK, thought, {"role": "assistant", "content": "Gone."}, ASK]
    result = count(model, {"input": history, "reasoning": {"context": context}})
    assert (result.by_kind.reasoning > 1000) is stays
