/**
 * A PSFS file as a whole, and batches in it.
 *
 * A lone record is atomic by its CRC. Several are framed by deletions of keys that no store holds,
 * which OpenSync reads as changing nothing: a mark before each record, and a seal at the end with
 * the length and CRC of the whole. Marked records count only under a seal that matches. Each record
 * has its own mark, in its own first sector, since sectors reach flash in any order.
 * @module
 */
import { encodeUtf8 } from "../base/text.ts";
import {
  aligned,
  ALIGNMENT,
  checksum,
  claimedSize,
  compareBytes,
  encodeRecord,
  isDeletion,
  isIntact,
  joinRecords,
  keyOf,
} from "./record.ts";

/** Bytes that were skipped: a torn write, a batch without its seal, or decay. */
export interface Damage {
  readonly offset: number;
  readonly length: number;
}

export interface Contents {
  /** The live records, by `keyId`. */
  readonly records: Map<string, Uint8Array>;
  readonly damage: Damage[];
  /** Where the last record that counts ends, with its padding. */
  readonly end: number;
}

/** Starts the keys of marks and seals. */
export const RESERVED_PREFIX = "\x01";

const SECTOR_BYTES = 512;
const NO_VALUE = new Uint8Array(0);
const SEAL = new RegExp(`^${RESERVED_PREFIX}([0-9a-f]+):([0-9a-f]+)$`);

/** False headers can each claim the rest of the file, which would make checking them quadratic. */
const MAX_FAILED_CHECK_BYTES = 64 * 1024 * 1024;

const singleBytes = new TextDecoder("latin1");

/** Tells keys apart even if a C program wrote some that are not UTF-8. */
export function keyId(key: Uint8Array): string {
  return singleBytes.decode(key);
}

/** What to append at `offset` so that all of `records` count, or none. */
export function encodeBatch(records: readonly Uint8Array[], offset: number): Uint8Array {
  if (records.length === 1) return joinRecords(records);
  const framed: Uint8Array[] = [];
  for (const record of records) {
    const mark = markFor(record);
    do {
      framed.push(mark);
      offset += mark.length;
    } while (offset % SECTOR_BYTES === 0);
    framed.push(record);
    offset += aligned(record.length);
  }
  const body = joinRecords(framed);
  const seal = `${RESERVED_PREFIX}${body.length.toString(16)}:${checksum(body).toString(16)}`;
  return joinRecords([body, encodeRecord(encodeUtf8(seal), NO_VALUE)]);
}

/** Reads any bytes at all. The records are views of `bytes`. */
export function parsePsfs(bytes: Uint8Array): Contents {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const records = new Map<string, Uint8Array>();
  const damage: Damage[] = [];
  let end = 0;
  let marked: { offset: number; record: Uint8Array }[] = [];

  const apply = (record: Uint8Array) => {
    const id = keyId(keyOf(record));
    if (isDeletion(record)) records.delete(id);
    else records.set(id, record);
  };
  const accept = (from: number, to: number) => {
    if (from > end) damage.push({ offset: end, length: from - end });
    end = aligned(to);
    if (marked.length > 0) marked = [];
  };

  for (const [offset, record] of intactRecords(bytes, view)) {
    const id = isDeletion(record) ? keyId(keyOf(record)) : "";
    if (id.startsWith(RESERVED_PREFIX)) {
      const [, length, crc] = SEAL.exec(id) ?? [];
      if (length === undefined) continue;
      const start = offset - parseInt(length, 16);
      const members = marked.filter((member) => member.offset > start);
      marked = [];
      if (start < end || members.length === 0) continue;
      if (checksum(bytes.subarray(start, offset)) !== parseInt(crc, 16)) continue;
      for (const member of members) apply(member.record);
      accept(start, offset + record.length);
    } else if (offset > end && endsWithMark(bytes.subarray(0, offset), record)) {
      marked.push({ offset, record });
    } else {
      apply(record);
      accept(offset, offset + record.length);
    }
  }
  if (bytes.length > end) damage.push({ offset: end, length: bytes.length - end });
  return { records, damage, end };
}

/** It quotes the record's CRC, or a torn batch could pass its last mark on to another writer's record. */
function markFor(record: Uint8Array): Uint8Array {
  const quote = record.subarray(-2).map((byte) => 0x30 + byte % 64);
  return encodeRecord(Uint8Array.of(RESERVED_PREFIX.charCodeAt(0), ...quote), NO_VALUE);
}

/** Its key or its CRC will do, as one of them may have decayed. */
function endsWithMark(bytes: Uint8Array, record: Uint8Array): boolean {
  const mark = markFor(record);
  const agrees = (from: number, to?: number) =>
    compareBytes(bytes.subarray(from, to), mark.subarray(from, to)) === 0;
  return agrees(-4) || agrees(-8, -4);
}

function* intactRecords(bytes: Uint8Array, view: DataView): Generator<[number, Uint8Array]> {
  let failedBytes = 0;
  for (let offset = 0; offset < bytes.length;) {
    const size = claimedSize(view, offset);
    const worthChecking = size > 0 &&
      (failedBytes < MAX_FAILED_CHECK_BYTES || size <= 8 * SECTOR_BYTES);
    const record = worthChecking ? bytes.subarray(offset, offset + size) : undefined;
    if (record !== undefined && isIntact(record)) {
      yield [offset, record];
      offset += aligned(size);
    } else {
      failedBytes += record?.length ?? 0;
      offset += ALIGNMENT;
    }
  }
}
