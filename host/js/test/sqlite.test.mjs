import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import Database from "better-sqlite3";
import { open } from "evq";
import { SqliteStore } from "../dist/sqlite/store.js";
import { newFolder, newPath } from "./support/folder.mjs";
import { event, events, ids, openFor, PATIENCE, range, until } from "./support/queues.mjs";

const FORMAT_0 = readFileSync(new URL("../../schema/sqlite-0.sql", import.meta.url), "utf8");

/** Does something to a file as another program would. */
function sql(path, statements) {
  new Database(path).exec(statements).close();
}

test("SQLite is at least 3.51.3, as earlier versions can corrupt a file when its WAL is reset", () => {
  const version = new Database(":memory:").prepare("SELECT sqlite_version()").pluck().get();
  const [major, minor, patch] = version.split(".").map(Number);
  assert.ok(major * 1e6 + minor * 1e3 + patch >= 3_051_003, version);
});

test("reads create nothing, and a closed queue is one file", PATIENCE, async (t) => {
  const path = newPath();
  const queue = await openFor(t, path);
  assert.deepEqual(
    [await queue.list().toArray(), await queue.cursor("w"), await queue.checkClaim(1)],
    [[], 0, undefined],
  );
  assert.deepEqual(readdirSync(dirname(path)), []);
  const watching = queue.watch("me").toArray();
  await until(() => existsSync(`${path}-bell`));
  await queue.close();
  await watching;
  assert.deepEqual(readdirSync(dirname(path)), ["events.db"]);
});

test("options may be inherited", PATIENCE, async () => {
  await assert.rejects(open(newPath(), Object.create({ durability: "none" })), /durability/);
});

test("closing saves the cursor of a loop under way", PATIENCE, async (t) => {
  const path = newPath();
  const queue = await openFor(t, path);
  await queue.pushAll(events(5));
  for await (const { id } of queue.watch("me")) if (id === 4) await queue.close();
  assert.equal(await (await openFor(t, path)).cursor("me"), 3);
});

test("a file that is no queue of this format is refused untouched", PATIENCE, async (t) => {
  for (const [make, message] of [
    [(path) => writeFileSync(path, "some text, long enough to be read as a header ".repeat(9)), /is not a queue/],
    [(path) => sql(path, "CREATE TABLE recipes (name)"), /another program's database \(tables: recipes\)/],
    [(path) => sql(path, "PRAGMA application_id = 1702261025; PRAGMA user_version = 3"), /has format 3/],
  ]) {
    const path = newPath();
    make(path);
    const before = readFileSync(path);
    const queue = await openFor(t, path);
    await assert.rejects(queue.push(event()), { kind: "storage", message });
    await assert.rejects(queue.list().toArray(), { kind: "storage", message });
    await queue.close();
    assert.deepEqual(readFileSync(path), before);
  }
});

test("a bad path and a deleted file are named", PATIENCE, async (t) => {
  await assert.rejects((await openFor(t, newFolder())).push(event()), { kind: "storage", message: /it is not a file/ });
  await assert.rejects((await openFor(t, join(newFolder(), "no/x.db"))).push(event()), {
    message: /folder does not exist/,
  });

  const path = newPath();
  const waiting = (await openFor(t, path)).watch("me").next();
  await until(() => existsSync(`${path}-bell`));
  rmSync(path);
  await assert.rejects(waiting, { kind: "storage", message: /deleted or replaced/ });
});

test("busytown's file is read as it is, whatever its rows hold, and upgraded by a write", PATIENCE, async (t) => {
  const path = newPath();
  sql(
    path,
    `${FORMAT_0}
    INSERT INTO events VALUES
      (1, 5, 't', 'w', '{ "a": 1.10 }'),
      (2, -5, 't', 'w', 'not json'),
      (3, 'never', CAST(x'ff' AS TEXT), 'a' || char(0) || 'b', x'5b5d'),
      (5000000000, 7.5, 't', '', '1')`,
  );
  const queue = await openFor(t, path);
  const read = async (options) =>
    (await queue.list(options).toArray()).map((e) => [e.id, +e.time, e.type, e.worker, e.payloadJson]);
  const expected = [
    [1, 5000, "t", "w", '{"a":1.10}'],
    [2, -5000, "t", "w", '"not json"'],
    [3, 0, "\ufffd", "a\0b", "[]"],
    [5e9, 7000, "t", "", "1"],
  ];
  assert.deepEqual([await read(), await read({ tail: 9 })], [expected, expected]);
  assert.equal((await queue.push(event("new", { job: 1 }))).id, 5e9 + 1);
  assert.deepEqual(await read({ limit: 4 }), expected);
  assert.deepEqual(ids(await queue.list({ filter: { type: ["new", "x.*"] } }).toArray()), [5e9 + 1]);
});

test("a filter finds its matches among many misses, from either end", PATIENCE, async (t) => {
  const path = newPath();
  const queue = await openFor(t, path);
  await queue.push(event("hit.first"));
  sql(
    path,
    `WITH RECURSIVE n(i) AS (VALUES (2) UNION ALL SELECT i + 1 FROM n WHERE i < 200000)
    INSERT INTO events (type, worker_id) SELECT iif(i IN (65537, 65538, 134464, 134465), 'hit.edge', 'miss'), 'w' FROM n`,
  );
  const filter = { type: "hit.*" };
  for (const options of [{ filter }, { filter, tail: 9 }]) {
    assert.deepEqual(ids(await queue.list(options).toArray()), [1, 65537, 65538, 134464, 134465]);
  }
});

test("a lock makes pushes wait in order, or fail as busy, while the event loop runs", PATIENCE, async (t) => {
  const path = newPath();
  const queue = await openFor(t, path);
  await queue.push(event());
  const rival = new Database(path).exec("BEGIN IMMEDIATE");
  const pushes = Promise.all(events(20).map((one) => queue.push(one)));
  await assert.rejects((await openFor(t, path, { lockTimeoutMs: 20 })).push(event()), { kind: "busy" });
  rival.exec("COMMIT").close();
  assert.deepEqual(ids(await pushes), range(2, 21));
});

test(
  "a waiter wakes for a new file, another connection, a link and a program that rings no bell",
  PATIENCE,
  async (t) => {
    const path = newPath();
    const [reader, writer] = [await openFor(t, path), await openFor(t, path)];
    const link = newPath();
    symlinkSync(path, link);
    const linked = await openFor(t, link);
    const writes = [
      () => writer.push(event()),
      () => linked.push(event()),
      () => sql(path, "INSERT INTO events (type, worker_id) VALUES ('t', 'w')"),
    ];
    for (let since = 0; since < 30; since++) {
      const waiting = (since % 2 ? linked : reader).list({ since, waitMs: Infinity }).toArray();
      await setImmediate();
      await writes[since % 3]();
      assert.deepEqual(ids(await waiting), [since + 1]);
    }
  },
);

test("a write sees the records that another connection has changed since the last", PATIENCE, async (t) => {
  const path = newPath();
  const queues = [await openFor(t, path), await openFor(t, path)];
  await queues[0].pushAll(events(6));
  const tokens = [];
  for (const turn of [0, 0, 1, 0, 1, 1]) tokens.push((await queues[turn].claimNext("w")).token);
  assert.deepEqual(tokens, range(1, 6));
});

test("a lone worker sees at once what another program has claimed or deleted", PATIENCE, async (t) => {
  const path = newPath();
  const queue = await openFor(t, path);
  await queue.pushAll(events(100));
  const finishOne = async () => (await queue.done(await queue.claimNext("w"))).event;
  for (const id of range(1, 20)) assert.equal(await finishOne(), id);
  new Database(path).exec("INSERT INTO claims VALUES (21, 'other', 0); DELETE FROM events WHERE id = 22").close();
  await queue.push(event());
  assert.equal(await finishOne(), 23);
});

test("`claimNext` does not overtake a claim that was called before it", PATIENCE, async (t) => {
  const queue = await openFor(t, newPath());
  await queue.pushAll(events(2));
  await setImmediate();
  const [isClaimed, lease] = await Promise.all([queue.claim("first", 1), queue.claimNext("second")]);
  assert.deepEqual([isClaimed, lease.event.id], [true, 2]);
});

test("a write sees nothing of one that failed halfway", PATIENCE, async (t) => {
  const path = newPath();
  const store = new SqliteStore(path);
  t.after(() => store.close());
  const intent = { write: true, durable: false, create: true };
  const put = (value) => ({ tag: "put-record", val: { key: "k", value } });
  store.begin(intent);
  store.commit([put("committed")], false);
  store.begin(intent);
  assert.throws(() => store.commit([put("lost"), put(null)], false), /NOT NULL/);
  store.rollback();
  store.begin(intent);
  assert.equal(store.getRecord("k"), "committed");
  store.commit([{ tag: "delete-record", val: "k" }], false);
  store.begin(intent);
  assert.equal(store.getRecord("k"), undefined);
});
