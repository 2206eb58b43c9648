// Serves the example page, with the built package, to this machine only.
// Usage: node serve.mjs [PORT]

import { readFile } from "node:fs/promises";
import { createServer } from "node:http";

const TYPES = { html: "text/html; charset=utf-8", css: "text/css", js: "text/javascript", wasm: "application/wasm" };
const SERVED = /^\/(?:example|dist|dist\/generated)\/[\w.-]+\.(html|css|js|wasm)$/;

const server = createServer(async ({ url }, response) => {
  if (url === "/") return response.writeHead(302, { location: "/example/index.html" }).end();
  const extension = SERVED.exec(url)?.[1];
  const content = extension && (await readFile(new URL(`..${url}`, import.meta.url)).catch(() => undefined));
  return content
    ? response.writeHead(200, { "content-type": TYPES[extension] }).end(content)
    : response.writeHead(404).end();
});

server.listen(Number(process.argv[2] ?? 0), "127.0.0.1", () =>
  console.log(`http://127.0.0.1:${server.address().port}/`),
);
