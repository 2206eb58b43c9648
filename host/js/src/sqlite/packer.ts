// Builds a page from rows that SQLite has joined into one blob.
//
// better-sqlite3 spends far longer on making a row's values than SQLite on finding them. So a row
// comes as text: eight numbers, each followed by a space, and then its four strings as they are.

import { CHECKED, FLAGS, HEADER_BYTES, ID, JOB, LENGTHS, NANOS, NO_WORKER, SECONDS } from "../page.js";
import type { Page } from "../wit.js";
import type { Layout } from "./layout.js";

/** A longer payload is left out of the blob, whose size is then bounded by its number of rows. */
const INLINE_BYTES = 2048;

const [SPACE, MINUS, ZERO] = [0x20, 0x2d, 0x30];

/** The SQL for a row. `%d` makes 0 of whatever is no number, and -1 stands for null. */
export function rowText(layout: Layout): string {
  const [job, millis, project] = layout === "evq" ? ["job_id", "millis", "project"] : ["0", "NULL", "''"];
  return `concat(
    format('%d %d %d %d %d %d %d %d ', id, timestamp, ${job}, ifnull(${millis}, -1), octet_length(type),
      ifnull(octet_length(worker_id), -1), octet_length(${project}), ifnull(octet_length(payload), 4)),
    type, worker_id, ${project}, iif(octet_length(payload) > ${INLINE_BYTES}, '', ifnull(payload, 'null')))`;
}

export class Packer {
  readonly #headers: DataView;
  readonly #text: Buffer[] = [];
  count = 0;
  #bytes = 0;
  #blob: Buffer = Buffer.alloc(0);
  #at = 0;

  constructor(
    private readonly maxEvents: number,
    private readonly maxBytes: number,
    private readonly longPayload: (id: bigint) => Buffer,
  ) {
    this.#headers = new DataView(new ArrayBuffer(maxEvents * HEADER_BYTES));
  }

  get isFull(): boolean {
    return this.count >= this.maxEvents || this.#bytes >= this.maxBytes;
  }

  get lastId(): bigint {
    return this.#headers.getBigUint64((this.count - 1) * HEADER_BYTES + ID, true);
  }

  /** Takes rows until the page is full. Their strings are moved to the front of the blob. */
  add(blob: Buffer): void {
    [this.#blob, this.#at] = [blob, 0];
    const headers = this.#headers;
    let [kept, handedOver] = [0, 0];
    while (this.#at < blob.length && !this.isFull) {
      const header = this.count++ * HEADER_BYTES;
      this.#wide(header + ID, true);
      this.#wide(header + SECONDS, true);
      this.#wide(header + JOB, false);
      const millis = this.#number();
      const type = this.#number();
      const worker = this.#number();
      const project = this.#number();
      const payload = this.#number();
      const checked = millis >= 0 && millis < 1000;
      headers.setUint32(header + NANOS, checked ? millis * 1e6 : 0, true);
      headers.setUint32(header + FLAGS, (checked ? CHECKED : 0) | (worker < 0 ? NO_WORKER : 0), true);
      headers.setUint32(header + LENGTHS, type, true);
      headers.setUint32(header + LENGTHS + 4, Math.max(worker, 0), true);
      headers.setUint32(header + LENGTHS + 8, project, true);
      headers.setUint32(header + LENGTHS + 16, payload, true);

      const names = type + Math.max(worker, 0) + project;
      const inline = payload > INLINE_BYTES ? names : names + payload;
      blob.copyWithin(kept, this.#at, (this.#at += inline));
      kept += inline;
      this.#bytes += names + payload;
      if (payload > INLINE_BYTES) this.#text.push(blob.subarray(handedOver, (handedOver = kept)), this.longPayload(this.lastId));
    }
    this.#text.push(blob.subarray(handedOver, kept));
  }

  /** The page, turned round if its rows came newest first. */
  page(reverse: boolean): Page {
    const headers = Buffer.from(this.#headers.buffer, 0, this.count * HEADER_BYTES);
    const text = Buffer.concat(this.#text);
    if (!reverse) return { headers, text };
    const turned = { headers: Buffer.alloc(headers.length), text: Buffer.alloc(text.length) };
    for (let header = 0, at = 0; header < headers.length; header += HEADER_BYTES) {
      const length = [0, 4, 8, 16].reduce((sum, field) => sum + headers.readUint32LE(header + LENGTHS + field), 0);
      headers.copy(turned.headers, headers.length - header - HEADER_BYTES, header, header + HEADER_BYTES);
      text.copy(turned.text, text.length - at - length, at, (at += length));
    }
    return turned;
  }

  #number(): number {
    const blob = this.#blob;
    let at = this.#at;
    const negative = blob[at] === MINUS;
    if (negative) at++;
    let value = 0;
    for (let byte; (byte = blob[at++] ?? SPACE) !== SPACE; ) value = value * 10 + (byte - ZERO);
    this.#at = at;
    return negative ? -value : value;
  }

  /** Copies the next number into a 64-bit field, exactly. */
  #wide(field: number, signed: boolean): void {
    const first = this.#at;
    const value = this.#number();
    if (value >= 0 && value <= 0xffff_ffff) this.#headers.setUint32(field, value, true);
    else if (value > 0 || signed) this.#headers.setBigInt64(field, BigInt(this.#blob.toString("latin1", first, this.#at)), true);
  }
}
