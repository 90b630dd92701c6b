/**
 * Records by key, in a hash table that takes no heap for each. A Map would take 300 bytes, and a
 * checkpoint can triple the records of a store that is already full.
 *
 * A record with an empty value is an entry like any other, so a map can also list changes. `apply`
 * takes such a record for a deletion.
 * @module
 */
import { Arena, keyOffsetOf, PAGE_BYTES } from "./arena.ts";
import {
  aligned,
  compareKeys,
  encodeRecord,
  HEADER_BYTES,
  isDeletion,
  keyTextOf,
  recordAt,
  recordSize,
  sizeAt,
  valueOf,
} from "./record.ts";

const FIRST_SLOTS = 8;
const EMPTY = 0;
/** `compact` copies the records once their arena is this many times their size. */
const MAX_SPREAD = 1.5;
const encoder = new TextEncoder();
const usualKey = new Uint8Array(512);

/** Records in a fixed order. It can be read any number of times. */
export interface RecordList extends Iterable<Uint8Array> {
  readonly length: number;
}

export class RecordMap implements Iterable<Uint8Array> {
  #size = 0;
  #bytes = 0;
  #arena: Arena;
  /** Each is EMPTY, or a record's address plus 1. A collision takes the next free slot. */
  #slots = slotsFor(0);
  /** With one seed for all, filling a map from another would put its keys into one long run. */
  #seed = Math.random() * 2 ** 31 | 0;

  constructor(arena = new Arena()) {
    this.#arena = arena;
  }

  /** Applies the records at `offsets` in turn. The map keeps `file`, and copies none of it. */
  static replay(file: Uint8Array, offsets: Uint32Array): RecordMap {
    const map = new RecordMap(new Arena(file));
    map.#slots = slotsFor(offsets.length);
    for (const offset of offsets) map.#applyOne(offset);
    return map;
  }

  get size(): number {
    return this.#size;
  }

  /** The size of the records in a file, with their padding. */
  get bytes(): number {
    return this.#bytes;
  }

  has(key: string): boolean {
    return this.#addressOf(key) >= 0;
  }

  /** Returns a view of the value: do not change it. */
  get(key: string): Uint8Array | undefined {
    const address = this.#addressOf(key);
    return address < 0 ? undefined : this.#arena.read(address, valueOf);
  }

  /** Returns the record that has the same key as `record`. That key need not be UTF-8. */
  find(record: Uint8Array): Uint8Array | undefined {
    const slot = this.#slots[this.#indexOf(record, HEADER_BYTES)];
    return slot === EMPTY ? undefined : this.#arena.read(slot - 1, recordAt);
  }

  /** Copies the value. The key must not contain a NUL. */
  set(key: string, value: Uint8Array): void {
    const ended = endedKey(key);
    const bytes = ended.subarray(0, ended.indexOf(0));
    const size = recordSize(bytes, value);
    this.#put(this.#arena.add(size, (space) => encodeRecord(bytes, value, space)));
  }

  delete(key: string): void {
    if (this.#size > 0) this.#remove(this.#indexOf(endedKey(key), 0));
  }

  /** Returns an empty map for changes to this one. `apply` then need not copy them. */
  draft(): RecordMap {
    return new RecordMap(this.#arena);
  }

  /** Returns this map. */
  apply(changes: RecordMap): this {
    for (const slot of changes.#slots) {
      if (slot !== EMPTY) this.#applyOne(this.#arena.take(changes.#arena, slot - 1));
    }
    return this;
  }

  /** The two maps share their records, so this is quick. */
  copy(): RecordMap {
    const copy = this.draft();
    copy.#size = this.#size;
    copy.#bytes = this.#bytes;
    copy.#slots = this.#slots.slice();
    copy.#seed = this.#seed;
    return copy;
  }

  /** Leaves the memory of replaced records behind, if there is much of it. Returns whether it did. */
  compact(): boolean {
    const old = this.#arena;
    if (old.bytes <= MAX_SPREAD * this.#bytes + 2 * PAGE_BYTES) return false;
    const addresses = this.#addresses();
    this.#arena = new Arena();
    this.#slots = slotsFor(this.#size);
    this.#size = this.#bytes = 0;
    for (const address of addresses) this.#put(this.#arena.take(old, address));
    return true;
  }

  /** Yields the records in no particular order. The map must not change meanwhile. */
  *[Symbol.iterator](): Generator<Uint8Array> {
    for (const slot of this.#slots) if (slot !== EMPTY) yield this.#arena.read(slot - 1, recordAt);
  }

  *keys(): Generator<string> {
    for (const slot of this.#slots) if (slot !== EMPTY) yield this.#arena.read(slot - 1, keyTextOf);
  }

  *entries(): Generator<[key: string, value: Uint8Array]> {
    for (const record of this) yield [keyTextOf(record), valueOf(record)];
  }

  /** Like `entries`, but quicker, and only for the keys that start with `prefix`, an ASCII character. */
  forEach(visit: (key: string, value: Uint8Array) => void, prefix?: string): void {
    const arena = this.#arena;
    const first = prefix?.charCodeAt(0);
    for (const slot of this.#slots) {
      if (slot === EMPTY) continue;
      if (first !== undefined && arena.pageOf(slot - 1)[keyOffsetOf(slot - 1)] !== first) continue;
      visit(arena.read(slot - 1, keyTextOf), arena.read(slot - 1, valueOf));
    }
  }

  inKeyOrder(): RecordList {
    const arena = this.#arena;
    // A pruned file is in key order, and an Array's sort is quick when most of it is.
    const addresses = Array.from(this.#addresses()).sort((a, b) => arena.compareKeys(a, b));
    return {
      length: addresses.length,
      *[Symbol.iterator]() {
        for (const address of addresses) yield arena.read(address, recordAt);
      },
    };
  }

  /** Returns the records' addresses, in the order in which they were added to the arena. */
  #addresses(): Uint32Array {
    const addresses = new Uint32Array(this.#size);
    let count = 0;
    for (const slot of this.#slots) if (slot !== EMPTY) addresses[count++] = slot - 1;
    return addresses.sort();
  }

  /** Returns -1 if no record has that key. */
  #addressOf(key: string): number {
    if (this.#size === 0 || key.includes("\0")) return -1;
    return this.#slots[this.#indexOf(endedKey(key), 0)] - 1;
  }

  /** Returns the index of the slot that has the key, or else of the empty one where it belongs. */
  #indexOf(key: Uint8Array, keyAt: number): number {
    const slots = this.#slots, mask = slots.length - 1;
    let index = hash(key, keyAt, this.#seed) & mask;
    for (; slots[index] !== EMPTY; index = index + 1 & mask) {
      const address = slots[index] - 1;
      if (compareKeys(this.#arena.pageOf(address), key, keyOffsetOf(address), keyAt) === 0) break;
    }
    return index;
  }

  #indexOfRecord(address: number): number {
    return this.#indexOf(this.#arena.pageOf(address), keyOffsetOf(address));
  }

  #applyOne(address: number): void {
    if (this.#arena.read(address, isDeletion)) this.#remove(this.#indexOfRecord(address));
    else this.#put(address);
  }

  #put(address: number): void {
    const index = this.#indexOfRecord(address);
    const old = this.#slots[index];
    if (old === EMPTY) this.#size++;
    else this.#bytes -= aligned(this.#arena.read(old - 1, sizeAt));
    this.#slots[index] = address + 1;
    this.#bytes += aligned(this.#arena.read(address, sizeAt));
    if (2 * this.#size <= this.#slots.length) return;
    const slots = this.#slots;
    this.#slots = slotsFor(this.#size);
    for (const slot of slots) if (slot !== EMPTY) this.#slots[this.#indexOfRecord(slot - 1)] = slot;
  }

  #remove(index: number): void {
    const slots = this.#slots, mask = slots.length - 1;
    if (slots[index] === EMPTY) return;
    this.#size--;
    this.#bytes -= aligned(this.#arena.read(slots[index] - 1, sizeAt));
    slots[index] = EMPTY;
    // A search stops at the gap, so the records that follow it are placed again.
    for (let next = index + 1 & mask; slots[next] !== EMPTY; next = next + 1 & mask) {
      const slot = slots[next];
      slots[next] = EMPTY;
      slots[this.#indexOfRecord(slot - 1)] = slot;
    }
  }
}

/** A power of two of them, so that at most half are used. */
function slotsFor(records: number): Uint32Array {
  return new Uint32Array(Math.max(FIRST_SLOTS, 4 << 31 - Math.clz32(records | 1)));
}

/** Returns bytes that start with the key and a NUL. They are valid until the next call. */
function endedKey(key: string): Uint8Array {
  const bytes = 3 * key.length < usualKey.length ? usualKey : new Uint8Array(3 * key.length + 1);
  bytes[encoder.encodeInto(key, bytes).written] = 0;
  return bytes;
}

/** FNV-1a up to the NUL. Its low bits depend on few of the input's, so the high ones are mixed in. */
function hash(key: Uint8Array, at: number, seed: number): number {
  let state = seed;
  for (; key[at] > 0; at++) state = Math.imul(state ^ key[at], 0x01000193);
  return Math.imul(state ^ state >>> 16, 0x9e3779b1) >>> 8;
}
