import asyncio
import base64
import json
import signal
import subprocess
import sys
from contextlib import suppress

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
    slow = {"id": chat.offload(log(1000) * 1000).id, "pattern": r"\d{3}: .*\d\d\.py"}
    arguments = ["-m", "ctxd", "mcp", "--conversation", chat.id]
    server = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=daemon.env)

    async def use():
        async with mcp.Client(server) as host:
            tools = (await host.list_tools()).tools
            assert len(tools) == 5 and all(chat.is_context_tool(tool.name) for tool in tools)
            end = await host.call_tool("context_tail", {"id": saved.id, "lines": 1})
            assert not end.is_error and end.content[0].text.startswith(log(1, 499))
            assert (await host.call_tool("context_read", {"id": "a1"})).is_error
            assert (await host.call_tool("context_read", {"id": image_id})).content[1].data == data
            # The host gives up on these, and the server goes on.
            for _ in range(5):
                with suppress(TimeoutError):
                    await asyncio.wait_for(host.call_tool("context_grep", slow), 0.01)
            assert not (await asyncio.wait_for(host.call_tool("context_list", {}), 20)).is_error
            with pytest.raises(mcp.MCPError) as caught:
                await host.call_tool("context_cat", {})
            assert caught.value.code == mcp.types.INVALID_PARAMS

    asyncio.run(use())


@pytest.mark.parametrize("ending", ["end of input", "interrupt"])
def test_the_mcp_server_writes_only_replies_and_ends_when_told(daemon, ctx, ending):
    pytest.importorskip("mcp")
    command, pipe = [sys.executable, "-m", "ctxd", "mcp"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, env=daemon.env) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        assert json.loads(server.stdout.readline())["id"] == 1
        if ending == "interrupt":
            server.send_signal(signal.SIGINT)
        else:
            server.stdin.close()
        assert server.wait(20) == -signal.SIGINT * (ending == "interrupt")
        assert not server.stdout.read()


def test_a_search_of_no_conversation_says_so(daemon, chat):
    chat.offload(log(500))
    for words in (["list", "--kind", "history"], ["grep", "absent"], ["search", "absent"]):
        mistyped = daemon.run("context", *words, "-c", "mistyped", check=False)
        assert 'no conversation "mistyped"' in mistyped.stderr and not mistyped.stdout
    assert not daemon.run("context", "grep", "absent", "-c", chat.id, check=False).stderr
