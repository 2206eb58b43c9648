// The package's entry in a browser.

import { compile } from "./component.js";
import { EvqError } from "./error.js";
import { MemoryStore } from "./memory-store.js";
import type { Options } from "./options.js";
import { Queue } from "./queue.js";

export * from "./public.js";

async function download(url: URL): Promise<ArrayBuffer> {
  const response = await fetch(url);
  if (response.ok) return response.arrayBuffer();
  throw new EvqError(
    "storage",
    `cannot load ${url.href}: status ${response.status}`,
    "serve the package's .wasm files too",
  );
}

/** Opens a new, empty queue that lives in this page. */
export async function openMemory(options: Options = {}): Promise<Queue> {
  return new Queue(await compile(download), new MemoryStore(), options);
}
