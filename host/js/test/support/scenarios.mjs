// Reads and plays the scenarios. tests/conformance/README.md has their format.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { compile } from "../../dist/component.js";
import { Player } from "./scenario-player.mjs";

const folder = new URL("../../../../tests/conformance/", import.meta.url);
const component = await compile(readFile);

export const files = readdirSync(folder).filter((name) => name.endsWith(".txt"));

export function scenariosOf(file) {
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

/** Throws at the first line that is not as expected. */
export function play(file, { actions }, newStore) {
  const player = new Player(component, newStore);
  try {
    for (const { action, at, expected } of actions) {
      const lines = player.perform(action).map((line) => (file === "feeds.txt" ? withCursorsOnly(line) : line));
      const seen = lines.map((line, index) =>
        index < expected.length && matches(expected[index], line) ? expected[index] : line,
      );
      assert.deepEqual({ at, lines: seen }, { at, lines: expected });
    }
  } finally {
    player.close();
  }
}
