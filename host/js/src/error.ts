/** What a caller can do about an error. */
export type ErrorKind =
  /** Bad input; a retry cannot help. */
  | "invalid"
  /** Refused for safety. */
  | "refused"
  /** The store or the environment failed. */
  | "storage"
  /** A filter function threw; `cause` is what it threw. */
  | "filter"
  /** The store stayed locked; a retry may help. */
  | "busy"
  /** Someone else holds the lease, the cursor or the feed now. */
  | "conflict";

/** A failed operation. Branch on `kind`; `message` and `remedy` are for people. */
export class EvqError extends Error {
  override readonly name = "EvqError";
  readonly kind: ErrorKind;
  /** What to do about it. */
  readonly remedy: string;

  constructor(kind: ErrorKind, message: string, remedy: string, options?: { cause?: unknown }) {
    super(message, options);
    this.kind = kind;
    this.remedy = remedy;
  }
}

/** @internal The text of anything that was thrown. */
export function describe(thrown: unknown): string {
  return (thrown instanceof Error ? thrown.message : String(thrown)).toWellFormed();
}
