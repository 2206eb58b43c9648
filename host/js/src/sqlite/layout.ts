// Tells whose file a database is, by its content.

import { FORMAT_0, FORMAT_1 } from "../generated/schema.js";
import { failed } from "../store.js";
import type { Connection } from "./connection.js";

/** `empty` has no tables yet. */
export type Layout = "empty" | "busytown" | "evq";

/** "evq!" */
const APPLICATION_ID = 0x65767121n;

const SHARED_TABLES = {
  events: ["id", "timestamp", "type", "worker_id", "payload"],
  worker_cursors: ["worker_id", "since", "timestamp"],
  claims: ["event_id", "worker_id", "claimed_at"],
  sqlite_sequence: ["seq"],
};

export function identify(connection: Connection, path: string): Layout {
  const application = connection.value("SELECT * FROM pragma_application_id");
  if (application === APPLICATION_ID) {
    const format = connection.value("SELECT * FROM pragma_user_version") as bigint;
    if (format === 1n) return "evq";
    throw failed(`${path} has format ${format}, and this evq knows only format 1`, "upgrade evq; nothing was changed");
  }
  const names = (sql: string, ...values: string[]) =>
    (connection.all(sql, ...values) as { name: string }[]).map((row) => row.name);
  const tables = names("SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')");
  const has = ([table, columns]: [string, string[]]) => {
    const found = names("SELECT name FROM pragma_table_info(?)", table);
    return columns.every((column) => found.includes(column));
  };
  if (application === 0n && tables.length === 0) return "empty";
  if (application === 0n && Object.entries(SHARED_TABLES).every(has)) {
    // A file restored from an SQL dump has lost the marks in its header.
    return has(["evq_log", ["pruned"]]) ? "evq" : "busytown";
  }
  throw failed(
    `${path} is not a queue: it is another program's database (tables: ${tables.slice(0, 8).join(", ")})`,
    "give a file of evq or busytown, or a new path",
  );
}

export function upgrade(connection: Connection, from: Layout): void {
  if (from === "empty") connection.database.exec(FORMAT_0);
  if (from !== "evq") connection.database.exec(FORMAT_1);
}
