// What becomes of a queue's file and its side files when others move, remove or change them.

import assert from "node:assert/strict";
import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { execFileSync } from "node:child_process";
import { dirname } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import Database from "better-sqlite3";
import { Doorbell } from "../dist/sqlite/doorbell.js";
import { newFolder, newPath } from "./support/folder.mjs";
import { event, events, ids, openFor, PATIENCE, until } from "./support/queues.mjs";

const sql = (path, statements) => new Database(path).exec(statements).close();
const listed = async (queue) => ids(await queue.list().toArray());

test("a moved file is left whole, at the next call or on closing", PATIENCE, async (t) => {
  for (const calls of [true, false]) {
    const path = newPath();
    const queue = await openFor(t, path);
    await queue.pushAll(events(3));
    renameSync(path, `${path}.moved`);
    if (calls) await assert.rejects(queue.push(event()), { message: /deleted or replaced/, remedy: /copy --to/ });
    else await queue.close();
    assert.deepEqual(readdirSync(dirname(path)), ["events.db.moved"]);
    assert.deepEqual(await listed(await openFor(t, `${path}.moved`)), [1, 2, 3]);
  }
});

/** Runs a program that pushes one event to `queue`, goes on with `body`, and ends without closing. */
function pushThen(path, body) {
  const script = `import { execFileSync } from "node:child_process";
    import { renameSync, rmSync } from "node:fs";
    import { open } from "evq";
    const path = ${JSON.stringify(path)};
    const queue = await open(path);
    const push = () => queue.push({ type: "t", worker: "w" });
    await push();
    ${body}`;
  const cwd = new URL("..", import.meta.url);
  return execFileSync(process.execPath, ["--input-type=module", "-e", script], { encoding: "utf8", cwd });
}

test("a moved file is left whole by a program that never closes it", PATIENCE, async (t) => {
  for (const ending of ["", "process.exit()"]) {
    const path = newPath();
    pushThen(path, `renameSync(path, path + ".moved"); ${ending}`);
    assert.deepEqual(await listed(await openFor(t, `${path}.moved`)), [1]);
  }
});

test("a queue whose -shm was removed takes nothing from those that came after", PATIENCE, async (t) => {
  const another = `const { open } = await import("evq");
    await (await open(process.argv[1])).push({ type: "later", worker: "w" });`;
  for (const [ending, printed] of [
    ["", /^$/],
    ["await queue.close()", /^$/],
    ["await push().catch((error) => console.log(error.message))", /-shm was deleted/],
  ]) {
    const path = newPath();
    const body = `rmSync(path + "-shm");
      execFileSync(process.execPath, ["--input-type=module", "-e", ${JSON.stringify(another)}, path]);
      ${ending}`;
    assert.match(pushThen(path, body), printed);
    const stored = await (await openFor(t, path)).list().toArray();
    assert.deepEqual(
      stored.map(({ type }) => type),
      ["t", "later"],
    );
  }
});

test("a file or WAL that goes after its folder was long at rest is missed at once", PATIENCE, async (t) => {
  for (const [suffix, isLinked] of [
    ["", false],
    ["-wal", false],
    ["", true],
    ["-wal", true],
  ]) {
    const path = newPath();
    const link = newPath();
    const first = await openFor(t, path);
    await first.push(event());
    await first.close();
    symlinkSync(path, link);
    const queue = await openFor(t, isLinked ? link : path);
    await queue.push(event());
    const changedAtMs = statSync(dirname(path)).ctimeMs;
    await until(() => Date.now() > changedAtMs + 200);
    for (const id of [3, 4, 5]) assert.equal((await queue.push(event())).id, id);
    rmSync(path + suffix);
    await assert.rejects(queue.push(event()), { message: /deleted or replaced/ });
  }
});

test("a bell that goes up after its folder was long at rest is rung at once", PATIENCE, async (t) => {
  const path = newPath();
  const queue = await openFor(t, path);
  await queue.push(event());
  const changedAtMs = statSync(dirname(path)).ctimeMs;
  await until(() => Date.now() > changedAtMs + 200);
  for (const id of [2, 3, 4]) assert.equal((await queue.push(event())).id, id);
  writeFileSync(`${path}-bell`, "");
  await queue.push(event());
  assert.equal(readFileSync(`${path}-bell`, "utf8"), "!");
});

test("a new file shares nothing with a process that holds the old one", PATIENCE, async (t) => {
  const path = newPath();
  const old = await openFor(t, path);
  await old.pushAll(events(3));
  rmSync(path);
  const fresh = await openFor(t, path);
  assert.equal((await fresh.push(event())).id, 1);
  await old.close();
  assert.equal((await fresh.push(event())).id, 2);
  assert.deepEqual(await listed(await openFor(t, path)), [1, 2]);
});

test(
  "a reader leaves no side files, and a forbidden one is named",
  { skip: process.geteuid() !== 0 && "needs root" },
  async (t) => {
    const path = newPath();
    const owner = await openFor(t, path);
    await owner.push(event());
    await owner.close();
    chmodSync(dirname(dirname(path)), 0o755);
    chmodSync(dirname(path), 0o777);
    const asOtherUser = (body) => {
      const script = `import { open } from "evq";
      await (await open(${JSON.stringify(newPath())})).push({ type: "t", worker: "loads the addon" });
      const queue = await open(${JSON.stringify(path)});
      process.setgid(65534);
      process.setuid(65534);
      console.log(await ${body});`;
      return execFileSync(process.execPath, ["--input-type=module", "-e", script], {
        encoding: "utf8",
        cwd: new URL("..", import.meta.url),
      });
    };
    chmodSync(path, 0o644);
    assert.equal(
      asOtherUser("queue.list({ since: 1, waitMs: 50 }).toArray().then(() => queue.cursor('w'))").trim(),
      "0",
    );
    assert.deepEqual(readdirSync(dirname(path)), ["events.db"]);

    chmodSync(path, 0o666);
    for (const suffix of ["-wal", "-shm"]) writeFileSync(path + suffix, "", { mode: 0o644 });
    assert.match(
      asOtherUser("queue.push({ type: 't', worker: 'w' }).catch((error) => error.message)"),
      /events\.db-wal/,
    );
  },
);

test("a removed bell returns only after a write", PATIENCE, async (t) => {
  const path = newPath();
  const queue = await openFor(t, path);
  await queue.push(event());
  const doorbell = new Doorbell(path);
  t.after(() => doorbell.close());
  doorbell.listen(() => {});
  rmSync(`${path}-bell`);
  doorbell.listen(() => {});
  assert.ok(!existsSync(`${path}-bell`));
  await until(async () => (await queue.push(event())) && existsSync(`${path}-bell`));
});

test("the bell stays until the last listener of the process leaves", () => {
  const path = newPath();
  writeFileSync(path, "");
  const doorbells = [new Doorbell(path), new Doorbell(path)];
  for (const doorbell of doorbells) doorbell.listen(() => {});
  doorbells[0].close();
  assert.ok(existsSync(`${path}-bell`));
  doorbells[1].close();
  assert.ok(!existsSync(`${path}-bell`));
});

test("a writer rings the bell", PATIENCE, async (t) => {
  const path = newPath();
  writeFileSync(`${path}-bell`, "");
  await (await openFor(t, path)).push(event());
  assert.equal(readFileSync(`${path}-bell`, "utf8"), "!");
});

test("a listener hears the bell alone", PATIENCE, async (t) => {
  const path = newPath();
  writeFileSync(path, "");
  const doorbell = new Doorbell(path);
  t.after(() => doorbell.close());
  let looks = 0;
  doorbell.listen(() => looks++);
  // The looks that follow any change end after about a dozen, so only rings can cause this many.
  while (looks < 100) {
    writeFileSync(`${path}-bell`, "!", { flag: "r+" });
    await setTimeout(2, undefined, { signal: t.signal });
  }
  assert.ok(!existsSync(`${path}-wal`));
});

test("a name that looks like no path makes a file, with a warning", PATIENCE, async (t) => {
  const before = process.cwd();
  process.chdir(newFolder());
  t.after(() => process.chdir(before));
  for (const name of [":memory:", "file:q.db?mode=ro", "sqlite:q.db", "./:memory:"]) {
    const warnings = [];
    await (await openFor(t, name, { onWarning: (message) => warnings.push(message) })).push(event());
    assert.ok(existsSync(name));
    assert.equal(/ordinary file/.test(warnings.join()), !name.startsWith("./"));
  }
});

test("a newer format stops a writer, and is found in a restored dump", PATIENCE, async (t) => {
  const record = "INSERT INTO evq_records VALUES ('format', '3')";
  const asFromDump = `${record}; PRAGMA user_version = 0; PRAGMA application_id = 0`;
  for (const raise of ["PRAGMA user_version = 3", record, asFromDump]) {
    const path = newPath();
    const queue = await openFor(t, path);
    await queue.push(event());
    sql(path, raise);
    await assert.rejects(queue.push(event()), { kind: "storage", message: /has format 3/ });
    await assert.rejects(queue.claim("w", 1), { message: /has format 3/ });
    await assert.rejects(listed(await openFor(t, path)), { message: /has format 3/ });
  }
});

test("busytown-pi's file is read, and not written", PATIENCE, async (t) => {
  const path = newPath();
  sql(
    path,
    `CREATE TABLE events (id INTEGER PRIMARY KEY AUTOINCREMENT, timestamp, type, agent_id, depth, payload);
    CREATE TABLE agent_cursors (agent_id PRIMARY KEY, since, timestamp);
    CREATE TABLE claims (event_id INTEGER PRIMARY KEY, agent_id, claimed_at);
    INSERT INTO events VALUES (1, 5, 't', 'pi', 0, '{}');
    INSERT INTO agent_cursors VALUES ('reader', 1, 5);
    INSERT INTO claims VALUES (1, 'winner', 5)`,
  );
  const queue = await openFor(t, path);
  assert.equal((await queue.list().toArray())[0].worker, "pi");
  assert.equal(await queue.cursor("reader"), 1);
  assert.equal((await queue.checkClaim(1)).worker, "winner");
  await assert.rejects(queue.push(event()), { kind: "refused", remedy: /copy/ });
});
