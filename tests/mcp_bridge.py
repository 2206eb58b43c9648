"""Lets a test call a server through MCP's official Python client.

Usage: mcp_bridge.py HANDSHAKE COMMAND...

It prints the protocol's version and the tools' names. Then it reads a call on each line, and prints
its result.
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main():
    server = StdioServerParameters(
        command=sys.argv[2], args=sys.argv[3:], env=dict(os.environ)
    )
    async with Client(server, mode=sys.argv[1]) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        print(
            json.dumps({"version": client.protocol_version, "tools": tools}), flush=True
        )
        while line := await asyncio.to_thread(sys.stdin.readline):
            call = json.loads(line)["params"]
            result = await client.call_tool(call["name"], call["arguments"])
            print(json.dumps({"result": result.model_dump(by_alias=True)}), flush=True)


asyncio.run(main())
