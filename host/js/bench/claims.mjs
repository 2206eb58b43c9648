// Prints how many jobs a second are claimed and finished, with no sync.
// Usage: node claims.mjs evq|evq-work|plainjob DB COUNT BATCH PAYLOAD

import Database from "better-sqlite3";
import { open } from "evq";
import { better, defineQueue } from "plainjob";

const [peer, path, count, batch, payload] = process.argv.slice(2).map((text, at) => (at < 2 ? text : JSON.parse(text)));

async function filledQueue() {
  const queue = await open(path, { durability: "normal" });
  await queue.pushAll(Array(count).fill({ type: "task", worker: "planner", payload }));
  return queue;
}

// Each of these fills a queue, and returns a function that finishes some jobs and says how many.
async function prepareEvq() {
  const queue = await filledQueue();
  if (batch > 1) return async () => (await queue.doneAll(await queue.claimBatch("worker", batch))).length;
  return async () => {
    const lease = await queue.claimNext("worker");
    return lease ? Number((await queue.done(lease)).state === "done") : 0;
  };
}

/** A pool with one slot, so that it holds one job at a time. */
async function prepareEvqWork() {
  const queue = await filledQueue();
  return async () => {
    let runs = 0;
    await queue.work("worker", () => void (runs += 1), { idleTimeoutMs: 1 });
    return runs;
  };
}

/** It has no batches. These are the calls that its worker makes for each job. */
function preparePlainjob() {
  const queue = defineQueue({ connection: better(new Database(path)) });
  queue.addMany("task", Array(count).fill(payload));
  return () => {
    const job = queue.getAndMarkJobAsProcessing("task");
    if (!job) return 0;
    queue.markJobAsDone(queue.getJobById(job.id).id);
    return 1;
  };
}

const finishSome = await { evq: prepareEvq, "evq-work": prepareEvqWork, plainjob: preparePlainjob }[peer]();
const startedMs = performance.now();
let finished = 0;
for (let some; (some = await finishSome()) > 0;) finished += some;
const seconds = (performance.now() - startedMs) / 1000;
if (finished !== count) throw new Error(`${finished} of ${count} jobs were finished`);
console.log(count / seconds);
process.exit();
