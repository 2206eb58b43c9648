// Tells whose file a database is, by its content.

import { FORMAT_0, FORMAT_1, HEADER } from "../generated/schema.js";
import { statements } from "../generated/statements.js";
import { failed } from "../store.js";
import type { Connection } from "./connection.js";

/** `empty` has no tables yet. `busytown-pi` has busytown's under other names, and is only read. */
export type Layout = "empty" | "busytown" | "busytown-pi" | "evq";

/** "evq!" */
const APPLICATION_ID = 0x65767121n;

/** Formats 1 and 2 have the same tables: 2 only tells the first release that the queue has lanes. */
const NEWEST_FORMAT = 2;

const isKnown = (format: number) => Number.isInteger(format) && format >= 1 && format <= NEWEST_FORMAT;

const SHARED_TABLES = {
  events: ["id", "timestamp", "type", "worker_id", "payload"],
  worker_cursors: ["worker_id", "since", "timestamp"],
  claims: ["event_id", "worker_id", "claimed_at"],
  sqlite_sequence: ["seq"],
};

const BUSYTOWN_PI_TABLES = {
  events: ["id", "timestamp", "type", "agent_id", "payload"],
  agent_cursors: ["agent_id", "since"],
  claims: ["event_id", "agent_id", "claimed_at"],
  sqlite_sequence: ["seq"],
};

export const workerColumn = (layout: Layout) => (layout === "busytown-pi" ? "agent_id" : "worker_id");

function tooNew(path: string, format: bigint | string): Error {
  return failed(
    `${path} has format ${format}, and this evq knows none above ${NEWEST_FORMAT}`,
    "upgrade evq; nothing was changed",
  );
}

/**
 * Refuses a file of evq's in a newer format. The number is in the header, and in a record too,
 * because an SQL dump leaves the header out and an application's file has its own. Format 1 needs
 * no record.
 */
export function checkFormat(connection: Connection, path: string, shared: boolean): void {
  const inHeader = shared ? 0n : (connection.value("PRAGMA user_version") as bigint);
  if (inHeader > NEWEST_FORMAT) throw tooNew(path, inHeader);
  const inRecord = connection.value(statements.record, { key: "format" });
  if (typeof inRecord === "string" && !isKnown(Number(inRecord))) throw tooNew(path, inRecord);
}

/** Whether `evq init` has added the queue to an application's database. */
export function isShared(connection: Connection): boolean {
  return connection.value("SELECT 1 FROM pragma_table_info('evq_shared')") !== undefined;
}

export function identify(connection: Connection, path: string, shared: boolean): Layout {
  if (shared) {
    checkFormat(connection, path, shared);
    return "evq";
  }
  const application = connection.value("SELECT * FROM pragma_application_id");
  if (application === APPLICATION_ID) {
    const format = connection.value("SELECT * FROM pragma_user_version") as bigint;
    if (!isKnown(Number(format))) throw tooNew(path, format);
    checkFormat(connection, path, shared);
    return "evq";
  }
  const names = (sql: string, ...values: string[]) =>
    (connection.all(sql, ...values) as { name: string }[]).map((row) => row.name);
  const tables = names("SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')");
  const has = ([table, columns]: [string, string[]]) => {
    const found = names("SELECT name FROM pragma_table_info(?)", table);
    return columns.every((column) => found.includes(column));
  };
  // This comes first, as a newer format may have changed the tables that are looked for below.
  if (has(["evq_records", ["key", "value"]])) checkFormat(connection, path, shared);
  if (application === 0n && tables.length === 0) return "empty";
  if (application === 0n && Object.entries(SHARED_TABLES).every(has)) {
    // A file restored from an SQL dump has lost the marks in its header.
    return has(["evq_log", ["pruned"]]) ? "evq" : "busytown";
  }
  if (application === 0n && Object.entries(BUSYTOWN_PI_TABLES).every(has)) return "busytown-pi";
  throw failed(
    `${path} is not a queue: it is another program's database (tables: ${tables.slice(0, 8).join(", ")})`,
    "give a file of evq or busytown, or a new path; `evq init` adds a queue to this one",
  );
}

export function upgrade(connection: Connection, from: Layout): void {
  if (from === "empty") connection.database.exec(FORMAT_0);
  if (from !== "evq") connection.database.exec(FORMAT_1 + HEADER);
}
