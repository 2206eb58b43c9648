// Takes the results of commands from their tasks.

import type { Output, Run } from "./driver.js";
import { linesOf, parseLine } from "./lines.js";
import { expected, type Lease, leasesOf, type Pushed, pushedOf, type Settled, settledOf } from "./results.js";
import type * as wit from "./wit.js";

export type Values = { [V in wit.Value as V["tag"]]: V["val"] };

/** Takes a command's result from its task. There is none if the task was stopped first. */
export type Collect<T> = (run: Run) => Promise<T | undefined>;

export function contentOf<K extends keyof Values>(output: Output | undefined, tag: K): Values[K] | undefined {
  return output?.tag === tag ? (output.val as Values[K]) : undefined;
}

export function nextValue<K extends keyof Values>(tag: K): Collect<Values[K]> {
  return async (run) => contentOf(await run.next(), tag);
}

export const collectPushed: Collect<Pushed[]> = async (run) => {
  const results = await nextValue("pushed")(run);
  // A new event has no timer, and asking would cost a call.
  const areAllNew = results?.every(({ id, duplicate }) => id !== 0n && !duplicate);
  return results && pushedOf(results, areAllNew ? [] : run.timers());
};

export const collectLeases: Collect<Lease[]> = async (run) => {
  const events = await nextValue("events")(run);
  if (!events) return undefined;
  run.report({ tag: "delivered" });
  return leasesOf(events, expected(await nextValue("claims")(run)));
};

export const collectSettled: Collect<Settled[]> = async (run) => {
  const claims = await nextValue("claims")(run);
  return claims && settledOf(claims, run.refused());
};

/** For a task that writes a line for each thing that it has done. */
export const countLines: Collect<number> = async (run) => {
  let count = 0;
  for (let output; (output = await run.next());) {
    if (output.tag === "write") count += linesOf(output.val).length;
    run.report({ tag: "delivered" });
  }
  return count;
};

/** `convert` knows the shape of the lines. */
export function collectLines<T>(convert: (line: never) => T): Collect<T[]> {
  return async (run) => {
    const all: T[] = [];
    for (let output; (output = await run.next());) {
      if (output.tag === "write") for (const line of linesOf(output.val)) all.push(convert(parseLine(line) as never));
      run.report({ tag: "delivered" });
    }
    return all;
  };
}

export const collectRemoved: Collect<boolean> = async (run) => {
  const output = await run.next();
  if (output?.tag !== "write") return undefined;
  return (JSON.parse(expected(linesOf(output.val)[0])) as { removed: boolean }).removed;
};

/** These commands give their result when all is committed, so there is no need to step further. */
export async function resultOf<T>(run: Run, collect: Collect<T>): Promise<T | undefined> {
  try {
    return await collect(run);
  } finally {
    run.drop();
  }
}
