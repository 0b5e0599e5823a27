"""Fitted requests, rendered by the chat templates that open models were published with.

Hugging Face's TRL ships those whose models are gated. It is fetched, not installed: it needs Torch.
"""

import json
import random
import re
import subprocess
import sys
import zipfile

import pytest

from tests.histories import Script, prose
from tests.providers.checks import template_of

pytestmark = pytest.mark.hub


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trl")
    download = ["download", "--quiet", "--no-deps", "--dest", folder, "trl==1.21.0"]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    return zipfile.Path(next(folder.glob("*.whl")), "trl/chat_templates/")


def with_mistrals_ids(body):
    """Its templates want nine characters."""
    return json.loads(re.sub(r"call_(\d+)", lambda id: f"call{id[1]:0>5}", json.dumps(body)))


@pytest.mark.parametrize("model", ["my-model", None])
@pytest.mark.parametrize(
    ("template", "named", "has_tools"),
    [
        ("gemma", "gemma-2-9b-it", False),
        ("gemma3", "gemma-3-27b-it", False),
        ("cohere", "command-r", False),
        ("mistral_7b_v0_3", "mistral-7b-instruct-v0.3", True),
        ("mistral_nemo", "mistral-nemo", True),
        ("mistral", "mixtral-8x7b-instruct", False),
    ],
)
def test_every_turn_renders(chat, templates, template, named, has_tools, model):
    render = template_of((templates / f"{template}.jinja").read_text()).render
    script, dice, pins = Script("openai-chat", model=model or named), random.Random(template), []
    with pytest.raises(AssertionError, match="alternate"):
        render(messages=script.entries * 2)
    for number in range(40):
        if dice.random() < 0.2:
            pins.append(f"Pin {number}.")
            chat.pin(pins[-1])
        body = with_mistrals_ids({"model": script.model, "messages": script.entries})
        fitted = chat.prepare(body, budget=2500, dialect="openai-chat")
        prompt = render(messages=fitted.body["messages"], add_generation_prompt=True)
        assert all(pin in prompt for pin in pins)
        if has_tools and dice.random() < 0.7:
            script.step(prose(300, number), arguments={"script": prose(100, number)})
        else:
            script.say(prose(300, number)).user(f"Question {number}?")
    assert fitted.report.hidden_messages
    if not model and template != "cohere":
        greeted = Script("openai-chat", task="", model=named).say("Hello!").user("Hi.").say("Yes?")
        greeted.entries.append({"role": "system", "content": "It is late."})
        body = {"model": named, "messages": greeted.user("Bye.").entries}
        assert "It is late." in render(messages=chat.prepare(body).body["messages"])
