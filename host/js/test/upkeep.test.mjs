import assert from "node:assert/strict";
import { event, events, ids, onBothStores } from "./support/queues.mjs";

onBothStores("a prune stops before what a consumer needs, until that is forgotten", async (queue) => {
  await queue.pushAll(events(6));
  await queue.setCursor("slow", 2);
  await queue.ack((await queue.take({ consumer: "audit", maxBatch: 3 })).deliveryId);
  await queue.doneAll(await queue.claimBatch("w", 4, { group: "g", filter: { type: "t" } }));
  const { events: count, heldBy } = await queue.prune({ keep: 1, dryRun: true });
  assert.deepEqual([count, heldBy[0]], [2, { kind: "worker", name: "slow", position: 2 }]);
  for (const consumer of [
    { worker: "slow" },
    { project: "default", consumer: "audit" },
    { group: "g", filter: { type: "t" } },
    { group: "g" },
  ]) {
    assert.deepEqual([await queue.forget(consumer), await queue.forget(consumer)], [true, false]);
  }
  assert.equal((await queue.prune({ olderThanMs: 3_600_000 })).events, 0);
  assert.deepEqual(await queue.prune({ keep: 0, vacuum: true }), { events: 6, through: 6, heldBy: [] });
  assert.equal((await queue.push(event())).id, 7);
  await assert.rejects(queue.prune({}), /one rule/);
  await assert.rejects(queue.forget({ worker: "w", group: "g" }), /cannot have "group"/);
});

onBothStores("tail keeps no state, and a drain moves its cursor only at its end", async (queue) => {
  await queue.pushAll(events(3));
  assert.deepEqual(ids(await queue.tail({ last: 2 }).toArray()), [2, 3]);
  for await (const { id } of queue.drain()) if (id === 2) break;
  assert.deepEqual(ids(await queue.drain().toArray()), [1, 2, 3]);
  assert.deepEqual(await queue.drain().toArray(), []);
});

onBothStores("a pool stores results and errors, and stops a handler that times out", async (queue) => {
  await queue.pushAll(["quick", "broken", "slow"].map((type) => event(type)));
  const handler = ({ event }, signal) => {
    if (event.type === "broken") throw new Error("no way");
    return event.type === "quick" ? { ok: true } : new Promise((resolve) => (signal.onabort = resolve));
  };
  await queue.work("w", handler, { jobs: 2, maxAttempts: 1, maxEvents: 2 });
  await queue.work("w", handler, { maxAttempts: 1, maxEvents: 1, timeoutMs: 1 });
  assert.deepEqual((await queue.wait(1))[0].result, { ok: true });
  const dead = await queue.claims({ state: "dead" }).toArray();
  assert.deepEqual(
    dead.map(({ group, error }) => `${group}: ${error}`),
    ["default: no way", "default: timed out"],
  );
  assert.equal((await queue.forceRelease(2)).state, "free");
});

onBothStores("disposing of a queue lets a running handler push and finish, and begin no wait", async (queue) => {
  await queue.pushAll(events(2));
  const handled = [];
  let disposed;
  await queue.work("w", async ({ event }) => {
    disposed = queue[Symbol.asyncDispose]();
    await new Promise((resolve) => setImmediate(resolve));
    const next = await queue.push({ type: "next", worker: "w" });
    await assert.rejects(queue.wait(next.id), /closed/);
    handled.push(event.id, next.id);
  });
  await disposed;
  assert.deepEqual(handled, [1, 3]);
  await assert.rejects(queue.status(), /closed/);
});
