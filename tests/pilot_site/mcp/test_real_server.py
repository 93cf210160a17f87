"""Every tool, through the installed launcher, the MCP SDK's client and a real server."""

import asyncio
import os

from mcp import Client as McpClient
from mcp import StdioServerParameters


def test_the_bridge_works_with_the_sdk_client_and_a_stripped_environment(pilot, shop):
    pilot.cli("connect", "codex")
    environment = {name: pilot.env[name] for name in ("HOME", "PATH", "HF_HUB_OFFLINE")} | {"LC_ALL": "POSIX"}
    bridge = StdioServerParameters(command=str(pilot.data / "bin/pilot-mcp"), args=["codex"], env=environment, cwd=shop)

    async def session():
        async with McpClient(bridge) as client:

            async def call(tool, fails=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error == fails, result
                return result.content[0].text

            assert "supersede" in client.instructions
            assert len((await client.list_tools()).tools) == 7
            assert await call("save_memory", type="bugfix", title="Größe → 数据", narrative="Why.") == "Saved #1000001."
            assert "#1000001 Größe → 数据" in await call("search", query="数据")
            assert "#1000001" in await call("timeline")
            assert "Why." in await call("get_observations", ids=[1000001, 5])
            assert "type" in await call("save_memory", fails=True, type="odd", title="x", narrative="y")
            assert "Missing argument: query" in await call("search", fails=True)
            await call("forget_memory", id=1000001, reason="wrong")
            assert await call("search", query="数据") == "No results."
            saved = await call("save_knowledge", id="a/b", type="Decision", body="Cents.")
            assert saved.rstrip(".")[-16:] in await call("get_knowledge", id="a/b")

    asyncio.run(session())
    assert pilot.sql("SELECT agent FROM memories_memory") == [("codex",)]
    assert not os.path.exists(pilot.home / ".pilot-memory")
