import asyncio
import base64
import sys

import pytest

from tests.histories import Script
from tests.offload.helpers import log, references


def test_from_a_pipe_to_an_export_and_back(daemon, ctx, tmp_path):
    assert daemon.run("offload", stdin="short\n").stdout == "short\n"
    (id,) = references(daemon.run("offload", stdin=log(500)).stdout)
    assert id in daemon.run("context", "list").stdout
    assert daemon.run("context", "tail", id, "-n", 2).stdout == log(2, 498)
    found = daemon.run("context", "grep", "MODULE_0").stdout
    assert found == f"context:{id}\n1@0:{log(1)}"
    assert daemon.run("context", "grep", "absent", id, check=False).returncode == 1
    folder = daemon.run("export", "default", tmp_path).stdout.strip()
    assert id in daemon.run("redact", "default", id).stdout
    assert "no message -1" in daemon.run("redact", "default", "-1", check=False).stderr
    daemon.run("import", folder, "--as", "piped")
    assert daemon.run("context", "read", id, "-c", "piped").stdout == log(500)
    assert ctx.conversation("default").delete()


def test_an_mcp_host_can_use_the_tools(daemon, chat):
    mcp = pytest.importorskip("mcp")
    saved, data = chat.offload(log(500)), base64.b64encode(b"\x89PNG").decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    chat.prepare(Script("openai-chat", [image]).body())
    image_id = f"{chat.history().messages[0].id}.0"
    arguments = ["-m", "ctxd", "mcp", "--conversation", chat.id]
    server = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=daemon.env)

    async def use():
        async with mcp.Client(server) as host:
            tools = (await host.list_tools()).tools
            assert len(tools) == 4 and all(chat.is_context_tool(tool.name) for tool in tools)
            end = await host.call_tool("context_tail", {"id": saved.id, "lines": 1})
            assert not end.is_error and end.content[0].text.startswith(log(1, 499))
            assert (await host.call_tool("context_read", {"id": "a1"})).is_error
            assert (await host.call_tool("context_read", {"id": image_id})).content[1].data == data

    asyncio.run(use())
