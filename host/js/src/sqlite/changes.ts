// Makes the changes of a commit.

import { statements } from "../generated/statements.js";
import type { Change } from "../wit.js";
import type { Connection } from "./connection.js";
import { isShared } from "./layout.js";
import { groups, record } from "./state.js";

export function apply(connection: Connection, change: Change, nowMs: bigint): void {
  if (change.tag === "prune") prune(connection, change.val);
  else connection.run(statements[change.tag], parametersOf(change, nowMs));
  if (change.tag === "put-record") connection.knownRecords.note(change.val.key, change.val.value);
  if (change.tag === "delete-record") connection.knownRecords.note(change.val, undefined);
}

/** The parameters of the statement that is named as the change is. */
function parametersOf({ tag, val }: Exclude<Change, { tag: "prune" }>, nowMs: bigint): object {
  switch (tag) {
    case "put-cursor":
      return { ...val, seconds: nowMs / 1000n };
    case "delete-cursor":
      return { worker: val };
    case "put-mark":
    case "put-record":
      return val;
    case "delete-mark":
      return { event: val };
    case "put-lease":
      return { ...val, error: val.error ?? null };
    case "delete-lease":
      return { group: val[0], event: val[1] };
    case "delete-leases":
      return { group: val };
    case "delete-record":
      return { key: val };
  }
}

function prune(connection: Connection, through: bigint): void {
  connection.run(statements["prune-events"], { through });
  connection.run(statements["prune-marks"], { through });
  for (const group of groups(connection)) connection.run(statements["prune-leases"], { group, through });
  connection.run(statements["prune-log"], { through });
  connection.database.exec("PRAGMA incremental_vacuum");
}

/** Writes the format to a record, which an SQL dump keeps, and to the header if that is evq's. */
export function raiseFormat(connection: Connection, format: number): void {
  if (Number(record(connection, "format") ?? 1) >= format) return;
  if (!isShared(connection)) connection.database.exec(`PRAGMA user_version = ${format}`);
  connection.run(statements["put-record"], { key: "format", value: String(format) });
  connection.knownRecords.distrust();
}
