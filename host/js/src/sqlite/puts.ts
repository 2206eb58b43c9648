// Stores many rows of a table by one statement, as a call into SQLite costs more than a row does.

import type { Connection } from "./connection.js";
import { withoutNames } from "./library.js";

const ROWS_AT_ONCE = 16;
/** So few go one by one, since a statement of several rows costs SQLite more to begin. */
const FEW_ROWS = 3;

/** A shared statement that ends in `VALUES` and one row of named parameters. */
export class Put {
  readonly #names: string[];
  /** The SQL for one row, for two, and so on. */
  readonly #sql: string[];

  constructor(forOneRow: string) {
    const { positional, names } = withoutNames(forOneRow);
    const anotherRow = `,${positional.split("VALUES")[1]}`;
    this.#names = names;
    this.#sql = Array.from({ length: ROWS_AT_ONCE }, (_, more) => positional + anotherRow.repeat(more));
  }

  /** Stores the rows in their order, and empties the array. */
  drain(connection: Connection, rows: object[]): void {
    const step = rows.length <= FEW_ROWS ? 1 : ROWS_AT_ONCE;
    for (let at = 0; at < rows.length; at += step) {
      const some = rows.slice(at, at + step) as Record<string, unknown>[];
      const values = [];
      for (const row of some) for (const name of this.#names) values.push(row[name] ?? null);
      connection.run(this.#sql[some.length - 1] as string, ...values);
    }
    rows.length = 0;
  }
}
