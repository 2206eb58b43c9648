// What jco's bindings use in place of the globals with these names. `scripts/generate.mjs` has them import it.

/** V8 keeps an array up to this size in its own heap, where making one is cheap. */
const SHORT_BYTES = 64;
const LAST_ASCII = 0x7f;
const RECENT_TEXTS = 256;

/** Whether some bytes are ASCII, and the same as a text. */
function spells(bytes: Uint8Array, text: string): boolean {
  if (bytes.length !== text.length) return false;
  for (let at = 0; at < bytes.length; at++) {
    const unit = text.charCodeAt(at);
    if (unit !== bytes[at] || unit > LAST_ASCII) return false;
  }
  return true;
}

/** Keeps a U+FEFF at the start of a string. The default would drop it, and so make two names one. */
export class TextDecoder extends globalThis.TextDecoder {
  readonly #recent = new Array<string | undefined>(RECENT_TEXTS);

  constructor() {
    super("utf-8", { ignoreBOM: true });
  }

  /** The same few names and keys come again and again, and finding one is quicker than a call into the runtime. */
  override decode(bytes: Uint8Array): string {
    if (bytes.length > SHORT_BYTES) return super.decode(bytes);
    const slot = (bytes.length * 31 + (bytes[0] ?? 0)) % RECENT_TEXTS;
    const recent = this.#recent[slot];
    if (recent !== undefined && spells(bytes, recent)) return recent;
    const text = super.decode(bytes);
    this.#recent[slot] = text;
    return text;
  }
}

/** Copies short ASCII strings itself, as most names are, which is quicker than a call into the runtime. */
export class TextEncoder extends globalThis.TextEncoder {
  override encode(text: string): Uint8Array<ArrayBuffer> {
    if (text.length > SHORT_BYTES) return super.encode(text);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) {
      const unit = text.charCodeAt(at);
      if (unit > LAST_ASCII) return super.encode(text);
      bytes[at] = unit;
    }
    return bytes;
  }
}

/** The package drops each resource itself, so it need not pay for having the collector watch them. */
export class FinalizationRegistry {
  readonly register = (): void => undefined;
  readonly unregister = (): void => undefined;
}
