"""A tool loop on each SDK and framework: frameworks.py NAME BASE_URL TASK streamed|whole.

Each prints the model's last answer. None knows of ctxd: the base URL is all that it is given.
"""

import asyncio
import sys

CLAUDE, GPT = "claude-sonnet-4-5", "gpt-4o"
SCHEMA = {"type": "object", "properties": {"part": {"type": "integer"}}}


def look(part: int) -> str:
    """Read one part of the report."""
    return f"{part}: the quick brown fox checks its work\n" * 50


def anthropic_sdk(url, task, stream):
    import anthropic

    client, messages = anthropic.Anthropic(base_url=url), [{"role": "user", "content": task}]
    tools = [{"name": "look", "input_schema": SCHEMA}]
    request = {"model": CLAUDE, "max_tokens": 500, "tools": tools, "messages": messages}
    while True:
        if stream:
            with client.messages.stream(**request) as events:
                (block,) = events.get_final_message().content
        else:
            (block,) = client.messages.create(**request).content
        if block.type == "text":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": look(**block.input)}
        messages += [
            {"role": "assistant", "content": [block]},
            {"role": "user", "content": [result]},
        ]


def openai_chat(url, task, stream):
    import openai

    client, messages = openai.OpenAI(base_url=url), [{"role": "user", "content": task}]
    tools = [{"type": "function", "function": {"name": "look", "parameters": SCHEMA}}]
    while True:
        reply = client.chat.completions.create(
            model=GPT, messages=messages, tools=tools, stream=stream
        )
        message = next(reply).choices[0].delta if stream else reply.choices[0].message
        if not message.tool_calls:
            return message.content
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id}
        messages += [message, result | {"content": look(len(messages))}]


def openai_responses(url, task, stream):
    import openai

    client, items = openai.OpenAI(base_url=url), [{"role": "user", "content": task}]
    tools = [{"type": "function", "name": "look", "parameters": SCHEMA}]
    while True:
        reply = client.responses.create(model=GPT, input=items, tools=tools, stream=stream)
        reply = [*reply][-1].response if stream else reply
        if reply.output_text:
            return reply.output_text
        result = {"type": "function_call_output", "call_id": reply.output[0].call_id}
        items += [*reply.output, result | {"output": look(len(items))}]


def google_sdk(url, task, stream):
    from google import genai

    client = genai.Client(http_options={"base_url": url})
    config = {"tools": [look], "automatic_function_calling": {"maximum_remote_calls": 50}}
    chat = client.chats.create(model="gemini-2.5-pro", config=config)
    return [*chat.send_message_stream(task)][-1].text if stream else chat.send_message(task).text


def ollama_sdk(url, task, stream):
    import ollama

    client, messages = ollama.Client(host=url), [{"role": "user", "content": task}]
    while True:
        reply = client.chat("qwen3:8b", messages, tools=[look], stream=stream)
        message = ([*reply] if stream else [reply])[0].message
        if not message.tool_calls:
            return message.content
        output = look(**message.tool_calls[0].function.arguments)
        messages += [message, {"role": "tool", "tool_name": "look", "content": output}]


def _langchain(model, task, stream):
    from langchain.agents import create_agent

    agent, state = create_agent(model, [look]), {"messages": [task]}
    if stream:
        pieces = agent.stream(state, stream_mode="messages")
        return "".join(piece.text for piece, _ in pieces if piece.type != "tool")
    return agent.invoke(state)["messages"][-1].text


def langchain_anthropic(url, task, stream):
    from langchain_anthropic import ChatAnthropic

    return _langchain(ChatAnthropic(model=CLAUDE, base_url=url), task, stream)


def langchain_openai(url, task, stream):
    from langchain_openai import ChatOpenAI

    return _langchain(ChatOpenAI(model=GPT, base_url=url), task, stream)


def pydantic_ai(url, task, stream):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    model = AnthropicModel(CLAUDE, provider=AnthropicProvider(base_url=url))
    agent = Agent(model, tools=[look], model_settings={"max_tokens": 500})
    return agent.run_stream_sync(task).get_output() if stream else agent.run_sync(task).output


def openai_agents(url, task, stream):
    import agents
    import openai

    agents.set_tracing_disabled(True)
    agents.set_default_openai_client(openai.AsyncOpenAI(base_url=url))
    agent = agents.Agent("reader", model=GPT, tools=[agents.function_tool(look)])

    async def streamed():
        run = agents.Runner.run_streamed(agent, task, max_turns=50)
        async for _ in run.stream_events():
            pass
        return run

    run = asyncio.run(streamed()) if stream else agents.Runner.run_sync(agent, task, max_turns=50)
    return run.final_output


if __name__ == "__main__":
    name, base_url, prompt, manner = sys.argv[1:]
    print(globals()[name](base_url, prompt, manner == "streamed"))
