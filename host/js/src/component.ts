// Compiles the component and connects an instance of it to a store.

import { cores } from "./generated/cores.js";
import { type ImportObject, instantiate } from "./generated/queue.js";
import type { Store } from "./store.js";
import { transactionsOn } from "./transactions.js";
import type { World } from "./wit.js";

/** The core modules that jco took out of the component, by name. */
export type Component = ReadonlyMap<string, WebAssembly.Module>;

let compiled: Component | undefined;

export async function compile(read: (url: URL) => Promise<BufferSource>): Promise<Component> {
  const core = async ([name, url]: [string, URL]) => [name, await WebAssembly.compile(await read(url))] as const;
  return (compiled ??= new Map(await Promise.all(Object.entries(cores).map(core))));
}

/** The `folder` interface is never called, as no command here names that source. */
const NO_FOLDER = new Proxy({}, { get: () => refuse });

function refuse(): never {
  throw new Error("this host has no folder");
}

export function connect(component: Component, store: Store): World {
  // jco takes the functions out of the object, which would lose their `this`.
  const bound = new Proxy(store, {
    get: (_, name: Exclude<keyof Store, "exclusively" | "isUndisturbed">) => store[name].bind(store),
  });
  // It looks interfaces up without their version, whatever its declarations say.
  const imports = {
    "evq:queue/store": bound,
    "evq:queue/folder": NO_FOLDER,
    "evq:store/transactions": transactionsOn(store),
  } as unknown as ImportObject;
  return instantiate((name) => component.get(name) as WebAssembly.Module, imports);
}

/** Where the runtime has no `Symbol.dispose`, jco uses a symbol of its own. */
const DISPOSE: typeof Symbol.dispose = ((Symbol as { dispose?: symbol }).dispose ?? Symbol.for("dispose")) as never;

/** Frees a task or a request. jco gives each resource this method, but does not declare it. */
export function drop(resource: object): void {
  (resource as Disposable)[DISPOSE]();
}
