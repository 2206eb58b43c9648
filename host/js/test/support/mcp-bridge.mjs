// Lets a test call a server through MCP's official TypeScript client, as tests/mcp_bridge.py does in Python.

import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [mode, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "bridge", version: "1" }, { versionNegotiation: { mode } });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
const tools = (await client.listTools()).tools.map((tool) => tool.name);
console.log(JSON.stringify({ version: client.getNegotiatedProtocolVersion(), tools }));
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify({ result: await client.callTool(JSON.parse(line).params) }));
}
await client.close();
