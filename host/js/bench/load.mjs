// Pushes the NDJSON on stdin to a queue, and prints how many events that stored.
// Usage: node load.mjs DB < FILE

import { createReadStream, fstatSync } from "node:fs";
import { open } from "evq";

// Each chunk is a commit, and `process.stdin` would cut a file into small ones.
const input = fstatSync(0).isFile() ? createReadStream("", { fd: 0, highWaterMark: 1 << 20 }) : process.stdin;
const queue = await open(process.argv[2]);
console.log(JSON.stringify(await queue.load(input)));
await queue.close();
