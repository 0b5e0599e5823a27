"""A whole agent loop. Each line of input is a message, and "/condense" condenses the history.

OPENAI_BASE_URL=http://localhost:11434/v1 OPENAI_API_KEY=none python agent.py MODEL
"""

import sys
import uuid
from pathlib import Path
from typing import Any

import openai

from ctxd import Client, CtxdError

LIST_FILES = {"name": "list_files", "description": "Lists the project's files."}

provider = openai.OpenAI()
ctx = Client()
chat = ctx.conversation(uuid.uuid4().hex, workspace=".")
messages: list[Any] = []
request = {
    "model": sys.argv[1] if sys.argv[1:] else "gpt-5",
    "messages": messages,
    "tools": [{"type": "function", "function": LIST_FILES}, *ctx.context_tools("openai-chat")],
}


def ask_model() -> Any:
    while True:
        fitted = chat.prepare(request, cache=True)
        try:
            reply = provider.chat.completions.create(**fitted.body)
        except openai.APIStatusError as error:
            if not chat.report_error(error).retry:
                raise
        else:
            chat.record_usage(reply)
            return reply.choices[0].message


def run_tool(call: Any) -> str:
    if chat.is_context_tool(call.name):
        return chat.call_tool(call.name, call.arguments)
    # Output goes in whole. `prepare` shortens it when the window is full.
    return "\n".join(sorted(map(str, Path().rglob("*"))))


def answer(text: str) -> None:
    messages.append({"role": "user", "content": text})
    while True:
        messages.append(message := ask_model())
        if not message.tool_calls:
            print(message.content)
            return
        for call in message.tool_calls:
            content = run_tool(call.function)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": content})


def condense() -> None:
    try:
        for event in chat.condense():
            print(event.text, end="", flush=True)
        print()
    except CtxdError as error:
        print(error.message)


for line in map(str.strip, sys.stdin):
    if line == "/condense":
        condense()
    else:
        answer(line)
