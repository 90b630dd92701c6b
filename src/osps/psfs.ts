/**
 * Parses a whole file in OpenSync's PSFS format, and frames batches of records in it.
 *
 * A single record is atomic because of its CRC. To make several atomic together, we put a mark
 * before each one, and a seal at the end with the length and CRC of the whole batch. A marked
 * record counts only if a matching seal follows. Marks and seals are deletions of keys that no
 * store contains, so they change nothing for OpenSync. Each record has its own mark, in its own
 * first sector, since sectors reach flash in any order.
 * @module
 */
import { encodeUtf8 } from "../base/text.ts";
import {
  aligned,
  ALIGNMENT,
  checksum,
  claimedSize,
  encodeRecord,
  HEADER_BYTES,
  isDeletion,
  isIntact,
  keyTextOf,
  PADDING,
} from "./record.ts";
import { type RecordList, RecordMap } from "./record_map.ts";

/** Bytes that were skipped: a torn write, a batch without its seal, or corruption. */
export interface Damage {
  readonly offset: number;
  readonly length: number;
}

export interface Contents {
  /** The live records. */
  readonly records: RecordMap;
  readonly damage: Damage[];
  /** Where the last record that counts ends, with its padding. */
  readonly end: number;
  /** The offset of the last batch's seal, or -1 if there is no batch. */
  readonly lastSealAt: number;
}

/** The keys of marks and seals start with this. */
export const RESERVED_PREFIX = "\x01";
export const SECTOR_BYTES = 512;

const RESERVED_BYTE = RESERVED_PREFIX.charCodeAt(0);
const MARK_BYTES = 16;
const MAX_SEAL_BYTES = 32;
const NO_VALUE = new Uint8Array(0);
const lastMark = new Uint8Array(MARK_BYTES);
const SEAL = new RegExp(`^${RESERVED_PREFIX}([0-9a-f]+):([0-9a-f]+)$`);

/** False headers can each claim the rest of the file, which would make checking them quadratic. */
const MAX_FAILED_CHECK_BYTES = 64 * 1024 * 1024;
/** Past that bound, only records up to this size are still looked for. */
const USUAL_RECORD_BYTES = 4096;

/** Returns the bytes to append at `offset`, and then pad, so that all of `records` count, or none. */
export function frameBatch(records: RecordList, offset: number): Uint8Array {
  if (records.length === 1) return [...records][0];
  // A record that would start a sector gets a second mark.
  const startAfter = (end: number) =>
    end + ((offset + end + MARK_BYTES) % SECTOR_BYTES === 0 ? 2 : 1) * MARK_BYTES;
  let size = 0;
  for (const { length } of records) size = startAfter(size) + aligned(length);
  const batch = new Uint8Array(size + MAX_SEAL_BYTES).fill(PADDING);
  let end = 0;
  for (const record of records) {
    for (const start = startAfter(end); end < start; end += MARK_BYTES) {
      batch.set(markFor(record), end);
    }
    batch.set(record, end);
    end += aligned(record.length);
  }
  const crc = checksum(batch.subarray(0, size));
  const key = `${RESERVED_PREFIX}${size.toString(16)}:${crc.toString(16)}`;
  const seal = encodeRecord(encodeUtf8(key), NO_VALUE);
  batch.set(seal, size);
  return batch.subarray(0, size + seal.length);
}

/** Accepts any bytes, and reports what it skips as damage. The records are views of `bytes`. */
export function parsePsfs(bytes: Uint8Array): Contents {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const reading = new Reading(bytes, view);
  let failedBytes = 0;
  for (let offset = 0; offset < bytes.length;) {
    let size = claimedSize(view, offset);
    if (failedBytes > MAX_FAILED_CHECK_BYTES && size > USUAL_RECORD_BYTES) size = 0;
    const record = size > 0 ? bytes.subarray(offset, offset + size) : undefined;
    if (record !== undefined && isIntact(record)) {
      reading.take(offset, record);
      offset += aligned(size);
    } else {
      failedBytes += size;
      offset += ALIGNMENT;
    }
  }
  reading.skipTo(bytes.length);
  const { damage, end, lastSealAt } = reading;
  return { records: RecordMap.replay(bytes, reading.counted), damage, end, lastSealAt };
}

export function isSeal(record: Uint8Array): boolean {
  return isDeletion(record) && SEAL.test(keyTextOf(record));
}

/** Decides which of a file's intact records count. */
class Reading {
  readonly damage: Damage[] = [];
  end = 0;
  lastSealAt = -1;
  /** The offsets of the records that count, and then those of marked ones that await a seal. */
  readonly #offsets: Uint32Array;
  #countedEnd = 0;
  #markedEnd = 0;

  constructor(private readonly bytes: Uint8Array, private readonly view: DataView) {
    this.#offsets = new Uint32Array(Math.ceil(bytes.length / MARK_BYTES)); // No record is smaller.
  }

  get counted(): Uint32Array {
    return this.#offsets.subarray(0, this.#countedEnd);
  }

  take(offset: number, record: Uint8Array): void {
    const isFrame = record[HEADER_BYTES] === RESERVED_BYTE && isDeletion(record);
    if (isFrame && record.length === MARK_BYTES) return;
    if (isFrame) this.#takeSeal(offset, keyTextOf(record), record);
    else if (offset > this.end && isMarked(this.view, offset, record)) {
      this.#offsets[this.#markedEnd++] = offset;
    } else {
      // No seal can cover the marked records any more, since its batch must start after this one.
      this.#offsets[this.#countedEnd++] = offset;
      this.#markedEnd = this.#countedEnd;
      this.skipTo(offset);
      this.end = aligned(offset + record.length);
    }
  }

  skipTo(offset: number): void {
    if (offset > this.end) this.damage.push({ offset: this.end, length: offset - this.end });
  }

  #takeSeal(offset: number, id: string, seal: Uint8Array): void {
    const [, length, crc] = SEAL.exec(id) ?? [];
    if (length === undefined) return;
    const start = offset - parseInt(length, 16);
    const marked = this.#offsets.subarray(this.#countedEnd, this.#markedEnd);
    const members = marked.filter((member) => member > start);
    this.#markedEnd = this.#countedEnd;
    if (start < this.end || members.length === 0) return;
    if (checksum(this.bytes.subarray(start, offset)) !== parseInt(crc, 16)) return;
    this.#offsets.set(members, this.#countedEnd);
    this.#markedEnd = this.#countedEnd += members.length;
    this.skipTo(start);
    this.end = aligned(offset + seal.length);
    this.lastSealAt = offset;
  }
}

/**
 * Returns a mark's key and NUL as one word. The key is made from its record's CRC, so that a mark
 * left by a torn batch does not fit the record that another program appends after it.
 */
function markWord(record: Uint8Array): number {
  const letter = (fromEnd: number) => 0x30 + record[record.length - fromEnd] % 64;
  return RESERVED_BYTE << 24 | letter(2) << 16 | letter(1) << 8;
}

/** The mark is valid until the next call. */
function markFor(record: Uint8Array): Uint8Array {
  const word = markWord(record);
  return encodeRecord(Uint8Array.of(word >> 24, word >> 16, word >> 8), NO_VALUE, lastMark);
}

/** Either the mark's key or its CRC is enough, since a bit of the other may have flipped. */
function isMarked(file: DataView, offset: number, record: Uint8Array): boolean {
  if (offset < MARK_BYTES) return false;
  return file.getUint32(offset - 8) === markWord(record) ||
    file.getUint32(offset - 4) === new DataView(markFor(record).buffer).getUint32(MARK_BYTES - 4);
}
