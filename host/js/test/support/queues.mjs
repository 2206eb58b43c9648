import { describe, it } from "node:test";
import { setTimeout } from "node:timers/promises";
import { open, openMemory } from "evq";
import { newPath } from "./folder.mjs";

/** A poll that no test outlasts, so that only a wake-up can end a wait. */
export const NO_POLL = { pollMs: 3_600_000, durability: "normal" };

/** A test that hangs fails after this long. */
export const PATIENCE = { timeout: 300_000 };

/** Opens a file's queue until the test ends. */
export async function openFor(t, path, options) {
  const queue = await open(path, { ...NO_POLL, ...options });
  t.after(() => queue.close());
  return queue;
}

/** Declares a test for each store. Its body gets an empty queue. */
export function onBothStores(name, body, options) {
  describe(name, PATIENCE, () => {
    it("in SQLite", async (t) => body(await openFor(t, newPath(), options)));
    it("in memory", async (t) => {
      const queue = await openMemory({ ...NO_POLL, ...options });
      t.after(() => queue.close());
      await body(queue);
    });
  });
}

export const event = (type = "t", more = {}) => ({ type, worker: "w", ...more });
export const events = (count) => Array.from({ length: count }, (_, n) => event("t", { payload: { n } }));
export const ids = (found) => found.map(({ id }) => id);
export const range = (first, last) => Array.from({ length: last - first + 1 }, (_, n) => first + n);

export async function until(condition) {
  for (const giveUpMs = performance.now() + PATIENCE.timeout; !(await condition()); await setTimeout(2)) {
    if (performance.now() > giveUpMs) throw new Error(`never came true: ${condition}`);
  }
}
