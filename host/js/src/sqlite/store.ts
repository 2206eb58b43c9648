// The SQLite store, on the same file and schema as the `evq` command's.

import { leastText } from "../order.js";
import { emptyPage } from "../page.js";
import { type Clock, failed, type Store, StoreFault } from "../store.js";
import type { Change, Cursor, Entry, EventKey, Intent, Lease, Mark, Page, Pushed, Query, Scan } from "../wit.js";
import { append, findKey } from "./append.js";
import { apply, raiseFormat } from "./changes.js";
import type { Connection } from "./connection.js";
import { Doorbell } from "./doorbell.js";
import { explained } from "./error.js";
import { File } from "./file.js";
import type { Layout } from "./layout.js";
import type { LibraryName } from "./library.js";
import * as read from "./read.js";
import * as state from "./state.js";

const WITH_EVENTS: Layout[] = ["busytown", "busytown-pi", "evq"];
const WITH_ALL: Layout[] = ["evq"];

export class SqliteStore implements Store {
  /** Opened at first use, and only once the file exists or is to be created. */
  #file: File | undefined;
  /** Its layout is what its statements see: after any upgrade, and `empty` for a missing file. */
  #transaction: { layout: Layout; nowMs: bigint } | undefined;
  readonly #doorbell: Doorbell;

  constructor(
    private readonly path: string,
    private readonly clock: Clock = Date.now,
    private readonly library?: LibraryName,
  ) {
    this.#doorbell = new Doorbell(path);
  }

  begin(intent: Intent): bigint {
    const layout = explained(this.path, () => this.#start(intent));
    this.#transaction = { layout, nowMs: BigInt(this.clock()) };
    return this.#transaction.nowMs;
  }

  #start({ write, durable, create }: Intent): Layout {
    const file = (this.#file ??= File.open(this.path, create, this.library));
    if (!file) return "empty";
    file.checkIdentity();
    // A write looks before it locks: a foreign file is not to be touched at all.
    if (!write || file.layout !== "evq") {
      const found = file.beginRead();
      if (!write || (found === "empty" && !create)) return found;
      file.end();
      if (found === "busytown-pi") {
        const message = `${this.path} is busytown-pi's file, which evq only reads`;
        const remedy = "bring it over with `evq --db FILE copy --to NEW`, and write to the copy";
        throw new StoreFault({ tag: "read-only", val: { message, remedy } });
      }
    }
    file.beginWrite(durable);
    return "evq";
  }

  isUndisturbed(): boolean {
    return this.#transaction?.layout === "evq" && (this.#file?.hasSameVersion() ?? false);
  }

  commit(changes: Change[], wake: boolean): void {
    this.#change((connection, nowMs) => {
      apply(connection, changes, nowMs);
      this.#file?.commit();
    });
    this.#transaction = undefined;
    if (wake && this.#file) this.#doorbell.ring(this.#file.names);
  }

  rollback(): void {
    this.#transaction = undefined;
    this.#file?.end();
  }

  read(query: Query): Scan {
    return this.#within({ write: false, durable: false, create: false }, () => {
      const recordValue = query.recordKey === undefined ? undefined : this.getRecord(query.recordKey);
      const scan = this.#query(WITH_EVENTS, (connection, layout) => {
        const bounds = read.bounds(connection, layout);
        const { events, reached } = read.events(connection, layout, query, bounds);
        return { events, reached, end: bounds.end, pruned: bounds.pruned, recordValue };
      });
      if (scan) return scan;
      return { events: emptyPage(), reached: query.backward ? query.after : 0n, end: 0n, pruned: 0n, recordValue };
    });
  }

  eventsWithIds(ids: bigint[], maxBytes: number): Page {
    const page = this.#query(WITH_EVENTS, (connection, layout) =>
      read.eventsWithIds(connection, layout, ids, maxBytes),
    );
    return page ?? emptyPage();
  }

  idsOfKeys(keys: EventKey[]): (bigint | undefined)[] {
    const ids = this.#query(WITH_ALL, (connection) => keys.map((key) => findKey(connection, key)));
    return ids ?? keys.map(() => undefined);
  }

  append(events: Page, durable: boolean): Pushed[] {
    return this.#within({ write: true, durable, create: true }, () =>
      this.#change((connection, nowMs) => append(connection, events, nowMs)),
    );
  }

  cursors(worker: string | undefined): Cursor[] {
    if (worker === undefined) return this.#cursorsFrom("", state.ALL);
    return this.#cursorsFrom(worker, 1).filter((cursor) => cursor.worker === worker);
  }

  cursorsAfter(after: string | undefined, limit: number): Cursor[] {
    return this.#cursorsFrom(leastText("", after), limit);
  }

  #cursorsFrom(least: string, limit: number): Cursor[] {
    return this.#query(WITH_EVENTS, (connection, layout) => state.cursors(connection, layout, least, limit)) ?? [];
  }

  marks(after: bigint, through: bigint, limit: number): Mark[] {
    return (
      this.#query(WITH_EVENTS, (connection, layout) => state.marks(connection, layout, after, through, limit)) ?? []
    );
  }

  marksOn(events: bigint[]): Mark[] {
    return state.onEvents(events, (after, through) => this.marks(after, through, state.ALL));
  }

  leases(group: string, after: bigint, through: bigint, limit: number): Lease[] {
    return this.#query(WITH_ALL, (connection) => state.leases(connection, group, after, through, limit)) ?? [];
  }

  leasesOn(group: string, events: bigint[]): Lease[] {
    return state.onEvents(events, (after, through) => this.leases(group, after, through, state.ALL));
  }

  unfinished(group: string, dueAtMs: bigint, event: bigint, limit: number): Lease[] {
    return this.#query(WITH_ALL, (connection) => state.unfinished(connection, group, dueAtMs, event, limit)) ?? [];
  }

  getRecord(key: string): string | undefined {
    return this.#query(WITH_ALL, (connection) => state.record(connection, key));
  }

  records(prefix: string): Entry[] {
    return this.recordsAfter(prefix, undefined, state.ALL);
  }

  recordsAfter(prefix: string, after: string | undefined, limit: number): Entry[] {
    return this.#query(WITH_ALL, (connection) => state.records(connection, prefix, after, limit)) ?? [];
  }

  raiseFormat(format: number): void {
    this.#change((connection) => raiseFormat(connection, format));
    this.#file?.forgetVersions();
  }

  size(): bigint {
    const sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    return this.#query(WITH_EVENTS, (connection) => connection.value(sql) as bigint) ?? 0n;
  }

  vacuum(): void {
    // `VACUUM` may give new rowids to the rows of the application's tables.
    if (this.#file?.isShared) {
      const message = `${this.path} is an application's, and was not rewritten`;
      const remedy = "the events are pruned; run VACUUM on it yourself if the application allows that";
      throw new StoreFault({ tag: "read-only", val: { message, remedy } });
    }
    const sql = "PRAGMA auto_vacuum = INCREMENTAL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
    if (this.#file?.layout === "evq") explained(this.path, () => this.#file?.connection.database.exec(sql));
  }

  listen(ring: () => void): () => void {
    return this.#doorbell.listen(ring);
  }

  close(): void {
    this.#doorbell.close();
    this.#file?.close();
  }

  /** Runs statements in the open transaction, unless the file lacks the tables that they read. */
  #query<T>(layouts: Layout[], body: (connection: Connection, layout: Layout) => T): T | undefined {
    if (!this.#transaction) throw failed("the store was used outside a transaction", "this is a bug in evq");
    const file = this.#file;
    const { layout } = this.#transaction;
    return file && layouts.includes(layout) ? explained(this.path, () => body(file.connection, layout)) : undefined;
  }

  /** Runs statements that write, in the open transaction. */
  #change<T>(body: (connection: Connection, nowMs: bigint) => T): T {
    const file = this.#file;
    const transaction = this.#transaction;
    if (!file || transaction?.layout !== "evq") throw failed(`${this.path} does not exist`, "check the path");
    return explained(this.path, () => body(file.connection, transaction.nowMs));
  }

  /** Runs `body` in the open transaction, or else in one of its own. */
  #within<T>(intent: Intent, body: () => T): T {
    if (this.#transaction) return body();
    try {
      this.begin(intent);
      const result = body();
      if (intent.write) this.commit([], true);
      return result;
    } finally {
      this.rollback();
    }
  }
}
