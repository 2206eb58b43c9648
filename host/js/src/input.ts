// Feeds the caller's bytes to `log.load`.

import { describe } from "./error.js";
import { invalid } from "./scalars.js";
import type { Report } from "./wit.js";

/** Each piece is one commit, and is copied into the component's memory, which never shrinks. */
const PIECE_BYTES = 1 << 20;

export class Input {
  readonly #chunks: AsyncGenerator<Uint8Array>;
  /** What the source threw, if it did. */
  thrown: { error: unknown } | undefined;

  constructor(source: Iterable<Uint8Array> | AsyncIterable<Uint8Array>) {
    this.#chunks = pieces(source);
  }

  readonly read = async (): Promise<Report> => {
    try {
      const next = await this.#chunks.next();
      return next.done ? { tag: "input-ended", val: undefined } : { tag: "input", val: next.value };
    } catch (error) {
      this.thrown = { error };
      return { tag: "input-ended", val: describe(error) };
    }
  };

  /** Lets the source clean up. Nothing waits for that: a read that was given up may never end. */
  close(): void {
    this.#chunks.return(undefined).catch(() => undefined);
  }
}

async function* pieces(source: Iterable<unknown> | AsyncIterable<unknown>): AsyncGenerator<Uint8Array> {
  for await (const chunk of source) {
    if (!(chunk instanceof Uint8Array))
      throw invalid("a chunk of input", chunk, "give a stream or an array of Uint8Arrays");
    for (let at = 0; at < chunk.length; at += PIECE_BYTES) yield chunk.subarray(at, at + PIECE_BYTES);
  }
}
