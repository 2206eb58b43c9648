// What a host supplies to keep a queue.

import type * as Imports from "./generated/interfaces/evq-queue-store.js";
import type { StoreError } from "./wit.js";

/** The WIT's `store` interface, which documents each function, and what the host itself needs. */
export type Store = typeof Imports & {
  /** Calls `ring` whenever something may have been committed, until the result is called. */
  listen(ring: () => void): () => void;
  close(): void;
};

/** The wall clock, in Unix milliseconds. */
export type Clock = () => number;

/** How a store answers the `store-error` of a result: jco reads `payload`. */
export class StoreFault extends Error {
  constructor(readonly payload: StoreError) {
    super(payload.tag === "busy" ? "busy" : payload.val.message);
  }
}

export function failed(message: string, remedy: string): StoreFault {
  return new StoreFault({ tag: "failed", val: { message, remedy } });
}
