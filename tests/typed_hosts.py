"""What a host with typed messages does: converts its history to them, and them to a provider's."""

import base64

from ctxd.messages import jsonio
from ctxd.messages.request import read_request
from ctxd.v1 import message_pb2 as pb


def typed_block(block):
    text = jsonio.well_formed(block.text)
    if block.kind == "text":
        return pb.Block(text=text)
    if block.kind == "image":
        data = base64.b64decode(block.media.data)
        return pb.Block(image=pb.Image(media_type=block.media.media_type, data=data))
    if block.kind == "tool_call":
        return pb.Block(tool_call=pb.ToolCall(id=block.call_id, name=block.name, arguments=text))
    if block.kind == "tool_result":
        content = [pb.Block(text=text), *map(typed_block, block.attachments)]
        result = pb.ToolResult(call_id=block.call_id, content=content, is_error=block.is_error)
        return pb.Block(tool_result=result)
    if block.kind == "reasoning":
        return pb.Block(reasoning=pb.Reasoning(text=text, signature=block.signature))
    return pb.Block(opaque=pb.Opaque(type="other", text=text, loaded_tools=block.loads))


def to_prompt(body):
    request = read_request(jsonio.dumps(body))
    system = [typed_block(block) for message in request.frame.system for block in message.blocks]
    prompt = pb.Prompt(system=system)
    for tool in request.frame.tools:
        schema = jsonio.to_text(tool.parameters or "")
        prompt.tools.add(name=tool.name, description=tool.description, parameters_schema=schema)
    for entry in request.entries():
        blocks = sorted(entry.message.blocks, key=lambda block: str(block.path[1:]).rjust(9))
        role = f"ROLE_{entry.message.role.upper()}"
        prompt.messages.add(role=role, blocks=map(typed_block, blocks))
    return prompt


def to_responses(prompt):
    """As a Responses body: the one dialect that has a place for every typed history."""
    items = [item for message in prompt.messages for item in _items(message)]
    tools = [{"name": tool.name, "description": tool.description} for tool in prompt.tools]
    return {
        "instructions": "\n".join(b.text for b in prompt.system),
        "tools": tools,
        "input": items,
    }


def _items(message):
    role = pb.Role.Name(message.role)[5:].lower()
    for block in message.blocks:
        kind = block.WhichOneof("kind")
        if kind == "tool_call":
            call = block.tool_call
            yield {
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.arguments,
            }
        elif kind == "tool_result":
            output = "\n".join(part.text for part in block.tool_result.content)
            yield {
                "type": "function_call_output",
                "call_id": block.tool_result.call_id,
                "output": output,
            }
        else:
            yield {"role": role, "content": block.text or block.reasoning.text or block.opaque.text}
