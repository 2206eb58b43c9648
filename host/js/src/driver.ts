// The one loop that steps every task.

import { drop } from "./component.js";
import type { Engine } from "./engine.js";
import { EvqError } from "./error.js";
import { Judge } from "./judge.js";
import { giveWay } from "./turn.js";
import type {
  Error as Failure,
  Push,
  PushedTimer,
  Report,
  Settings,
  Settle,
  Sleep,
  Step,
  Task,
  Value,
  Work,
  World,
} from "./wit.js";

/** `setTimeout` fires at once when given more than some 24 days. Waking early is harmless. */
const LONGEST_SLEEP_MS = 3_600_000;

const nowUs = () => BigInt(Math.floor(performance.now() * 1000));

/** From this exit code on, an error is the verdict of a wait, whose output has said it all. */
const FIRST_VERDICT = 6;

/** Only three requests are asked anything once they have started. */
type Request = Push | Settle | Work | { start(settings: Settings): Task };

/** What a task hands over: a value or, from a request that has no typed results, whole JSON lines. */
export type Output = Value | Extract<Step, { tag: "write" }>;

/** A task comes from one of the component's functions, or from a request that is ready to start. */
type Origin = { start: (world: World, settings: Settings) => Task } | { request: (world: World) => Request };

/** How to begin a task, and what it may ask for. */
export type Command = Origin & {
  judge?: Judge;
  /** For a request whose typed results tell less than its lines. */
  output?: "json";
  /** Supplies the report for `read-input`. */
  read?: () => Promise<Report>;
  handlers?: { start(run: Run, token: bigint): void; stop(token: bigint): void };
  signal?: AbortSignal;
};

/** A task being driven. */
export class Run {
  readonly #world: World;
  readonly #judge: Judge;
  #task: Task | undefined;
  /** Kept as long as the task, because it holds the results that no value has room for. */
  #request: Request | undefined;
  #reports: Report[] = [];
  /** A first step that was taken at once, and is yet to be obeyed. */
  #taken: Step | undefined;
  /** Whether the store may have changed since this task last slept on it. */
  #committed = true;
  #stopListening: (() => void) | undefined;
  /** These end the current wait: for a commit, and for a report. */
  #onCommit: (() => void) | undefined;
  #onReport: (() => void) | undefined;

  constructor(
    private readonly engine: Engine,
    readonly command: Command,
  ) {
    command.signal?.throwIfAborted();
    this.#world = engine.world;
    this.#judge = command.judge ?? new Judge();
    this.#task = engine.call(this.#world, () => this.#begin());
    command.signal?.addEventListener("abort", this.stop);
  }

  #begin(): Task {
    const { command, engine } = this;
    if ("start" in command) return command.start(this.#world, engine.settings);
    this.#request = command.request(this.#world);
    return this.#request.start(command.output ? { ...engine.settings, output: command.output } : engine.settings);
  }

  /** The tickets that a `settle` request refused beside its last value, each by its index. */
  refused(): [number, Failure][] {
    const request = this.#request;
    return request && "refused" in request ? this.engine.call(this.#world, () => request.refused()) : [];
  }

  /** The timers among the last results of a `push` request. */
  timers(): PushedTimer[] {
    const request = this.#request;
    return request && "timers" in request ? this.engine.call(this.#world, () => request.timers()) : [];
  }

  /** Calls a `work` request, unless its task has ended. */
  askWork<T>(ask: (work: Work) => T): T | undefined {
    const request = this.#request;
    if (!this.#task || !request || !("starting" in request)) return undefined;
    return this.engine.call(this.#world, () => ask(request));
  }

  /** Tells the task something at its next step. */
  report(report: Report): void {
    this.#reports.push(report);
    this.#onReport?.();
  }

  /** Asks the task to end. */
  readonly stop = (): void => this.report({ tag: "signal", val: "abort" });

  /**
   * Takes the first step without waiting, if the store and the event loop allow that. If it gives a
   * value, the task is dropped. Otherwise `next` goes on from there.
   */
  valueAtOnce(): Value | undefined {
    if (!this.#task || this.command.signal || this.engine.store.exclusively || giveWay()) return undefined;
    this.#taken = this.#step(this.#task);
    if (this.#taken.tag !== "value") return undefined;
    this.drop();
    return this.#taken.val;
  }

  #step(task: Task): Step {
    return this.engine.call(this.#world, () => task.step(nowUs(), this.#reports.splice(0)));
  }

  /** Steps the task to its next output, which the caller must `report` on, or to its end. */
  async next(): Promise<Output | undefined> {
    const { store } = this.engine;
    try {
      for (let task = this.#task; task; task = this.#task) {
        await giveWay();
        const step =
          this.#taken ?? (store.exclusively ? await store.exclusively(() => this.#step(task)) : this.#step(task));
        this.#taken = undefined;
        if (step.tag === "value") return step.val;
        if (step.tag === "write") return step;
        await this.#obey(step);
      }
      return undefined;
    } catch (error) {
      this.drop();
      throw error;
    }
  }

  async #obey(step: Step): Promise<void> {
    switch (step.tag) {
      case "warn":
        this.engine.warn(step.val);
        break;
      case "sleep":
        await this.#sleep(step.val);
        break;
      case "read-input": {
        const input = await this.#unlessReported(this.command.read?.());
        if (input) this.report(input);
        break;
      }
      case "load-plugins":
        this.report(this.#judge.load(step.val));
        break;
      case "judge":
        this.report({ tag: "verdicts", val: await this.#judge.judge(step.val, () => this.#reports.length > 0) });
        break;
      case "start":
        this.command.handlers?.start(this, step.val.token);
        break;
      case "stop":
        this.command.handlers?.stop(step.val.token);
        break;
      case "end":
        this.drop();
        if (step.val && step.val.exitCode < FIRST_VERDICT) {
          const { kind, message, remedy } = step.val;
          throw new EvqError(kind, message, remedy, kind === "filter" ? this.#judge.thrown : undefined);
        }
        break;
      default:
        throw new EvqError("storage", `the queue component asked for "${step.tag}"`, "this is a bug in evq");
    }
  }

  async #sleep({ untilUs, onCommit }: Sleep): Promise<void> {
    const leftMs = Math.min(Number(untilUs - nowUs()) / 1000, LONGEST_SLEEP_MS);
    if (onCommit) {
      // `#committed` begins true, because a commit may have come between the task's read and this.
      this.#stopListening ??= this.engine.store.listen(() => {
        this.#committed = true;
        this.#onCommit?.();
      });
    }
    if (leftMs > 0 && !(onCommit && this.#committed)) {
      let timer: ReturnType<typeof setTimeout> | undefined;
      await this.#unlessReported(
        new Promise<void>((resolve) => {
          timer = setTimeout(resolve, Math.ceil(leftMs));
          this.#onCommit = onCommit ? resolve : undefined;
        }),
      );
      clearTimeout(timer);
    }
    if (onCommit) this.#committed = false;
  }

  /** Waits for something, or until there is news for the task. */
  #unlessReported<T>(awaited: Promise<T> | undefined): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      this.#onReport = () => resolve(undefined);
      if (!awaited || this.#reports.length > 0) this.#onReport();
      awaited?.then(resolve, reject);
    });
  }

  /** Lets go of the task, which is as safe as a crash at any step. */
  drop(): void {
    const task = this.#task;
    if (!task) return;
    this.#task = undefined;
    this.#stopListening?.();
    this.command.signal?.removeEventListener("abort", this.stop);
    if (!this.engine.isLive(this.#world)) return;
    this.engine.call(this.#world, () => {
      drop(task);
      if (this.#request) drop(this.#request);
    });
  }
}
