// Looks after the files that are still open when the process ends.

import { attempt } from "./side-files.js";

interface OpenFile {
  closeIfDisplaced(): void;
}

/** Held weakly, so that a queue which was dropped without `close` can still be collected. */
const files = new Set<WeakRef<OpenFile>>();

function closeDisplaced(): void {
  for (const file of files) attempt(() => file.deref()?.closeIfDisplaced());
}

/** Returns a function that takes the file off the list again. */
export function atExit(file: OpenFile): () => void {
  const entry = new WeakRef(file);
  if (files.size === 0) process.on("exit", closeDisplaced);
  files.add(entry);
  return () => {
    files.delete(entry);
    if (files.size === 0) process.off("exit", closeDisplaced);
  };
}
