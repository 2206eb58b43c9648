// One connection to a file, and its transactions.
//
// Only SQLite may open the file and its `-shm`: closing any other descriptor of them would drop
// this process's locks.

import { type BigIntStats, existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { describe } from "../error.js";
import { failed } from "../store.js";
import { Connection } from "./connection.js";
import { identify, type Layout, upgrade } from "./layout.js";

/** A WAL that one large transaction blew up is cut back to this. */
const WAL_KEPT_BYTES = 16 << 20;

function stat(path: string): BigIntStats | undefined {
  try {
    return statSync(path, { bigint: true, throwIfNoEntry: false });
  } catch (error) {
    throw failed(`cannot open ${path}: ${describe(error)}`, "check the path");
  }
}

export class File {
  /** As last committed, once known. */
  layout: Layout | undefined;
  /** Whether commits sync, once the connection is set up for writing. */
  #durable: boolean | undefined;

  private constructor(
    private readonly path: string,
    readonly connection: Connection,
    private readonly identity: BigIntStats | undefined,
  ) {}

  /** Nothing if the file is missing and not to be created. */
  static open(path: string, create: boolean): File | undefined {
    const before = stat(path);
    if (!before && !create) return undefined;
    if (before && !before.isFile()) throw failed(`cannot open ${path}: it is not a file`, "name a file");
    if (!existsSync(dirname(path))) {
      throw failed(`cannot open ${path}: its folder does not exist`, "create the folder, or check the path");
    }
    return new File(path, new Connection(path, !before), before ?? stat(path));
  }

  /** SQLite would go on with a file that nobody else can see any more. */
  checkIdentity(): void {
    const now = stat(this.path);
    if (now && now.dev === this.identity?.dev && now.ino === this.identity.ino) return;
    throw failed(`${this.path} was deleted or replaced while in use`, "start again to use the file that is there now");
  }

  beginRead(): Layout {
    this.connection.run("BEGIN");
    return this.#identify();
  }

  /** Takes the write lock and brings the file to evq's format, as part of the transaction. */
  beginWrite(durable: boolean): void {
    const { database } = this.connection;
    if (this.#durable === undefined) {
      if (this.layout === "empty") database.exec("PRAGMA auto_vacuum = INCREMENTAL");
      // `fullfsync` matters only on macOS, where a plain fsync stops at the disk's cache.
      database.exec(`PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = ${WAL_KEPT_BYTES}; PRAGMA fullfsync = 1`);
    }
    if (this.#durable !== durable) database.exec(`PRAGMA synchronous = ${durable ? "FULL" : "NORMAL"}`);
    this.#durable = durable;
    this.connection.run("BEGIN IMMEDIATE");
    upgrade(this.connection, this.#identify());
  }

  #identify(): Layout {
    return this.layout === "evq" ? this.layout : (this.layout = identify(this.connection, this.path));
  }

  /** Ends any open transaction without a commit. */
  end(): void {
    try {
      if (this.connection.database.inTransaction) this.connection.run("ROLLBACK");
    } catch {
      // SQLite ends the transaction even when it reports a failure here.
    }
  }
}
