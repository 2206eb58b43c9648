// SQLite's errors, with their remedies.

import { StoreFault } from "../store.js";
import { SideFiles } from "./side-files.js";

/** Unlike `mv` and `cp`, this refuses to put a file beside the WAL of an earlier one. */
export const HOW_TO_RESTORE = "restore a backup only with `evq --db BACKUP copy --to FILE`";

// Not every library passes SQLite's codes on, but all do its messages.
const FORBIDDEN = /readonly database|unable to open database|permission denied/;
const BUSY = /^database (table )?is locked|^locking protocol/;

const CAUSES: [message: RegExp, cause: string, remedy: string][] = [
  [/not a database/, "is not a queue", "give a file of evq or busytown, or a new path"],
  [
    /malformed/,
    "is damaged",
    "stop all processes that use it, and try `sqlite3 FILE .recover` or move it away; " + HOW_TO_RESTORE,
  ],
  [/disk is full/, "cannot grow", "free some space on its disk and try again"],
  [/disk I\/O error/, "could not be read or written", "check that its disk is sound and not full"],
  [FORBIDDEN, "cannot be opened for this", "check the permissions of the file and its folder"],
];

/** Runs `body`, turning SQLite's errors into the store's. */
export function explained<T>(path: string, body: () => T): T {
  try {
    return body();
  } catch (error) {
    if (!(error instanceof Error && "code" in error && /^(ERR_)?SQLITE_/.test(String(error.code)))) throw error;
    if (BUSY.test(error.message)) throw new StoreFault({ tag: "busy" });
    const forbidden = FORBIDDEN.test(error.message) ? new SideFiles(path).forbidden() : [];
    if (forbidden.length > 0) {
      const message = `${path} cannot be opened for this: permission is denied for ${forbidden.join(" and ")}`;
      const remedy = "give each the owner and the permissions of the queue's file";
      throw new StoreFault({ tag: "sqlite", val: { message, remedy } });
    }
    const [, cause = "failed", remedy = "check it with `sqlite3 FILE 'PRAGMA integrity_check'`"] =
      CAUSES.find(([message]) => message.test(error.message)) ?? [];
    throw new StoreFault({ tag: "sqlite", val: { message: `${path} ${cause}: ${error.message}`, remedy } });
  }
}
