// The commands that look at claims, and keep a queue small.

import { filterOf } from "./commands.js";
import type { Command } from "./driver.js";
import { EvqError } from "./error.js";
import type * as api from "./options.js";
import { boolean, invalid, millis, object, only, optional, signalOf, text, u64 } from "./scalars.js";
import type * as wit from "./wit.js";

const STATES: readonly unknown[] = ["held", "waiting", "free", "done", "dead"];

export function claims(options: api.ClaimsOptions): Command {
  const { state } = only("the options", options, ["group", "state", "worker", "event", "signal"]);
  if (state !== undefined && !STATES.includes(state)) throw invalid("the state", state, `give ${STATES.join(", ")}`);
  const group = optional(text, "the group", options.group);
  const worker = optional(text, "the worker", options.worker);
  const event = optional(u64, "the event", options.event);
  const request = ({ requests }: wit.World) => {
    const listing = new requests.ListClaims(group, state, worker);
    if (event !== undefined) listing.event(event);
    return listing;
  };
  return { request, signal: signalOf(options) };
}

export function forceRelease(id: number, options: { group?: string }): Command {
  const group = optional(text, "the group", only("the options", options, ["group"]).group);
  const target = { group, event: u64("the event", id) };
  return { start: (world, settings) => world.claims.release(settings, target, { tag: "force" }) };
}

export function prune(options: api.PruneOptions): Command {
  const { olderThanMs, keep } = only("the options", options, ["olderThanMs", "keep", "dryRun", "force", "vacuum"]);
  if ((olderThanMs === undefined) === (keep === undefined)) {
    throw new EvqError("invalid", "a prune needs one rule for what stays", "give either olderThanMs or keep");
  }
  const request: wit.PruneRequest = {
    keep:
      keep === undefined
        ? { tag: "within-ms", val: millis("olderThanMs", olderThanMs) }
        : { tag: "last", val: u64("keep", keep) },
    dryRun: boolean("dryRun", options.dryRun ?? false),
    force: boolean("force", options.force ?? false),
    vacuum: boolean("vacuum", options.vacuum ?? false),
  };
  return { start: ({ upkeep }, settings) => upkeep.prune(settings, request) };
}

function consumerOf(given: api.Forgotten): wit.ConsumerName {
  object("the consumer", given);
  if ("worker" in given) return { tag: "worker", val: text("the worker", only("a worker", given, ["worker"]).worker) };
  if ("group" in given) {
    const group = text("the group", only("a group", given, ["group", "filter"]).group);
    if (given.filter === undefined) return { tag: "group", val: group };
    return { tag: "group-filter", val: [group, filterOf(given.filter, true).filter] };
  }
  const { project, consumer } = only("a feed", given, ["project", "consumer"]);
  return {
    tag: "feed",
    val: { project: text("the project", project), consumer: optional(text, "the consumer", consumer) },
  };
}

export function forget(given: api.Forgotten): Command {
  const consumer = consumerOf(given);
  return { start: ({ upkeep }, settings) => upkeep.forget(settings, consumer) };
}
