// A browser's store: a copy in memory for each tab, and the truth in IndexedDB.
//
// The component needs a store that answers at once, and IndexedDB never does. So each step of a task
// runs under a Web Lock: the tab first learns what others have committed, then steps on its copy, and
// then saves what that changed. A task hears of its result only after the save.

import { describe, EvqError } from "./error.js";
import { MemoryStore } from "./memory-store.js";
import { pack, unpack } from "./page.js";
import type { Change, Intent, Page, Pushed } from "./wit.js";

/** The current rows, each as the operation that makes it. */
const ROWS = "rows";
/** The operations of the latest saves, by their numbers, for tabs that are only a little behind. */
const JOURNAL = "journal";
const SAVES_KEPT = 256;

/** The leases of a group are deleted one by one, as their keys do not lie together. */
type Operation =
  Exclude<Change, { tag: "delete-leases" }> | { tag: "event"; val: { id: number; timeMs: number; page: Page } };

function settled<T>(request: IDBRequest<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error ?? new Error("the request failed"));
  });
}

/** The keys sort so that a new copy meets the prune mark first, and then the events in order. */
function keyOf({ tag, val }: Operation): IDBValidKey[] {
  switch (tag) {
    case "prune":
      return ["0"];
    case "event":
      return ["event", val.id];
    case "put-cursor":
      return ["cursor", val.worker];
    case "delete-cursor":
      return ["cursor", val];
    case "put-mark":
      return ["mark", Number(val.event)];
    case "delete-mark":
      return ["mark", Number(val)];
    case "put-lease":
      return ["lease", Number(val.event), val.group];
    case "delete-lease":
      return ["lease", Number(val[1]), val[0]];
    case "put-record":
      return ["record", val.key];
    case "delete-record":
      return ["record", val];
  }
}

function save(rows: IDBObjectStore, operation: Operation): void {
  if (operation.tag.startsWith("delete-")) rows.delete(keyOf(operation));
  else rows.put(operation, keyOf(operation));
  if (operation.tag !== "prune") return;
  for (const table of ["event", "lease", "mark"]) {
    rows.delete(IDBKeyRange.bound([table], [table, Number(operation.val) + 1], false, true));
  }
}

export class BrowserStore extends MemoryStore {
  /** The number of the last save that this copy has. Nothing until it is loaded, or after a failure. */
  #saves: number | undefined;
  /** What the open transaction has appended, and what this step has committed. */
  #appended: Operation[] = [];
  #unsaved: Operation[] = [];
  #inTransaction = false;
  #wakes = false;
  #durability: IDBTransactionDurability = "relaxed";
  readonly #otherTabs: BroadcastChannel;

  private constructor(private readonly database: IDBDatabase) {
    super();
    this.#otherTabs = new BroadcastChannel(database.name);
    this.#otherTabs.onmessage = () => this.ring();
    // This lets another tab delete the database. The next step here then fails.
    database.onversionchange = () => database.close();
  }

  static async open(name: string): Promise<BrowserStore> {
    if (!("locks" in navigator)) {
      throw new EvqError("refused", "this page has no Web Locks", "serve it over HTTPS or from localhost");
    }
    const opening = indexedDB.open(`evq/${name}`, 1);
    opening.onupgradeneeded = () => [ROWS, JOURNAL].forEach((table) => opening.result.createObjectStore(table));
    return new BrowserStore(await settled(opening).catch(failure));
  }

  async exclusively<T>(step: () => T): Promise<T> {
    return navigator.locks.request(this.database.name, async () => {
      await this.#catchUp().catch(failure);
      try {
        return step();
      } finally {
        if (this.#unsaved.length > 0) await this.#save().catch(failure);
      }
    });
  }

  async #catchUp(): Promise<void> {
    const reading = this.database.transaction([ROWS, JOURNAL]);
    const journal = reading.objectStore(JOURNAL);
    const newest = await settled(journal.openKeyCursor(null, "prev"));
    const saves = (newest?.key ?? 0) as number;
    if (saves === this.#saves) return;
    let operations: Operation[];
    if (this.#saves !== undefined && saves - this.#saves < SAVES_KEPT) {
      operations = ((await settled(journal.getAll(IDBKeyRange.lowerBound(this.#saves, true)))) as Operation[][]).flat();
    } else {
      operations = (await settled(reading.objectStore(ROWS).getAll())) as Operation[];
      this.clear();
    }
    for (const operation of operations) {
      if (operation.tag === "event") super.appendAt(operation.val.page, operation.val.timeMs);
      else super.commit([operation], false);
    }
    this.#saves = saves;
  }

  async #save(): Promise<void> {
    const operations = this.#unsaved.splice(0);
    const number = (this.#saves ?? 0) + 1;
    // If the save fails, this copy is ahead of the truth and must be loaded anew.
    this.#saves = undefined;
    const writing = this.database.transaction([ROWS, JOURNAL], "readwrite", { durability: this.#durability });
    const ended = new Promise((resolve, reject) => {
      writing.oncomplete = resolve;
      writing.onabort = () => reject(writing.error ?? new Error("the transaction was aborted"));
    });
    try {
      for (const operation of operations) save(writing.objectStore(ROWS), operation);
      writing.objectStore(JOURNAL).put(operations, number);
      writing.objectStore(JOURNAL).delete(number - SAVES_KEPT);
    } catch {
      writing.abort();
    }
    await ended;
    this.#saves = number;
    this.#durability = "relaxed";
    if (this.#wakes) this.#otherTabs.postMessage(null);
    this.#wakes = false;
  }

  override begin(intent?: Intent): bigint {
    this.#inTransaction = true;
    if (intent?.durable) this.#durability = "strict";
    return super.begin();
  }

  override append(events: Page, durable?: boolean): Pushed[] {
    if (durable) this.#durability = "strict";
    const timeMs = Date.now();
    const results = this.appendAt(events, timeMs);
    unpack(events).forEach((row, index) => {
      const { id, duplicate } = results[index] as Pushed;
      if (!duplicate) this.#appended.push({ tag: "event", val: { id: Number(id), timeMs, page: pack(row) } });
    });
    if (!this.#inTransaction) this.commit([], true);
    return results;
  }

  override commit(changes: Change[], wake: boolean): void {
    const single = changes.flatMap((change): Operation[] => {
      if (change.tag !== "delete-leases") return [change];
      const leases = this.leases(change.val, 0n, 2n ** 63n, Infinity);
      return leases.map(({ group, event }) => ({ tag: "delete-lease", val: [group, event] }));
    });
    this.#unsaved = this.#unsaved.concat(this.#appended.splice(0), single);
    this.#inTransaction = false;
    this.#wakes ||= wake;
    super.commit(changes, wake);
  }

  override rollback(): void {
    this.#appended = [];
    this.#inTransaction = false;
    super.rollback();
  }

  override close(): void {
    this.#otherTabs.close();
    this.database.close();
    super.close();
  }
}

function failure(cause: unknown): never {
  const remedy = "check that the site may store data and has room, and open the queue again";
  throw new EvqError("storage", `the browser's storage failed: ${describe(cause)}`, remedy, { cause });
}
