// The package's entry in a browser.

import { BrowserStore } from "./browser-store.js";
import { compile } from "./component.js";
import { EvqError } from "./error.js";
import { MemoryStore } from "./memory-store.js";
import type { Options } from "./options.js";
import { Queue } from "./queue.js";
import { text } from "./scalars.js";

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

/** Opens the queue of this name that the browser keeps for the site. Any number of tabs may share it. */
export async function open(name: string, options: Options = {}): Promise<Queue> {
  return new Queue(await compile(download), await BrowserStore.open(text("the name", name)), options);
}

/** Opens a new, empty queue that lives in this page. */
export async function openMemory(options: Options = {}): Promise<Queue> {
  return new Queue(await compile(download), new MemoryStore(), options);
}
