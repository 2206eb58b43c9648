// The WIT's types, as jco declares them.

export type { Seeker } from "./generated/interfaces/evq-queue-claims.js";
export type { Delivery, Feed } from "./generated/interfaces/evq-queue-feeds.js";
export type { NewEvent } from "./generated/interfaces/evq-queue-log.js";
export type {
  Change,
  Cursor,
  Entry,
  Hint,
  Intent,
  Lease,
  Mark,
  Query,
  Scan,
  StoreError,
} from "./generated/interfaces/evq-queue-store.js";
export type { ConsumerName, PruneRequest } from "./generated/interfaces/evq-queue-upkeep.js";
export type { HandlerOutcome, Report, Sleep, Step, Task, Verdicts } from "./generated/interfaces/evq-queue-tasks.js";
export type {
  ClaimState,
  Error,
  Filter,
  Page,
  Plugin,
  Pushed,
  Settings,
  Start,
  StopRule,
} from "./generated/interfaces/evq-queue-types.js";
export type { Batch, Claim, ClaimOutcome, Pruned, Value } from "./generated/interfaces/evq-queue-values.js";
export type { Begun, EventKey, Read, Rows } from "./generated/interfaces/evq-store-transactions.js";
export type {
  Action,
  EventOptions,
  Push,
  PushedTimer,
  Selection,
  Settle,
  Subject,
  Ticket,
  Work,
} from "./generated/interfaces/evq-requests-requests.js";
export type { Root as World } from "./generated/queue.js";
