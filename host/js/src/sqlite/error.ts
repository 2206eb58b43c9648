// SQLite's errors, with their remedies.

import Database from "better-sqlite3";
import { StoreFault } from "../store.js";

const BUSY = /^SQLITE_(BUSY|LOCKED|PROTOCOL)/;

const CAUSES: [code: RegExp, cause: string, remedy: string][] = [
  [/^SQLITE_NOTADB/, "is not a queue", "give a file of evq or busytown, or a new path"],
  [/^SQLITE_CORRUPT/, "is damaged", "restore a backup, or try `sqlite3 FILE .recover`"],
  [/^SQLITE_FULL/, "cannot grow", "free some space on its disk and try again"],
  [/^SQLITE_IOERR/, "could not be read or written", "check that its disk is sound and not full"],
  [/^SQLITE_(READONLY|CANTOPEN|PERM)/, "cannot be opened for this", "check the permissions of the file and its folder"],
];

/** Runs `body`, turning SQLite's errors into the store's. */
export function explained<T>(path: string, body: () => T): T {
  try {
    return body();
  } catch (error) {
    if (!(error instanceof Database.SqliteError)) throw error;
    if (BUSY.test(error.code)) throw new StoreFault({ tag: "busy" });
    const [, cause = "failed", remedy = "check it with `sqlite3 FILE 'PRAGMA integrity_check'`"] =
      CAUSES.find(([code]) => code.test(error.code)) ?? [];
    throw new StoreFault({ tag: "sqlite", val: { message: `${path} ${cause}: ${error.message}`, remedy } });
  }
}
