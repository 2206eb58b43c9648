// The package's entry in Node.

import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { compile } from "./component.js";
import { EvqError } from "./error.js";
import { MemoryStore } from "./memory-store.js";
import type { Options } from "./options.js";
import { Queue } from "./queue.js";
import { text } from "./scalars.js";
import { SqliteStore } from "./sqlite/store.js";

export * from "./public.js";

/**
 * Opens the SQLite file at a path, which other processes and the `evq` command may use at the same
 * time. The file is first touched, and so first found faulty, by the first operation.
 */
export async function open(path: string, options: Options = {}): Promise<Queue> {
  const scheme = /^[^/]*:\/\//.exec(text("the path", path))?.[0];
  if (scheme) throw new EvqError("invalid", `this package does not know ${scheme} stores`, "give the path of a file");
  if (!path) throw new EvqError("invalid", "the path is empty", "give the path of a file");
  const store = new SqliteStore(resolve(path));
  return new Queue(await compile(readFile), store, options);
}

/** Opens a new, empty queue that lives in this process. */
export async function openMemory(options: Options = {}): Promise<Queue> {
  return new Queue(await compile(readFile), new MemoryStore(), options);
}
