"""How each provider's API looks on the wire: what it refuses, and how it writes a reply."""

import json
from dataclasses import dataclass, field


@dataclass
class Say:
    """What the model answers: a text, or a call of a tool."""

    text: str = "Done."
    tool: str = ""
    arguments: dict | str = field(default_factory=dict)
    id: str = "call_0"
    # Responses only.
    namespace: str = ""


def _sse(data, named=True):
    return f"event: {data.get('type')}\n" * named + f"data: {json.dumps(data)}\n\n"


def _parts(message, key="content"):
    parts = message.get(key) or []
    return [{"type": "text", "text": parts}] if isinstance(parts, str) else parts


class Anthropic:
    key, stream_type = "messages", "text/event-stream"

    def problem(self, body):
        messages = [each for each in body["messages"] if each["role"] != "system"]
        if messages[0]["role"] != "user" or messages[-1]["role"] != "user":
            return "the first and last messages must be the user's"
        if json.dumps(body).count('"cache_control"') > 4:
            return "too many cache markers"
        waiting = set()
        for message in messages:
            parts = _parts(message)
            if not parts or any(p["type"] == "text" and not p["text"].strip() for p in parts):
                return "empty content"
            leading = parts[: len(waiting)]
            results = [part for part in parts if part["type"] == "tool_result"]
            if results != leading or {part["tool_use_id"] for part in results} != waiting:
                return "tool_use and tool_result do not pair"
            waiting = {part["id"] for part in parts if part["type"] == "tool_use"}
        return ""

    def overflow(self, tokens, window):
        text = f"prompt is too long: {tokens} tokens > {window} maximum"
        return {"type": "error", "error": {"type": "invalid_request_error", "message": text}}

    def whole(self, say, model, tokens):
        block = {"type": "text", "text": say.text}
        if say.tool:
            block = {"type": "tool_use", "id": say.id, "name": say.tool, "input": say.arguments}
        usage = {"input_tokens": 3, "cache_read_input_tokens": tokens - 3, "output_tokens": 9}
        return {
            "id": f"msg_{say.id}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [block],
            "stop_reason": "tool_use" if say.tool else "end_turn",
            "stop_sequence": None,
            "usage": usage,
        }

    def events(self, say, model, tokens):
        whole = self.whole(say, model, tokens)
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": say.text}
        if say.tool:
            block = whole["content"][0] | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(say.arguments)}
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        events = [
            {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 9}},
            {"type": "message_stop"},
        ]
        return list(map(_sse, events))


class Chat:
    key, stream_type = "messages", "text/event-stream"

    def problem(self, body):
        waiting = set()
        for message in body["messages"]:
            if message["role"] == "tool" and message["tool_call_id"] in waiting:
                waiting.remove(message["tool_call_id"])
            elif waiting or message["role"] == "tool":
                return "tool_calls and tool messages do not pair"
            else:
                waiting = {call["id"] for call in message.get("tool_calls") or ()}
        return "a call has no result" if waiting else ""

    def overflow(self, tokens, window):
        text = (
            f"This model's maximum context length is {window} tokens."
            f" However, your messages resulted in {tokens} tokens."
        )
        return {"error": {"message": text, "code": "context_length_exceeded"}}

    def whole(self, say, model, tokens):
        message = {"role": "assistant", "content": say.text}
        if say.tool:
            function = {"name": say.tool, "arguments": json.dumps(say.arguments)}
            call = {"index": 0, "id": say.id, "type": "function", "function": function}
            message |= {"content": None, "tool_calls": [call]}
        finish = "tool_calls" if say.tool else "stop"
        return {
            "id": f"chat_{say.id}",
            "object": "chat.completion",
            "created": 1,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9},
        }

    def events(self, say, model, tokens):
        whole = self.whole(say, model, tokens) | {"object": "chat.completion.chunk"}
        (choice,) = whole["choices"]
        deltas = [
            {"index": 0, "delta": choice["message"], "finish_reason": None},
            {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]},
        ]
        chunks = [whole | {"choices": [delta], "usage": None} for delta in deltas]
        return [*(_sse(c, False) for c in [*chunks, whole | {"choices": []}]), "data: [DONE]\n\n"]


class Responses(Chat):
    key = "input"

    def problem(self, body):
        waiting = set()
        for item in body["input"] if isinstance(body["input"], list) else ():
            if item.get("type", "").endswith("_call"):
                waiting.add(item["call_id"])
            elif item.get("type", "").endswith("_call_output"):
                if item["call_id"] not in waiting:
                    return "no call for an output"
                waiting.remove(item["call_id"])
        return "no output for a call" if waiting else ""

    def whole(self, say, model, tokens):
        text = {"type": "output_text", "text": say.text, "annotations": []}
        item = {"type": "message", "role": "assistant", "content": [text]}
        if say.tool:
            item = {"type": "custom_tool_call", "input": say.arguments}
            if isinstance(say.arguments, dict):
                item = {"type": "function_call", "arguments": json.dumps(say.arguments)}
            item |= {"call_id": say.id, "name": say.tool}
            item |= {"namespace": say.namespace} if say.namespace else {}
        usage = {
            "input_tokens": tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": 9,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": tokens + 9,
        }
        return {
            "id": f"resp_{say.id}",
            "object": "response",
            "created_at": 1,
            "status": "completed",
            "error": None,
            "model": model,
            "output": [item | {"id": f"item_{say.id}", "status": "completed"}],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": usage,
        }

    def events(self, say, model, tokens):
        whole = self.whole(say, model, tokens)
        (item,) = whole["output"]
        place = {"item_id": item["id"], "output_index": 0}
        begun = item | ({"arguments": ""} if say.tool else {"content": []})
        middle = [("function_call_arguments.delta", place | {"delta": item.get("arguments", "")})]
        if not say.tool:
            place |= {"content_index": 0}
            middle = [
                ("content_part.added", place | {"part": item["content"][0] | {"text": ""}}),
                ("output_text.delta", place | {"delta": say.text, "logprobs": []}),
            ]
        opening = whole | {"status": "in_progress", "output": [], "usage": None}
        events = [
            ("created", {"response": opening}),
            ("output_item.added", {"output_index": 0, "item": begun}),
            *middle,
            ("output_item.done", {"output_index": 0, "item": item}),
            ("completed", {"response": whole}),
        ]
        return [
            _sse({"type": f"response.{kind}", "sequence_number": number} | data)
            for number, (kind, data) in enumerate(events)
        ]


class Gemini:
    key, stream_type = "contents", "text/event-stream"

    def problem(self, body):
        waiting, role = [], "model"
        for content in body["contents"]:
            parts = content["parts"]
            answered = [p["functionResponse"]["name"] for p in parts if "functionResponse" in p]
            if not parts or answered != waiting:
                return "function calls and responses do not pair"
            waiting = [part["functionCall"]["name"] for part in parts if "functionCall" in part]
            if waiting and role == "model":
                return "a function call must follow a user turn"
            role = content.get("role", "user")
        return "a call has no response" if waiting else ""

    def overflow(self, tokens, window):
        text = (
            f"The input token count ({tokens}) exceeds the maximum number of tokens allowed"
            f" ({window})."
        )
        return {"error": {"code": 400, "message": text, "status": "INVALID_ARGUMENT"}}

    def whole(self, say, model, tokens):
        part = {"text": say.text}
        if say.tool:
            call = {"name": say.tool, "args": say.arguments}
            part = {"functionCall": call, "thoughtSignature": "c2lnbmVk"}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        counts = {"promptTokenCount": tokens, "candidatesTokenCount": 9}
        usage = counts | {"totalTokenCount": tokens + 9}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}

    def events(self, say, model, tokens):
        return [_sse(self.whole(say, model, tokens), False).replace("\n", "\r\n")]


class Ollama:
    key, stream_type = "messages", "application/x-ndjson"

    def problem(self, body):
        return ""

    def overflow(self, tokens, window):
        return {"error": "the input length exceeds the context length"}

    def whole(self, say, model, tokens):
        message = {"role": "assistant", "content": "" if say.tool else say.text}
        if say.tool:
            message["tool_calls"] = [{"function": {"name": say.tool, "arguments": say.arguments}}]
        counts = {"prompt_eval_count": tokens, "eval_count": 9}
        return {"model": model, "message": message, "done": True} | counts

    def events(self, say, model, tokens):
        whole = self.whole(say, model, tokens)
        last = whole | {"message": {"role": "assistant", "content": ""}}
        first = {"model": model, "message": whole["message"], "done": False}
        return [json.dumps(each) + "\n" for each in (first, last)]


WIRES = {
    "/messages": Anthropic(),
    "/chat/completions": Chat(),
    "/responses": Responses(),
    "enerateContent": Gemini(),
    "/api/chat": Ollama(),
}
