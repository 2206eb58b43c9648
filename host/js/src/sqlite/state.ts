// Reads the small tables: cursors, marks, leases and records.

import { statements } from "../generated/statements.js";
import { leastText } from "../order.js";
import type { ClaimState, Cursor, Entry, Lease, Mark } from "../wit.js";
import { type Connection, LIMIT, signed } from "./connection.js";
import type { Layout } from "./layout.js";

/** The greatest limit that the WIT can give. */
export const ALL = 2 ** 32 - 1;

/** The shared statements have no limit, as the native host just stops stepping them. */
const limited = (name: keyof typeof statements) => `${statements[name]} ${LIMIT}`;

const CURSORS = limited("cursors");
const BUSYTOWN_PI_CURSORS = limited("cursors-busytown-pi");
const MARKS = limited("marks");
const BUSYTOWN_PI_MARKS = limited("marks-busytown-pi");
const LEASES = limited("leases");
const UNFINISHED = limited("unfinished");
const RECORDS = limited("records");

const STATES: ReadonlySet<unknown> = new Set<ClaimState>(["held", "waiting", "free", "done", "dead"]);

/** The rows on some ascending events, by one read of `range` for each run of consecutive ids. */
export function onEvents<T>(events: bigint[], range: (after: bigint, through: bigint) => T[]): T[] {
  const runs: { after: bigint; through: bigint }[] = [];
  for (const event of events) {
    const last = runs.at(-1);
    if (last?.through === event - 1n) last.through = event;
    else runs.push({ after: event - 1n, through: event });
  }
  const rows: T[] = [];
  for (const { after, through } of runs) for (const row of range(after, through)) rows.push(row);
  return rows;
}

/** The cursors of the workers whose names are `least` or sort after it. */
export function cursors(connection: Connection, layout: Layout, least: string, limit: number): Cursor[] {
  return connection.all(layout === "busytown-pi" ? BUSYTOWN_PI_CURSORS : CURSORS, { least }, limit) as Cursor[];
}

export function marks(connection: Connection, layout: Layout, after: bigint, through: bigint, limit: number): Mark[] {
  const range = { after: signed(after), through: signed(through) };
  return connection.all(layout === "busytown-pi" ? BUSYTOWN_PI_MARKS : MARKS, range, limit) as Mark[];
}

/** The columns of the statements `leases` and `unfinished`. */
type LeaseRow = [
  group: string,
  event: bigint,
  state: ClaimState,
  worker: string,
  token: bigint,
  attempt: bigint,
  maxAttempts: bigint,
  backoffMs: bigint,
  leaseMs: bigint,
  claimedAtMs: bigint,
  changedAtMs: bigint,
  dueAtMs: bigint,
  error: string | null,
];

function leaseOf(columns: unknown): Lease {
  const row = columns as LeaseRow;
  return {
    group: row[0],
    event: row[1],
    // A state that someone wrote by hand reads as dead: it is shown, and never run or pruned.
    state: STATES.has(row[2]) ? row[2] : "dead",
    worker: row[3],
    token: row[4],
    attempt: Number(row[5]),
    maxAttempts: Number(row[6]),
    backoffMs: row[7],
    leaseMs: row[8],
    claimedAtMs: row[9],
    changedAtMs: row[10],
    dueAtMs: row[11],
    error: row[12] ?? undefined,
  };
}

export function leases(connection: Connection, group: string, after: bigint, through: bigint, limit: number): Lease[] {
  return connection.arrays(LEASES, { group, after: signed(after), through: signed(through) }, limit).map(leaseOf);
}

export function unfinished(
  connection: Connection,
  group: string,
  dueAtMs: bigint,
  event: bigint,
  limit: number,
): Lease[] {
  return connection.arrays(UNFINISHED, { group, dueAtMs: signed(dueAtMs), event: signed(event) }, limit).map(leaseOf);
}

/** The groups that have leases, by one seek each. */
export function groups(connection: Connection): string[] {
  const names: string[] = [];
  for (;;) {
    const next = connection.value(statements["next-group"], { after: names.at(-1) ?? "" }) as string | null;
    if (next === null) return names;
    names.push(next);
  }
}

export function record(connection: Connection, key: string): string | undefined {
  return connection.value(statements.record, { key }) as string | undefined;
}

export function records(connection: Connection, prefix: string, after: string | undefined, limit: number): Entry[] {
  return connection.all(RECORDS, { prefix, least: leastText(prefix, after) }, limit) as Entry[];
}
