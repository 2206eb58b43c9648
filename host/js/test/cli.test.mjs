// Node and the `evq` command on one file.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { setImmediate, setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { evq, run } from "./support/cli.mjs";
import { newPath } from "./support/folder.mjs";
import { event, events, ids, openFor, PATIENCE, range, until } from "./support/queues.mjs";

const PUSH = ["push", "--worker", "w", "--type", "t"];

test("each reads the other's events token for token", PATIENCE, async (t) => {
  const db = newPath();
  const queue = await openFor(t, db);
  const payloadJson = '{"z":18446744073709551617,"a":1.10}';
  await evq(db, ...PUSH, "--payload", payloadJson, "--key", "k");
  await queue.push(event("t", { payloadJson }));
  assert.deepEqual(await queue.push(event("t", { key: "k" })), { id: 1, duplicate: true });
  assert.deepEqual(
    (await queue.list().toArray()).map((found) => found.payloadJson),
    [payloadJson, payloadJson],
  );
  assert.equal((await run(db, ["list"])).stdout.split(payloadJson).length, 3);
});

test("they race to create a file", PATIENCE, async (t) => {
  for (let round = 0; round < 10; round++) {
    const db = newPath();
    const queue = await openFor(t, db);
    const commands = Promise.all(range(1, 3).map(() => evq(db, ...PUSH)));
    await until(() => existsSync(db));
    const pushed = [await queue.push(event()), ...(await commands).flat()];
    assert.deepEqual(ids(pushed).sort(), [1, 2, 3, 4]);
  }
});

test("a plain claim has one winner", PATIENCE, async (t) => {
  const db = newPath();
  const queue = await openFor(t, db);
  await queue.pushAll(events(40));
  const wins = { node: 0, cli: 0 };
  // Node starts later after a win and sooner after a loss, which keeps the two neck and neck.
  let delayMs = 0;
  for (let id = 1; id <= 40 || wins.node === 0 || wins.cli === 0; id++) {
    const rival = evq(db, "claim", "--worker", "cli", "--event", id);
    if (delayMs > 0) await setTimeout(delayMs);
    const won = await queue.claim("node", id);
    assert.deepEqual(await rival, [won ? { claimed: false, claimant: "node" } : { claimed: true }]);
    wins[won ? "node" : "cli"]++;
    delayMs = won ? delayMs * 1.3 + 1 : delayMs * 0.7 - 1;
  }
});

test("each event is leased once, by one or the other", PATIENCE, async (t) => {
  const db = newPath();
  const queue = await openFor(t, db);
  const won = { node: [], cli: [] };
  const cli = async (worker) => {
    while (won.cli.length < 40) {
      const [lease] = await evq(db, "claim", "--worker", worker, "--next");
      if (!lease.claimed) continue;
      won.cli.push(lease.event.id);
      await queue.done({ event: lease.event.id, token: Number(lease.token) });
    }
  };
  const node = async () => {
    while (won.cli.length < 40 || won.node.length < 40) {
      await queue.pushAll(events(2));
      const lease = await queue.claimNext("node");
      if (lease) won.node.push(lease.event.id);
      // A loop with no pause would keep the lock from the command, which retries by chance.
      await setImmediate();
    }
  };
  await Promise.all([cli("cli-1"), cli("cli-2"), node()]);
  const all = [...won.node, ...won.cli].sort((a, b) => a - b);
  assert.deepEqual(all, range(1, all.length));

  const lease = await queue.claimNext("node", { group: "other" });
  await evq(db, "done", "--group", "other", "--event", lease.event.id, "--token", lease.token);
  await assert.rejects(queue.release(lease), { kind: "refused" });
});

test("they finish each other's batches of leases", PATIENCE, async (t) => {
  const db = newPath();
  const queue = await openFor(t, db);
  await queue.pushAll(events(6));
  const theirs = await evq(db, "claim", "--worker", "cli", "--next", "--count", 3);
  const ours = await queue.claimBatch("node", 9);
  const lines = ours.map(({ event, token }) => JSON.stringify({ event_id: event.id, token }));
  assert.equal((await run(db, ["done", "--stdin"], lines.join("\n"))).status, 0);
  await queue.doneAll(theirs);
  assert.deepEqual(
    (await evq(db, "claims", "--state", "done")).map(({ event_id }) => event_id),
    range(1, 6),
  );
});

test("they ack each other's batches", PATIENCE, async (t) => {
  const db = newPath();
  const queue = await openFor(t, db);
  await queue.pushAll(events(3));
  const [theirs] = await evq(db, "take", "--max-batch", 1);
  assert.deepEqual(await queue.ack(theirs.delivery_id), { moved: true, cursor: 1 });

  const batches = queue.follow({ maxBatch: 1, visibilityTimeoutMs: Infinity });
  const { value: ours } = await batches.next();
  const following = batches.next();
  const [acked] = await evq(db, "ack", ours.deliveryId);
  assert.deepEqual([acked.outcome, acked.cursor], ["acked", "2"]);
  assert.deepEqual(ids((await following).value.events), [3]);
});

test("they ring each other's bell, and it outlasts whichever leaves first", PATIENCE, async (t) => {
  const db = newPath();
  const bell = `${db}-bell`;
  const listen = (worker) => {
    const watching = run(db, ["watch", "--worker", worker, "--poll", "3600", "--start", "now", "--max-events", 1]);
    t.after(() => watching.child.kill());
    return watching;
  };
  const queue = await openFor(t, db);
  await queue.push(event());

  const first = listen("first");
  await until(() => existsSync(bell));
  const ours = queue.list({ filter: { type: "last" }, waitMs: Infinity }).toArray();
  await queue.push(event());
  assert.match((await first).stdout, /^\{"id":2,/);

  // A bell that was removed returns after a write.
  const bellReturns = () =>
    until(async () => {
      await evq(
        db,
        "set-cursor",
        "--worker",
        "writer",
        "--set",
        (await evq(db, "cursor", "--worker", "writer"))[0].since ^ 1,
      );
      return existsSync(bell);
    });
  await bellReturns();
  await evq(db, "push", "--worker", "w", "--type", "last");
  assert.equal(readFileSync(bell, "utf8"), "!");
  assert.deepEqual(ids(await ours), [3]);

  const second = listen("second");
  await until(async () => (await queue.cursor("second")) === 3);
  await queue.close();
  await bellReturns();
  await (await openFor(t, db)).push(event());
  assert.match((await second).stdout, /^\{"id":4,/);
});

test(
  "a queue that closes leaves the bell to the command",
  { ...PATIENCE, skip: !existsSync("/proc/locks") },
  async (t) => {
    const db = newPath();
    const queue = await openFor(t, db);
    await queue.push(event());
    const watching = run(db, ["watch", "--worker", "other", "--poll", "3600", "--start", "now", "--max-events", 1]);
    t.after(() => watching.child.kill());
    const holdsBell = new RegExp(`FLOCK +ADVISORY +READ +${watching.child.pid} `);
    await until(async () => (await queue.cursor("other")) === 1 && holdsBell.test(readFileSync("/proc/locks", "utf8")));
    await queue.list({ filter: { type: "never" }, waitMs: 200 }).toArray();
    await queue.close();
    assert.ok(existsSync(`${db}-bell`));
    await evq(db, "push", "--worker", "w", "--type", "t");
    await watching;
    assert.ok(!existsSync(`${db}-bell`));
  },
);

test("a follower hears that the command pruned its events", PATIENCE, async (t) => {
  const db = newPath();
  const warnings = [];
  const queue = await openFor(t, db, { onWarning: (message) => warnings.push(message) });
  await queue.take();
  await queue.pushAll(events(3));
  await evq(db, "prune", "--keep", 1, "--force");
  assert.deepEqual(ids((await queue.follow().next()).value.events), [3]);
  assert.equal(warnings.length, 1);
});

test("bad input fails as it does in the command", PATIENCE, async (t) => {
  const db = newPath();
  const queue = await openFor(t, db);
  await queue.push(event());
  await queue.take({ consumer: "c", filter: { type: "a" } });
  const { token } = await queue.claimNext("w");
  const deep = "[".repeat(513) + "]".repeat(513);
  const long = "x".repeat(1025);
  for (const [call, args, input] of [
    [() => queue.push(event("")), ["push", "--worker", "w", "--type", ""]],
    [() => queue.push(event(long)), ["push", "--worker", "w", "--type", long]],
    [() => queue.push(event("t", { payloadJson: "{oops" })), [...PUSH, "--payload", "{oops"]],
    [() => queue.push(event("t", { payloadJson: deep })), [...PUSH, "--payload", deep]],
    [
      () => queue.push(event("t", { payload: "x".repeat(16 << 20) })),
      [...PUSH, "--payload-file", "-"],
      `"${"x".repeat(16 << 20)}"`,
    ],
    [() => queue.push(event("t", { project: "../up" })), [...PUSH, "--project", "../up"]],
    [() => queue.push(event("t", { job: 0 })), [...PUSH, "--job", 0]],
    [() => queue.load([Buffer.from('{"type":"t"}')]), ["push", "--stdin"], '{"type":"t"}'],
    [() => queue.watch("").next(), ["watch", "--worker", ""]],
    [() => queue.claim("w", 0), ["claim", "--worker", "w", "--event", 0]],
    [() => queue.claimNext("w", { leaseMs: 0 }), ["claim", "--worker", "w", "--next", "--lease", 0]],
    [() => queue.done({ event: 1, token: token + 1 }), ["done", "--event", 1, "--token", token + 1]],
    [() => queue.take({ filter: { type: "a" } }), ["take", "--type", "a"]],
    [() => queue.take({ consumer: "c", filter: { type: "b" } }), ["take", "--consumer", "c", "--type", "b"]],
    [() => queue.ack("nonsense"), ["ack", "nonsense"]],
    [() => queue.ack("shelbi-event/default/0-99"), ["ack", "shelbi-event/default/0-99"]],
  ]) {
    const error = await call().then(
      () => assert.fail(`${call} succeeded`),
      (thrown) => thrown,
    );
    const { status, stderr } = await run(db, args, input);
    assert.ok(
      stderr.includes(error.message) && stderr.includes(error.remedy),
      `${stderr} is not: ${error.message}; ${error.remedy}`,
    );
    assert.equal(status, { invalid: 1, refused: 2, conflict: 5 }[error.kind]);
  }
});

test("the benchmark's scripts do what the command does", PATIENCE, async () => {
  const db = newPath();
  const bench = (name, input) =>
    execFileSync(process.execPath, [fileURLToPath(new URL(`../bench/${name}.mjs`, import.meta.url)), db], {
      input,
      encoding: "utf8",
    });
  const lines = range(1, 3000).map((n) => ({
    type: `t"${n % 3}`,
    worker_id: "é",
    payload: { n },
    project: n % 7 ? "default" : "p",
    job_id: n % 5 || null,
  }));
  assert.deepEqual(JSON.parse(bench("load", lines.map((line) => JSON.stringify(line)).join("\n"))), {
    stored: 3000,
    duplicates: 0,
  });
  assert.equal(bench("replay"), (await run(db, ["list", "--limit", 0])).stdout);
});
