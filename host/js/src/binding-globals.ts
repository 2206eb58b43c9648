// What jco's bindings use in place of the globals with these names. `scripts/generate.mjs` has them import it.

/** Keeps a U+FEFF at the start of a string. The default would drop it, and so make two names one. */
export class TextDecoder extends globalThis.TextDecoder {
  constructor() {
    super("utf-8", { ignoreBOM: true });
  }
}

/** V8 keeps an array up to this size in its own heap, where making one is cheap. */
const SHORT_BYTES = 64;
const LAST_ASCII = 0x7f;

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
