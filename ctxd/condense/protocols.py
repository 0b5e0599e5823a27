"""One streamed request in each protocol, through its maker's SDK.

The SDKs take keys, URLs and headers from the environment by themselves. So each is given its URL,
follows no redirect, and has its headers replaced as the request leaves: only the key that the
settings name can reach a server. They do not retry, since the caller does.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import TYPE_CHECKING, Any

from ctxd.condense.values import Piece, Prompt
from ctxd.models.acceptance import acceptance_of
from ctxd.models.family import Vendor, family_of
from ctxd.settings.condense import Endpoint, Protocol

if TYPE_CHECKING:
    import anthropic
    import ollama
    import openai

_TEMPERATURE = 0.3
_UNUSED_KEY = "unused"
_PLAIN_HEADERS = {
    *("host", "accept", "accept-encoding", "content-length", "content-type", "user-agent"),
    "anthropic-version",
}
# What is meant for this machine must not leave it through the environment's proxy.
_NO_PROXY = {f"all://{host}": None for host in ("localhost", "127.0.0.1", "0.0.0.0", "[::1]")}


async def _openai(endpoint: Endpoint, key: str, prompt: Prompt) -> AsyncGenerator[Piece]:
    def connect() -> "openai.AsyncOpenAI":
        import openai
        import openai.resources.chat

        http = openai.DefaultAsyncHttpxClient(**_http("Authorization", key and f"Bearer {key}"))
        return openai.AsyncOpenAI(
            api_key=_UNUSED_KEY, base_url=endpoint.url, max_retries=0, http_client=http
        )

    # OpenAI's newer models refuse the old name, and many other servers ignore the new one.
    limit = "max_completion_tokens" if _is_hosted(endpoint, Vendor.OPENAI) else "max_tokens"
    async with await asyncio.to_thread(connect) as client:
        stream = await client.chat.completions.create(
            model=endpoint.model,
            messages=_messages(prompt),
            stream=True,
            stream_options={"include_usage": True},
            extra_body={limit: prompt.max_output_tokens} | _sampling(endpoint),
            timeout=None,
        )
        async with stream:
            async for chunk in stream:
                for choice in chunk.choices or ():
                    if choice.delta and choice.delta.refusal:
                        # It goes on to end with "stop", as a good reply does.
                        yield Piece(finish="refusal")
                        return
                    text = choice.delta.content if choice.delta else ""
                    yield Piece(text or "", choice.finish_reason or "")
                if usage := chunk.usage:
                    yield Piece("", "", usage.prompt_tokens or 0, usage.completion_tokens or 0)


async def _anthropic(endpoint: Endpoint, key: str, prompt: Prompt) -> AsyncGenerator[Piece]:
    def connect() -> "anthropic.AsyncAnthropic":
        import anthropic
        import anthropic.resources.messages

        http = anthropic.DefaultAsyncHttpxClient(**_http("X-Api-Key", key))
        return anthropic.AsyncAnthropic(
            api_key=_UNUSED_KEY,
            base_url=endpoint.url,
            max_retries=0,
            http_client=http,
            open_telemetry=False,
        )

    async with await asyncio.to_thread(connect) as client:
        stream = await client.messages.create(
            model=endpoint.model,
            system=prompt.system,
            messages=[{"role": "user", "content": prompt.user}],
            max_tokens=prompt.max_output_tokens,
            stream=True,
            extra_body=_sampling(endpoint),
            timeout=None,
        )
        async with stream:
            read: dict[str, int] = {}
            async for event in stream:
                if event.type == "message_start":
                    read = _anthropic_input(event.message.usage)
                elif event.type == "content_block_delta":
                    yield Piece(event.delta.text if event.delta.type == "text_delta" else "")
                elif event.type == "message_delta":
                    read |= _anthropic_input(event.usage)
                    finish = event.delta.stop_reason or ""
                    yield Piece("", finish, sum(read.values()), event.usage.output_tokens)


async def _ollama(endpoint: Endpoint, key: str, prompt: Prompt) -> AsyncGenerator[Piece]:
    def connect() -> "ollama.AsyncClient":
        import ollama

        return ollama.AsyncClient(endpoint.url, **_http("Authorization", key and f"Bearer {key}"))

    options = {"num_ctx": endpoint.window, "num_predict": prompt.max_output_tokens}
    async with await asyncio.to_thread(connect) as client:
        stream = await client.chat(
            endpoint.model,
            _messages(prompt),
            stream=True,
            # Thinking counts against the output limit, and gpt-oss cannot turn it off.
            think="low" if family_of(endpoint.model).line == "gpt-oss" else False,
            options=options | _sampling(endpoint),
        )
        async for chunk in stream:
            usage = chunk.prompt_eval_count or 0, chunk.eval_count or 0
            # If the model's process went away, the last chunk is `done` but has no reason.
            yield Piece(chunk.message.content or "", chunk.done_reason or "", *usage)


# Each protocol has the name of its SDK.
STREAMS = {Protocol.OPENAI: _openai, Protocol.ANTHROPIC: _anthropic, Protocol.OLLAMA: _ollama}


def _http(header: str, credential: str) -> dict[str, Any]:
    async def sign(request: Any) -> None:
        for name in request.headers.keys() - _PLAIN_HEADERS:
            del request.headers[name]
        if credential:
            request.headers[header] = credential

    hooks: list[Callable[[Any], Coroutine[None, None, None]]] = [sign]
    return {"follow_redirects": False, "mounts": _NO_PROXY, "event_hooks": {"request": hooks}}


def _messages(prompt: Prompt) -> list[Any]:
    return [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}]


def _sampling(endpoint: Endpoint) -> dict[str, Any]:
    if endpoint.temperature is not None:
        return {"temperature": endpoint.temperature}
    return {"temperature": _TEMPERATURE} if acceptance_of(endpoint.model).takes_temperature else {}


def _is_hosted(endpoint: Endpoint, vendor: Vendor) -> bool:
    family = family_of(endpoint.model)
    return family.vendor is vendor and family.line != "gpt-oss"


def _anthropic_input(
    usage: "anthropic.types.Usage | anthropic.types.MessageDeltaUsage",
) -> dict[str, int]:
    """The counts that it gives. Each replaces an earlier event's, and one that is absent stays."""
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return {name: count for name in names if (count := getattr(usage, name)) is not None}
