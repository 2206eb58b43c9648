// The import `evq:store/transactions`, on either store.

import type { Store } from "./store.js";
import type { Begun, Intent, Read, Rows } from "./wit.js";

function readOne(store: Store, { tag, val }: Read): Rows {
  switch (tag) {
    case "log":
      return { tag: "scan", val: store.read(val) };
    case "events":
      return { tag: "events", val: store.eventsWithIds([...val.ids], val.maxBytes) };
    case "cursors":
      return { tag: "cursors", val: store.cursorsAfter(val.after, val.limit) };
    case "marks":
      return { tag: "marks", val: store.marksOn([...val]) };
    case "leases":
      return { tag: "leases", val: store.leasesOn(val.group, [...val.events]) };
    case "unfinished":
      return { tag: "leases", val: store.unfinished(val.group, val.afterDueAtMs, val.afterEvent, val.limit) };
    case "value":
      return { tag: "value", val: store.getRecord(val) };
    case "records":
      return { tag: "records", val: store.recordsAfter(val.prefix, val.after, val.limit) };
    case "keys":
      return { tag: "ids", val: store.idsOfKeys(val) };
  }
}

export function transactionsOn(store: Store) {
  const readAll = (reads: Read[]): Rows[] => reads.map((read) => readOne(store, read));
  return {
    // The group is ignored, as a writer in either store excludes all other writers.
    begin(intent: Intent, _group: string | undefined, reads: Read[]): Begun {
      const nowMs = store.begin(intent);
      const undisturbed = intent.write && (store.isUndisturbed?.() ?? false);
      return { nowMs, rows: readAll(reads), alone: true, undisturbed };
    },
    readAll,
    // Neither store shows a commit before it is synced.
    confirm: (): void => store.rollback(),
    // Nor does either lose a commit that a running program has seen.
    setbacks: (): number => 0,
    raiseFormat: (format: number): void => store.raiseFormat(format),
  };
}
