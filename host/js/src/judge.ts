// Lets a JavaScript function stand where the command line runs a filter plugin.

import { describe } from "./error.js";
import { eventsOf } from "./event.js";
import type { Accept } from "./options.js";
import type { Page, Plugin, Report, Verdicts } from "./wit.js";

export class Judge {
  /** What the component is told, and stores with a feed or a group's position. */
  readonly plugins: Plugin[];
  /** What the function threw, if it did. */
  thrown: { cause: unknown } | undefined;

  constructor(
    private readonly accept?: Accept,
    name = "function",
  ) {
    this.plugins = accept ? [{ name: `javascript:${name}`, config: "" }] : [];
  }

  /** A feed may be stored with a filter that this call did not bring. */
  load(wanted: Plugin[]): Report {
    const missing = wanted.find(({ name }) => name !== this.plugins[0]?.name);
    if (!missing) return { tag: "plugins-loaded", val: { tag: "ok", val: wanted.map(() => []) } };
    const message = "JavaScript runs only the function that a call gives as `filter.accept`";
    return { tag: "plugins-loaded", val: { tag: "err", val: { plugin: missing.name, message } } };
  }

  async judge(page: Page, interrupted: () => boolean): Promise<Verdicts> {
    const accepted: number[] = [];
    try {
      for (const event of eventsOf(page)) {
        if (interrupted()) break;
        const verdict = this.accept?.(event);
        accepted.push((typeof verdict === "object" ? await verdict : verdict) ? 1 : 0);
      }
      return { accepted: Uint8Array.from(accepted) };
    } catch (cause) {
      this.thrown = { cause };
      const failure = { plugin: this.plugins[0]?.name ?? "", message: describe(cause) };
      return { accepted: Uint8Array.from(accepted), failure };
    }
  }
}
