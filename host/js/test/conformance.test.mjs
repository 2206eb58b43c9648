// Runs the scenarios that every host must reproduce. tests/conformance/README.md has their format.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { describe, it } from "node:test";
import { compile } from "../dist/component.js";
import { MemoryStore } from "../dist/memory-store.js";
import { SqliteStore } from "../dist/sqlite/store.js";
import { newPath } from "./support/folder.mjs";
import { Player } from "./support/scenario-player.mjs";

const folder = new URL("../../../tests/conformance/", import.meta.url);
const files = readdirSync(folder).filter((name) => name.endsWith(".txt"));
const component = await compile(readFile);
const stores = { SQLite: (clock) => new SqliteStore(newPath(), clock), memory: (clock) => new MemoryStore(clock) };

function scenariosOf(file) {
  const scenarios = [];
  readFileSync(new URL(file, folder), "utf8")
    .split("\n")
    .map((line) => (file === "feeds.txt" ? line.replace(/@(\d+)/g, "$1") : line))
    .forEach((line, index) => {
      if (line.startsWith("== ")) scenarios.push({ name: line.slice(3), actions: [] });
      else if (line.startsWith("> "))
        scenarios.at(-1).actions.push({ action: line.slice(2), at: `${file}:${index + 1}`, expected: [] });
      else if (line.trim() && !line.startsWith("#")) scenarios.at(-1).actions.at(-1).expected.push(line);
    });
  return scenarios;
}

function withCursorsOnly(line) {
  const at = line.indexOf('"events":[');
  if (at < 0 || !line.endsWith("]}")) return line;
  return `${line.slice(0, at)}"events":[${JSON.parse(line).events.map(({ cursor }) => cursor)}]}`;
}

function matches(pattern, line) {
  const parts = pattern.split("...").map((part) => part.replace(/[^\w\s]/g, "\\$&"));
  return new RegExp(`^${parts.join(".*")}$`, "s").test(line);
}

it("finds scenarios", () => assert.notDeepEqual(files, []));

for (const [store, newStore] of Object.entries(stores)) {
  for (const file of files) {
    describe(`${file} on the ${store} store`, () => {
      for (const { name, actions } of scenariosOf(file)) {
        it(name, (t) => {
          const player = new Player(component, newStore);
          t.after(() => player.close());
          for (const { action, at, expected } of actions) {
            const lines = player.perform(action).map((line) => (file === "feeds.txt" ? withCursorsOnly(line) : line));
            const seen = lines.map((line, index) =>
              index < expected.length && matches(expected[index], line) ? expected[index] : line,
            );
            assert.deepEqual({ at, lines: seen }, { at, lines: expected });
          }
        });
      }
    });
  }
}
