// How jco's bindings reach the component's memory, once `scripts/adapt-bindings.mjs` has changed them.

/** Up to this length a loop is quicker than a call into the runtime. */
const SHORT_BYTES = 128;
const LAST_ASCII = 0x7f;
const RECENT_TEXTS = 256;

/** The default would drop a U+FEFF at the start of a string, and so make two names one. */
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

type Realloc = (old: number, oldLength: number, alignment: number, length: number) => number;

export function isShortAscii(text: string): boolean {
  if (text.length > SHORT_BYTES) return false;
  for (let at = 0; at < text.length; at++) if (text.charCodeAt(at) > LAST_ASCII) return false;
  return true;
}

export class GuestMemory {
  #view = new DataView(new ArrayBuffer(0));
  #bytes = new Uint8Array(0);
  readonly #recent = new Array<string>(RECENT_TEXTS).fill("");

  constructor(private readonly memory: WebAssembly.Memory) {}

  /** Growing the memory detaches its buffer, which empties the views. Asking the memory itself is slow. */
  #renewViews(): void {
    if (this.#bytes[0] !== undefined) return;
    this.#view = new DataView(this.memory.buffer);
    this.#bytes = new Uint8Array(this.memory.buffer);
  }

  get view(): DataView {
    this.#renewViews();
    return this.#view;
  }

  get buffer(): ArrayBufferLike {
    return this.view.buffer;
  }

  /** The same few names and keys come again and again, and finding one is quicker than decoding it. */
  readText(start: number, length: number): string {
    this.#renewViews();
    const slot = (length * 31 + (this.#bytes[start] ?? 0)) % RECENT_TEXTS;
    const recent = this.#recent[slot];
    if (recent?.length === length && this.#spells(start, recent)) return recent;
    const text = decoder.decode(this.#bytes.subarray(start, start + length));
    if (isShortAscii(text)) this.#recent[slot] = text;
    return text;
  }

  #spells(start: number, ascii: string): boolean {
    for (let at = 0; at < ascii.length; at++) if (ascii.charCodeAt(at) !== this.#bytes[start + at]) return false;
    return true;
  }

  /** Returns where the text begins. */
  writeAscii(ascii: string, realloc: Realloc): number {
    const start = realloc(0, 0, 1, ascii.length);
    this.#renewViews();
    for (let at = 0; at < ascii.length; at++) this.#bytes[start + at] = ascii.charCodeAt(at);
    return start;
  }
}
