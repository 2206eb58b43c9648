// What a host supplies to keep a queue.

import type * as Imports from "./generated/interfaces/evq-queue-store.js";
import type { Cursor, Entry, EventKey, Lease, Mark, Page, StoreError } from "./wit.js";

/**
 * The WIT's `store` interface, the cases of `transactions.read` that it lacks, and what the host
 * itself needs. The WIT documents each function.
 */
export type Store = typeof Imports & {
  eventsWithIds(ids: bigint[], maxBytes: number): Page;
  idsOfKeys(keys: EventKey[]): (bigint | undefined)[];
  cursorsAfter(after: string | undefined, limit: number): Cursor[];
  marksOn(events: bigint[]): Mark[];
  leasesOn(group: string, events: bigint[]): Lease[];
  recordsAfter(prefix: string, after: string | undefined, limit: number): Entry[];
  raiseFormat(format: number): void;
  /** In a write: whether nobody else has written since this was last asked. */
  isUndisturbed?(): boolean;
  /** Calls `ring` whenever something may have been committed, until the result is called. */
  listen(ring: () => void): () => void;
  /** For a store that must prepare for each step of a task, or save after it. */
  exclusively?<T>(step: () => T): Promise<T>;
  close(): void;
};

/** The wall clock, in Unix milliseconds. */
export type Clock = () => number;

/** How a store returns the `store-error` of a result: jco reads `payload`. */
export class StoreFault extends Error {
  constructor(readonly payload: StoreError) {
    super(payload.tag === "busy" ? "busy" : payload.val.message);
  }
}

export function failed(message: string, remedy: string): StoreFault {
  return new StoreFault({ tag: "failed", val: { message, remedy } });
}
