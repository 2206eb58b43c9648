import assert from "node:assert/strict";
import { event, events, ids, onBothStores } from "./support/queues.mjs";

onBothStores("a batch comes again until it is acked", async (queue) => {
  assert.equal(await queue.take(), undefined);
  await queue.pushAll(events(3));
  const first = await queue.take({ maxBatch: 2 });
  assert.deepEqual([ids(first.events), first.attempt, first.more], [[1, 2], 1, true]);
  const again = await queue.take();
  assert.deepEqual([again.deliveryId, ids(again.events), again.attempt], [first.deliveryId, [1, 2], 2]);
  assert.deepEqual(await queue.ack(first.deliveryId), { moved: true, cursor: 2 });
  assert.deepEqual(await queue.ack(first.deliveryId), { moved: false, cursor: 2 });
  assert.deepEqual(ids((await queue.take()).events), [3]);
});

onBothStores("follow redelivers after its time-out, and goes on after an ack", async (queue) => {
  await queue.push(event());
  const seen = [];
  for await (const batch of queue.follow({ visibilityTimeoutMs: 10 })) {
    if (seen.push([ids(batch.events), batch.attempt]) === 3) break;
    if (batch.attempt === 1) await queue.push(event());
    else await queue.ack(batch.deliveryId);
  }
  assert.deepEqual(seen, [
    [[1], 1],
    [[1], 2],
    [[2], 1],
  ]);
});

onBothStores("a follower ends with an abort, or when a newer one comes", async (queue) => {
  await queue.push(event());
  const controller = new AbortController();
  const [older, newer] = [queue.follow(), queue.follow({ signal: controller.signal })];
  await older.next();
  await newer.next();
  await assert.rejects(older.next(), { kind: "conflict" });
  const waiting = newer.next();
  controller.abort();
  await assert.rejects(waiting, { name: "AbortError" });
});

onBothStores("a consumer's filter is stored with it", async (queue) => {
  await queue.pushAll(events(4));
  const filter = { name: "even", accept: ({ id }) => id % 2 === 0 };
  const batch = await queue.take({ consumer: "c", filter });
  assert.deepEqual(ids(batch.events), [2, 4]);
  await queue.ack(batch.deliveryId);
  await queue.push(event());
  await assert.rejects(queue.take({ consumer: "c" }), { kind: "invalid", message: /javascript:even did not load/ });
  await assert.rejects(queue.take({ consumer: "c", filter: { type: "t" } }), { kind: "refused" });
  assert.deepEqual(ids((await queue.take({ consumer: "c", filter: { type: "t" }, force: true })).events), [5]);
});
