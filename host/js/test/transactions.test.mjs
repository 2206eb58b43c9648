// The import `evq:store/transactions`, called as the component calls it.

import assert from "node:assert/strict";
import { describe, it, test } from "node:test";
import Database from "better-sqlite3";
import { MemoryStore } from "../dist/memory-store.js";
import { join, pack, unpack } from "../dist/page.js";
import { SqliteStore } from "../dist/sqlite/store.js";
import { transactionsOn } from "../dist/transactions.js";
import { newPath } from "./support/folder.mjs";
import { ids, range } from "./support/queues.mjs";

const READ = { write: false, durable: false, create: false };
const WRITE = { write: true, durable: false, create: true };
/** In order of their bytes in UTF-8. In UTF-16 the emoji would come before U+FFFD. */
const NAMES = ["a", "a/1", "a/10", "a/2", "a/é", "a/\ufffd", "a/😀", "a/😁", "a0", "b"];

const wide = (numbers) => BigUint64Array.from(numbers, BigInt);
const eventsOf = (rows) => rows.map(({ event }) => Number(event));

function write(store, changes) {
  store.begin(WRITE);
  store.commit(changes, false);
}

function read(store, tag, val) {
  const { rows } = transactionsOn(store).begin(READ, undefined, [{ tag, val }]);
  store.rollback();
  return rows[0].val;
}

function append(store, payloads) {
  const row = { id: 0, timeMs: 0, job: 0, flags: 1, type: "t", worker: "w", project: "default", key: "" };
  store.append(join(payloads.map((payload) => pack({ ...row, payload }))), false);
}

function putLease(group, event, state, dueAtMs) {
  const terms = { attempt: 1, maxAttempts: 3, backoffMs: 1n, leaseMs: 1n, claimedAtMs: 1n, changedAtMs: 1n };
  const lease = { group, event: BigInt(event), state, worker: "w", token: 1n, dueAtMs: BigInt(dueAtMs), ...terms };
  return { tag: "put-lease", val: lease };
}

const stores = { SQLite: () => new SqliteStore(newPath(), () => 7), memory: () => new MemoryStore(() => 7) };

for (const [name, newStore] of Object.entries(stores)) {
  const check = (title, body) =>
    it(title, (t) => {
      const store = newStore();
      t.after(() => store.close());
      body(store);
    });

  describe(`the ${name} store`, () => {
    check("makes the changes of a commit in their order, however many rows there are", (store) => {
      for (const count of [3, 4, 16, 17, 40]) {
        const group = `of ${count}`;
        const events = Array.from({ length: count }, (_, index) => index + 1);
        write(store, [
          ...events.map((event) => putLease(group, event, "held", 1)),
          { tag: "delete-lease", val: [group, 1n] },
          { tag: "delete-lease", val: [group, 2n] },
          ...events.slice(1).flatMap((event) => [0, event].map((due) => putLease(group, event, "waiting", due))),
        ]);
        const leases = read(store, "leases", { group, events: wide(events) });
        assert.deepEqual(eventsOf(leases), events.slice(1));
        assert.ok(leases.every(({ event, state, dueAtMs }) => state === "waiting" && dueAtMs === event));
      }
    });

    check("begins with the time and the reads, and reads as empty before any write", (store) => {
      const { nowMs, rows } = transactionsOn(store).begin(READ, "g", [
        { tag: "value", val: "k" },
        { tag: "cursors", val: { limit: 9 } },
        { tag: "marks", val: wide([1]) },
        { tag: "leases", val: { group: "g", events: wide([1]) } },
        { tag: "records", val: { prefix: "", limit: 9 } },
        { tag: "keys", val: [{ project: "default", key: "k" }] },
        { tag: "events", val: { ids: wide([1]), maxBytes: 9 } },
      ]);
      assert.equal(nowMs, 7n);
      assert.deepEqual(rows, [
        { tag: "value", val: undefined },
        { tag: "cursors", val: [] },
        { tag: "marks", val: [] },
        { tag: "leases", val: [] },
        { tag: "records", val: [] },
        { tag: "ids", val: [undefined] },
        { tag: "events", val: { headers: new Uint8Array(), text: new Uint8Array() } },
      ]);
    });

    check("pages through records and cursors in the order of UTF-8", (store) => {
      const changes = NAMES.toReversed().flatMap((name) => [
        { tag: "put-record", val: { key: name, value: "v" } },
        { tag: "put-cursor", val: { worker: name, position: 1n } },
      ]);
      write(store, changes);
      const keys = (prefix, after, limit) => read(store, "records", { prefix, after, limit }).map(({ key }) => key);
      const workers = (after, limit) => read(store, "cursors", { after, limit }).map(({ worker }) => worker);
      for (const [index, after] of [undefined, ...NAMES].entries()) {
        assert.deepEqual(keys("", after, 2), NAMES.slice(index, index + 2));
        assert.deepEqual(workers(after, 2), NAMES.slice(index, index + 2));
      }
      assert.deepEqual(keys("a/", undefined, 99), NAMES.slice(1, 8));
      assert.deepEqual(keys("a/", "A", 1), ["a/1"]);
      assert.deepEqual(keys("a/1", "a/1", 99), ["a/10"]);
      assert.deepEqual(keys("a/😀", "a/\ufffd", 99), ["a/😀"]);
      assert.deepEqual(keys("a/", "a0", 99), []);
      assert.deepEqual(keys("a/", undefined, 0), []);
    });

    check("reads the kept events among some ids, up to a size", (store) => {
      append(store, [...range(1, 700).map(String), `"${"x".repeat(5000)}"`, "702"]);
      write(store, [{ tag: "prune", val: 2n }]);
      const found = (wanted, maxBytes) => unpack(read(store, "events", { ids: wide(wanted), maxBytes }));
      const even = range(2, 350).map((n) => 2 * n);
      assert.deepEqual(
        found([2, ...even, 703, 2n ** 64n - 1n], 1 << 20).map(({ id, payload }) => [id, payload]),
        even.map((id) => [id, String(id)]),
      );
      assert.deepEqual(ids(found([5, 701, 702], 1000)), [5, 701]);
    });

    check("finds the kept events that have some keys, each in its project", (store) => {
      const row = { id: 0, timeMs: 0, job: 0, flags: 1, type: "t", worker: "w", payload: "{}" };
      const keys = [
        { project: "default", key: "a" },
        { project: "shop", key: "a" },
        { project: "default", key: "é" },
      ];
      store.append(join(keys.map((key) => pack({ ...row, ...key }))), false);
      assert.deepEqual(read(store, "keys", [{ project: "shop", key: "é" }, ...keys]), [undefined, 1n, 2n, 3n]);
      write(store, [{ tag: "prune", val: 1n }]);
      assert.deepEqual(read(store, "keys", keys), [undefined, 2n, 3n]);
    });

    check("reads the marks and one group's leases on some events", (store) => {
      const changes = [1, 2, 3, 4, 7, 8].flatMap((event) => [
        { tag: "put-mark", val: { event: BigInt(event), worker: "w", claimedAt: 1n } },
        putLease("g", event, "held", 1),
        putLease("other", event + 1, "held", 1),
      ]);
      write(store, changes);
      const events = wide([2, 3, 5, 8, 2n ** 64n - 1n]);
      assert.deepEqual(eventsOf(read(store, "marks", events)), [2, 3, 8]);
      assert.deepEqual(eventsOf(read(store, "leases", { group: "g", events })), [2, 3, 8]);

      write(store, [{ tag: "prune", val: 3n }]);
      assert.deepEqual(eventsOf(read(store, "marks", events)), [8]);
      assert.deepEqual(eventsOf(read(store, "leases", { group: "g", events })), [8]);
      assert.deepEqual(eventsOf(read(store, "leases", { group: "other", events })), [5, 8]);
    });

    check("keeps unfinished leases in order of due time as they change", (store) => {
      const changes = [
        ...range(1, 6).map((event) => putLease("g", event, "held", 50)),
        putLease("g", 2, "done", 50),
        putLease("g", 3, "waiting", 90),
        putLease("g", 6, "free", 10),
        { tag: "delete-lease", val: ["g", 4n] },
      ];
      write(store, changes);
      const after = (afterDueAtMs, afterEvent, limit) =>
        eventsOf(read(store, "unfinished", { group: "g", afterDueAtMs, afterEvent, limit }));
      assert.deepEqual(after(0n, 0n, 9), [6, 1, 5, 3]);
      assert.deepEqual(after(50n, 1n, 1), [5]);
    });
  });
}

test("a file's format rises only with the commit, never falls, and above 2 keeps this release out", (t) => {
  const path = newPath();
  const store = new SqliteStore(path);
  t.after(() => store.close());
  const { begin, raiseFormat } = transactionsOn(store);
  const stored = () => {
    const database = new Database(path);
    const header = database.pragma("user_version", { simple: true });
    const record = database.prepare("SELECT value FROM evq_records WHERE key = 'format'").pluck().get();
    database.close();
    return { header, record };
  };

  begin(WRITE, undefined, []);
  raiseFormat(1);
  store.commit([], false);
  begin(WRITE, undefined, []);
  raiseFormat(2);
  store.rollback();
  assert.deepEqual(stored(), { header: 1, record: undefined });

  begin(WRITE, undefined, []);
  raiseFormat(2);
  store.commit([], false);
  assert.deepEqual(stored(), { header: 2, record: "2" });

  begin(WRITE, undefined, []);
  raiseFormat(3);
  raiseFormat(2);
  store.commit([], false);
  assert.deepEqual(stored(), { header: 3, record: "3" });
  assert.throws(() => begin(WRITE, undefined, []), /has format 3/);
});
