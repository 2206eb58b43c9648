import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
const unindented = (code) => code.replace(/^ +/gm, "");

test("the guide to writing a host quotes the in-memory store as it is", () => {
  const store = unindented(read("../src/memory-store.ts"));
  const excerpts = [...read("../../../docs/hosts.md").matchAll(/^```ts\n(.*?)^```$/gms)].map(([, code]) => code);
  assert.notDeepEqual(excerpts, []);
  for (const excerpt of excerpts) assert.ok(store.includes(unindented(excerpt)), excerpt);
});
