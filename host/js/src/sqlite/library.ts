// Which SQLite the package uses.
//
// Two copies of SQLite in one process do not see each other's locks, and each drops them all when it
// closes a file. So the package uses the copy that the program does, and refuses to guess.

import { fstatSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { describe, EvqError } from "../error.js";
import { StoreFault } from "../store.js";
import { attempt, examine, isSameFile, type SideFiles } from "./side-files.js";

export const LIBRARY_NAMES = ["better-sqlite3", "node:sqlite"] as const;
export type LibraryName = (typeof LIBRARY_NAMES)[number];

/** What the two libraries have in common. Integers come as bigints, and rows as arrays if it was prepared for that. */
export interface Statement {
  run(...parameters: unknown[]): { lastInsertRowid: number | bigint };
  all(...parameters: unknown[]): unknown[];
  get(...parameters: unknown[]): unknown;
}

export interface Database {
  prepare(sql: string, rowsAsArrays: boolean): Statement;
  exec(sql: string): unknown;
  inTransaction(): boolean;
  close(): unknown;
}

/** Opens a file with no busy time-out. The component does the waiting, which keeps the event loop free. */
type Connect = (path: string, mode: Mode) => Database;
type Mode = "read" | "write" | "create";

const require = createRequire(import.meta.url);
/** The entry of the package's own better-sqlite3, if that has failed to load. */
const unusable = new Set<string>();
let hasTwoCopies = false;

/** The entry of each copy of better-sqlite3 that is loaded. A program may have another version. */
const betterSqliteCopies = () =>
  Object.keys(require.cache).filter((file) => file.endsWith("/better-sqlite3/lib/index.js") && !unusable.has(file));

/** Throws unless its addon was built for this runtime, and its SQLite has all that the store uses. */
function requireBetterSqlite(file: string): typeof import("better-sqlite3") {
  const BetterSqlite = require(file) as typeof import("better-sqlite3");
  new BetterSqlite(":memory:").exec("SELECT concat_ws('', octet_length(''))").close();
  return BetterSqlite;
}

function loadOwnBetterSqlite(): typeof import("better-sqlite3") {
  const file = require.resolve("better-sqlite3");
  if (parseInt(process.versions.node) >= 24) throw new Error("version 12 can abort Node 24; import version 13 first");
  unusable.add(file);
  const BetterSqlite = requireBetterSqlite(file);
  unusable.delete(file);
  return BetterSqlite;
}

const NAMED_PARAMETER = /@\w+/g;

/** Some SQL with a `?` for each named parameter, and their names in that order. */
export function withoutNames(sql: string): { positional: string; names: string[] } {
  const names = (sql.match(NAMED_PARAMETER) ?? []).map((name) => name.slice(1));
  return { positional: sql.replaceAll(NAMED_PARAMETER, "?"), names };
}

/**
 * Prepares a statement whose named parameters come as one object, before any others. They are bound
 * by position, as better-sqlite3 is slow to look each name up.
 */
function boundByPosition(sql: string, prepare: (sql: string) => Statement): Statement {
  const { positional, names } = withoutNames(sql);
  const isInterleaved = /\?.*@/s.test(sql);
  if (names.length === 0 || isInterleaved) return prepare(sql);
  const statement = prepare(positional);
  const valuesOf = (named: unknown) => names.map((name) => (named as Record<string, unknown>)[name]);
  return {
    run: (named, ...others) => statement.run(...valuesOf(named), ...others),
    all: (named, ...others) => statement.all(...valuesOf(named), ...others),
    get: (named, ...others) => statement.get(...valuesOf(named), ...others),
  };
}

function loadBetterSqlite(): Connect {
  const [loaded] = betterSqliteCopies();
  const BetterSqlite = (loaded && attempt(() => requireBetterSqlite(loaded))) || loadOwnBetterSqlite();
  hasTwoCopies = betterSqliteCopies().length > 1;
  return (path, mode) => {
    const options = { timeout: 0, fileMustExist: mode !== "create", readonly: mode === "read" };
    const database = new BetterSqlite(path, options).defaultSafeIntegers();
    return {
      prepare: (sql, rowsAsArrays) =>
        boundByPosition(sql, (text) => (rowsAsArrays ? database.prepare(text).raw() : database.prepare(text))),
      exec: (sql) => database.exec(sql),
      inTransaction: () => database.inTransaction,
      close: () => database.close(),
    };
  };
}

function loadNodeSqlite(): Connect {
  const { DatabaseSync } = require("node:sqlite") as typeof import("node:sqlite");
  const trial = new DatabaseSync(":memory:");
  const isRecent = "isTransaction" in trial;
  trial.close();
  if (!isRecent) throw new Error("it is older than that of Node 22.16");
  return (path, mode) => {
    const database = new DatabaseSync(path, { readOnly: mode === "read" });
    return {
      prepare(sql, rowsAsArrays) {
        const statement = database.prepare(sql);
        statement.setReadBigInts(true);
        statement.setAllowUnknownNamedParameters(true);
        statement.setReturnArrays(rowsAsArrays);
        return statement;
      },
      exec: (sql) => database.exec(sql),
      inTransaction: () => database.isTransaction,
      close: () => database.close(),
    };
  };
}

const LOADERS = { "better-sqlite3": loadBetterSqlite, "node:sqlite": loadNodeSqlite };
const connectors = new Map<LibraryName, Connect>();
/** Neither runs better-sqlite3, and trying it can end the process. */
const IS_DENO_OR_BUN = "deno" in process.versions || "bun" in process.versions;

/** Whether anyone in this thread has loaded a library. */
function isLoaded(name: LibraryName): boolean {
  if (connectors.has(name)) return true;
  if (IS_DENO_OR_BUN) return false;
  if (name === "better-sqlite3") return betterSqliteCopies().length > 0;
  return isNodeSqliteLoaded();
}

/** How much of Node's list of its loaded modules is known not to name it. That list only grows. */
let modulesPassed = 0;

function isNodeSqliteLoaded(): boolean {
  const modules = (process as { moduleLoadList?: string[] }).moduleLoadList ?? [];
  if (modules.includes("NativeModule sqlite", modulesPassed)) return true;
  modulesPassed = modules.length;
  return false;
}

function preferred(): LibraryName[] {
  if (IS_DENO_OR_BUN) return ["node:sqlite"];
  const followsProgram = isLoaded("node:sqlite") && !isLoaded("better-sqlite3");
  return followsProgram ? ["node:sqlite", "better-sqlite3"] : [...LIBRARY_NAMES];
}

function load(names: LibraryName[]): [LibraryName, Connect] {
  const causes = [];
  for (const name of names) {
    try {
      const connect = connectors.get(name) ?? LOADERS[name]();
      connectors.set(name, connect);
      return [name, connect];
    } catch (error) {
      causes.push(`${name}: ${describe(error).split("\n", 1).join()}`);
    }
  }
  const remedy = "run `npm rebuild better-sqlite3`, or use Node 22.16 or later";
  throw new EvqError("storage", `no SQLite loads (${causes.join("; ")})`, remedy);
}

/** Throws if files cannot work in this process. Later loads then cannot fail. */
export function checkLibrary(named: LibraryName | undefined): void {
  load(named ? [named] : preferred());
}

/** The libraries through which this package has each path open, once for each connection. */
const openHere = new Map<string, LibraryName[]>();

/** How many descriptors of a file this process has. */
function timesOpen(path: string): number {
  const file = examine(path);
  const numbers = attempt(() => readdirSync("/dev/fd")) ?? [];
  const examined = numbers.map((number) => attempt(() => fstatSync(Number(number), { bigint: true })));
  return examined.filter((open) => isSameFile(open, file)).length;
}

/** The library for one file. */
export class Library {
  readonly #name: LibraryName;
  readonly #connect: Connect;

  constructor(
    private readonly path: string,
    private readonly named: LibraryName | undefined,
  ) {
    const inUse = openHere.get(path)?.[0];
    if (named && inUse && named !== inUse) throw this.#refusal(`another queue has it open through ${inUse}`);
    const chosen = named ?? inUse;
    [this.#name, this.#connect] = load(chosen ? [chosen] : preferred());
    if (!chosen && this.#hasRival() && timesOpen(path) > 0) throw this.#refusal("it is open in this process already");
  }

  #hasRival(): boolean {
    return hasTwoCopies || LIBRARY_NAMES.some((name) => name !== this.#name && isLoaded(name));
  }

  #refusal(cause: string): StoreFault {
    const message = `two SQLite libraries in one process could corrupt ${this.path}, and ${cause}`;
    const remedy = "open that file through only one of them, and name that one in the option `sqlite`";
    return new StoreFault({ tag: "read-only", val: { message, remedy } });
  }

  /** An application may open its own database at any time, so there a guess is never good enough. */
  checkBeforeWrite(isShared: boolean, sideFiles: SideFiles): void {
    if (!this.#hasRival()) return;
    if (isShared && !this.named) throw this.#refusal("it is an application's database");
    // Each library opens that file once, however many connections it has.
    if (timesOpen(sideFiles.shm) > 1) throw this.#refusal("both have it open");
  }

  connect(mode: Mode): Database {
    const database = this.#connect(this.path, mode);
    const users = openHere.get(this.path) ?? [];
    users.push(this.#name);
    openHere.set(this.path, users);
    const close = () => {
      users.pop();
      if (users.length === 0) openHere.delete(this.path);
      database.close();
    };
    return { ...database, close };
  }
}
