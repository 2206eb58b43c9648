// One connection to a file, and its transactions.
//
// Only SQLite may open the file and its `-shm`: closing any other descriptor of them would drop
// this process's locks.

import { type BigIntStats, constants, existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { describe } from "../error.js";
import { failed } from "../store.js";
import { atExit } from "./at-exit.js";
import { Connection } from "./connection.js";
import { HOW_TO_RESTORE } from "./error.js";
import { checkFormat, identify, isShared, type Layout, upgrade } from "./layout.js";
import { Library, type LibraryName } from "./library.js";
import { Names } from "./names.js";
import { allows, attempt, examine, isSameFile, type OpenSideFiles, SideFiles } from "./side-files.js";

/** A WAL that one large transaction blew up is cut back to this. */
const WAL_KEPT_BYTES = 16 << 20;
/** A checkpoint costs two syncs even where commits cost none, so it comes only as the WAL nears that. */
const CHECKPOINT_BYTES = 4000 * 4096;
/** For a new file. A claim changes a few bytes on each of several pages, and every one is written whole. */
const PAGE_BYTES = 2048;
/** Small commits fill the WAL after a thousand or so. Written back meanwhile, it syncs quickly then. */
const COMMITS_FOR_EACH_WRITEBACK = 400;
/** How long the last checkpoint into a file that has lost its name waits for other processes. */
const LAST_CHECKPOINT_PATIENCE_MS = 500;

function stat(path: string): BigIntStats | undefined {
  try {
    return statSync(path, { bigint: true, throwIfNoEntry: false });
  } catch (error) {
    throw failed(`cannot open ${path}: ${describe(error)}`, "check the path");
  }
}

function replaced(path: string): Error {
  const remedy = `stop all processes that use it before you start again; ${HOW_TO_RESTORE}`;
  return failed(`${path} was deleted or replaced while in use`, remedy);
}

export class File {
  /** As last committed, once known. */
  layout: Layout | undefined;
  /** Whether commits sync, once the connection is set up for writing. */
  #durable: boolean | undefined;
  #unsyncedCommits = 0;
  /** The connection's `data_version`: in the latest write, in the latest that committed, and when last asked. */
  #versions: { written?: bigint; committed?: bigint; asked?: bigint } = {};
  #connection: Connection | undefined;
  /** The file that was opened. Nothing once `path` was found to name no file, or another. */
  #identity: BigIntStats | undefined;
  readonly #sideFiles: SideFiles;
  readonly names: Names;
  /** Known once the connection has read in WAL mode. */
  #openSideFiles: OpenSideFiles | undefined;
  /** Whether this user may only read the file. */
  readonly #readOnly: boolean;
  readonly #library: Library;
  readonly #cancelAtExit: () => void;
  /** Whether it is an application's database, once the layout is known. */
  isShared = false;

  private constructor(
    private readonly path: string,
    before: BigIntStats | undefined,
    create: boolean,
    library: LibraryName | undefined,
  ) {
    this.#library = new Library(path, library);
    this.#sideFiles = new SideFiles(path);
    this.names = new Names(path);
    if (create && !before?.size) this.#sideFiles.removeStale();
    this.#connection = new Connection(this.#library.connect(before ? "write" : "create"));
    this.#identity = before ?? stat(path);
    this.#readOnly = !allows(path, constants.W_OK);
    this.#cancelAtExit = atExit(this);
  }

  get connection(): Connection {
    return (this.#connection ??= new Connection(this.#library.connect("write")));
  }

  /** Nothing if the file is missing and not to be created. */
  static open(path: string, create: boolean, library: LibraryName | undefined): File | undefined {
    const before = stat(path);
    if (!before && !create) return undefined;
    if (before && !before.isFile()) throw failed(`cannot open ${path}: it is not a file`, "name a file");
    if (!existsSync(dirname(path))) {
      throw failed(`cannot open ${path}: its folder does not exist`, "create the folder, or check the path");
    }
    return new File(path, before, create, library);
  }

  /** SQLite would go on with a file that nobody else can see any more. */
  checkIdentity(): void {
    this.names.lookAtFolder();
    if (this.names.stillHas(this.path, this.#identity)) return;
    this.#abandon();
    throw replaced(this.path);
  }

  #hasItsName(): boolean {
    return isSameFile(examine(this.path), this.#identity);
  }

  /**
   * Leaves a file that has lost its name. SQLite would leave the WAL where it is, so that a moved
   * file would lack its last commits, and the next file of that name would get them.
   */
  #abandon(): void {
    const open = this.#openSideFiles;
    this.#identity = undefined;
    this.#openSideFiles = undefined;
    if (!open) return;
    // If another process is in the way, this is no error: that one makes its own checkpoint
    // through the files that it has open. After a real failure the WAL has the only copy.
    const sql = `PRAGMA busy_timeout = ${LAST_CHECKPOINT_PATIENCE_MS}; PRAGMA wal_checkpoint(TRUNCATE)`;
    if (attempt(() => this.connection.database.exec(sql))) this.#sideFiles.removeOpen(open);
  }

  beginRead(): Layout {
    this.connection.run("BEGIN");
    return this.layout === "evq" ? this.layout : this.#identify();
  }

  /** Takes the write lock and brings the file to evq's format, as part of the transaction. `checkIdentity` comes first. */
  beginWrite(durable: boolean): void {
    // Nobody else would see a commit to a WAL that has lost its name, as it has if the file was
    // moved away, abandoned by another process, and moved back.
    const wal = this.#openSideFiles?.wal;
    if (wal && !this.names.stillHas(this.#sideFiles.wal, wal)) throw replaced(`${this.path}-wal`);
    // Others would lock and read a new `-shm`, so each side would overwrite the other's commits.
    const shm = this.#openSideFiles?.shm;
    if (shm && !this.names.stillHas(this.#sideFiles.shm, shm)) throw replaced(`${this.path}-shm`);
    this.#library.checkBeforeWrite(this.isShared, this.#sideFiles);
    const { database } = this.connection;
    if (this.#durable === undefined) {
      if (this.layout === "empty") database.exec(`PRAGMA page_size = ${PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL`);
      database.exec(`PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = ${WAL_KEPT_BYTES}`);
      const pageBytes = Number(this.connection.value("PRAGMA page_size"));
      database.exec(`PRAGMA wal_autocheckpoint = ${CHECKPOINT_BYTES / pageBytes}`);
    }
    if (this.#durable !== durable) database.exec(`PRAGMA synchronous = ${durable ? "FULL" : "NORMAL"}`);
    this.#durable = durable;
    this.connection.run("BEGIN IMMEDIATE");
    this.#versions.written = this.connection.value("PRAGMA data_version") as bigint;
    const isUnchanged = this.#versions.written === this.#versions.committed;
    // A file that is as this connection left it is evq's, and in a known format.
    if (!isUnchanged || !this.#openSideFiles) upgrade(this.connection, this.#identify());
  }

  /** In a write: whether no other connection has committed since this was last asked. */
  hasSameVersion(): boolean {
    const { written, asked } = this.#versions;
    this.#versions.asked = written;
    return written === asked;
  }

  /** Has the next write look at the file afresh. */
  forgetVersions(): void {
    this.#versions = {};
  }

  /** Commits the open write. */
  commit(): void {
    this.connection.run("COMMIT");
    this.#versions.committed = this.#versions.written;
    this.layout = "evq";
    if (this.#durable) return;
    this.#unsyncedCommits++;
    if (this.#unsyncedCommits % COMMITS_FOR_EACH_WRITEBACK === 0) this.#sideFiles.writeBackWal();
  }

  #identify(): Layout {
    // A newer evq may have raised the format since the last transaction.
    if (this.layout === "evq") {
      checkFormat(this.connection, this.path, this.isShared);
    } else {
      this.isShared = isShared(this.connection);
      this.layout = identify(this.connection, this.path, this.isShared);
    }
    if (!this.#openSideFiles) {
      // The connection has just read, so any side files are open. They are the ones at these
      // paths only if the database has kept its name until now.
      const current = this.#sideFiles.current();
      if (this.#hasItsName()) this.#openSideFiles = current;
    }
    return this.layout;
  }

  /** Ends any open transaction without a commit. */
  end(): void {
    // SQLite ends the transaction even when it reports a failure here.
    if (this.#connection?.database.inTransaction()) attempt(() => this.connection.run("ROLLBACK"));
    // Side files made by someone who may only read would lock the file's writers out. They cannot
    // be avoided, as better-sqlite3 has no way to open a file as immutable.
    if (this.#readOnly && this.#sideFiles.strays().length > 0) {
      this.#disconnect();
      this.#sideFiles.removeStrays();
    }
  }

  close(): void {
    this.#cancelAtExit();
    this.end();
    if (!this.#hasItsName()) this.#abandon();
    if (this.#hasLostShm()) attempt(() => this.#disconnectWithoutCheckpoint());
    this.#disconnect();
  }

  /** For the end of the process. The library closes any other file as well as `close` would. */
  closeIfDisplaced(): void {
    if (!this.#hasItsName() || this.#hasLostShm()) this.close();
  }

  #hasLostShm(): boolean {
    const open = this.#openSideFiles;
    return open !== undefined && this.#sideFiles.hasLostOnlyShm(open);
  }

  /**
   * A checkpoint would save only the commits in the old `-shm`, and then delete the WAL. It is made
   * by the last connection to close, unless that one may only read.
   */
  #disconnectWithoutCheckpoint(): void {
    const reader = this.#library.connect("read");
    try {
      reader.exec("PRAGMA schema_version");
      this.#disconnect();
    } finally {
      reader.close();
    }
  }

  #disconnect(): void {
    this.#connection?.database.close();
    this.#connection = undefined;
    this.#openSideFiles = undefined;
    this.#durable = undefined;
    this.forgetVersions();
  }
}
