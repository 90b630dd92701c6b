/**
 * One PSFS record: `PSFS`, a big-endian length, key, NUL, value, a little-endian CRC-32 of all
 * that, and `FF` up to a multiple of 4. An empty value deletes its key.
 * @module
 */
import CRC32 from "crc-32";

export const ALIGNMENT = 4;
export const MAGIC = 0x50534653;
export const HEADER_BYTES = 8;
export const PADDING = 0xff;

const CHUNK_BYTES = 256 * 1024;
const CRC_BYTES = 4;

const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });

export function aligned(size: number): number {
  return Math.ceil(size / ALIGNMENT) * ALIGNMENT;
}

/** Returns the CRC-32. To continue one, pass the checksum of the preceding bytes as `earlier`. */
export function checksum(bytes: Uint8Array, earlier = 0): number {
  return CRC32.buf(bytes, earlier) >>> 0;
}

/** Returns the record's size without its padding. */
export function recordSize(key: Uint8Array, value: Uint8Array): number {
  return HEADER_BYTES + key.length + 1 + value.length + CRC_BYTES;
}

/** Returns the record without its padding. `record` must be of its size. */
export function encodeRecord(
  key: Uint8Array,
  value: Uint8Array,
  record: Uint8Array = new Uint8Array(recordSize(key, value)),
): Uint8Array {
  const crcAt = record.length - CRC_BYTES;
  const view = new DataView(record.buffer, record.byteOffset);
  view.setUint32(0, MAGIC);
  view.setUint32(4, crcAt - HEADER_BYTES);
  record.set(key, HEADER_BYTES);
  record[HEADER_BYTES + key.length] = 0;
  record.set(value, crcAt - value.length);
  view.setUint32(crcAt, checksum(record.subarray(0, crcAt)), true);
  return record;
}

/**
 * Returns the unpadded size that the header at `offset` claims, or 0 if there is no valid header.
 */
export function claimedSize(file: DataView, offset: number): number {
  if (offset + HEADER_BYTES > file.byteLength || file.getUint32(offset) !== MAGIC) return 0;
  const size = HEADER_BYTES + file.getUint32(offset + 4) + CRC_BYTES;
  return offset + size <= file.byteLength ? size : 0;
}

export function isIntact(record: Uint8Array): boolean {
  const CRC_OF_DATA_AND_ITS_CRC = 0x2144df1c;
  const keyEnd = record.indexOf(0, HEADER_BYTES);
  return keyEnd >= 0 && keyEnd < record.length - CRC_BYTES &&
    checksum(record) === CRC_OF_DATA_AND_ITS_CRC;
}

/** This and the next three read a record by itself, or the one at `offset` in a file. */
export function keyOf(bytes: Uint8Array, offset = 0): Uint8Array {
  return bytes.subarray(offset + HEADER_BYTES, bytes.indexOf(0, offset + HEADER_BYTES));
}

/** A C program may write keys that are not UTF-8, and two of those can have the same text. */
export function keyTextOf(bytes: Uint8Array, offset = 0): string {
  return utf8.decode(keyOf(bytes, offset));
}

export function valueOf(bytes: Uint8Array, offset = 0): Uint8Array {
  const start = bytes.indexOf(0, offset + HEADER_BYTES) + 1;
  return bytes.subarray(start, offset + sizeAt(bytes, offset) - CRC_BYTES);
}

export function isDeletion(bytes: Uint8Array, offset = 0): boolean {
  const last = offset + sizeAt(bytes, offset) - CRC_BYTES - 1;
  return bytes[last] === 0 && bytes.indexOf(0, offset + HEADER_BYTES) === last;
}

/** Returns the unpadded size of the intact record that starts at `offset`. */
export function sizeAt(file: Uint8Array, offset: number): number {
  const length = file[offset + 4] << 24 | file[offset + 5] << 16 | file[offset + 6] << 8 |
    file[offset + 7];
  return HEADER_BYTES + length + CRC_BYTES;
}

/** Returns a view of the intact record that starts at `offset`. */
export function recordAt(file: Uint8Array, offset: number): Uint8Array {
  return file.subarray(offset, offset + sizeAt(file, offset));
}

/**
 * Yields `leadingPadding` bytes of padding and then the records, each padded. They come
 * in chunks, so that a store is never in memory twice. Each chunk is valid until the next.
 * `joinedBytes` is the records' size with their padding.
 */
export function* paddedChunks(
  records: Iterable<Uint8Array>,
  joinedBytes: number,
  leadingPadding = 0,
): Generator<Uint8Array> {
  const size = leadingPadding + joinedBytes;
  const chunk = new Uint8Array(Math.min(size, CHUNK_BYTES)).fill(PADDING);
  let used = leadingPadding;
  for (const record of records) {
    const paddedSize = aligned(record.length);
    for (let done = 0; done < paddedSize;) {
      const count = Math.min(paddedSize - done, chunk.length - used);
      chunk.set(record.subarray(done, done + count), used);
      done += count;
      used += count;
      if (used < chunk.length) continue;
      yield chunk;
      chunk.fill(PADDING);
      used = 0;
    }
  }
  if (used > 0) yield chunk.subarray(0, used);
}

/** Orders records as `compareBytes` would their keys, without making a view of each key. */
export function compareKeys(a: Uint8Array, b: Uint8Array, inA = HEADER_BYTES, inB = inA): number {
  let i = 0;
  while (a[inA + i] === b[inB + i] && a[inA + i] > 0) i++;
  return a[inA + i] - b[inB + i];
}

/** Orders keys and values as `memcmp` does. */
export function compareBytes(a: Uint8Array, b: Uint8Array): number {
  const length = Math.min(a.length, b.length);
  for (let i = 0; i < length; i++) if (a[i] !== b[i]) return a[i] - b[i];
  return a.length - b.length;
}
