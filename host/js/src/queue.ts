/// <reference lib="esnext.disposable" preserve="true" />

import {
  type Collect,
  collectLeases,
  collectLines,
  collectPushed,
  collectRemoved,
  collectSettled,
  contentOf,
  countLines,
  nextValue,
  resultOf,
  type Values,
} from "./collect.js";
import * as commands from "./commands.js";
import type { Component } from "./component.js";
import { type Command, type Output, Run } from "./driver.js";
import { Engine } from "./engine.js";
import { EvqError } from "./error.js";
import { eachEventOf, type Event } from "./event.js";
import { Input } from "./input.js";
import { linesOf, parseLine } from "./lines.js";
import type * as api from "./options.js";
import * as outcomes from "./outcomes.js";
import { load, push } from "./push.js";
import {
  type Acked,
  type Batch,
  batchOf,
  type Claim,
  claimOf,
  expected,
  type Lease,
  leasesOf,
  type Loaded,
  type Pruned,
  prunedOf,
  type Pushed,
  type Settled,
} from "./results.js";
import { object } from "./scalars.js";
import * as settle from "./settle.js";
import { type Status, statusOf } from "./status.js";
import type { Store } from "./store.js";
import { type Cancelled, cancelledOf, type Finished, finishedOf, type Story, storyOf } from "./story.js";
import { type Items, itemsOf, type Stream, TaskStream } from "./stream.js";
import { type Timer, type TimerLine, timerOf } from "./timer.js";
import * as upkeep from "./upkeep.js";
import type * as wit from "./wit.js";
import { work } from "./work.js";
import { NO_ZONES, type Zones } from "./zones.js";

/** Where the runtime has no such symbol, compilers of `await using` look for this one. */
const ASYNC_DISPOSE = (Symbol as { asyncDispose?: symbol }).asyncDispose ?? Symbol.for("Symbol.asyncDispose");

/**
 * One connection to a queue, which any number of calls may use at once. A call settles when its
 * result is committed. Reading a queue that does not exist finds nothing; the first write creates it.
 */
export class Queue {
  /** `close`, for `await using`. */
  declare [Symbol.asyncDispose]: () => Promise<void>;
  readonly #engine: Engine;
  readonly #zones: Zones;
  /** For each call under way, what `close` does about it. */
  readonly #open = new Set<() => Promise<unknown>>();
  #closed: Promise<void> | undefined;
  #pools = 0;
  /** Whether `close` waits for the handlers of a pool, which may still make calls that do not wait. */
  #awaitsHandlers = false;
  #lastPush: Promise<unknown> = Promise.resolve();

  /** @internal */
  constructor(component: Component, store: Store, options: api.Options, zones: Zones = NO_ZONES) {
    this.#zones = zones;
    Object.defineProperty(this, ASYNC_DISPOSE, { value: () => this.close() });
    this.#engine = new Engine(component, store, commands.settings(options), (message) => options.onWarning?.(message));
  }

  /** Appends one event, or makes a timer that will. */
  async push(event: api.NewEvent): Promise<Pushed> {
    return expected((await this.pushAll([event]))[0]);
  }

  /** Appends events in one transaction: all or none. */
  async pushAll(events: Iterable<api.NewEvent>): Promise<Pushed[]> {
    this.#checkOpen({ waits: false });
    const command = push(events, this.#zones, this.#engine.warn);
    // Pushes that waited for a lock side by side would be stored in any order.
    const pushed = this.#track(this.#lastPush.then(() => resultOf(new Run(this.#engine, command), collectPushed)));
    this.#lastPush = pushed.catch(() => undefined);
    return (await pushed) ?? [];
  }

  /**
   * Appends NDJSON as `evq push --stdin` does, committing each chunk before it reads the next.
   * At a bad line it rejects, with all before that line stored.
   */
  async load(chunks: Iterable<Uint8Array> | AsyncIterable<Uint8Array>, options: api.LoadOptions = {}): Promise<Loaded> {
    const input = new Input(chunks);
    const loaded = { stored: 0, duplicates: 0 };
    let timers = 0;
    try {
      const values = this.#stream<wit.Pushed[]>(load(input.read, options, this.#zones), (value) =>
        value.tag === "pushed" ? itemsOf(value.val) : itemsOf(),
      );
      for await (const results of values) {
        for (const { id, duplicate } of results) {
          if (duplicate) loaded.duplicates++;
          else if (id === 0n) timers++;
          else loaded.stored++;
        }
      }
      // Closing ends a stream quietly, which here would pass for success.
      this.#checkOpen();
      return timers > 0 ? { ...loaded, timers } : loaded;
    } catch (error) {
      throw input.thrown ? input.thrown.error : error;
    } finally {
      input.close();
    }
  }

  /** Lists the timers, soonest first, and fires none. */
  timers(options: api.Abortable = {}): Stream<Timer> {
    return this.#stream(commands.timers(options), ({ tag, val }) =>
      tag === "write" ? itemsOf(...linesOf(val).map((line) => timerOf(parseLine(line) as TimerLine))) : itemsOf(),
    );
  }

  /**
   * Appends the event of each timer that is due, and returns how many were. `watch`, `claimNext`,
   * `claimBatch`, `take` and `follow` do this by themselves.
   */
  async fireTimers(): Promise<number> {
    return this.#result(commands.fireTimers(), countLines);
  }

  /** Removes a timer, and returns whether there was one with this number. */
  async removeTimer(timer: number): Promise<boolean> {
    return this.#result(commands.removeTimer(timer), collectRemoved);
  }

  /** Reads events in order, up to where the log ended at the first read, and keeps no state. */
  list(options: api.ListOptions = {}): Stream<Event> {
    return this.#events(commands.list(options));
  }

  /** Reads the latest events, and keeps no state. */
  tail(options: api.TailOptions = {}): Stream<Event> {
    return this.#events(commands.tail(options));
  }

  /**
   * Follows the log from the worker's cursor. An event counts as handled once the next is asked
   * for, so if the loop breaks or throws, the event in hand comes again. A newer watch under the
   * same name ends this one with a conflict.
   */
  watch(worker: string, options: api.WatchOptions = {}): Stream<Event> {
    return this.#events(commands.watch(worker, options));
  }

  /** The id up to which a worker has read; 0 for a new one. */
  async cursor(worker: string): Promise<number> {
    return Number(await this.#ask(commands.cursor(worker), "cursor"));
  }

  /** Moves a worker's cursor either way. A running watch obeys. */
  async setCursor(worker: string, id: number): Promise<void> {
    await this.#ask(commands.setCursor(worker, id), "cursor");
  }

  /** Claims an event for good, in the default group, and returns whether `worker` has it. */
  async claim(worker: string, id: number): Promise<boolean> {
    return (await this.#ask(commands.claim(worker, id), "claim-outcome")).claimed;
  }

  /** Who has an event in the default group. */
  async checkClaim(id: number): Promise<Claim | undefined> {
    const { claim } = await this.#ask(commands.checkClaim(id), "claim-outcome");
    return claim && claimOf(claim);
  }

  /** Leases a free matching event, if there is one: the oldest of those with the highest priority. */
  async claimNext(worker: string, options: api.NextOptions = {}): Promise<Lease | undefined> {
    object("the options", options);
    if (options.rate !== undefined) return (await this.claimBatch(worker, 1, options))[0];
    const run = this.#start(commands.claimNext(worker, options));
    const outcome = this.#atOnce(run, "claim-outcome") ?? (await this.#waitOn(run, nextValue("claim-outcome")));
    return outcome?.claim && outcome.event && leasesOf(outcome.event, [outcome.claim])[0];
  }

  /**
   * Leases up to `count` events, in the order of `claimNext` and in one transaction: at most 10,000,
   * and about 16 MiB. With `waitMs` it returns as soon as there is one.
   */
  async claimBatch(worker: string, count: number, options: api.NextOptions = {}): Promise<Lease[]> {
    return (await this.#waitFor(commands.claimBatch(worker, count, options), collectLeases)) ?? [];
  }

  /**
   * Leases events and calls `handler` on each, renewing the leases meanwhile. After an abort or
   * `close` no handler starts, and it settles once those that run have ended.
   */
  async work(worker: string, handler: api.Handler, options: api.WorkOptions = {}): Promise<void> {
    const command = work(worker, handler, options);
    this.#pools += 1;
    await this.#waitFor(command, countLines).finally(() => {
      this.#pools -= 1;
      return command.handlers.stopAll();
    });
    command.signal?.throwIfAborted();
  }

  /** Lists claims and leases, by group and event. */
  claims(options: api.ClaimsOptions = {}): Stream<Claim & { readonly group: string }> {
    return this.#stream(upkeep.claims(options), ({ tag, val }) =>
      tag === "claims" ? itemsOf(...val.map((claim) => ({ ...claimOf(claim), group: claim.group }))) : itemsOf(),
    );
  }

  /** Frees anyone's claim or lease. A dead event gets all its attempts again. */
  async forceRelease(id: number, options: { group?: string } = {}): Promise<Claim> {
    return this.#change(upkeep.forceRelease(id, options));
  }

  /** Extends a lease from now: by `leaseMs`, or by its own length. */
  async renew(ticket: api.Ticket, leaseMs?: number): Promise<Claim> {
    return this.#change(settle.renew(ticket, leaseMs));
  }

  /** Finishes an event for good. A repeat is harmless; a stale ticket is a conflict. */
  async done(ticket: api.Ticket): Promise<Claim> {
    return this.#change(settle.done(ticket));
  }

  /** `done`, which stores a result of up to 1 MiB in the same commit. */
  async doneWith(ticket: api.Ticket, result: api.NewResult): Promise<Claim> {
    return this.#change(settle.doneWith(ticket, result));
  }

  /** Ends an attempt as failed: the event comes again after its back-off, or is dead. */
  async fail(ticket: api.Ticket, error?: unknown, options: api.FailOptions = {}): Promise<Claim> {
    return this.#change(settle.fail(ticket, error, options));
  }

  /** Frees an event at once, at no cost in attempts. */
  async release(ticket: api.Ticket): Promise<Claim> {
    return this.#change(settle.release(ticket));
  }

  /** Puts an event off for a time, at no cost in attempts. It keeps its place in its lane. */
  async releaseAfter(ticket: api.Ticket, delayMs: number): Promise<Claim> {
    return this.#change(settle.releaseAfter(ticket, delayMs));
  }

  /** `renew` for many tickets, in the way of `doneAll`. */
  async renewAll(tickets: Iterable<api.Ticket>, leaseMs?: number): Promise<Settled[]> {
    return this.#result(settle.renewAll(tickets, leaseMs), collectSettled);
  }

  /**
   * `done` for up to 10,000 tickets, with one commit for those of each group. Returns an entry for
   * each ticket, in order. A stale ticket spoils only its own entry, and the call does not reject.
   */
  async doneAll(tickets: Iterable<api.Ticket & api.NewResult>): Promise<Settled[]> {
    return this.#result(settle.doneAll(tickets), collectSettled);
  }

  /** `fail` for many tickets, in the way of `doneAll`. `error` is for those with none of their own. */
  async failAll(
    tickets: Iterable<api.FailedTicket>,
    error?: unknown,
    options: api.FailOptions = {},
  ): Promise<Settled[]> {
    return this.#result(settle.failAll(tickets, error, options), collectSettled);
  }

  /** `release` for many tickets, in the way of `doneAll`. */
  async releaseAll(tickets: Iterable<api.Ticket>): Promise<Settled[]> {
    return this.#result(settle.releaseAll(tickets), collectSettled);
  }

  /** `releaseAfter` for many tickets, in the way of `doneAll`. */
  async releaseAllAfter(tickets: Iterable<api.Ticket>, delayMs: number): Promise<Settled[]> {
    return this.#result(settle.releaseAllAfter(tickets, delayMs), collectSettled);
  }

  /** Reads what became of an event, and why it is not running. It changes nothing. */
  async show(subject: api.Subject): Promise<Story> {
    return expected((await this.#result(outcomes.show(subject), collectLines(storyOf)))[0]);
  }

  /**
   * Waits until events have their final outcomes, and returns one for each event and group. A failed
   * attempt that is not the last ends no wait. It changes nothing, and fires no timer.
   */
  async wait(subjects: api.Subject | readonly api.Subject[], options: api.WaitOptions = {}): Promise<Finished[]> {
    const command = outcomes.wait(subjects, options);
    const finished = expected(await this.#waitFor(command, collectLines(finishedOf)));
    command.signal?.throwIfAborted();
    return finished;
  }

  /** Sees to it that no group runs some events, now or later. What is done stays done. */
  async cancel(events: api.Selection, options: api.CancelOptions = {}): Promise<Cancelled[]> {
    return this.#result(outcomes.cancel(events, options), collectLines(cancelledOf));
  }

  /**
   * Gives dead events all their attempts again, and returns how often it did. If an event that is
   * named is not dead, that is a conflict, and the others are retried all the same.
   */
  async retry(events: api.Selection, options: api.RetryOptions = {}): Promise<number> {
    return this.#result(outcomes.retry(events, options), countLines);
  }

  /** Reads who is behind and what is stuck. */
  async status(options: api.StatusOptions = {}): Promise<Status> {
    return expected((await this.#result(outcomes.status(options), collectLines(statusOf)))[0]);
  }

  /** Deletes from the start of the log, up to the first event that a worker, feed or group still needs. */
  async prune(options: api.PruneOptions): Promise<Pruned> {
    return prunedOf(await this.#ask(upkeep.prune(options), "pruned"));
  }

  /** Drops what is saved of an abandoned consumer, and returns whether there was anything. */
  async forget(consumer: api.Forgotten): Promise<boolean> {
    return this.#ask(upkeep.forget(consumer), "forgotten");
  }

  /** Reads a feed's backlog. Its cursor moves only if the stream is read to its end. */
  drain(options: api.DrainOptions = {}): Stream<Event> {
    return this.#events(commands.drain(options));
  }

  /** Delivers a feed's batch in flight, or a new one, if it has any events. */
  async take(options: api.TakeOptions = {}): Promise<Batch | undefined> {
    const batch = await this.#waitFor(commands.take(options), nextValue("batch"));
    return batch && batchOf(batch);
  }

  /**
   * Delivers a feed's batches, each again and again until it is acked. A newer follower of the
   * feed ends this one with a conflict.
   */
  follow(options: api.FollowOptions = {}): Stream<Batch> {
    return this.#stream(commands.follow(options), ({ tag, val }) => {
      if (tag === "batch") return itemsOf(expected(batchOf(val)));
      if (tag === "notice" && val.kind === "superseded")
        throw new EvqError("conflict", val.note, "run one follower for each feed");
      if (tag === "notice" && val.kind === "resynchronized") this.#engine.warn(val.note);
      return itemsOf();
    });
  }

  /** Moves a feed's cursor past a batch. Any process may do it, and a repeat is harmless. */
  async ack(deliveryId: string): Promise<Acked> {
    const { moved, cursor } = await this.#ask(commands.ack(deliveryId), "acked");
    return { moved, cursor: Number(cursor) };
  }

  /**
   * Ends all loops as `break` would, ends all waits with no result, lets writes finish, and lets
   * go of the store. Later calls reject.
   */
  close(): Promise<void> {
    return (this.#closed ??= this.#closeOnce());
  }

  async #closeOnce(): Promise<void> {
    const endAll = () => Promise.allSettled([...this.#open].map((end) => end()));
    this.#awaitsHandlers = this.#pools > 0;
    if (this.#awaitsHandlers) await endAll();
    this.#awaitsHandlers = false;
    await endAll();
    this.#engine.store.close();
  }

  #checkOpen({ waits } = { waits: true }): void {
    if (this.#closed && (waits || !this.#awaitsHandlers))
      throw new EvqError("invalid", "the queue is closed", "open it again");
  }

  /** Has `close` call `stop`, and then wait for a call's result. */
  async #track<T>(result: Promise<T>, stop?: () => void): Promise<T> {
    const end = () => {
      stop?.();
      return result;
    };
    this.#open.add(end);
    return result.finally(() => this.#open.delete(end));
  }

  #start(command: Command): Run {
    this.#checkOpen();
    return new Run(this.#engine, command);
  }

  async #result<T>(command: Command, collect: Collect<T>): Promise<T> {
    this.#checkOpen({ waits: false });
    return expected(await this.#track(resultOf(new Run(this.#engine, command), collect)));
  }

  async #ask<K extends keyof Values>(command: Command, tag: K): Promise<Values[K]> {
    return this.#result(command, nextValue(tag));
  }

  async #change(command: Command): Promise<Claim> {
    this.#checkOpen({ waits: false });
    const run = new Run(this.#engine, command);
    const claims = this.#atOnce(run, "claims") ?? (await this.#track(resultOf(run, nextValue("claims"))));
    return claimOf(expected(claims?.[0]));
  }

  /** Spares a short call a dozen promises. It must not overtake an earlier call, so none may be open. */
  #atOnce<K extends keyof Values>(run: Run, tag: K): Values[K] | undefined {
    return this.#open.size === 0 ? contentOf(run.valueAtOnce(), tag) : undefined;
  }

  /** What was won just before an abort is still returned: dropping it would strand a lease. */
  async #waitFor<T>(command: Command, collect: Collect<T>): Promise<T | undefined> {
    return this.#waitOn(this.#start(command), collect);
  }

  async #waitOn<T>(run: Run, collect: Collect<T>): Promise<T | undefined> {
    const result = await this.#track(resultOf(run, collect), run.stop);
    if (result === undefined) run.command.signal?.throwIfAborted();
    return result;
  }

  #events(command: Command): Stream<Event> {
    return this.#stream(command, (value) => (value.tag === "events" ? eachEventOf(value.val) : itemsOf()));
  }

  #stream<T>(command: Command, items: (value: Output) => Items<T>): Stream<T> {
    const begin = (stop: () => Promise<unknown>) => {
      const run = this.#start(command);
      this.#open.add(stop);
      const ended = () => {
        this.#open.delete(stop);
        run.drop();
      };
      return { run, ended };
    };
    return new TaskStream({ begin, items, signal: command.signal });
  }
}
