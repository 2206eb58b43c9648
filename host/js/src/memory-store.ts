// A store that lives as long as its process. docs/hosts.md walks through it.

import { compareNumbers, compareTexts, leastText } from "./order.js";
import { join, pack, unpack } from "./page.js";
import { SortedTable } from "./sorted-table.js";
import type { Clock, Store } from "./store.js";
import type { Change, Cursor, Entry, EventKey, Lease, Mark, Page, Pushed, Query, Scan } from "./wit.js";

type OnEvent = Pick<Lease, "event">;
type Due = Pick<Lease, "dueAtMs" | "event">;

const byEvent = (a: OnEvent, b: OnEvent) => compareNumbers(a.event, b.event);
const byDue = (a: Due, b: Due) => compareNumbers(a.dueAtMs, b.dueAtMs) || byEvent(a, b);
const clamp = (value: bigint, least: number, most: number) => Math.min(Math.max(Number(value), least), most);

/** The first `limit` of a table's rows with `after < event <= through`. */
function between<T extends OnEvent>(
  table: SortedTable<T, OnEvent>,
  after: bigint,
  through: bigint,
  limit: number,
): T[] {
  return table.range({ event: after + 1n }, limit, ({ event }) => event <= through);
}

/** One group's leases, with an index of those that are not done. */
class Group {
  readonly leases = new SortedTable<Lease, OnEvent>(byEvent);
  readonly unfinished = new SortedTable<Lease, Due>(byDue);

  put(lease: Lease): void {
    const replaced = this.leases.put(lease);
    if (replaced) this.unfinished.delete(replaced);
    if (lease.state !== "done") this.unfinished.put(lease);
  }

  delete(event: bigint): void {
    const deleted = this.leases.delete({ event });
    if (deleted) this.unfinished.delete(deleted);
  }
}

export class MemoryStore implements Store {
  /** One page for each event. Ids have no gaps here, so `#log[0]` has the id `#dropped + 1`. */
  readonly #log: Page[] = [];
  #dropped = 0;
  #pruned = 0n;
  /** In order of id. */
  readonly #keys = new Map<string, bigint>();
  readonly #cursors = new SortedTable<Cursor, { worker: string }>((a, b) => compareTexts(a.worker, b.worker));
  readonly #marks = new SortedTable<Mark, OnEvent>(byEvent);
  readonly #groups = new Map<string, Group>();
  readonly #records = new SortedTable<Entry, { key: string }>((a, b) => compareTexts(a.key, b.key));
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
    if (wake) this.ring();
  }

  protected ring(): void {
    for (const ring of this.#listeners) ring();
  }

  rollback(): void {
    if (this.#savepoint !== undefined && this.#log.splice(this.#savepoint).length > 0) {
      for (const [key, id] of this.#keys) if (id > this.#end) this.#keys.delete(key);
    }
    this.#savepoint = undefined;
  }

  get #end(): number {
    return this.#dropped + this.#log.length;
  }

  append(events: Page): Pushed[] {
    const results = this.appendAt(events, this.clock());
    if (this.#savepoint === undefined) this.commit([], true);
    return results;
  }

  protected appendAt(events: Page, timeMs: number): Pushed[] {
    return unpack(events).map((row) => {
      const key = `${row.project}/${row.key}`;
      const earlier = this.#keys.get(key);
      if (earlier !== undefined) return { id: earlier, duplicate: true };
      this.#log.push(pack({ ...row, id: this.#end + 1, timeMs, key: "" }));
      if (row.key) this.#keys.set(key, BigInt(this.#end));
      return { id: BigInt(this.#end), duplicate: false };
    });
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

  eventsWithIds(ids: bigint[], maxBytes: number): Page {
    const found: Page[] = [];
    let bytes = 0;
    for (const id of ids) {
      if (bytes >= maxBytes) break;
      const event = this.#log[Number(id) - this.#dropped - 1];
      if (!event) continue;
      found.push(event);
      bytes += event.text.length;
    }
    return join(found);
  }

  idsOfKeys(keys: EventKey[]): (bigint | undefined)[] {
    return keys.map(({ project, key }) => this.#keys.get(`${project}/${key}`));
  }

  cursors(worker: string | undefined): Cursor[] {
    if (worker === undefined) return this.cursorsAfter(undefined, Infinity);
    const cursor = this.#cursors.get({ worker });
    return cursor ? [cursor] : [];
  }

  cursorsAfter(after: string | undefined, limit: number): Cursor[] {
    return this.#cursors.range({ worker: leastText("", after) }, limit);
  }

  marks(after: bigint, through: bigint, limit: number): Mark[] {
    return between(this.#marks, after, through, limit);
  }

  marksOn(events: bigint[]): Mark[] {
    return events.flatMap((event) => this.#marks.get({ event }) ?? []);
  }

  leases(group: string, after: bigint, through: bigint, limit: number): Lease[] {
    const leases = this.#groups.get(group)?.leases;
    return leases ? between(leases, after, through, limit) : [];
  }

  leasesOn(group: string, events: bigint[]): Lease[] {
    const leases = this.#groups.get(group)?.leases;
    return events.flatMap((event) => leases?.get({ event }) ?? []);
  }

  unfinished(group: string, dueAtMs: bigint, event: bigint, limit: number): Lease[] {
    return this.#groups.get(group)?.unfinished.range({ dueAtMs, event: event + 1n }, limit) ?? [];
  }

  getRecord(key: string): string | undefined {
    return this.#records.get({ key })?.value;
  }

  records(prefix: string): Entry[] {
    return this.recordsAfter(prefix, undefined, Infinity);
  }

  recordsAfter(prefix: string, after: string | undefined, limit: number): Entry[] {
    return this.#records.range({ key: leastText(prefix, after) }, limit, ({ key }) => key.startsWith(prefix));
  }

  #apply({ tag, val }: Change): void {
    switch (tag) {
      case "put-cursor":
        this.#cursors.put(val);
        break;
      case "delete-cursor":
        this.#cursors.delete({ worker: val });
        break;
      case "put-mark":
        this.#marks.put(val);
        break;
      case "delete-mark":
        this.#marks.delete({ event: val });
        break;
      case "put-lease": {
        const group = this.#groups.get(val.group) ?? new Group();
        group.put(val);
        this.#groups.set(val.group, group);
        break;
      }
      case "delete-lease":
        this.#groups.get(val[0])?.delete(val[1]);
        break;
      case "delete-leases":
        this.#groups.delete(val);
        break;
      case "put-record":
        this.#records.put(val);
        break;
      case "delete-record":
        this.#records.delete({ key: val });
        break;
      case "prune":
        this.#prune(val);
        break;
    }
  }

  #prune(through: bigint): void {
    if (through > this.#pruned) this.#pruned = through;
    this.#log.splice(0, Number(through) - this.#dropped);
    this.#dropped = Number(this.#pruned);
    for (const [key, id] of this.#keys) {
      if (id > through) break;
      this.#keys.delete(key);
    }
    for (const mark of between(this.#marks, 0n, through, Infinity)) this.#marks.delete(mark);
    for (const group of this.#groups.values()) {
      for (const { event } of between(group.leases, 0n, through, Infinity)) group.delete(event);
    }
  }

  raiseFormat(): void {
    // A format keeps older releases out, and no other release can open this store.
  }

  size(): bigint {
    // JavaScript cannot tell how much memory an object takes.
    return 0n;
  }

  vacuum(): void {
    // The garbage collector gives space back.
  }

  listen(ring: () => void): () => void {
    this.#listeners.add(ring);
    return () => this.#listeners.delete(ring);
  }

  protected clear(): void {
    this.#log.length = 0;
    this.#dropped = 0;
    this.#pruned = 0n;
    for (const table of [this.#keys, this.#cursors, this.#marks, this.#groups, this.#records]) table.clear();
  }

  close(): void {
    this.clear();
  }
}
