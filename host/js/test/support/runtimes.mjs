import { fileURLToPath } from "node:url";

const folder = process.env.EVQ_RUNTIMES ?? fileURLToPath(new URL("../../../../target/runtimes", import.meta.url));

/** Another version than the package's own, which runs on Node 22. */
export const BETTER_SQLITE = `${folder}/npm/node_modules/better-sqlite3/lib/index.js`;

/** The command that runs a file on each runtime that `scripts/install-runtimes` installs. */
export const RUNTIMES = {
  "Node 22": [`${folder}/node22/bin/node`],
  "Node 24": [`${folder}/node24/bin/node`],
  Deno: [`${folder}/npm/node_modules/.bin/deno`, "run", "--allow-all"],
  Bun: [`${folder}/npm/node_modules/.bin/bun`],
};
