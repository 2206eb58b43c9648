// Derives src/generated from the component and the schema that the native host embeds.

import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { transpileBytes } from "@bytecodealliance/jco-transpile";

const at = (path) => new URL(`../${path}`, import.meta.url);

function write(path, content) {
  mkdirSync(new URL(".", at(path)), { recursive: true });
  writeFileSync(at(path), content);
}

const { files } = await transpileBytes(readFileSync(at("../component/queue.wasm")), {
  name: "queue",
  instantiation: "sync",
  minify: true,
});

for (const folder of ["src/generated", "dist"]) rmSync(at(folder), { recursive: true, force: true });
for (const [name, content] of Object.entries(files)) {
  // tsc reads the declarations, and copies nothing.
  if (name.endsWith(".d.ts")) write(`src/generated/${name}`, content);
  write(`dist/generated/${name}`, content);
}

// Bundlers find an asset only by a literal `new URL`.
const cores = Object.keys(files)
  .filter((name) => name.endsWith(".wasm"))
  .map((name) => `  "${name}": new URL("./${name}", import.meta.url),\n`);
write("src/generated/cores.ts", `export const cores = {\n${cores.join("")}};\n`);

const schema = (format) => JSON.stringify(readFileSync(at(`../schema/sqlite-${format}.sql`), "utf8"));
write(
  "src/generated/schema.ts",
  [0, 1].map((format) => `export const FORMAT_${format}: string = ${schema(format)};\n`).join(""),
);
