// Reads events into pages, through an index where the hint allows.

import { statements } from "../generated/statements.js";
import { emptyPage } from "../page.js";
import type { Hint, Page, Query } from "../wit.js";
import { type Connection, LIMIT } from "./connection.js";
import type { Layout } from "./layout.js";
import { Packer, rowText } from "./packer.js";

/** Rows fetched at once. Those that no longer fit the page were fetched in vain. */
const CHUNK_ROWS = 256;
/** How many ids one read passes where no index serves the hint, as it holds up the event loop. */
const UNINDEXED_STRETCH = 1n << 16n;
/** Each number of patterns makes a statement to keep. With more, the component does the filtering. */
const PATTERNS_AT_MOST = 16;

export interface Bounds {
  end: bigint;
  pruned: bigint;
}

export function bounds(connection: Connection, layout: Layout): Bounds {
  const [ownBounds] = layout === "evq" ? connection.all(statements.bounds) : [];
  return (ownBounds ?? connection.all(statements["bounds-busytown"])[0]) as Bounds;
}

interface Condition {
  sql: string;
  values: unknown[];
  /** Whether every row that SQLite visits is a match. */
  indexed: boolean;
}

function conditionFor({ types, typePrefixes, project, job }: Hint, layout: Layout): Condition {
  const patterns = [...types, ...typePrefixes];
  if (layout === "evq") {
    if (job !== undefined) return { sql: "job_id = ?", values: [job], indexed: true };
    if (types.length === 1 && patterns.length === 1) return { sql: "type = ?", values: types, indexed: true };
    if (project !== undefined && project !== "default") {
      return { sql: "project = ? AND project <> 'default'", values: [project], indexed: true };
    }
  }
  if (patterns.length === 0 || patterns.length > PATTERNS_AT_MOST) return { sql: "1", values: [], indexed: true };
  // The `+` keeps SQLite off the index of types, whose matches it would have to sort.
  const tests = [...types.map(() => "+type = ?"), ...typePrefixes.map(() => "instr(type, ?) = 1")];
  return { sql: `(${tests.join(" OR ")})`, values: patterns, indexed: false };
}

/** Selects the input of a `Packer`. Its last parameter is the most rows. */
function joinedRows(layout: Layout, condition: string, order: "ASC" | "DESC"): string {
  // SQLite keeps the order of a subquery that has a limit.
  return `SELECT CAST(group_concat(row, '') AS BLOB) FROM (SELECT ${rowText(layout)} AS row FROM events
    WHERE ${condition} ORDER BY id ${order} ${LIMIT})`;
}

export function eventsWithIds(connection: Connection, layout: Layout, ids: bigint[], maxBytes: number): Page {
  const sql = joinedRows(layout, "id IN (SELECT value FROM json_each(?))", "ASC");
  const packer = new Packer(connection, layout, ids.length, maxBytes);
  for (let at = 0; at < ids.length && !packer.isFull; at += CHUNK_ROWS) {
    const blob = connection.value(sql, `[${ids.slice(at, at + CHUNK_ROWS).join()}]`, CHUNK_ROWS) as Uint8Array | null;
    if (blob) packer.add(blob);
  }
  return packer.page(false);
}

export function events(
  connection: Connection,
  layout: Layout,
  query: Query,
  log: Bounds,
): { events: Page; reached: bigint } {
  const { backward, maxEvents, maxBytes } = query;
  const order = backward ? "DESC" : "ASC";
  let after = query.after > log.pruned ? query.after : log.pruned;
  let through = query.through < log.end ? query.through : log.end;
  let reached = backward ? query.after : through;
  if (maxEvents === 0 || after >= through) return { events: emptyPage(), reached };

  const condition = conditionFor(query.hint, layout);
  if (!condition.indexed && through - after > UNINDEXED_STRETCH) {
    // The stretch begins at an event, so a wide gap in the ids is crossed at once.
    const nearest = connection.value(
      `SELECT id FROM events WHERE id > ? AND id <= ? ORDER BY id ${order}`,
      after,
      through,
    );
    if (typeof nearest === "bigint") {
      if (backward && nearest - UNINDEXED_STRETCH > after) {
        after = nearest - UNINDEXED_STRETCH;
        reached = after;
      } else if (!backward && nearest + UNINDEXED_STRETCH < through) {
        through = nearest + UNINDEXED_STRETCH;
        reached = through;
      }
    }
  }

  const sql = joinedRows(layout, `id > ? AND id <= ? AND ${condition.sql}`, order);
  const packer = new Packer(connection, layout, Math.min(maxEvents, Number(through - after)), maxBytes);
  for (let exhausted = false; !exhausted && !packer.isFull;) {
    const before = packer.count;
    const wanted = Math.min(maxEvents - before, CHUNK_ROWS);
    const blob = connection.value(sql, after, through, ...condition.values, wanted) as Uint8Array | null;
    if (!blob) break;
    packer.add(blob);
    exhausted = packer.count - before < wanted;
    if (backward) through = packer.lastId - 1n;
    else after = packer.lastId;
  }
  if (packer.isFull && after < through) reached = backward ? through : after;
  return { events: packer.page(backward), reached };
}
