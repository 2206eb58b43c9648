// The doorbell of a SQLite file.
//
// A writer rings after its commit by writing to `<file>-bell`, which exists only while someone
// listens. Other programs ring nothing. Their writes to `-wal` are noticed too, but before the
// commit is visible, so every change is followed by more looks at growing intervals.
//
// The `evq` command holds a `flock` on the bell, and the last to leave removes it. Node has no
// `flock`. It leaves the bell to the other queues of its thread and, where the system lists its
// locks, to the command. Any other listener hangs a new one after the next write to the WAL.
//
// Whatever fails here costs a listener time and no more: its poll still finds the commit.

import {
  closeSync,
  constants,
  existsSync,
  type FSWatcher,
  openSync,
  readFileSync,
  realpathSync,
  unlinkSync,
  watch,
  writeFileSync,
} from "node:fs";
import { basename, dirname } from "node:path";
import type { Names } from "./names.js";
import { allows, attempt, examine } from "./side-files.js";

const FIRST_LOOK_MS = 1;
/** Longer than a commit takes on a busy disk. After that, the poll finds it. */
const LAST_LOOK_MS = 4096;

/** Bells to take down if the process ends with their queues open. */
const hanging = new Set<Doorbell>();

function closeAll(): void {
  for (const doorbell of hanging) doorbell.close();
}

/** Whether a process holds a shared `flock` on a file, as far as Linux tells. */
function isLocked(path: string): boolean {
  const file = examine(path);
  const locks = attempt(() => readFileSync("/proc/locks", "utf8")) ?? "";
  // The device is not compared, as some file systems name another one there. A mistake only leaves a bell up.
  return file !== undefined && new RegExp(`FLOCK +ADVISORY +READ .*:${file.ino} `).test(locks);
}

export class Doorbell {
  readonly #listeners = new Set<() => void>();
  /** Stays between listeners, as a worker's loop listens anew for each event. */
  #watcher: FSWatcher | undefined;
  #nextLook: NodeJS.Timeout | undefined;
  #realPath: string | undefined;
  /** The state of the WAL when the bell was found to have been removed. */
  #walAtRemoval: string | undefined;

  constructor(private readonly path: string) {}

  /** SQLite names its side files after the real path. */
  get #database(): string {
    return (this.#realPath ??= attempt(() => realpathSync(this.path))) ?? this.path;
  }

  get #bell(): string {
    return `${this.#database}-bell`;
  }

  ring(names: Names): void {
    // Mostly nobody listens. Whoever has begun to in the middle of this transaction notices the WAL.
    if (names.exists(this.#bell)) attempt(() => writeFileSync(this.#bell, "!", { flag: "r+" }));
    for (const listener of this.#listeners) listener();
  }

  listen(listener: () => void): () => void {
    this.#listeners.add(listener);
    this.#watcher ??= attempt(() => this.#watch());
    this.#hang();
    // Another program may be in the middle of a commit right now.
    this.#lookAgainIn(FIRST_LOOK_MS);
    return () => this.#listeners.delete(listener);
  }

  close(): void {
    clearTimeout(this.#nextLook);
    this.#watcher?.close();
    if (hanging.delete(this) && !this.#hasOtherListeners()) attempt(() => unlinkSync(this.#bell));
    if (hanging.size === 0) process.off("exit", closeAll);
  }

  #hasOtherListeners(): boolean {
    return [...hanging].some((other) => other.#bell === this.#bell) || isLocked(this.#bell);
  }

  /** Watches the folder, as the files come and go, and watching one may open it. */
  #watch(): FSWatcher {
    const names = ["", "-wal", "-bell"].map((suffix) => basename(this.#database) + suffix);
    const watcher = watch(dirname(this.#database), { persistent: false }, (_, name) => {
      if (this.#listeners.size === 0 || (name !== null && !names.includes(name))) return;
      // A reader can make an empty WAL and remove it again, which is no news. A writer that has
      // removed its WAL has changed the database itself.
      if (name?.endsWith("-wal") && !examine(`${this.#database}-wal`)?.size) return;
      this.#hang();
      this.#look(FIRST_LOOK_MS);
    });
    return watcher.on("error", () => (this.#watcher = undefined));
  }

  /** Puts the bell up if the database is there and the bell is not. */
  #hang(): void {
    if (!existsSync(this.#bell)) {
      // The bell of a user who may only read could not be rung by the database's writers.
      if (!allows(this.path, constants.W_OK)) return;
      if (hanging.has(this) && !this.#walWasWrittenSinceRemoval()) return;
      attempt(() => closeSync(openSync(this.#bell, "a")));
    }
    this.#walAtRemoval = undefined;
    if (hanging.size === 0) process.on("exit", closeAll);
    hanging.add(this);
  }

  /** Whoever removed the bell may be `rm -r`, which fails if a new file appears in the folder. */
  #walWasWrittenSinceRemoval(): boolean {
    const wal = examine(`${this.#database}-wal`);
    const state = [wal?.ino, wal?.size, wal?.mtimeNs].join();
    this.#walAtRemoval ??= state;
    return Boolean(wal?.size) && state !== this.#walAtRemoval;
  }

  #look(againInMs: number): void {
    for (const listener of this.#listeners) listener();
    this.#lookAgainIn(againInMs);
  }

  #lookAgainIn(ms: number): void {
    clearTimeout(this.#nextLook);
    if (ms <= LAST_LOOK_MS && this.#listeners.size > 0)
      this.#nextLook = setTimeout(() => this.#look(ms * 2), ms).unref();
  }
}
