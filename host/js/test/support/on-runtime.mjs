// What runtimes.test.mjs runs on each runtime: all scenarios, and then a worker beside the command.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { open } from "../../dist/node.js";
import { SqliteStore } from "../../dist/sqlite/store.js";
import { files, play, scenariosOf } from "./scenarios.mjs";

const path = process.argv[2];
let count = 0;
for (const file of files) {
  for (const scenario of scenariosOf(file))
    play(file, scenario, (clock) => new SqliteStore(`${path}.${count++}`, clock));
}

writeFileSync(`${path}.txt`, "some text, long enough to be read as a header ".repeat(9));
await assert.rejects((await open(`${path}.txt`)).status(), /is not a queue/);

const queue = await open(path, { pollMs: 3_600_000 });
await queue.push({ type: "ready", worker: "runtime" });
const lease = await queue.claimNext("runtime", { filter: { type: "task" }, waitMs: Infinity });
await queue.doneWith(lease, { result: lease.event.payload });
await queue.close();
