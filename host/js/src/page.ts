// The packed layout of the WIT's `page`.

import type { Page } from "./wit.js";

export const HEADER_BYTES = 56;
/** Offsets in a header. Five lengths follow each other: type, worker, project, key and payload. */
export const [ID, SECONDS, JOB, NANOS, FLAGS, LENGTHS] = [0, 8, 16, 24, 28, 32];
/** Flags. */
export const [CHECKED, NO_WORKER] = [1, 2];

/** One event of a page that the component made. */
export interface Row {
  id: number;
  timeMs: number;
  /** 0 for none; a bigint only where a number would be rounded. */
  job: number | bigint;
  flags: number;
  type: string;
  worker: string;
  project: string;
  key: string;
  payload: string;
}

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const encoder = new TextEncoder();

function view(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** Reads the strings of a page in turn. Decoding the text once and slicing it is the quick way. */
function strings(bytes: Uint8Array): (byteLength: number) => string {
  const text = decoder.decode(bytes);
  let unit = 0;
  if (text.length === bytes.length) return (length) => text.slice(unit, (unit += length));
  let byte = 0;
  return (length) => {
    const first = unit;
    for (const end = byte + length; byte < end; byte++) {
      const value = bytes[byte] ?? 0;
      if ((value & 0xc0) !== 0x80) unit += value >= 0xf0 ? 2 : 1;
    }
    return text.slice(first, unit);
  };
}

export function unpack(page: Page): Row[] {
  const headers = view(page.headers);
  const narrow = (at: number) => headers.getUint32(at, true);
  const wide = (at: number) => headers.getInt32(at + 4, true) * 2 ** 32 + narrow(at);
  const next = strings(page.text);
  const rows: Row[] = [];
  for (let at = 0; at < headers.byteLength; at += HEADER_BYTES) {
    const job = wide(at + JOB);
    rows.push({
      id: wide(at + ID),
      timeMs: wide(at + SECONDS) * 1000 + Math.floor(narrow(at + NANOS) / 1e6),
      job: Number.isSafeInteger(job) ? job : headers.getBigUint64(at + JOB, true),
      flags: narrow(at + FLAGS),
      type: next(narrow(at + LENGTHS)),
      worker: next(narrow(at + LENGTHS + 4)),
      project: next(narrow(at + LENGTHS + 8)) || "default",
      key: next(narrow(at + LENGTHS + 12)),
      payload: next(narrow(at + LENGTHS + 16)),
    });
  }
  return rows;
}

/** A page of one event. */
export function pack(row: Row): Page {
  const fields = [row.type, row.worker, row.project, row.key, row.payload].map((field) => encoder.encode(field));
  const headers = new Uint8Array(HEADER_BYTES);
  const header = view(headers);
  const seconds = Math.floor(row.timeMs / 1000);
  header.setBigUint64(ID, BigInt(row.id), true);
  header.setBigInt64(SECONDS, BigInt(seconds), true);
  header.setBigUint64(JOB, BigInt(row.job), true);
  header.setUint32(NANOS, (row.timeMs - seconds * 1000) * 1e6, true);
  header.setUint32(FLAGS, row.flags, true);
  fields.forEach((field, index) => header.setUint32(LENGTHS + 4 * index, field.length, true));
  return { headers, text: concat(fields) };
}

export function join(pages: Page[]): Page {
  return { headers: concat(pages.map((page) => page.headers)), text: concat(pages.map((page) => page.text)) };
}

function concat(parts: Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}
