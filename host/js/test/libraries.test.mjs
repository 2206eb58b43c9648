// A program that opens the queue's file through a SQLite of its own.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import Database from "better-sqlite3";
import { evq } from "./support/cli.mjs";
import { newPath } from "./support/folder.mjs";
import { event, openFor, PATIENCE } from "./support/queues.mjs";
import { BETTER_SQLITE, RUNTIMES } from "./support/runtimes.mjs";

async function application() {
  const path = newPath();
  new Database(path).exec("CREATE TABLE orders (item); PRAGMA user_version = 41; PRAGMA application_id = 5").close();
  await evq(path, "init");
  return path;
}

/** Runs a program on a Node that has node:sqlite. */
function run(path, body) {
  const prelude = `
    import { open } from "evq";
    const path = process.argv[1];
    const push = (queue) => queue.push({ type: "t", worker: "w" }).then(({ id }) => id, ({ kind }) => kind);`;
  const args = ["--no-warnings", "--input-type=module", "-e", prelude + body, path];
  return execFileSync(RUNTIMES["Node 22"][0], args, { encoding: "utf8", ...PATIENCE }).trim();
}

test("an application's file keeps its header", PATIENCE, async (t) => {
  const path = await application();
  const queue = await openFor(t, path);
  await queue.push(event("t", { lane: "raises the format" }));
  const database = new Database(path);
  t.after(() => database.close());
  assert.deepEqual(database.prepare("SELECT * FROM pragma_user_version, pragma_application_id").raw().get(), [41, 5]);
  database.exec("UPDATE evq_records SET value = '3' WHERE key = 'format'");
  await assert.rejects(queue.push(event()), /has format 3/);
});

for (const [library, imported] of [
  ["node:sqlite", "{ DatabaseSync as Database }"],
  [BETTER_SQLITE, "Database"],
])
  test(`the package uses the program's ${library.split("/").at(-3) ?? library}, and so meets its lock`, async () => {
    const program = `
    import ${imported} from "${library}";
    const database = new Database(path);
    database.exec("BEGIN IMMEDIATE");
    const queue = await open(path, { lockTimeoutMs: 0 });
    const held = await push(queue);
    database.exec("COMMIT");
    console.log(held, await push(queue));`;
    assert.equal(run(await application(), program), "busy 1");
  });

test("with both libraries loaded, an application's file needs one named", async () => {
  const program = `
    import "${BETTER_SQLITE}";
    const queue = await open(path);
    const alone = await push(queue);
    await import("node:sqlite");
    const unnamed = await push(queue);
    const beside = await push(await open(path, { sqlite: "node:sqlite" }));
    await queue.close();
    console.log(alone, unnamed, beside, await push(await open(path, { sqlite: "node:sqlite" })));`;
  assert.equal(run(await application(), program), "1 refused refused 2");
});

test("with both libraries loaded, a file of evq's own is refused only while the other has it open", () => {
  const program = `
    import { DatabaseSync } from "node:sqlite";
    import "${BETTER_SQLITE}";
    const queue = await open(path);
    const alone = await push(queue);
    const database = new DatabaseSync(path);
    database.exec("SELECT * FROM events");
    const beside = await push(queue);
    await queue.close();
    console.log(alone, beside, await push(await open(path)));`;
  assert.equal(run(newPath(), program), "1 refused refused");
});
