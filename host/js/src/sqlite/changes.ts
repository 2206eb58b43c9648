// Makes the changes of a commit.

import { statements } from "../generated/statements.js";
import type { Change, Entry, Lease, Mark } from "../wit.js";
import type { Connection } from "./connection.js";
import { isShared } from "./layout.js";
import { Put } from "./puts.js";
import { groups, record } from "./state.js";

const PUT_MARKS = new Put(statements["put-mark"]);
const PUT_LEASES = new Put(statements["put-lease"]);
const PUT_RECORDS = new Put(statements["put-record"]);

/** New rows are gathered by table, until a change of another kind must come after them. */
export function apply(connection: Connection, changes: Change[], nowMs: bigint): void {
  const marks: Mark[] = [];
  const leases: Lease[] = [];
  const records: Entry[] = [];
  const putGathered = () => {
    PUT_MARKS.drain(connection, marks);
    PUT_LEASES.drain(connection, leases);
    PUT_RECORDS.drain(connection, records);
  };
  for (const change of changes) {
    if (change.tag === "put-mark") {
      marks.push(change.val);
    } else if (change.tag === "put-lease") {
      leases.push(change.val);
    } else if (change.tag === "put-record") {
      records.push(change.val);
    } else {
      putGathered();
      if (change.tag === "prune") prune(connection, change.val);
      else connection.run(statements[change.tag], parametersOf(change, nowMs));
    }
  }
  putGathered();
}

type LoneChange = Exclude<Change, { tag: "put-mark" | "put-lease" | "put-record" | "prune" }>;

/** The parameters of the statement that is named as the change is. */
function parametersOf({ tag, val }: LoneChange, nowMs: bigint): object {
  switch (tag) {
    case "put-cursor":
      return { ...val, seconds: nowMs / 1000n };
    case "delete-cursor":
      return { worker: val };
    case "delete-mark":
      return { event: val };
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
}
