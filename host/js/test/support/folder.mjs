import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const root = realpathSync(mkdtempSync(join(tmpdir(), "evq-js-")));
process.on("exit", () => rmSync(root, { recursive: true, force: true }));

/** An empty folder that goes when the tests end. */
export const newFolder = () => mkdtempSync(join(root, "test-"));

/** The path of a database that does not exist yet. */
export const newPath = () => join(newFolder(), "events.db");
