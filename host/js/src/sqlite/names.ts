// Checks at each transaction that the open files still have their names, and whether the bell is up.
//
// No name can change without a change to its folder, so mostly one look at the folder does for all.

import { type BigIntStats, existsSync, lstatSync, type Stats, statSync } from "node:fs";
import { dirname } from "node:path";
import { attempt, examine, isSameFile } from "./side-files.js";

/** Two changes can get the same time if they are this close: where times are whole seconds, and elsewhere. */
const COARSE_TICK_MS = 3000;
const FINE_TICK_MS = 100;

function isSettled({ ctimeMs }: Stats): boolean {
  return Date.now() - ctimeMs > (ctimeMs % 1000 === 0 ? COARSE_TICK_MS : FINE_TICK_MS);
}

export class Names {
  readonly #folder: string;
  /** The folder at the last look, if any later change is sure to show. */
  #seen: Stats | undefined;
  /** The files that have been found under their names since the folder became so. */
  readonly #found = new Set<BigIntStats>();
  /** A name that has been found missing since then. */
  #missing: string | undefined;

  /** For a database and its side files. */
  constructor(path: string) {
    this.#folder = dirname(path);
  }

  /** Must come before each round of checks. */
  lookAtFolder(): void {
    const now = attempt(() => statSync(this.#folder));
    const seen = this.#seen;
    if (now && seen && now.ctimeMs === seen.ctimeMs && now.ino === seen.ino && now.dev === seen.dev) return;
    this.#found.clear();
    this.#missing = undefined;
    this.#seen = now && isSettled(now) ? now : undefined;
  }

  stillHas(path: string, file: BigIntStats | undefined): boolean {
    if (!file) return false;
    if (this.#found.has(file)) return true;
    if (!isSameFile(examine(path), file)) return false;
    if (this.#seen && this.#liesInFolder(path)) this.#found.add(file);
    return true;
  }

  /** The answer may be as old as the last look at the folder. */
  exists(path: string): boolean {
    if (path === this.#missing) return false;
    if (existsSync(path)) return true;
    if (this.#seen && dirname(path) === this.#folder) this.#missing = path;
    return false;
  }

  /** What a symbolic link leads to can change elsewhere. */
  #liesInFolder(path: string): boolean {
    return dirname(path) === this.#folder && attempt(() => lstatSync(path).isFile()) === true;
  }
}
