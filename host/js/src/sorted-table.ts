// An ordered table for the memory store, as JavaScript has none.

/** A block with more rows is cut in two, so that no change has to move many rows. */
const BLOCK_ROWS = 512;

/** The first index whose item is not before the wanted place, by binary search. */
function search<T>(items: T[], isBefore: (item: T) => boolean): number {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isBefore(items[middle] as T)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Rows in order of their keys, which are some of their fields. No two rows have the same key. */
export class SortedTable<Row extends Key, Key extends object> {
  /** Each block has at least one row. */
  readonly #blocks: Row[][] = [];

  constructor(private readonly compare: (a: Key, b: Key) => number) {}

  clear(): void {
    this.#blocks.length = 0;
  }

  get(key: Key): Row | undefined {
    return this.#locate(key).found;
  }

  /** Inserts or replaces a row, and returns the one that it replaced. */
  put(row: Row): Row | undefined {
    const { block, blockIndex, rowIndex, found } = this.#locate(row);
    if (this.#blocks.length === 0) this.#blocks.push(block);
    block.splice(rowIndex, found ? 1 : 0, row);
    if (block.length > BLOCK_ROWS) this.#blocks.splice(blockIndex + 1, 0, block.splice(BLOCK_ROWS / 2));
    return found;
  }

  /** Returns the row that it deleted, if there was one. */
  delete(key: Key): Row | undefined {
    const { block, blockIndex, rowIndex, found } = this.#locate(key);
    if (found) block.splice(rowIndex, 1);
    if (block.length === 0) this.#blocks.splice(blockIndex, 1);
    return found;
  }

  /** The first `limit` rows from the key `least` on, ending before the first that is not `within`. */
  range(least: Key, limit: number, within: (row: Row) => boolean = () => true): Row[] {
    const rows: Row[] = [];
    let { blockIndex, rowIndex } = this.#locate(least);
    for (let block; (block = this.#blocks[blockIndex]); blockIndex++) {
      for (let row; (row = block[rowIndex]); rowIndex++) {
        if (rows.length >= limit || !within(row)) return rows;
        rows.push(row);
      }
      rowIndex = 0;
    }
    return rows;
  }

  /** Where the row with a key is, or would be inserted. */
  #locate(key: Key): { block: Row[]; blockIndex: number; rowIndex: number; found: Row | undefined } {
    const isBefore = (row: Row) => this.compare(row, key) < 0;
    const blocksBefore = search(this.#blocks, (block) => isBefore(block.at(-1) as Row));
    // A key that is greater than all others belongs at the end of the last block.
    const blockIndex = Math.max(Math.min(blocksBefore, this.#blocks.length - 1), 0);
    const block = this.#blocks[blockIndex] ?? [];
    const rowIndex = search(block, isBefore);
    const row = block[rowIndex];
    return { block, blockIndex, rowIndex, found: row && this.compare(row, key) === 0 ? row : undefined };
  }
}
