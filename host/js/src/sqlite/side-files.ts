// The files that SQLite keeps beside a database: `-wal`, `-shm` and `-journal`.
//
// SQLite pairs them with the database by name alone, so a WAL that outlives its database is
// replayed into whichever file takes that name next. Only the WAL is ever opened here, as
// SQLite keeps no locks on it.

import {
  accessSync,
  type BigIntStats,
  closeSync,
  constants,
  existsSync,
  fdatasync,
  openSync,
  readlinkSync,
  statSync,
  unlinkSync,
} from "node:fs";
import { dirname, resolve } from "node:path";

/** Linux follows no more symbolic links than this in one path. */
const LINKS_AT_MOST = 40;

/** Returns nothing where `body` throws. */
export function attempt<T>(body: () => T): T | undefined {
  try {
    return body();
  } catch {
    return undefined;
  }
}

export const examine = (path: string) => attempt(() => statSync(path, { bigint: true, throwIfNoEntry: false }));

export function isSameFile(one: BigIntStats | undefined, other: BigIntStats | undefined): boolean {
  return one !== undefined && one.dev === other?.dev && one.ino === other.ino;
}

export function allows(path: string, access: number): boolean {
  const allowed = attempt(() => {
    accessSync(path, access);
    return true;
  });
  return allowed ?? false;
}

/** The side files that one connection has open. */
export interface OpenSideFiles {
  wal: BigIntStats;
  shm: BigIntStats;
}

/** A file that cannot be removed is reported by whoever it then hinders. */
function removeIfSame(path: string, file: BigIntStats): void {
  if (isSameFile(examine(path), file)) attempt(() => unlinkSync(path));
}

export class SideFiles {
  readonly #database: string;
  readonly wal: string;
  readonly shm: string;
  #isWritingBack = false;

  /** Follows symbolic links as SQLite does, even to a database that does not exist yet. */
  constructor(path: string) {
    let database = path;
    for (let links = 0; links < LINKS_AT_MOST; links++) {
      const target = attempt(() => readlinkSync(database));
      if (target === undefined) break;
      database = resolve(dirname(database), target);
    }
    this.#database = database;
    this.wal = `${database}-wal`;
    this.shm = `${database}-shm`;
  }

  /**
   * Makes room for a new database, which would otherwise share the `-shm` with any process that
   * still has the old one open. A database is written before its WAL is made, so a side file that
   * was seen before the database was found missing cannot belong to a new one. Node has no `flock`
   * with which to lock the folder as the `evq` command does, so the inode is compared once more.
   */
  removeStale(): void {
    for (const path of [this.wal, this.shm]) {
      const side = examine(path);
      if (side && !examine(this.#database)?.size) removeIfSame(path, side);
    }
  }

  /** The side files of the moment, if the database is in WAL mode and in use. */
  current(): OpenSideFiles | undefined {
    const wal = examine(this.wal);
    const shm = examine(this.shm);
    return wal && shm && { wal, shm };
  }

  hasLostOnlyShm(open: OpenSideFiles): boolean {
    return !isSameFile(examine(this.shm), open.shm) && isSameFile(examine(this.wal), open.wal);
  }

  /** Has another thread write the WAL's changed pages to the disk. It promises nothing. */
  writeBackWal(): void {
    if (process.platform !== "linux" || this.#isWritingBack) return;
    const wal = attempt(() => openSync(this.wal, "r"));
    if (wal === undefined) return;
    this.#isWritingBack = true;
    // Linux reports a failure to SQLite's descriptor too, at its next sync.
    fdatasync(wal, () => {
      this.#isWritingBack = false;
      attempt(() => closeSync(wal));
    });
  }

  /** They must still be open, or their inodes may have gone to new files. */
  removeOpen(open: OpenSideFiles): void {
    removeIfSame(this.wal, open.wal);
    removeIfSame(this.shm, open.shm);
  }

  /** The side files that this user, who may only read the database, made and its writers cannot use. */
  strays(): string[] {
    const database = examine(this.#database);
    const user = BigInt(process.geteuid?.() ?? -1);
    if (!database || database.uid === user) return [];
    return [this.wal, this.shm].filter((path) => {
      const side = examine(path);
      if (side?.uid !== user) return false;
      const groupMayWrite = side.gid === database.gid && (side.mode & 0o020n) !== 0n;
      const holdsCommits = path === this.wal && side.size > 0n;
      return !groupMayWrite && !holdsCommits;
    });
  }

  removeStrays(): void {
    for (const path of this.strays()) attempt(() => unlinkSync(path));
  }

  /** The side files that deny this user an access which the database allows. */
  forbidden(): string[] {
    const wanted = [constants.R_OK, constants.W_OK].filter((access) => allows(this.#database, access));
    return [this.wal, this.shm, `${this.#database}-journal`].filter(
      (path) => existsSync(path) && wanted.some((access) => !allows(path, access)),
    );
  }
}
