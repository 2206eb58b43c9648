// Runs the handlers of a pool. The component decides what runs when, and renews the leases.

import { searchOf, stopRuleOf } from "./commands.js";
import type { Command, Run } from "./driver.js";
import { describe } from "./error.js";
import type * as api from "./options.js";
import { expected, leasesOf } from "./results.js";
import { callable, jsonOf, millis, only, optional, signalOf, u32 } from "./scalars.js";
import type * as wit from "./wit.js";

const OWN_KEYS = ["jobs", "timeoutMs", "maxBackoffMs", "maxEvents", "idleTimeoutMs"] as const;
const SEARCH_KEYS = ["group", "filter", "start", "leaseMs", "maxAttempts", "backoffMs", "rate", "signal"] as const;

export class Handlers {
  /** By their tokens. */
  readonly #running = new Map<bigint, { stop: AbortController; ended: Promise<void> }>();

  constructor(private readonly handler: api.Handler) {}

  start(run: Run, token: bigint): void {
    const { claim, event } = expected(run.askWork((work) => work.starting()));
    const lease = expected(leasesOf(expected(event), [expected(claim)])[0]);
    const stop = new AbortController();
    const attempt = async (): Promise<wit.HandlerOutcome> => {
      const result = jsonOf("handler", "result", await this.handler(lease, stop.signal), undefined);
      if (result) run.askWork((work) => work.resultOf(token, "json", result));
      return { tag: "succeeded" };
    };
    const ended = attempt()
      .catch((error: unknown) => ({ tag: "failed", val: describe(error) }) as const)
      .then((outcome) => {
        this.#running.delete(token);
        run.report({ tag: "handler-ended", val: [token, outcome] });
      });
    this.#running.set(token, { stop, ended });
  }

  stop(token: bigint): void {
    this.#running.get(token)?.stop.abort();
  }

  /** If the pool has failed, some may still run, and nothing renews their leases any more. */
  async stopAll(): Promise<void> {
    const running = [...this.#running.values()];
    for (const { stop } of running) stop.abort();
    await Promise.all(running.map(({ ended }) => ended));
  }
}

export function work(worker: string, handler: api.Handler, options: api.WorkOptions): Command & { handlers: Handlers } {
  const {
    jobs = 1,
    timeoutMs,
    maxBackoffMs,
    maxEvents,
    idleTimeoutMs,
    ...search
  } = only("the options", options, [...OWN_KEYS, ...SEARCH_KEYS]);
  const { seeker, rate, judge } = searchOf(worker, search);
  const settings = {
    seeker,
    jobs: u32("jobs", jobs),
    timeoutMs: optional(millis, "timeoutMs", timeoutMs),
    stop: stopRuleOf({ maxEvents, idleTimeoutMs }),
  };
  const ceilingMs = optional(millis, "maxBackoffMs", maxBackoffMs);
  const request = ({ requests }: wit.World) => {
    const pool = new requests.Work(settings);
    if (rate) pool.rate(rate.count, rate.perMs);
    if (ceilingMs !== undefined) pool.maxBackoffMs(ceilingMs);
    return pool;
  };
  return { request, judge, signal: signalOf(options), handlers: new Handlers(callable("the handler", handler)) };
}
