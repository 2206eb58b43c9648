// Writes every event of a queue to stdout, in the lines of `evq list`.
// Usage: node replay.mjs DB

import { once } from "node:events";
import { open } from "evq";

const FLUSH_AT = 1 << 16;

/** Quotes a name. Neighbouring events mostly have the same one. */
function quoter() {
  let last, quoted = "null";
  return (name) => (name === last ? quoted : (quoted = JSON.stringify((last = name) ?? null)));
}

const [type, worker, project] = [quoter(), quoter(), quoter()];
const queue = await open(process.argv[2]);
let lines = "";
for await (const event of queue.list()) {
  lines += `{"id":${event.id},"timestamp":${Math.floor(event.time.getTime() / 1000)},"type":${type(event.type)}`;
  lines += `,"worker_id":${worker(event.worker)},"payload":${event.payloadJson}`;
  if (event.project !== "default") lines += `,"project":${project(event.project)}`;
  lines += event.job ? `,"job_id":${event.job}}\n` : "}\n";
  if (lines.length >= FLUSH_AT) {
    if (!process.stdout.write(lines)) await once(process.stdout, "drain");
    lines = "";
  }
}
process.stdout.write(lines);
await queue.close();
