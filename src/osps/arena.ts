/**
 * Memory for records, outside the heap. A buffer of its own for each record would take 200 bytes of
 * heap, and a store may have a hundred thousand. What is written here never changes, so a view of
 * it stays valid.
 * @module
 */
import { compareKeys, HEADER_BYTES, recordAt } from "./record.ts";

/** An address is a page's number, followed by this many bits for the offset in that page. */
const PAGE_BITS = 16;
export const PAGE_BYTES = 1 << PAGE_BITS;
const OFFSET_MASK = PAGE_BYTES - 1;
const FIRST_PAGE_BYTES = 2048;
/** A larger record gets a page to itself, so that at most a quarter of a shared page is wasted. */
const MAX_SHARED_BYTES = PAGE_BYTES / 4;

export class Arena {
  /** The memory that the pages take, used or not. */
  bytes = 0;
  readonly #pages: Uint8Array[] = [];
  /** The unused addresses of the page that is being filled. */
  #free = 0;
  #freeEnd = 0;

  /** The address of a record in `file` is its offset. */
  constructor(file?: Uint8Array) {
    if (file === undefined) return;
    // Each page reaches to the end of the file, so a record may cross into the next.
    for (let at = 0; at < file.length; at += PAGE_BYTES) this.#pages.push(file.subarray(at));
    this.bytes = file.length;
  }

  /** Returns the address of `size` bytes, which `fill` writes. */
  add(size: number, fill: (space: Uint8Array) => void): number {
    const address = size > MAX_SHARED_BYTES ? this.#addPage(size) : this.#share(size);
    const offset = address & OFFSET_MASK;
    fill(this.#pages[address >>> PAGE_BITS].subarray(offset, offset + size));
    return address;
  }

  /** Returns the address here of a record of `source`, which is copied if need be. */
  take(source: Arena, address: number): number {
    if (source === this) return address;
    const record = source.read(address, recordAt);
    const hasOwnPage = record.length > MAX_SHARED_BYTES &&
      record.length === record.buffer.byteLength;
    if (hasOwnPage) return this.#addPage(record.length, record);
    return this.add(record.length, (space) => space.set(record));
  }

  /** Calls one of the functions that read the record at an offset. */
  read<T>(address: number, reader: (bytes: Uint8Array, offset: number) => T): T {
    return reader(this.pageOf(address), address & OFFSET_MASK);
  }

  /** The page that contains the record. Its key starts at `keyOffsetOf(address)`. */
  pageOf(address: number): Uint8Array {
    return this.#pages[address >>> PAGE_BITS];
  }

  compareKeys(a: number, b: number): number {
    return compareKeys(this.pageOf(a), this.pageOf(b), keyOffsetOf(a), keyOffsetOf(b));
  }

  #share(size: number): number {
    if (this.#free + size > this.#freeEnd) {
      const pageBytes = Math.min(PAGE_BYTES, Math.max(FIRST_PAGE_BYTES, this.bytes, size));
      this.#free = this.#addPage(pageBytes);
      this.#freeEnd = this.#free + pageBytes;
    }
    return (this.#free += size) - size;
  }

  #addPage(size: number, page: Uint8Array = new Uint8Array(size)): number {
    this.bytes += size;
    return (this.#pages.push(page) - 1) * PAGE_BYTES;
  }
}

export function keyOffsetOf(address: number): number {
  return (address & OFFSET_MASK) + HEADER_BYTES;
}
