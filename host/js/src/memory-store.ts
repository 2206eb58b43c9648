// A store that lives as long as its process. docs/hosts.md walks through it.

import { join, pack, unpack } from "./page.js";
import type { Clock, Store } from "./store.js";
import type { Change, Cursor, Entry, Lease, Mark, Page, Pushed, Query, Scan } from "./wit.js";

const order = <T extends bigint | string>(a: T, b: T) => (a < b ? -1 : a > b ? 1 : 0);
const clamp = (value: bigint, least: number, most: number) => Math.min(Math.max(Number(value), least), most);

/** The first `limit` of a table's rows with `after < event <= through`. */
function between<T extends { event: bigint }>(rows: Iterable<T>, after: bigint, through: bigint, limit: number): T[] {
  const found = [...rows].filter(({ event }) => after < event && event <= through);
  return found.sort((a, b) => order(a.event, b.event)).slice(0, limit);
}

function deleteWhere<K, V>(table: Map<K, V>, doomed: (row: V) => boolean): void {
  for (const [key, row] of table) if (doomed(row)) table.delete(key);
}

export class MemoryStore implements Store {
  /** One page for each event. Ids have no gaps here, so `#log[0]` has the id `#dropped + 1`. */
  readonly #log: Page[] = [];
  #dropped = 0;
  #pruned = 0n;
  readonly #keys = new Map<string, bigint>();
  readonly #cursors = new Map<string, Cursor>();
  readonly #marks = new Map<bigint, Mark>();
  readonly #groups = new Map<string, Map<bigint, Lease>>();
  readonly #records = new Map<string, Entry>();
  /** The length of the log when the open transaction began. */
  #savepoint: number | undefined;
  readonly #listeners = new Set<() => void>();

  constructor(private readonly clock: Clock = Date.now) {}

  begin(): bigint {
    this.#savepoint = this.#log.length;
    return BigInt(this.clock());
  }

  commit(changes: Change[], wake: boolean): void {
    this.#savepoint = undefined;
    for (const change of changes) this.#apply(change);
    if (wake) for (const ring of this.#listeners) ring();
  }

  rollback(): void {
    if (this.#savepoint !== undefined && this.#log.splice(this.#savepoint).length > 0) {
      deleteWhere(this.#keys, (id) => id > this.#end);
    }
    this.#savepoint = undefined;
  }

  get #end(): number {
    return this.#dropped + this.#log.length;
  }

  append(events: Page): Pushed[] {
    const timeMs = this.clock();
    const results = unpack(events).map((row) => {
      const key = `${row.project}/${row.key}`;
      const earlier = this.#keys.get(key);
      if (earlier !== undefined) return { id: earlier, duplicate: true };
      this.#log.push(pack({ ...row, id: this.#end + 1, timeMs, key: "" }));
      if (row.key) this.#keys.set(key, BigInt(this.#end));
      return { id: BigInt(this.#end), duplicate: false };
    });
    if (this.#savepoint === undefined) this.commit([], true);
    return results;
  }

  read({ after, through, backward, maxEvents, maxBytes, recordKey }: Query): Scan {
    // The ids in (low, high] are still to be read. The hint is ignored: the component filters.
    let low = clamp(after, this.#dropped, this.#end);
    let high = clamp(through, 0, this.#end);
    const found: Page[] = [];
    for (let bytes = 0; low < high && found.length < maxEvents && bytes < maxBytes;) {
      const event = this.#log[(backward ? --high : low++) - this.#dropped] as Page;
      found.push(event);
      bytes += event.text.length;
    }
    const reachedBack = low < high ? BigInt(high) : after;
    return {
      events: join(backward ? found.reverse() : found),
      reached: backward ? reachedBack : BigInt(Math.min(low, high)),
      end: BigInt(this.#end),
      pruned: this.#pruned,
      recordValue: recordKey === undefined ? undefined : this.getRecord(recordKey),
    };
  }

  cursors(worker: string | undefined): Cursor[] {
    const found = [...this.#cursors.values()].filter((cursor) => worker === undefined || cursor.worker === worker);
    return found.sort((a, b) => order(a.worker, b.worker));
  }

  marks(after: bigint, through: bigint, limit: number): Mark[] {
    return between(this.#marks.values(), after, through, limit);
  }

  leases(group: string, after: bigint, through: bigint, limit: number): Lease[] {
    return between(this.#groups.get(group)?.values() ?? [], after, through, limit);
  }

  unfinished(group: string, dueAtMs: bigint, event: bigint, limit: number): Lease[] {
    type Due = Pick<Lease, "dueAtMs" | "event">;
    const byDue = (a: Due, b: Due) => order(a.dueAtMs, b.dueAtMs) || order(a.event, b.event);
    return [...(this.#groups.get(group)?.values() ?? [])]
      .filter((lease) => lease.state !== "done" && byDue(lease, { dueAtMs, event }) > 0)
      .sort(byDue)
      .slice(0, limit);
  }

  getRecord(key: string): string | undefined {
    return this.#records.get(key)?.value;
  }

  records(prefix: string): Entry[] {
    return [...this.#records.values()].filter(({ key }) => key.startsWith(prefix));
  }

  #apply({ tag, val }: Change): unknown {
    switch (tag) {
      case "put-cursor":
        return this.#cursors.set(val.worker, val);
      case "delete-cursor":
        return this.#cursors.delete(val);
      case "put-mark":
        return this.#marks.set(val.event, val);
      case "delete-mark":
        return this.#marks.delete(val);
      case "put-lease":
        return this.#groups.set(
          val.group,
          (this.#groups.get(val.group) ?? new Map<bigint, Lease>()).set(val.event, val),
        );
      case "delete-lease":
        return this.#groups.get(val[0])?.delete(val[1]);
      case "delete-leases":
        return this.#groups.delete(val);
      case "put-record":
        return this.#records.set(val.key, val);
      case "delete-record":
        return this.#records.delete(val);
      case "prune":
        this.#dropped += this.#log.splice(0, Number(val) - this.#dropped).length;
        deleteWhere(this.#keys, (id) => id <= val);
        for (const table of [this.#marks, ...this.#groups.values()]) {
          deleteWhere<bigint, { event: bigint }>(table, ({ event }) => event <= val);
        }
        return (this.#pruned = val > this.#pruned ? val : this.#pruned);
    }
  }

  size(): bigint {
    return BigInt(this.#log.reduce((sum, event) => sum + event.headers.length + event.text.length, 0));
  }

  vacuum(): void {
    // The garbage collector gives space back.
  }

  listen(ring: () => void): () => void {
    this.#listeners.add(ring);
    return () => this.#listeners.delete(ring);
  }

  close(): void {
    this.#log.length = 0;
  }
}
