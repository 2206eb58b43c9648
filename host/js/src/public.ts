// What both entries export, besides their ways to open a queue.

export { type ErrorKind, EvqError } from "./error.js";
export type { Event } from "./event.js";
export type {
  Accept,
  CancelOptions,
  ClaimsOptions,
  DrainOptions,
  FailedTicket,
  FailOptions,
  Filter,
  FollowOptions,
  Forgotten,
  Handler,
  ListOptions,
  LoadOptions,
  NewEvent,
  NewResult,
  NextOptions,
  Options,
  PruneOptions,
  Rate,
  RetryOptions,
  Schedule,
  Selection,
  Start,
  StatusOptions,
  Subject,
  TailOptions,
  TakeOptions,
  Ticket,
  TimeZone,
  WaitOptions,
  WatchOptions,
  WorkOptions,
} from "./options.js";
export type { Queue } from "./queue.js";
export type { Acked, Batch, Claim, ClaimState, Lease, Loaded, Pruned, Pushed, Settled } from "./results.js";
export type { Consumer, Status } from "./status.js";
export type { Cancelled, Finished, InGroup, PastAttempt, Story, Why } from "./story.js";
export type { Stream } from "./stream.js";
export type { Timer } from "./timer.js";
