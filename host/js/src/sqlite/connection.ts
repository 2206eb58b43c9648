// A database that keeps its statements.

import type { Database, Statement } from "./library.js";

export class Connection {
  /** By their SQL: those whose rows are objects, and those whose rows are arrays. */
  readonly #statements = new Map<string, Statement>();
  readonly #forArrays = new Map<string, Statement>();

  constructor(readonly database: Database) {
    // On macOS a plain fsync stops at the disk's cache; elsewhere these change nothing. Readers
    // need them too, because the last connection to close makes a checkpoint.
    database.exec("PRAGMA fullfsync = 1; PRAGMA checkpoint_fullfsync = 1");
  }

  #statement(sql: string, rowsAsArrays = false): Statement {
    const known = rowsAsArrays ? this.#forArrays : this.#statements;
    let statement = known.get(sql);
    if (!statement) known.set(sql, (statement = this.database.prepare(sql, rowsAsArrays)));
    return statement;
  }

  run(sql: string, ...parameters: unknown[]): ReturnType<Statement["run"]> {
    return this.#statement(sql).run(...parameters);
  }

  /** The rows as objects, keyed by column name. Integers are bigints. */
  all(sql: string, ...parameters: unknown[]): unknown[] {
    return this.#statement(sql).all(...parameters);
  }

  /** The rows as arrays, which are quicker to make. */
  arrays(sql: string, ...parameters: unknown[]): unknown[] {
    return this.#statement(sql, true).all(...parameters);
  }

  /** The first column of the first row. */
  value(sql: string, ...parameters: unknown[]): unknown {
    return (this.#statement(sql, true).get(...parameters) as unknown[] | undefined)?.[0];
  }
}

/** A bound `LIMIT` would have its statement compiled anew for each call; an expression does not. */
export const LIMIT = "LIMIT ? + 0";

/** Other programs can put anything in a number's column. What is no number reads as 0. */
export const unsigned = (column: string) => `max(ifnull(CAST(${column} AS INTEGER), 0), 0)`;

/** SQLite's integers end here, and "no limit" may be given as more. */
export const signed = (value: bigint) => (value < 2n ** 63n ? value : 2n ** 63n - 1n);
