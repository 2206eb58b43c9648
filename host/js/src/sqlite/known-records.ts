// The records that a connection has read or written, so that its next write need not read them again.
//
// They are trusted only under the write lock, if the last write committed and no other connection
// has committed since.

/** Every claim reads the same few short records. These bounds keep all others from piling up. */
const RECORDS_AT_MOST = 64;
const LONGEST_VALUE = 4096;

export class KnownRecords {
  /** `undefined` stands for a record that is known to be missing. */
  readonly #values = new Map<string, string | undefined>();
  /** SQLite's `data_version` in the open write, if there is one. */
  #writingAt: bigint | undefined;
  /** The same for the last write, if that committed. */
  #committedAt: bigint | undefined;

  /** Begins a write, and returns whether the file is as this connection's last write left it. */
  begin(dataVersion: bigint): boolean {
    const isUnchanged = dataVersion === this.#committedAt;
    if (!isUnchanged) this.#values.clear();
    this.#writingAt = dataVersion;
    this.#committedAt = undefined;
    return isUnchanged;
  }

  /** Says that the open write has committed. */
  commit(): void {
    this.#committedAt = this.#writingAt;
    this.#writingAt = undefined;
  }

  /** Trusts nothing more in any open write, and has the next one look at the file afresh. */
  distrust(): void {
    this.#writingAt = undefined;
  }

  get(key: string, read: () => string | undefined): string | undefined {
    if (this.#writingAt === undefined) return read();
    if (this.#values.has(key)) return this.#values.get(key);
    const value = read();
    this.note(key, value);
    return value;
  }

  /** Takes a record's value in the open write. */
  note(key: string, value: string | undefined): void {
    if (this.#values.size >= RECORDS_AT_MOST) this.#values.clear();
    if (value === undefined || value.length <= LONGEST_VALUE) this.#values.set(key, value);
    else this.#values.delete(key);
  }
}
