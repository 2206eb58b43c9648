// The package as a user gets it: packed, and installed in an empty folder.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { before, describe, it } from "node:test";
import { fileURLToPath } from "node:url";
import { evq } from "./support/cli.mjs";
import { newFolder } from "./support/folder.mjs";
import { RUNTIMES } from "./support/runtimes.mjs";

const here = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const examplesOf = (path) =>
  [...readFileSync(here(path), "utf8").matchAll(/^```js\n(.*?)^```$/gms)].map(([, code]) => code);

describe("the packed package", () => {
  const folder = newFolder();
  const run = (program, ...args) => execFileSync(program, args, { cwd: folder, encoding: "utf8", timeout: 300_000 });
  const [example] = examplesOf("../../docs/javascript.md");

  before(() => {
    // With its scripts, packing would rebuild `dist` under the other tests.
    const [{ filename }] = JSON.parse(run("npm", "pack", "--json", "--ignore-scripts", here("")));
    writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
    run("npm", "install", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund", `./${filename}`);
    // Where no prebuilt addon can be downloaded it takes minutes to compile, so ours stands in.
    const addon = "node_modules/better-sqlite3";
    rmSync(join(folder, addon), { recursive: true });
    symlinkSync(here(addon), join(folder, addon));
  });

  it("runs the guide's example on a queue that it shares with the command", async () => {
    const db = join(folder, "events.db");
    await evq(db, "push", "--worker", "shell", "--type", "hello");
    writeFileSync(join(folder, "example.js"), example);
    assert.equal(run(process.execPath, "example.js"), "{ id: 2, duplicate: false }\n");
    assert.deepEqual(
      (await evq(db, "list")).map(({ type }) => type),
      ["hello", "task.created"],
    );
    assert.equal(examplesOf("README.md")[0], example);
  });

  it("has types that stand alone and fit all the guide's examples", () => {
    const [, ...others] = examplesOf("../../docs/javascript.md").map((code) => code.replace(/^import .*\n/gm, ""));
    const prelude =
      'import { EvqError, openMemory } from "evq";\ndeclare function handle(event: import("evq").Event): Promise<void>;\n';
    writeFileSync(join(folder, "examples.ts"), prelude + example + others.map((code) => `{\n${code}}\n`).join(""));
    run(
      process.execPath,
      here("node_modules/typescript/bin/tsc"),
      "--strict",
      "--noEmit",
      "--module",
      "nodenext",
      "--target",
      "es2022",
      "examples.ts",
    );
  });

  it("has its licences, and says at once if no SQLite loads", () => {
    assert.match(readFileSync(join(folder, "node_modules/evq/dist/LICENSE-MIT"), "utf8"), /MIT/);
    const program = 'import("evq").then(({ open }) => open("x.db", { sqlite: "better-sqlite3" })).catch(console.log)';
    assert.match(run(RUNTIMES["Node 24"][0], "-e", program), /no SQLite loads \(better-sqlite3: /);
  });

  it("has the same names in its browser entry", () => {
    const names = (...flags) =>
      run(process.execPath, ...flags, "--input-type=module", "-e", 'console.log(...Object.keys(await import("evq")))');
    assert.deepEqual(
      [names(), names("--conditions=browser")],
      ["EvqError open openMemory\n", "EvqError open openMemory\n"],
    );
  });
});
