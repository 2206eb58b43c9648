// What callers get back.

import { EvqError } from "./error.js";
import { type Event, eventsOf } from "./event.js";
import type * as wit from "./wit.js";

/** The result of a push. */
export interface Pushed {
  /** The new event's id, or that of the event that had its key. 0 for a timer that has not fired. */
  readonly id: number;
  /** Whether the key was already used. */
  readonly duplicate: boolean;
  /** The number of the timer that was made, or that had the key. */
  readonly timer?: number;
  /** When that timer is due. */
  readonly due?: Date;
}

/** The result of a load. */
export interface Loaded {
  /** How many events were appended. */
  readonly stored: number;
  /** How many were not, because their key was already used. */
  readonly duplicates: number;
  /** How many timers were made, if any were. */
  readonly timers?: number;
}

/** Where an event stands in a group. */
export type ClaimState =
  /** Under a live lease. */
  | "held"
  /** Failed, lapsed or put off, and due for another attempt. */
  | "waiting"
  /** Released. */
  | "free"
  /** Finished for good, or under a plain claim. */
  | "done"
  /** Out of attempts. */
  | "dead";

/** Who has an event. */
export interface Claim {
  /** The event's id. */
  readonly event: number;
  /** The worker that claimed it last. */
  readonly worker: string;
  readonly state: ClaimState;
  /** How many leases it has had; 0 under a plain claim. */
  readonly attempt: number;
  /** When a held lease lapses, or a waiting event may be claimed again. */
  readonly due: Date | undefined;
  /** Why the last attempt failed, or the event was cancelled. */
  readonly error: string | undefined;
  /** Only there if it was. Its state is then `done`. */
  readonly cancelled?: true;
}

/** One attempt on one event. */
export interface Lease {
  readonly event: Event;
  readonly group: string;
  /** Works until the event is claimed again. */
  readonly token: number;
  /** 1 for the first. */
  readonly attempt: number;
  /** When others may take the event, unless the lease is renewed. */
  readonly expires: Date;
}

/** What became of one ticket among many, in the form that `Promise.allSettled` uses. */
export type Settled =
  { readonly status: "fulfilled"; readonly value: Claim } | { readonly status: "rejected"; readonly reason: EvqError };

/** Events that come again, under the same id, until they are acked. */
export interface Batch {
  /** What to give `ack`. */
  readonly deliveryId: string;
  /** 1 for the first delivery. */
  readonly attempt: number;
  /** Whether other events wait behind this batch. */
  readonly more: boolean;
  /** At least one. */
  readonly events: Event[];
}

/** The result of an ack. */
export interface Acked {
  /** False if it had been acked already. */
  readonly moved: boolean;
  /** The feed's cursor now. */
  readonly cursor: number;
}

/** The result of a prune. */
export interface Pruned {
  /** How many events were deleted, or would be. */
  readonly events: number;
  /** The id through which events are now pruned, or would be. */
  readonly through: number;
  /** Who kept more from being deleted, each with the id through which it has finished. */
  readonly heldBy: { readonly kind: "worker" | "feed" | "group"; readonly name: string; readonly position: number }[];
}

/** @internal */
export function prunedOf({ events, through, heldBy }: wit.Pruned): Pruned {
  const holders = heldBy.map((holder) => ({ ...holder, position: Number(holder.position) }));
  return { events: Number(events), through: Number(through), heldBy: holders };
}

/** @internal For a result that the WIT promises. */
export function expected<T>(result: T | undefined): T {
  if (result === undefined) throw new EvqError("storage", "the queue component gave no result", "this is a bug in evq");
  return result;
}

/** @internal */
export function pushedOf(results: wit.Pushed[], timers: wit.PushedTimer[]): Pushed[] {
  const all: Pushed[] = results.map(({ id, duplicate }) => ({ id: Number(id), duplicate }));
  for (const { index, number, dueAtMs } of timers)
    all[index] = { ...expected(all[index]), timer: Number(number), due: new Date(Number(dueAtMs)) };
  return all;
}

/** @internal */
export function claimOf({ event, worker, state, token, attempt, dueAtMs, error }: wit.Claim): Claim {
  return {
    event: Number(event),
    worker,
    state,
    attempt,
    due: dueAtMs === undefined ? undefined : new Date(Number(dueAtMs)),
    error,
    ...(state === "done" && token === undefined && error !== undefined && { cancelled: true }),
  };
}

/** @internal Pairs each event with the claim at the same index. */
export function leasesOf(page: wit.Page, claims: wit.Claim[]): Lease[] {
  return eventsOf(page).map((event, index) => {
    const { group, token, attempt, dueAtMs } = expected(claims[index]);
    return { event, group, token: Number(token), attempt, expires: new Date(Number(dueAtMs)) };
  });
}

/** @internal Merges the claims of the tickets that worked with the refusals of the others. */
export function settledOf(claims: wit.Claim[], refused: [index: number, error: wit.Error][]): Settled[] {
  const errors = new Map(refused);
  let nextClaim = 0;
  return Array.from({ length: claims.length + errors.size }, (_, index): Settled => {
    const error = errors.get(index);
    if (error) return { status: "rejected", reason: new EvqError(error.kind, error.message, error.remedy) };
    return { status: "fulfilled", value: claimOf(expected(claims[nextClaim++])) };
  });
}

/** @internal */
export function batchOf({ deliveryId, attempt, more, events }: wit.Batch): Batch | undefined {
  return deliveryId === undefined ? undefined : { deliveryId, attempt, more, events: eventsOf(events) };
}
