// Writes the lines of replay.mjs with better-sqlite3 alone, as a program without evq would.
// Usage: node rows.mjs DB

import { once } from "node:events";
import Database from "better-sqlite3";

const quote = JSON.stringify;
const select = new Database(process.argv[2]).prepare("SELECT id, timestamp, type, worker_id, payload FROM events");
let lines = "";
for (const [id, timestamp, type, worker, payload] of select.raw().iterate()) {
  lines += `{"id":${id},"timestamp":${timestamp},"type":${quote(type)},"worker_id":${quote(worker)},"payload":${payload}}\n`;
  if (lines.length >= 1 << 15) {
    if (!process.stdout.write(lines)) await once(process.stdout, "drain");
    lines = "";
  }
}
process.stdout.write(lines);
