import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { event, events, ids, onBothStores, range, until } from "./support/queues.mjs";

onBothStores("watch sends the backlog and then what is new", async (queue) => {
  await queue.pushAll(events(3000));
  const watching = queue.watch("me", { maxEvents: 3001 }).toArray();
  await until(async () => (await queue.cursor("me")) === 3000);
  await queue.push(event());
  assert.deepEqual(ids(await watching), range(1, 3001));
  assert.equal(await queue.cursor("me"), 3001);
});

onBothStores("the event in hand comes again after a break or a throw, but not after finish", async (queue) => {
  await queue.pushAll(events(9));
  for await (const { id } of queue.watch("me")) if (id === 3) break;
  assert.equal(await queue.cursor("me"), 2);

  await assert.rejects(async () => {
    for await (const { id } of queue.watch("me")) if (id === 5) throw new Error("crash");
  }, /crash/);
  assert.equal(await queue.cursor("me"), 4);

  const stream = queue.watch("me");
  for await (const { id } of stream) if (id === 7) await stream.finish();
  assert.equal(await queue.cursor("me"), 7);
});

onBothStores("an abort counts what was handled, and rejects with its reason", async (queue) => {
  await queue.pushAll(events(5));
  const controller = new AbortController();
  const reason = new Error("enough");
  await assert.rejects(async () => {
    for await (const { id } of queue.watch("me", { signal: controller.signal })) if (id === 2) controller.abort(reason);
  }, reason);
  assert.equal(await queue.cursor("me"), 2);
  assert.deepEqual(getEventListeners(controller.signal, "abort"), []);
  await assert.rejects(queue.watch("me", { signal: controller.signal }).next(), reason);
});

onBothStores("a watch that waits can be aborted, returned or timed out", async (queue) => {
  await queue.push(event());
  const controller = new AbortController();
  const aborted = queue.watch("a", { start: "now", signal: controller.signal }).next();
  const stream = queue.watch("b", { start: "now" });
  const returned = stream.next();
  await until(async () => (await queue.cursor("a")) + (await queue.cursor("b")) === 2);
  controller.abort();
  await assert.rejects(aborted, { name: "AbortError" });
  await stream.return();
  assert.equal((await returned).done, true);
  assert.deepEqual(await queue.watch("c", { start: 1, idleTimeoutMs: 1 }).toArray(), []);
});

onBothStores("calls of next that overlap get events in order", async (queue) => {
  await queue.pushAll(events(2));
  const stream = queue.watch("me", { maxEvents: 2 });
  const results = await Promise.all([stream.next(), stream.next(), stream.next()]);
  assert.deepEqual(
    results.map(({ value }) => value?.id),
    [1, 2, undefined],
  );
});

onBothStores("a watch obeys setCursor, and yields to a newer one", async (queue) => {
  await queue.push(event());
  const older = queue.watch("me", { start: "now" });
  const next = older.next();
  await until(async () => (await queue.cursor("me")) === 1);
  await queue.setCursor("me", 0);
  assert.equal((await next).value.id, 1);
  await queue.watch("me", { maxEvents: 1 }).toArray();
  await assert.rejects(older.next(), { kind: "conflict" });
});

onBothStores("a filter that throws stops the cursor before its event", async (queue) => {
  await queue.pushAll(events(4));
  const cause = new Error("no good");
  const filter = ({ id }) => {
    if (id === 3) throw cause;
    return id === 1;
  };
  const seen = [];
  await assert.rejects(
    async () => {
      for await (const { id } of queue.watch("me", { filter })) seen.push(id);
    },
    { kind: "filter", message: /event 3: no good/, cause },
  );
  assert.deepEqual([seen, await queue.cursor("me")], [[1], 2]);
});

onBothStores("close ends loops and waits, and lets writes finish", async (queue) => {
  await queue.pushAll(events(3));
  const waits = Promise.all([
    queue.watch("idle", { filter: { type: "never" } }).toArray(),
    queue.claimNext("w", { filter: { type: "never" }, waitMs: Infinity }),
    queue.take({ filter: { project: "empty" }, waitMs: Infinity }),
    queue.follow({ filter: { project: "silent" } }).toArray(),
  ]);
  const seen = [];
  let pushed;
  for await (const { id } of queue.watch("me")) {
    seen.push(id);
    pushed = queue.push(event());
    await queue.close();
  }
  assert.deepEqual([seen, (await pushed).id, await waits], [[1], 4, [[], undefined, undefined, []]]);
  await assert.rejects(queue.push(event()), { kind: "invalid", message: "the queue is closed" });
  await assert.rejects(queue.list().next(), { message: "the queue is closed" });
});
