// What callers pass in.

import type { Event } from "./event.js";
import type { ClaimState, Lease } from "./results.js";

/** How to open a queue. */
export interface Options {
  /**
   * When a commit counts as done: once it would survive a power cut (`"full"`, the default), or a
   * crash of the process (`"normal"`: a power cut may lose the last events and use their ids again).
   */
  durability?: "full" | "normal";
  /** How long to wait for another writer before failing as busy. Default 30 s. */
  lockTimeoutMs?: number;
  /** How often a waiting call looks even though no commit was announced. Default 3 s. */
  pollMs?: number;
  /** Receives warnings, such as that events were pruned unread. By default they are dropped. */
  onWarning?: (message: string) => void;
  /** For a file: the library through which your program opens it too, if that loads both. */
  sqlite?: "better-sqlite3" | "node:sqlite";
}

/**
 * `"UTC"`, a POSIX rule such as `"EST5EDT,M3.2.0,M11.1.0"`, or a name with the bytes of its TZif
 * file. In Node a name such as `"Europe/Berlin"` is enough, if the system has its file.
 */
export type TimeZone = string | { name: string; tzif: Uint8Array };

/** When an event runs, and what led to it. */
export interface Schedule {
  /** In each group, the events of a lane run one at a time and in order. Up to 256 bytes. */
  lane?: string;
  /** From 0 to 9, and higher is claimed first. Default 0. */
  priority?: number;
  /** Makes a timer, which appends the event after this long. */
  delayMs?: number;
  /** Makes a timer for a time. Text is RFC 3339, a date and time in `timeZone`, or Unix seconds. */
  at?: Date | string;
  /** The zone of local times and cron lines. By default the system's; a browser has no default. */
  timeZone?: TimeZone;
  /** The id of the event that led to it. One that is unknown or pruned is dropped, with a warning. */
  cause?: number;
  /** It may lead to at most so many others, at any depth. A push past that is `refused`. */
  budget?: number;
}

/** An event to push. It may have one of `delayMs`, `at`, `everyMs` and `cron`. */
export interface NewEvent extends Schedule {
  type: string;
  worker: string;
  /** Anything that `JSON.stringify` takes. Default `{}`. */
  payload?: unknown;
  /** Instead of `payload`: JSON text, which is kept token for token. */
  payloadJson?: string;
  /** Default `default`. */
  project?: string;
  /** A number from 1 up that ties events together. */
  job?: number | bigint;
  /** Makes the push safe to repeat: a key already used in the project appends nothing. */
  key?: string;
  /** Makes a timer that repeats. The `key` is its name, by which a later push changes it. */
  everyMs?: number;
  /** Like `everyMs`, by a cron line of five fields. */
  cron?: string;
}

/**
 * Whether an event passes. It may be asked more than once about an event, and out of order. It sees
 * the event without its lane, priority and cause.
 */
export type Accept = (event: Event) => boolean | PromiseLike<boolean>;

/** Which events a read sees. An event must pass every part; an empty list passes all. */
export interface Filter {
  /** Any of these: an exact type, `prefix.*` or `*`. */
  type?: string | readonly string[];
  /** Rejects these workers' events. */
  omitWorker?: string | readonly string[];
  /** Passes only these workers' events. */
  onlyWorker?: string | readonly string[];
  job?: number | bigint;
  /** For a feed, this names its project. */
  project?: string;
  /** Conditions on the payload, such as `user.level>=3`, `branch=main` or a bare path. All must hold. */
  where?: string | readonly string[];
  /** Asked about the events that pass the other parts. */
  accept?: Accept;
  /** Stands for `accept` in the store. Groups and feeds need it: one name, one meaning. */
  name?: string;
}

/** Where a consumer with no saved position begins: at the oldest kept event, at the end, or after an id. */
export type Start = "beginning" | "now" | number;

export interface Abortable {
  /** Ends the call, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** The schedule is for what a line does not give in its `evq` object. */
export interface LoadOptions extends Schedule, Abortable {}

export interface ListOptions extends Abortable {
  filter?: Filter | Accept;
  /** Only events with greater ids. */
  since?: number;
  /** Only the first so many. Default 0, which is all. */
  limit?: number;
  /** Only the last so many. This overrides `limit`. */
  tail?: number;
  /** If nothing matches yet, waits this long for it. */
  waitMs?: number;
}

export interface TailOptions extends Abortable {
  filter?: Filter | Accept;
  /** Starts with the last so many events. Default 20. */
  last?: number;
  /** Starts with the events of this much past time. This overrides `last`. */
  withinMs?: number;
  /** Goes on with new events as they come. */
  follow?: boolean;
}

export interface WatchOptions extends Abortable {
  /** The cursor moves past the events that do not pass. */
  filter?: Filter | Accept;
  /** For a worker with no cursor yet. Default `"beginning"`. */
  start?: Start;
  /** Ends after so many events. */
  maxEvents?: number;
  /** Ends after this long with no matching event. */
  idleTimeoutMs?: number;
}

/** At most `count` leases begin in any stretch of `perMs`. */
export interface Rate {
  /** From 1 to 10,000. */
  count: number;
  perMs: number;
}

export interface NextOptions extends Abortable {
  /** The workers of one group compete; groups are independent. Default `default`. */
  group?: string;
  filter?: Filter;
  /** Where a filter that is new to the group begins. Required if the worker has a watch cursor. */
  start?: Start;
  /** Default 15 minutes. */
  leaseMs?: number;
  /** Failures and lapses before the event is dead. Default 3. */
  maxAttempts?: number;
  /** The wait after the first failure, doubled after each other. Default 1 s. */
  backoffMs?: number;
  /** Shared by all of the group's workers that give the same rate. */
  rate?: Rate;
  /** If no event is free, waits this long for one. */
  waitMs?: number;
}

/**
 * What it returns is stored as the result, and an exception fails the attempt. The signal says that
 * the attempt no longer counts: it has timed out, was cancelled or has lost its lease.
 */
export type Handler = (lease: Lease, signal: AbortSignal) => unknown;

/** Here a lease lasts 30 s by default, and is renewed until its handler ends. */
export interface WorkOptions extends Omit<NextOptions, "waitMs"> {
  /** How many handlers run at once; 1 to 256. Default 1. */
  jobs?: number;
  /** Fails an attempt that takes longer, once its handler has ended. */
  timeoutMs?: number;
  /** A ceiling for the doubling of the back-off. */
  maxBackoffMs?: number;
  /** Ends after so many attempts. */
  maxEvents?: number;
  /** Ends after this long with nothing to run. */
  idleTimeoutMs?: number;
}

export interface ClaimsOptions extends Abortable {
  /** By default all groups. */
  group?: string;
  state?: ClaimState;
  worker?: string;
  event?: number;
}

/** It needs one of `olderThanMs` and `keep`. */
export interface PruneOptions {
  olderThanMs?: number;
  /** How many of the newest events stay. */
  keep?: number;
  /** Only says what would go. */
  dryRun?: boolean;
  /** Also deletes what a worker, feed or group has not finished. */
  force?: boolean;
  /** Rewrites the file afterwards, to give its free space back. */
  vacuum?: boolean;
}

/** A worker's cursor, a feed, a whole group, or only a group's position for exactly one filter. */
export type Forgotten =
  { worker: string } | { project: string; consumer?: string } | { group: string; filter?: Filter };

/** Names an attempt, perhaps one that another process began. A `Lease` is one. */
export interface Ticket {
  /** By default the group in which the token was given out. */
  readonly group?: string;
  readonly event: number | { readonly id: number };
  readonly token: number;
}

/** What an attempt has made. It may have one of the two. */
export interface NewResult {
  /** Anything that `JSON.stringify` takes. */
  readonly result?: unknown;
  /** JSON text, which is kept token for token. */
  readonly resultJson?: string;
}

/** A ticket for `failAll`. */
export interface FailedTicket extends Ticket {
  /** Why this attempt failed. By default the error that is given for all of them. */
  readonly error?: unknown;
}

export interface FailOptions {
  /** Makes the event dead at once, whatever attempts it has left. */
  fatal?: boolean;
  /** A ceiling for the doubling of the back-off. It is not stored, so give it with each failure. */
  maxBackoffMs?: number;
}

/** An event's id, or what has an `id` or else a `timer`, as an event and the result of a push do. */
export type Subject = number | { readonly id?: number; readonly timer?: number };

export interface WaitOptions extends Abortable {
  /** By default each group that has claimed or matches the event, and at least one. */
  group?: string;
  /** Also waits for all that the events lead to. */
  tree?: boolean;
  /** Gives up after this long. What is left is then `pending`. */
  timeoutMs?: number;
}

/** Events by their ids, or all that are dead, each in the groups where it is. */
export type Selection = number | Iterable<number> | "dead";

export interface RetryOptions {
  /** By default all groups. */
  group?: string;
  /** Only the dead events that pass. An event that is named and does not pass is an error. */
  filter?: Filter | Accept;
}

export interface CancelOptions extends RetryOptions {
  /** Also all that the events have led to, or will. */
  tree?: boolean;
  /** For `show` and `wait` to tell. */
  reason?: string;
}

export interface StatusOptions {
  /** What has waited longer than this is a problem. Default 5 minutes. */
  maxAgeMs?: number;
}

export interface FeedOptions extends Abortable {
  /** Names one more, independent feed of the project. */
  consumer?: string;
  /** Its project is the feed's. Its other parts need a consumer, and are stored with that. */
  filter?: Filter;
  /** Where a consumer that is new begins. Default `"beginning"`. */
  start?: Start;
  /** Replaces the stored filter; otherwise a different one is refused. */
  force?: boolean;
  /** The most events in a new batch. Default 1,000. */
  maxBatch?: number;
}

export type DrainOptions = Omit<FeedOptions, "start" | "maxBatch">;

export interface TakeOptions extends FeedOptions {
  /** If the feed has no events, waits this long for one. */
  waitMs?: number;
}

export interface FollowOptions extends FeedOptions {
  /** When an unacked batch comes again. Default 90 s. */
  visibilityTimeoutMs?: number;
}
