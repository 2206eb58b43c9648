// Turns a scenario's flat arguments into a call of one of the component's exports.

import { drop } from "../../dist/component.js";
import { ZONE_FILES } from "../../dist/zone-files.js";

const wide = (value) => (value == null ? undefined : BigInt(value));
const camelCase = (name) => name.replace(/-(.)/g, (_, letter) => letter.toUpperCase());

/** The functions `claims.fail` and `claims.release` lack these, so a `settle` request stands in for them. */
const LATER_OPTIONS = ["fatal", "max-backoff-ms", "after-ms"];

/** The setters that take a `u64`, besides those for times. */
const WIDE_SETTERS = ["remove", "cause", "event"];

/** Reads JSON with its integers exact: those that a number would round become strings. */
export function parseArguments(json) {
  return JSON.parse(json.replace(/"(?:[^"\\]|\\.)*"|(\d{16,})/g, (token, digits) => (digits ? `"${digits}"` : token)));
}

/** Calls those of a request's setters whose keys are given. A setter with no parameter is given as `true`. */
function adjusted(request, args, setters) {
  for (const key of setters.filter((key) => args[key] !== undefined && args[key] !== false)) {
    request[camelCase(key)](key.endsWith("-ms") || WIDE_SETTERS.includes(key) ? wide(args[key]) : args[key]);
  }
  return request;
}

/** Lends `give` the `event-options` that are among some arguments. */
function withOptions(requests, args, give) {
  const options = adjusted(new requests.EventOptions(), args, [
    "lane",
    "priority",
    "delay-ms",
    "at",
    "every-ms",
    "cron",
    "cause",
    "budget",
  ]);
  if (args.zone !== undefined) options.zone(args.zone, ZONE_FILES.fileOf(args.zone));
  give(options);
  drop(options);
}

function newEvent(args) {
  return {
    eventType: args["event-type"],
    worker: args.worker,
    payload: args.payload === undefined ? undefined : Buffer.from(args.payload),
    project: args.project,
    job: wide(args.job),
    key: args.key,
  };
}

function pushRequest(requests, args) {
  const request = new requests.Push();
  for (const event of args.events ?? [args])
    withOptions(requests, event, (options) => request.add([newEvent(event)], options));
  return request;
}

function loadRequest(requests, args) {
  const request = new requests.Load(newEvent(args));
  withOptions(requests, args, (options) => request.options(options));
  return adjusted(request, args, ["atomic", "whole", "type-from"]);
}

function withRate(request, { rate }) {
  if (rate) request.rate(rate.count, wide(rate["per-ms"]));
  return request;
}

function settleRequest(requests, args) {
  const request = new requests.Settle(args.action);
  const tickets = args.tickets ?? [];
  request.add(
    tickets.map(({ group, event, token }) => ({ target: { group, event: wide(event) }, token: wide(token) })),
  );
  for (const [index, { error, result }] of tickets.entries()) {
    if (error !== undefined) request.errorOf(index, error);
    if (result !== undefined) request.resultOf(index, Buffer.from(result));
  }
  if (args["default-result"] !== undefined) request.defaultResult(Buffer.from(args["default-result"]));
  return adjusted(request, args, ["from-input", "group", "default-error", "lease-ms", "strict", ...LATER_OPTIONS]);
}

/** Returns the task, and the request that started it if there is one. */
export function call(world, name, args, nowUs) {
  if (["claims.fail", "claims.release"].includes(name) && LATER_OPTIONS.some((key) => key in args)) {
    const { event, token, error } = args;
    const alone = { ...args, action: name.split(".")[1], tickets: [{ event, token, error }], strict: true };
    return call(world, "requests.settle", alone, nowUs);
  }
  const maybe = (key) => wide(args[key]);
  const number = (key) => maybe(key) ?? 0n;
  const flag = (key) => args[key] ?? false;

  const { group, consumer, project, cursor, worker = "" } = args;
  const settings = {
    source: "store",
    output: "json",
    durable: flag("durable"),
    lockTimeoutMs: maybe("lock-timeout-ms"),
    pollMs: maybe("poll-ms"),
  };
  const filter = {
    types: args.types ?? [],
    omitWorkers: args["omit-workers"] ?? [],
    fromWorkers: args["from-workers"] ?? [],
    job: maybe("job"),
    project,
    plugins: [
      ...(args.where ?? []).map((config) => ({ name: "evq:where", config })),
      ...(args.plugins ?? []).map((config) => ({ name: "fake", config })),
    ],
    skipPluginErrors: flag("skip-plugin-errors"),
  };
  const start = ["beginning", "now"].includes(args.start)
    ? { tag: args.start }
    : args.start === undefined
      ? undefined
      : { tag: "after", val: maybe("start") };
  const stop = { maxEvents: maybe("max-events"), idleTimeoutMs: maybe("idle-timeout-ms") };
  const target = { group, event: number("event") };
  const terms = { leaseMs: maybe("lease-ms"), maxAttempts: args["max-attempts"], backoffMs: maybe("backoff-ms") };
  const seeker = { worker, group, filter, start, terms };
  const feed = { filter, consumer, force: flag("force") };
  const delivery = { maxBatch: maybe("max-batch"), ackCommand: args["ack-command"] ?? ["evq"] };
  const stamp = { toolVersion: "0", requestId: "req", time: "now", startedUs: nowUs };
  /** The first of these cases whose key is given. */
  const variant = (cases) =>
    Object.entries(cases).flatMap(([tag, val]) => (val === undefined ? [] : [{ tag, val }]))[0];
  const tail = { filter, last: maybe("last"), withinMs: maybe("within-ms"), follow: flag("follow") };
  const work = { seeker, jobs: args.jobs ?? 1, timeoutMs: maybe("timeout-ms"), stop };
  const follow = {
    feed,
    delivery,
    visibilityTimeoutMs: maybe("visibility-timeout-ms"),
    heartbeatMs: maybe("heartbeat-ms"),
    maxLifetimeMs: maybe("max-lifetime-ms"),
  };
  const each = (tag, numbers = []) => numbers.map((val) => ({ tag, val: wide(val) }));
  const subjects = () => [...each("event", args.events), ...each("timer", args.timers)];
  const selection = () =>
    args.dead ? { tag: "dead" } : { tag: "events", val: BigUint64Array.from(args.events ?? [], wide) };
  const begun = (request) => {
    if (start) request.beginAt(start);
    return request;
  };

  const { requests } = world;
  const newRequest = {
    "requests.push": () => pushRequest(requests, args),
    "requests.load": () => loadRequest(requests, args),
    "requests.timers": () => adjusted(new requests.Timers(), args, ["fire", "remove"]),
    "requests.tail": () => adjusted(new requests.Tail(tail), args, ["envelopes"]),
    "requests.claim-next": () =>
      adjusted(withRate(new requests.ClaimNext(seeker), args), args, ["count", "wait-ms", "peek"]),
    "requests.settle": () => settleRequest(requests, args),
    "requests.work": () => adjusted(withRate(new requests.Work(work), args), args, ["max-backoff-ms"]),
    "requests.status": () => adjusted(new requests.Status(), args, ["count-at-most", "max-age-ms", "check"]),
    "requests.take": () => begun(new requests.Take(feed, delivery, number("timeout-ms"))),
    "requests.follow": () => begun(new requests.Follow(follow)),
    "requests.list-claims": () => adjusted(new requests.ListClaims(group, args.state, args.worker), args, ["event"]),
    "requests.show": () => new requests.Show(variant({ timer: maybe("timer"), event: number("event") })),
    "requests.wait": () => adjusted(new requests.Wait(subjects()), args, ["group", "tree", "timeout-ms"]),
    "requests.cancel": () => adjusted(new requests.Cancel(selection(), filter), args, ["group", "tree", "reason"]),
    "requests.retry": () => adjusted(new requests.Retry(selection(), filter), args, ["group"]),
  }[name];
  if (newRequest) {
    const request = newRequest();
    return { task: request.start(settings), request };
  }

  const parameters = {
    "log.push": [(args.events ?? [args]).map(newEvent)],
    "log.load": [newEvent(args), flag("atomic")],
    "log.list": [
      { filter, after: number("after"), limit: maybe("limit"), last: maybe("last"), waitMs: number("wait-ms") },
    ],
    "log.tail": [tail],
    "log.watch": [{ worker, filter, start: start ?? { tag: "beginning" }, stop }],
    "log.get-cursor": [worker],
    "log.set-cursor": [worker, number("position")],
    "ledger.read-page": [
      {
        filter,
        after: number("after"),
        limit: maybe("limit"),
        wait: flag("wait"),
        waitTimeoutMs: maybe("wait-timeout-ms"),
        stamp,
      },
    ],
    "ledger.follow": [{ filter, after: maybe("after"), stop }],
    "feeds.follow": [follow],
    "feeds.take": [feed, delivery, number("timeout-ms")],
    "feeds.ack": [args["delivery-id"] ?? "", project, consumer],
    "feeds.drain": [feed, cursor],
    "feeds.peek": [feed, cursor, maybe("max-batch"), number("timeout-ms")],
    "claims.claim": [target, worker, terms],
    "claims.check": [target],
    "claims.claim-next": [seeker, number("wait-ms")],
    "claims.renew": [target, number("token"), maybe("lease-ms")],
    "claims.done": [target, number("token")],
    "claims.fail": [target, number("token"), args.error],
    "claims.release": [target, variant({ token: maybe("token"), worker: args.worker }) ?? { tag: "force" }],
    "claims.list-claims": [group, args.state, args.worker],
    "claims.work": [work],
    "upkeep.get-status": [],
    "upkeep.prune": [
      {
        keep: variant({ "within-ms": maybe("within-ms"), last: number("last") }),
        dryRun: flag("dry-run"),
        force: flag("force"),
        vacuum: flag("vacuum"),
      },
    ],
    "upkeep.forget": [
      variant({
        worker: args.worker,
        "group-filter": args.types && [group, filter],
        group,
        feed: { project: project ?? "", consumer },
      }),
    ],
  }[name];
  if (!parameters) throw new Error(`no export is named ${name}`);
  const [owner, member] = name.split(".");
  return { task: world[owner][camelCase(member)](settings, ...parameters) };
}
