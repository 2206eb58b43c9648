// The package's entry in Node.

import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { compile } from "./component.js";
import { EvqError } from "./error.js";
import { MemoryStore } from "./memory-store.js";
import type { Options } from "./options.js";
import { Queue } from "./queue.js";
import { object, text } from "./scalars.js";
import { checkLibrary, LIBRARY_NAMES } from "./sqlite/library.js";
import { SqliteStore } from "./sqlite/store.js";
import { ZONE_FILES } from "./zone-files.js";

export * from "./public.js";

/** SQLite's `:memory:`, a URI, or a driver's connection string. */
const LOOKS_LIKE_NO_PATH = /^(:memory|file|sqlite3?|jdbc|postgres(ql)?):|^(?!\.?\/).*\?.*=/i;

/**
 * Opens the SQLite file at a path, which other processes and the `evq` command may use at the same
 * time. The file is first touched, and so first found faulty, by the first operation.
 */
export async function open(path: string, options: Options = {}): Promise<Queue> {
  const scheme = /^[^/]*:\/\//.exec(text("the path", path))?.[0];
  if (scheme) throw new EvqError("invalid", `this package does not know ${scheme} stores`, "give the path of a file");
  if (!path) throw new EvqError("invalid", "the path is empty", "give the path of a file");
  const file = resolve(path);
  object("the options", options);
  const { sqlite } = options;
  if (sqlite !== undefined && !LIBRARY_NAMES.includes(sqlite)) {
    throw new EvqError("invalid", "sqlite names no library", `give ${LIBRARY_NAMES.join(" or ")}`);
  }
  checkLibrary(sqlite);
  const queue = new Queue(await compile(readFile), new SqliteStore(file, Date.now, sqlite), options, ZONE_FILES);
  if (LOOKS_LIKE_NO_PATH.test(path)) {
    options.onWarning?.(
      `${path} is taken as the name of an ordinary file, ${file}, and not as a URI or a database in memory; ` +
        `write ./${path} if that is meant, or use openMemory`,
    );
  }
  return queue;
}

/** Opens a new, empty queue that lives in this process. */
export async function openMemory(options: Options = {}): Promise<Queue> {
  return new Queue(await compile(readFile), new MemoryStore(), options, ZONE_FILES);
}
