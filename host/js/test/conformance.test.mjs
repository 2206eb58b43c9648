// Runs the scenarios that every host must reproduce.

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { MemoryStore } from "../dist/memory-store.js";
import { SqliteStore } from "../dist/sqlite/store.js";
import { newPath } from "./support/folder.mjs";
import { files, play, scenariosOf } from "./support/scenarios.mjs";

const stores = { SQLite: (clock) => new SqliteStore(newPath(), clock), memory: (clock) => new MemoryStore(clock) };

it("finds scenarios", () => assert.notDeepEqual(files, []));

for (const [store, newStore] of Object.entries(stores)) {
  for (const file of files) {
    describe(`${file} on the ${store} store`, () => {
      for (const scenario of scenariosOf(file)) it(scenario.name, () => play(file, scenario, newStore));
    });
  }
}
