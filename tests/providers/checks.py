"""What servers refuse, checked with their makers' own packages where those can be installed."""

import json
import re
from functools import cache
from itertools import pairwise

from tests.histories import history


def said(role, *parts):
    return {"role": role, "content": list(parts)}


def times(body, text):
    return json.dumps(body, default=repr).count(text)


def roles(body):
    """One letter for each message: u, a, s or t, and c for one with calls."""
    return "".join(map(_letter, history(body)))


def _letter(entry):
    content = entry.get("content", entry.get("parts"))
    parts = content if isinstance(content, list) else []
    keys = {*entry, entry.get("type"), *(key for p in parts for key in (*p, p.get("type")))}
    if keys & {"tool_calls", "function_call", "tool_use", "toolUse", "functionCall"}:
        return "c"
    if keys & {"function_call_output", "tool_result", "toolResult", "functionResponse"}:
        return "t"
    return {"model": "a", "developer": "s"}.get(entry.get("role"), entry.get("role", "a")[0])


def assert_alternates(body):
    """No user message follows another or a tool's, whatever system messages stand between."""
    letters = roles(body).replace("s", "")
    assert "uu" not in letters and "tu" not in letters, letters


def template_of(source):
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def refuse(message):
        raise AssertionError(message)

    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    names = {"raise_exception": refuse, "bos_token": "<s>", "eos_token": "</s>"}
    return environment.from_string(source, names)


@cache
def _mistral_template(version):
    from mistral_common.integrations.chat_templates.chat_templates import generate_chat_template
    from mistral_common.tokens.tokenizers.base import TokenizerVersion

    source = generate_chat_template(
        spm=False,
        tokenizer_version=TokenizerVersion[version],
        image_support=False,
        audio_support=False,
        thinking_support=False,
        default_system_prompt=None,
        plain_thinking_support=False,
        use_special_token_variables=False,
        model_settings_fields=None,
        reasoning_effort_values=None,
        reasoning_effort_default=None,
    )
    return template_of(source)


def mistral_prompt(body, version="v13"):
    """The text that the model reads, from Mistral's own chat template."""
    return _mistral_template(version).render(messages=body["messages"])


@cache
def _converse():
    from botocore.session import get_session

    return get_session().get_service_model("bedrock-runtime").operation_model("Converse")


def converse_on_the_wire(body):
    """The JSON that boto3 sends, after its own validation against Bedrock's model."""
    from botocore.serialize import create_serializer

    request = create_serializer("rest-json").serialize_to_request(body, _converse())
    return json.loads(request["body"])


def assert_bedrock_accepts(body):
    """With the rules that the model states in patterns and prose, which boto3 does not check."""
    messages = converse_on_the_wire(body)["messages"]
    turns = [message["role"] for message in messages if message["role"] != "system"]
    assert turns[0] == turns[-1] == "user" and all(a != b for a, b in pairwise(turns)), turns
    call_id = _converse().service_model.shape_for("ToolUseId").metadata
    has_calls = any("toolUse" in block for message in messages for block in message["content"])
    assert not has_calls or body["toolConfig"]["tools"]
    takes_both = "claude" in body["modelId"] or "nova" in body["modelId"]
    for message in messages:
        kinds = [kind for block in message["content"] for kind in block if kind != "cachePoint"]
        assert kinds and kinds.count("image") <= 20 and kinds.count("document") <= 5
        assert takes_both or "toolResult" not in kinds or set(kinds) == {"toolResult"}
        for block in message["content"]:
            assert block.get("text", "x").strip()
            if call := block.get("toolUse"):
                assert re.fullmatch(call_id["pattern"], call["toolUseId"])
                assert len(call["toolUseId"]) <= call_id["max"]
            assert takes_both or "status" not in block.get("toolResult", ())
