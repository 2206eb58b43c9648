import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { evq } from "./support/cli.mjs";
import { newPath } from "./support/folder.mjs";
import { PATIENCE } from "./support/queues.mjs";
import { RUNTIMES } from "./support/runtimes.mjs";

const script = fileURLToPath(new URL("support/on-runtime.mjs", import.meta.url));

for (const [name, [program, ...args]] of Object.entries(RUNTIMES)) {
  test(`${name} plays the scenarios on node:sqlite, and works beside the command`, PATIENCE, async () => {
    const path = newPath();
    const running = promisify(execFile)(program, [...args, script, path]);
    await Promise.race([running, evq(path, "list", "--wait", "5m")]);
    const [outcome] = await evq(
      path,
      "push",
      "--worker",
      "w",
      "--type",
      "task",
      "--payload",
      '"ü"',
      "--wait",
      "5m",
    ).then((lines) => lines.slice(-1));
    await running;
    assert.equal(outcome.result, "ü");
  });
}
