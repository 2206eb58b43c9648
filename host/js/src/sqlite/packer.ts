// Builds a page from rows that SQLite has joined into one blob.
//
// better-sqlite3 spends far longer on making a row's values than SQLite on finding them. So a row
// comes as text, with a NUL after each field. A row that cannot take that form comes as an empty
// field and its id, and is fetched by itself.

import { CHECKED, FLAGS, HEADER_BYTES, ID, JOB, LENGTHS, NANOS, NO_WORKER, SECONDS } from "../page.js";
import type { Page } from "../wit.js";
import { type Connection, unsigned } from "./connection.js";
import { type Layout, workerColumn } from "./layout.js";

/** Keeping longer payloads out of the blob bounds its size by its number of rows. */
const INLINE_BYTES = 2048;
/** Offsets in a header of the lengths of type, worker, project and payload. */
const FIELDS = [LENGTHS, LENGTHS + 4, LENGTHS + 8, LENGTHS + 16];
const MINUS = 0x2d;
const ZERO = 0x30;

function columns(layout: Layout): { job: string; millis: string; project: string } {
  return layout === "evq"
    ? { job: "job_id", millis: "millis", project: "project" }
    : { job: "NULL", millis: "NULL", project: "''" };
}

/** The SQL for a row. Checked text has no NUL, and `| 0` makes an integer of anything. */
export function rowText(layout: Layout): string {
  const { job, millis, project } = columns(layout);
  const plain = `instr(CAST(type || ${workerColumn(layout)} || ${project} || payload AS BLOB), x'00') = 0`;
  return `iif(octet_length(payload) <= ${INLINE_BYTES} AND (${millis} NOTNULL OR ${plain}),
    concat_ws(x'00', id, ifnull(timestamp | 0, 0), ifnull(${job} | 0, ''), ifnull(${millis} | 0, -1),
      type, ${workerColumn(layout)}, ${project}, payload, ''),
    concat_ws(x'00', '', id, ''))`;
}

function loneRow(layout: Layout): string {
  const { job, millis, project } = columns(layout);
  return `SELECT ifnull(timestamp | 0, 0) AS seconds, ${unsigned(job)} AS job, ifnull(${millis} | 0, -1) AS millis,
    CAST(type AS BLOB) AS type, CAST(${workerColumn(layout)} AS BLOB) AS worker, CAST(${project} AS BLOB) AS project,
    CAST(ifnull(payload, 'null') AS BLOB) AS payload FROM events WHERE id = ?`;
}

type LoneRow = Record<"seconds" | "job" | "millis", bigint> &
  Record<"type" | "worker" | "project" | "payload", Uint8Array | null>;

const view = (bytes: Uint8Array) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

export class Packer {
  count = 0;
  readonly #headers: DataView;
  readonly #parts: Uint8Array[] = [];
  #bytes = 0;
  /** Strings move to the front of the blob, from `#at` to `#kept`. */
  #blob: DataView = new DataView(new ArrayBuffer(0));
  #at = 0;
  #kept = 0;

  constructor(
    private readonly connection: Connection,
    private readonly layout: Layout,
    private readonly maxEvents: number,
    private readonly maxBytes: number,
  ) {
    this.#headers = new DataView(new ArrayBuffer(maxEvents * HEADER_BYTES));
  }

  get isFull(): boolean {
    return this.count >= this.maxEvents || this.#bytes >= this.maxBytes;
  }

  get lastId(): bigint {
    return this.#headers.getBigUint64((this.count - 1) * HEADER_BYTES + ID, true);
  }

  /** Takes rows until the page is full. */
  add(blob: Uint8Array): void {
    this.#blob = view(blob);
    this.#at = 0;
    this.#kept = 0;
    let partAt = 0;
    while (this.#at < blob.length && !this.isFull) {
      const header = this.count++ * HEADER_BYTES;
      const lone = blob[this.#at] === 0;
      if (lone) this.#at++;
      this.#copyNumber(header + ID, false);
      if (lone) {
        this.#parts.push(blob.subarray(partAt, this.#kept));
        partAt = this.#kept;
        this.#fetch(header);
      } else {
        this.#copyNumber(header + SECONDS, true);
        this.#copyNumber(header + JOB, false);
        this.#mark(header, this.#number(), 0);
        for (const field of FIELDS) this.#setLength(header + field, this.#moveString());
      }
    }
    this.#parts.push(blob.subarray(partAt, this.#kept));
  }

  /** The page, turned round if its rows came newest first. */
  page(reverse: boolean): Page {
    const headers = Buffer.from(this.#headers.buffer, 0, this.count * HEADER_BYTES);
    const text = Buffer.concat(this.#parts);
    if (!reverse) return { headers, text };
    const turned = { headers: Buffer.alloc(headers.length), text: Buffer.alloc(text.length) };
    for (let header = 0, at = 0; header < headers.length; header += HEADER_BYTES) {
      const length = FIELDS.reduce((sum, field) => sum + headers.readUint32LE(header + field), 0);
      headers.copy(turned.headers, headers.length - header - HEADER_BYTES, header, header + HEADER_BYTES);
      text.copy(turned.text, text.length - at - length, at, at + length);
      at += length;
    }
    return turned;
  }

  #fetch(header: number): void {
    const row = this.connection.all(loneRow(this.layout), this.lastId)[0] as LoneRow;
    this.#headers.setBigInt64(header + SECONDS, row.seconds, true);
    this.#headers.setBigInt64(header + JOB, row.job, true);
    this.#mark(header, Number(row.millis), row.worker ? 0 : NO_WORKER);
    const strings = [row.type, row.worker, row.project, row.payload];
    FIELDS.forEach((field, index) => this.#setLength(header + field, strings[index]?.length ?? 0));
    this.#parts.push(...strings.filter((string) => string !== null));
  }

  /** Only evq sets the milliseconds, so they also mark a row as checked. */
  #mark(header: number, millis: number, flags: number): void {
    const checked = millis >= 0 && millis < 1000;
    this.#headers.setUint32(header + NANOS, checked ? millis * 1e6 : 0, true);
    this.#headers.setUint32(header + FLAGS, checked ? flags | CHECKED : flags, true);
  }

  #setLength(field: number, length: number): void {
    this.#headers.setUint32(field, length, true);
    this.#bytes += length;
  }

  /** Moves the next field to the front, and returns its length. */
  #moveString(): number {
    const blob = this.#blob;
    const first = this.#at;
    const shift = first - this.#kept;
    let at = first;
    for (const last = blob.byteLength - 4; at <= last; at += 4) {
      const word = blob.getInt32(at, true);
      // Nonzero exactly if one of the four bytes is NUL.
      if ((word - 0x01010101) & ~word & 0x80808080) break;
      blob.setInt32(at - shift, word, true);
    }
    for (let byte; (byte = blob.getUint8(at)) !== 0; at++) blob.setUint8(at - shift, byte);
    this.#at = at + 1;
    this.#kept = at - shift;
    return at - first;
  }

  #number(): number {
    const blob = this.#blob;
    let at = this.#at;
    const negative = blob.getUint8(at) === MINUS;
    if (negative) at++;
    let value = 0;
    for (let byte; (byte = blob.getUint8(at++)) !== 0;) value = value * 10 + (byte - ZERO);
    this.#at = at;
    return negative ? -value : value;
  }

  /** Copies the next field into 64 bits of the header, exactly. */
  #copyNumber(field: number, signed: boolean): void {
    const first = this.#at;
    const value = this.#number();
    if (value >= 0 && value <= 0xffff_ffff) {
      this.#headers.setUint32(field, value, true);
    } else if (value > 0 || signed) {
      const digits = Buffer.from(this.#blob.buffer, this.#blob.byteOffset + first, this.#at - 1 - first);
      this.#headers.setBigInt64(field, BigInt(digits.toString()), true);
    }
  }
}
