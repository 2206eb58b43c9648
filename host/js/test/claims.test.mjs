import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { event, events, onBothStores, range } from "./support/queues.mjs";

onBothStores("a plain claim has one winner", async (queue) => {
  await queue.push(event());
  assert.equal(await queue.checkClaim(1), undefined);
  assert.deepEqual(
    [await queue.claim("a", 1), await queue.claim("b", 1), await queue.claim("a", 1)],
    [true, false, true],
  );
  assert.deepEqual(await queue.checkClaim(1), {
    event: 1,
    worker: "a",
    state: "done",
    attempt: 0,
    due: undefined,
    error: undefined,
  });
});

onBothStores("a lease is renewed, released, failed and finished", async (queue) => {
  await queue.push(event("job", { payload: [1] }));
  const first = await queue.claimNext("a");
  assert.deepEqual([first.event.payload, first.group, first.attempt], [[1], "default", 1]);
  assert.equal(await queue.claimNext("b"), undefined);
  assert.ok((await queue.renew(first, 86_400_000)).due > first.expires);
  assert.equal((await queue.release(first)).state, "free");

  const second = await queue.claimNext("b", { backoffMs: 1 });
  await assert.rejects(queue.done(first), { kind: "conflict" });
  const failed = await queue.fail(second, new Error("no luck"));
  assert.deepEqual([failed.state, failed.error], ["waiting", "no luck"]);

  const third = await queue.claimNext("c", { waitMs: Infinity });
  assert.equal(third.attempt, 2);
  assert.equal((await queue.done({ event: 1, token: third.token })).state, "done");
});

onBothStores("a waiter gets the event whose lease lapses, and a last failure kills it", async (queue) => {
  await queue.push(event());
  const terms = { leaseMs: 20, backoffMs: 1, maxAttempts: 2, waitMs: Infinity };
  await queue.claimNext("a", terms);
  const lease = await queue.claimNext("b", { ...terms, leaseMs: 86_400_000 });
  assert.equal(lease.attempt, 2);
  assert.equal((await queue.fail(lease)).state, "dead");
});

onBothStores("waiting workers share events, and groups do not", async (queue) => {
  const waiting = range(1, 6).map((n) => queue.claimNext(`w${n}`, { group: `g${n % 2}`, waitMs: Infinity }));
  await setImmediate();
  await queue.pushAll(events(3));
  const won = (await Promise.all(waiting)).map((lease) => `${lease.group}:${lease.event.id}`);
  assert.deepEqual(won.sort(), ["g0:1", "g0:2", "g0:3", "g1:1", "g1:2", "g1:3"]);
});

onBothStores("functions with different names keep their own places in a group", async (queue) => {
  await queue.pushAll(events(4));
  const shard = (n) => ({ filter: { name: `shard-${n}`, accept: ({ id }) => id % 2 === n } });
  const won = [];
  for (const n of [0, 0, 0, 1, 1]) won.push((await queue.claimNext("w", shard(n)))?.event.id);
  assert.deepEqual(won, [2, 4, undefined, 1, 3]);
  await assert.rejects(queue.claimNext("w", { filter: () => true }), { kind: "invalid", message: /needs a name/ });
});

onBothStores("a wait for a lease can be aborted", async (queue) => {
  await assert.rejects(
    async () => {
      const controller = new AbortController();
      const waiting = queue.claimNext("w", { waitMs: Infinity, signal: controller.signal });
      await setImmediate();
      controller.abort();
      await waiting;
    },
    { name: "AbortError" },
  );
});

onBothStores("names keep a leading U+FEFF, and all else that is not ASCII", async (queue) => {
  await queue.push(event());
  for (const name of ["a", "ab", "ac", "\ufeffa", "\u0080", "aé😀", "a".repeat(65)]) {
    const lease = await queue.claimNext(name, { group: name });
    assert.equal(lease.group, name);
    assert.equal((await queue.done(lease)).worker, name);
  }
});
