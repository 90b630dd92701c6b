/** One thread's handle on a shared table. The table's state lives in its memory, none of it here. */
import { copyWords, firstNode, linkNode, nodeInTurn, POOL_BUSY, unlinkNode } from "./chain.ts";
import { expandSeed, Kernel } from "./kernel.ts";
import {
  allocate,
  checkInteger,
  END,
  type Geometry,
  HEAD,
  HEADER,
  HEADER_WORDS,
  INVALID,
  KEY,
  type Layout,
  planLayout,
  readLayout,
  READY,
  writeGeometry,
} from "./layout.ts";
import { lockRead, lockWrite, unlockRead, unlockWrite } from "./locks.ts";
import {
  type AttachOptions,
  checkOptions,
  type CreateOptions,
  DEFAULT_LOCK_WAIT_MS,
  type HashFunction,
  type KeyEquals,
} from "./options.ts";
import { EhashBusyError, Outcome } from "./outcome.ts";
import { threadFreeList } from "./pool.ts";
import { readStatistics, type Statistics } from "./statistics.ts";

/** Sees an entry in place, under its bucket's lock. It must not write there or use the table. */
export type SweepPredicate = (words: Int32Array, keyOffset: number, valueOffset: number) => boolean;

/**
 * A hash table of fixed-size keys and values that any number of threads use at once. Keys and
 * values are passed as an array and the index of their first word. Each operation on a key is
 * atomic, and none allocates.
 */
export class Ehash {
  /** The whole table. Send it to a Worker, which calls `Ehash.attach`. */
  readonly memory: WebAssembly.Memory;
  readonly geometry: Geometry;
  readonly #words: Int32Array;
  readonly #layout: Layout;
  readonly #kernel: Kernel;
  readonly #waitMs: number;
  readonly #hash?: HashFunction;
  readonly #equals?: KeyEquals;
  #evictions = 0;

  /** Allocates an empty table, which never grows. Throws RangeError for an impossible size. */
  static create(options: CreateOptions): Ehash {
    const layout = planLayout({ ...options, poolNodes: options.poolNodes ?? options.buckets });
    const memory = allocate(layout);
    const words = new Int32Array(memory.buffer);
    writeGeometry(words, layout);
    threadFreeList(words, layout);
    words[HEADER.seed] = options.seed ?? crypto.getRandomValues(new Int32Array(1))[0];
    const table = new Ehash(memory, layout, options);
    words[HEADER.hashCheck] = table.#hashCheck();
    words[HEADER.customEquals] = options.equals ? 1 : 0;
    Atomics.store(words, HEADER.ready, READY);
    return table;
  }

  /** Throws TypeError if the memory is no table, or if `hash` or `equals` is not the creator's. */
  static attach(memory: WebAssembly.Memory, options: AttachOptions = {}): Ehash {
    const table = new Ehash(memory, readLayout(memory), options);
    if (table.#words[HEADER.hashCheck] !== table.#hashCheck()) {
      throw new TypeError("this EHASH table was created with another `hash`");
    }
    if (table.#words[HEADER.customEquals] !== (options.equals ? 1 : 0)) {
      throw new TypeError("this EHASH table was created with another `equals`");
    }
    return table;
  }

  private constructor(memory: WebAssembly.Memory, layout: Layout, options: AttachOptions) {
    checkOptions(options);
    const { keyWords, valueWords, buckets, poolNodes } = layout;
    this.memory = memory;
    this.geometry = { keyWords, valueWords, buckets, poolNodes };
    this.#words = new Int32Array(memory.buffer);
    this.#layout = layout;
    this.#kernel = new Kernel(memory, layout, this.#words[HEADER.seed]);
    this.#waitMs = options.lockWaitMs ?? DEFAULT_LOCK_WAIT_MS;
    this.#hash = options.hash;
    this.#equals = options.equals;
  }

  /** The number of entries. */
  get size(): number {
    return Atomics.load(this.#words, HEADER.count);
  }

  /** `Found`, with the key's value copied to `value`; or `Missing` or `Busy`, with it untouched. */
  search(key: Int32Array, keyOffset: number, value: Int32Array, valueOffset: number): Outcome {
    checkRoom("value", value, valueOffset, this.#layout.valueWords);
    checkRoom("key", key, keyOffset, this.#layout.keyWords);
    if (this.#hash === undefined) {
      const outcome = this.#kernel.search(key, keyOffset, value, valueOffset);
      if (outcome !== Outcome.Busy) return outcome;
    }
    return this.#searchAndWait(key, keyOffset, value, valueOffset, this.#waitMs);
  }

  /**
   * Searches the first `count` keys, packed one after another, and gives the number found. Key N
   * gets `outcomes[N]` and the Nth value. After one `Busy`, the batch waits for no other lock.
   */
  searchBatch(keys: Int32Array, values: Int32Array, outcomes: Uint8Array, count: number): number {
    const { keyWords, valueWords } = this.#layout;
    checkInteger("batch count", count, 0, outcomes.length);
    checkRoom("batch of keys", keys, 0, count * keyWords);
    checkRoom("batch of values", values, 0, count * valueWords);
    let found = 0, waitMs = this.#waitMs;
    if (this.#hash === undefined) found = this.#kernel.searchBatch(keys, values, outcomes, count);
    else outcomes.fill(Outcome.Busy, 0, count);
    for (let index = 0; found < count && index < count; index++) {
      if (outcomes[index] !== Outcome.Busy) continue;
      const outcome = this.#searchAndWait(
        keys,
        index * keyWords,
        values,
        index * valueWords,
        waitMs,
      );
      outcomes[index] = outcome;
      if (outcome === Outcome.Found) found++;
      else if (outcome === Outcome.Busy) waitMs = 0;
    }
    return found;
  }

  /** Inserts or overwrites: `Inserted`, `Replaced`, `Full` or `Busy`. */
  push(key: Int32Array, keyOffset: number, value: Int32Array, valueOffset: number): Outcome {
    return this.#push(key, keyOffset, value, valueOffset, false);
  }

  /** For caches: where `push` is `Full`, the key takes the place of another and it is `Evicted`. */
  pushOrEvict(key: Int32Array, keyOffset: number, value: Int32Array, valueOffset: number): Outcome {
    return this.#push(key, keyOffset, value, valueOffset, true);
  }

  /** Deletes: `Pulled`, `Missing` or `Busy`. */
  pull(key: Int32Array, keyOffset: number): Outcome {
    checkRoom("key", key, keyOffset, this.#layout.keyWords);
    const words = this.#words, bucket = this.#bucketOf(key, keyOffset);
    if (!lockWrite(words, bucket, this.#waitMs)) return Outcome.Busy;
    try {
      const node = this.#find(bucket, key, keyOffset);
      if (node === END) return Outcome.Missing;
      const pulled = unlinkNode(words, this.#layout, bucket, node, this.#waitMs);
      return pulled ? Outcome.Pulled : Outcome.Busy;
    } finally {
      unlockWrite(words, bucket);
    }
  }

  /**
   * Pulls what `shouldPull` picks from `count` buckets, starting at `cursor`. Gives the next
   * cursor, which is 0 after the last bucket. Throws EhashBusyError if a lock is not had in time.
   */
  sweep(cursor: number, count: number, shouldPull: SweepPredicate): number {
    const words = this.#words, { buckets, bucketWords } = this.#layout;
    checkInteger("sweep cursor", cursor, 0, buckets - 1);
    checkInteger("sweep count", count, 1, Number.MAX_SAFE_INTEGER);
    const end = Math.min(cursor + count, buckets);
    for (let index = cursor; index < end; index++) {
      const bucket = HEADER_WORDS + index * bucketWords;
      if (words[bucket + HEAD] === INVALID) continue;
      if (!this.#sweepBucket(bucket, shouldPull)) throw new EhashBusyError(index, this.#waitMs);
    }
    return end % buckets;
  }

  /**
   * Copies of the entries, taken a bucket at a time, with no lock held between steps. An entry that
   * is there throughout comes exactly once. Throws EhashBusyError if a lock is not had in time.
   */
  *entries(): Generator<[key: Int32Array, value: Int32Array]> {
    const words = this.#words, { buckets, bucketWords, keyWords, nodeWords } = this.#layout;
    for (let index = 0; index < buckets; index++) {
      const bucket = HEADER_WORDS + index * bucketWords;
      if (words[bucket + HEAD] === INVALID) continue;
      if (!lockRead(words, bucket, this.#waitMs)) throw new EhashBusyError(index, this.#waitMs);
      const chain: [Int32Array, Int32Array][] = [];
      for (let node = firstNode(words, bucket); node !== END; node = words[node]) {
        const value = node + KEY + keyWords;
        chain.push([words.slice(node + KEY, value), words.slice(value, node + nodeWords)]);
      }
      unlockRead(words, bucket);
      yield* chain;
    }
  }

  /** Takes no lock, so the figures agree with one another only while nobody writes. */
  statistics(): Statistics {
    return readStatistics(this.#words, this.#layout);
  }

  #hashOf(key: Int32Array, offset: number): number {
    if (this.#hash === undefined) return this.#kernel.hash(key, offset);
    return this.#hash(key, offset, this.#words[HEADER.seed]) | 0;
  }

  #hashCheck(): number {
    return this.#hashOf(expandSeed(1, this.#layout.keyWords), 0);
  }

  #bucketOf(key: Int32Array, offset: number): number {
    const { buckets, bucketWords } = this.#layout;
    return HEADER_WORDS + (this.#hashOf(key, offset) & (buckets - 1)) * bucketWords;
  }

  /** What the kernel cannot do: wait for a writer, or call the caller's functions. */
  #searchAndWait(
    key: Int32Array,
    keyOffset: number,
    value: Int32Array,
    valueOffset: number,
    waitMs: number,
  ): Outcome {
    const words = this.#words, { keyWords, valueWords } = this.#layout;
    const bucket = this.#bucketOf(key, keyOffset);
    if (!lockRead(words, bucket, waitMs)) return Outcome.Busy;
    try {
      const node = this.#find(bucket, key, keyOffset);
      if (node === END) return Outcome.Missing;
      copyWords(words, node + KEY + keyWords, value, valueOffset, valueWords);
      return Outcome.Found;
    } finally {
      unlockRead(words, bucket);
    }
  }

  /** With the bucket locked. Gives the key's node, or END. */
  #find(bucket: number, key: Int32Array, offset: number): number {
    const words = this.#words, { keyWords } = this.#layout, equals = this.#equals;
    for (let node = firstNode(words, bucket); node !== END; node = words[node]) {
      if (equals !== undefined) {
        if (equals(key, offset, words, node + KEY)) return node;
        continue;
      }
      let index = 0;
      while (index < keyWords && (words[node + KEY + index] ^ key[offset + index]) === 0) index++;
      if (index === keyWords) return node;
    }
    return END;
  }

  #push(key: Int32Array, keyAt: number, value: Int32Array, valueAt: number, evict: boolean) {
    const words = this.#words, layout = this.#layout, { keyWords, valueWords } = layout;
    checkRoom("key", key, keyAt, keyWords);
    checkRoom("value", value, valueAt, valueWords);
    const bucket = this.#bucketOf(key, keyAt);
    if (!lockWrite(words, bucket, this.#waitMs)) return Outcome.Busy;
    try {
      let outcome: Outcome = Outcome.Replaced;
      let node = this.#find(bucket, key, keyAt);
      if (node === END) {
        node = linkNode(words, layout, bucket, this.#waitMs);
        if (node === POOL_BUSY) return Outcome.Busy;
        if (node === END && !evict) return Outcome.Full;
        outcome = node === END ? Outcome.Evicted : Outcome.Inserted;
        if (node === END) {
          this.#evictions = (this.#evictions + 1) & 0xffffff;
          node = nodeInTurn(words, layout, bucket, this.#evictions);
        }
        copyWords(key, keyAt, words, node + KEY, keyWords);
      }
      copyWords(value, valueAt, words, node + KEY + keyWords, valueWords);
      return outcome;
    } finally {
      unlockWrite(words, bucket);
    }
  }

  /** False if a lock was not had in time. */
  #sweepBucket(bucket: number, shouldPull: SweepPredicate): boolean {
    const words = this.#words, layout = this.#layout, head = bucket + HEAD;
    if (!lockWrite(words, bucket, this.#waitMs)) return false;
    try {
      for (let node = firstNode(words, bucket); node !== END;) {
        const next = words[node];
        const pull = shouldPull(words, node + KEY, node + KEY + layout.keyWords);
        if (pull && !unlinkNode(words, layout, bucket, node, this.#waitMs)) return false;
        node = pull && node === head ? firstNode(words, bucket) : next; // The successor moved up.
      }
      return true;
    } finally {
      unlockWrite(words, bucket);
    }
  }
}

/** Typed arrays read `undefined` and drop writes out of range, which would corrupt in silence. */
function checkRoom(name: string, array: Int32Array, offset: number, count: number): void {
  if (offset >>> 0 !== offset || !(offset + count <= array.length)) {
    throw noRoom(name, array, offset, count);
  }
}

function noRoom(name: string, array: Int32Array, offset: number, count: number): RangeError {
  return new RangeError(
    `an EHASH ${name} needs ${count} words from index ${offset}, in an array of ${array.length}`,
  );
}
