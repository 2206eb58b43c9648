// Turns the arguments of `Queue`'s methods into calls of the component's exports.
// push.ts does that for new events, settle.ts for tickets, outcomes.ts for what became of events,
// upkeep.ts for listing claims and pruning, and work.ts for pools.

import type { Command } from "./driver.js";
import { EvqError } from "./error.js";
import { Judge } from "./judge.js";
import type * as api from "./options.js";
import { boolean, callable, invalid, millis, only, optional, signalOf, text, texts, u32, u64 } from "./scalars.js";
import type * as wit from "./wit.js";

const FILTER_KEYS = ["type", "omitWorker", "onlyWorker", "job", "project", "where", "accept", "name"] as const;
const NEXT_KEYS = [
  "group",
  "filter",
  "start",
  "leaseMs",
  "maxAttempts",
  "backoffMs",
  "rate",
  "waitMs",
  "signal",
] as const;
const FEED_KEYS = ["consumer", "filter", "start", "force", "maxBatch", "signal"] as const;

export function settings(options: api.Options): wit.Settings {
  const { lockTimeoutMs, pollMs, onWarning } = only("the options", options, [
    "durability",
    "lockTimeoutMs",
    "pollMs",
    "onWarning",
    "sqlite",
  ]);
  const durability: unknown = options.durability ?? "full";
  if (durability !== "full" && durability !== "normal")
    throw invalid("durability", durability, 'give "full" or "normal"');
  optional(callable, "onWarning", onWarning);
  return {
    source: "store",
    output: "typed",
    durable: durability === "full",
    lockTimeoutMs: optional(millis, "lockTimeoutMs", lockTimeoutMs),
    pollMs: optional(millis, "pollMs", pollMs),
  };
}

/** `stored` says that the component will tell this filter from others by the name of its function. */
export function filterOf(given: api.Filter | api.Accept = {}, stored = false): { filter: wit.Filter; judge: Judge } {
  const parts: api.Filter = typeof given === "function" ? { accept: given } : only("the filter", given, FILTER_KEYS);
  if (stored && parts.accept && parts.name === undefined) {
    const remedy = "give { accept, name }, with a name that no other function has";
    throw new EvqError("invalid", "a group or feed remembers its filter, so the function needs a name", remedy);
  }
  optional(callable, "accept", parts.accept);
  const judge = new Judge(parts.accept, optional(text, "the filter's name", parts.name));
  const conditions = texts("the condition", parts.where).map((config) => ({ name: "evq:where", config }));
  const filter = {
    types: texts("the type", parts.type),
    omitWorkers: texts("the worker", parts.omitWorker),
    fromWorkers: texts("the worker", parts.onlyWorker),
    job: optional(u64, "the job", parts.job),
    project: optional(text, "the project", parts.project),
    plugins: [...conditions, ...judge.plugins],
    skipPluginErrors: false,
  };
  return { filter, judge };
}

function start(what: string, value: unknown): wit.Start {
  if (value === "beginning" || value === "now") return { tag: value };
  if (typeof value === "string") throw invalid(what, value, 'give "beginning", "now" or an id');
  return { tag: "after", val: u64(what, value) };
}

export function list(options: api.ListOptions): Command {
  only("the options", options, ["filter", "since", "limit", "tail", "waitMs", "signal"]);
  const { filter, judge } = filterOf(options.filter);
  const request = {
    filter,
    after: u64("since", options.since ?? 0),
    limit: u64("limit", options.limit ?? 0),
    last: optional(u64, "tail", options.tail),
    waitMs: millis("waitMs", options.waitMs ?? 0),
  };
  return { start: ({ log }, settings) => log.list(settings, request), judge, signal: signalOf(options) };
}

export function tail(options: api.TailOptions): Command {
  only("the options", options, ["filter", "last", "withinMs", "follow", "signal"]);
  const { filter, judge } = filterOf(options.filter);
  const request = {
    filter,
    last: optional(u64, "last", options.last),
    withinMs: optional(millis, "withinMs", options.withinMs),
    follow: boolean("follow", options.follow ?? false),
  };
  return { start: ({ log }, settings) => log.tail(settings, request), judge, signal: signalOf(options) };
}

export function stopRuleOf(options: { maxEvents?: number; idleTimeoutMs?: number }): wit.StopRule {
  return {
    maxEvents: optional(u64, "maxEvents", options.maxEvents),
    idleTimeoutMs: optional(millis, "idleTimeoutMs", options.idleTimeoutMs),
  };
}

export function watch(worker: string, options: api.WatchOptions): Command {
  only("the options", options, ["filter", "start", "maxEvents", "idleTimeoutMs", "signal"]);
  const { filter, judge } = filterOf(options.filter);
  const request = {
    worker: text("the worker", worker),
    filter,
    start: start("start", options.start ?? "beginning"),
    stop: stopRuleOf(options),
  };
  return { start: ({ log }, settings) => log.watch(settings, request), judge, signal: signalOf(options) };
}

export function cursor(worker: string): Command {
  text("the worker", worker);
  return { start: ({ log }, settings) => log.getCursor(settings, worker) };
}

export function setCursor(worker: string, id: number): Command {
  text("the worker", worker);
  const position = u64("the cursor", id);
  return { start: ({ log }, settings) => log.setCursor(settings, worker, position) };
}

export function claim(worker: string, id: number): Command {
  text("the worker", worker);
  const event = u64("the event", id);
  return { start: ({ claims }, settings) => claims.claim(settings, { event }, worker, {}) };
}

export function checkClaim(id: number): Command {
  const event = u64("the event", id);
  return { start: ({ claims }, settings) => claims.check(settings, { event }) };
}

function rateOf(what: string, value: unknown): { count: number; perMs: bigint } {
  const { count, perMs } = only(what, value as api.Rate, ["count", "perMs"]);
  return { count: u32("the rate's count", count), perMs: millis("the rate's perMs", perMs) };
}

interface Search {
  seeker: wit.Seeker;
  rate: ReturnType<typeof rateOf> | undefined;
  waitMs: bigint;
  judge: Judge;
}

/** What `claimNext`, `claimBatch` and `work` have in common. */
export function searchOf(worker: string, options: api.NextOptions): Search {
  only("the options", options, NEXT_KEYS);
  const { filter, judge } = filterOf(options.filter, true);
  const seeker: wit.Seeker = {
    worker: text("the worker", worker),
    group: optional(text, "the group", options.group),
    filter,
    start: optional(start, "start", options.start),
    terms: {
      leaseMs: optional(millis, "leaseMs", options.leaseMs),
      maxAttempts: optional(u32, "maxAttempts", options.maxAttempts),
      backoffMs: optional(millis, "backoffMs", options.backoffMs),
    },
  };
  const rate = optional(rateOf, "the rate", options.rate);
  return { seeker, rate, waitMs: millis("waitMs", options.waitMs ?? 0), judge };
}

/** The component's function for one lease, which has no rate. */
export function claimNext(worker: string, options: api.NextOptions): Command {
  const { seeker, waitMs, judge } = searchOf(worker, options);
  return {
    start: ({ claims }, settings) => claims.claimNext(settings, seeker, waitMs),
    judge,
    signal: signalOf(options),
  };
}

export function claimBatch(worker: string, count: number, options: api.NextOptions): Command {
  const atMost = u32("the count", count);
  const { seeker, rate, waitMs, judge } = searchOf(worker, options);
  const request = ({ requests }: wit.World) => {
    const next = new requests.ClaimNext(seeker);
    next.count(atMost);
    next.waitMs(waitMs);
    if (rate) next.rate(rate.count, rate.perMs);
    return next;
  };
  return { request, judge, signal: signalOf(options) };
}

function feedOf(options: api.FeedOptions): { feed: wit.Feed; delivery: wit.Delivery; judge: Judge } {
  const { filter, judge } = filterOf(options.filter, true);
  return {
    feed: { filter, consumer: optional(text, "the consumer", options.consumer), force: options.force === true },
    delivery: { maxBatch: optional(u64, "maxBatch", options.maxBatch), ackCommand: [] },
    judge,
  };
}

export function take(options: api.TakeOptions): Command {
  const { feed, delivery, judge } = feedOf(only("the options", options, [...FEED_KEYS, "waitMs"]));
  const waitMs = millis("waitMs", options.waitMs ?? 0);
  const beginning = optional(start, "start", options.start);
  const request = ({ requests }: wit.World) => {
    const take = new requests.Take(feed, delivery, waitMs);
    if (beginning) take.beginAt(beginning);
    return take;
  };
  return { request, judge, signal: signalOf(options) };
}

export function follow(options: api.FollowOptions): Command {
  const { feed, delivery, judge } = feedOf(only("the options", options, [...FEED_KEYS, "visibilityTimeoutMs"]));
  const visibilityTimeoutMs = optional(millis, "visibilityTimeoutMs", options.visibilityTimeoutMs);
  const beginning = optional(start, "start", options.start);
  const request = ({ requests }: wit.World) => {
    // Heartbeats show that a follower in another process lives; this one shares the caller's fate.
    const follow = new requests.Follow({ feed, delivery, visibilityTimeoutMs, heartbeatMs: 0n });
    if (beginning) follow.beginAt(beginning);
    return follow;
  };
  return { request, judge, signal: signalOf(options) };
}

export function drain(options: api.DrainOptions): Command {
  const { feed, judge } = feedOf(only("the options", options, ["consumer", "filter", "force", "signal"]));
  return { start: ({ feeds }, settings) => feeds.drain(settings, feed, undefined), judge, signal: signalOf(options) };
}

export function ack(deliveryId: string): Command {
  text("the delivery id", deliveryId);
  return { start: ({ feeds }, settings) => feeds.ack(settings, deliveryId, undefined, undefined) };
}

export function timers(options: api.Abortable): Command {
  const signal = signalOf(only("the options", options, ["signal"]));
  return { request: ({ requests }) => new requests.Timers(), signal };
}

export function fireTimers(): Command {
  return {
    request: ({ requests }) => {
      const request = new requests.Timers();
      request.fire();
      return request;
    },
  };
}

export function removeTimer(timer: number): Command {
  const number = u64("the timer", timer);
  return {
    request: ({ requests }) => {
      const request = new requests.Timers();
      request.remove(number);
      return request;
    },
  };
}
