// Derives src/generated from the component and the SQL that the native host embeds.

import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { transpile } from "@bytecodealliance/jco";
import { minify } from "terser";
import { adaptBindings } from "./adapt-bindings.mjs";

const at = (path) => new URL(`../${path}`, import.meta.url);

function write(path, content) {
  mkdirSync(new URL(".", at(path)), { recursive: true });
  writeFileSync(at(path), content);
}

// jco is pinned, because its later releases keep the books of an async task for every call, which this
// synchronous component does not need. That makes a single claim take far longer.
const { files } = await transpile(readFileSync(at("../component/full.wasm")), {
  name: "queue",
  instantiation: "sync",
});

const bindings = adaptBindings(Buffer.from(files["queue.js"]).toString());
files["queue.js"] = (await minify(bindings, { module: true, keep_classnames: true })).code;

for (const folder of ["src/generated", "dist"]) rmSync(at(folder), { recursive: true, force: true });
for (const [name, content] of Object.entries(files)) {
  // tsc reads the declarations, and copies nothing.
  if (name.endsWith(".d.ts")) write(`src/generated/${name}`, content);
  write(`dist/generated/${name}`, content);
}

for (const name of ["LICENSE-APACHE", "LICENSE-MIT"]) write(`dist/${name}`, readFileSync(at(`../../${name}`)));

// Bundlers find an asset only by a literal `new URL`.
const cores = Object.keys(files)
  .filter((name) => name.endsWith(".wasm"))
  .map((name) => `  "${name}": new URL("./${name}", import.meta.url),\n`);
write("src/generated/cores.ts", `export const cores = {\n${cores.join("")}};\n`);

const quoted = (path) => JSON.stringify(readFileSync(at(`../schema/${path}`), "utf8"));
const formats = [0, 1].map((format) => `export const FORMAT_${format}: string = ${quoted(`sqlite-${format}.sql`)};\n`);
write("src/generated/schema.ts", `${formats.join("")}export const HEADER: string = ${quoted("sqlite-header.sql")};\n`);

const statements = readdirSync(at("../schema/sqlite"))
  .filter((file) => file.endsWith(".sql"))
  .map((file) => `  "${file.replace(/\.sql$/, "")}": ${quoted(`sqlite/${file}`)},\n`);
write("src/generated/statements.ts", `export const statements = {\n${statements.join("")}};\n`);
