"""An agent that uses files, in each dialect."""

import json

TEXT = "".join(f"value_{number} = {number}\n" for number in range(1, 101))
OTHER = TEXT.replace("= 50\n", "= -1\n")


def openai_chat(steps):
    messages = [{"role": "user", "content": "Fix the app."}]
    for id, tool, arguments, output in steps:
        function = {"name": tool, "arguments": json.dumps(arguments)}
        calls = [{"id": id, "type": "function", "function": function}]
        messages.append({"role": "assistant", "tool_calls": calls})
        messages.append({"role": "tool", "tool_call_id": id, "content": output})
    return {"model": "gpt-4o", "messages": messages}


def openai_responses(steps):
    items = [{"role": "user", "content": "Fix the app."}]
    for id, tool, arguments, output in steps:
        call = {"call_id": id, "name": tool, "arguments": json.dumps(arguments)}
        items.append({"type": "function_call", **call})
        items.append({"type": "function_call_output", "call_id": id, "output": output})
    return {"model": "gpt-4o", "input": items}


def anthropic(steps):
    messages = [{"role": "user", "content": "Fix the app."}]
    for id, tool, arguments, output in steps:
        call = {"type": "tool_use", "id": id, "name": tool, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": id, "content": output}
        messages += [
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]
    return {"model": "claude-sonnet-4-5", "max_tokens": 500, "messages": messages}


def gemini(steps):
    contents = [{"role": "user", "parts": [{"text": "Fix the app."}]}]
    for _, tool, arguments, output in steps:
        call = {"functionCall": {"name": tool, "args": arguments}}
        result = {"functionResponse": {"name": tool, "response": {"output": output}}}
        contents += [{"role": "model", "parts": [call]}, {"role": "user", "parts": [result]}]
    return {"model": "gemini-2.5-flash", "contents": contents}


def in_text(steps):
    """As Cline writes calls."""
    messages = [{"role": "user", "content": "<task>\nFix the app.\n</task>"}]
    for _, tool, arguments, output in steps:
        fields = "".join(f"<{key}>\n{value}\n</{key}>\n" for key, value in arguments.items())
        parts = [f"[{tool} for '{arguments.get('path')}'] Result:", output]
        messages += [
            {"role": "assistant", "content": f"<{tool}>\n{fields}</{tool}>"},
            {"role": "user", "content": [{"type": "text", "text": part} for part in parts]},
        ]
    return {"model": "gpt-4o", "messages": messages}


class Agent:
    def __init__(self, chat, dialect=openai_chat):
        self.chat, self.dialect, self.steps = chat, dialect, []

    def read(self, tool="read_file", path="src/app.py"):
        return self.call(tool, {"path": path}, TEXT)

    def call(self, tool, arguments, output):
        self.steps.append((f"call_{len(self.steps)}", tool, arguments, output))
        return self.steps[-1][0]

    def work(self, steps):
        for _ in range(steps):
            number = len(self.steps)
            self.steps.append((f"call_{number}", "run", {"job": number}, f"log {number} " * 150))

    def turn(self, **options):
        return self.chat.prepare(self.dialect(self.steps), 8000, 500, **options).body

    @property
    def state(self):
        return self.chat.file_states()["src/app.py"]
