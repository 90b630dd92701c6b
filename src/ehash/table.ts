/** One thread's handle on a shared table. All of the table's state is in its memory. */
import { Bridge } from "./bridge.ts";
import {
  allocate,
  checkInteger,
  type Geometry,
  HEADER,
  type Layout,
  planLayout,
  readLayout,
  READY,
} from "./layout.ts";
import {
  type AttachOptions,
  type Change,
  checkOptions,
  type CreateOptions,
  DEFAULT_LOCK_WAIT_MS,
  type SweepPredicate,
  type Visitor,
} from "./options.ts";
import { EhashBusyError, type Outcome } from "./outcome.ts";
import { expandSeed } from "./seed.ts";
import { countEntries, readStatistics, type Statistics } from "./statistics.ts";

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
  readonly #keyWords: number = 0;
  readonly #valueWords: number = 0;
  readonly #bridge: Bridge;
  readonly #waitMs: number;

  /** Allocates an empty table, which never grows. Throws RangeError for an impossible size. */
  static create(options: CreateOptions): Ehash {
    const layout = planLayout({ ...options, poolNodes: options.poolNodes ?? options.buckets });
    const memory = allocate(layout, options.seed ?? crypto.getRandomValues(new Int32Array(1))[0]);
    const words = new Int32Array(memory.buffer);
    const table = new Ehash(memory, layout, options);
    words[HEADER.hashCheck] = table.#hashCheck();
    words[HEADER.customEquals] = options.equals ? 1 : 0;
    Atomics.store(words, HEADER.ready, READY);
    return table;
  }

  /**
   * Returns a handle on an existing table. Throws TypeError if the memory is not a table, or if
   * `hash` or `equals` differs from the creator's.
   */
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
    this.#keyWords = keyWords | 0;
    this.#valueWords = valueWords | 0;
    this.#waitMs = options.lockWaitMs ?? DEFAULT_LOCK_WAIT_MS;
    this.#bridge = new Bridge(memory, layout, options, this.#waitMs);
    this.#bridge.belongTo(this);
  }

  /** The number of entries. It may be off by the writes that other threads make during the call. */
  get size(): number {
    return countEntries(this.#words);
  }

  /**
   * Returns `Found` and copies the key's value to `value`, or returns `Missing` or `Busy` and
   * leaves `value` untouched.
   */
  search(key: Int32Array, keyAt: number, value: Int32Array, valueAt: number): Outcome {
    this.#checkEntry(key, keyAt, value, valueAt);
    return this.#bridge.search(key, keyAt, value, valueAt);
  }

  /** Inserts or overwrites: `Inserted`, `Replaced`, `Full` or `Busy`. */
  push(key: Int32Array, keyAt: number, value: Int32Array, valueAt: number): Outcome {
    this.#checkEntry(key, keyAt, value, valueAt);
    return this.#bridge.push(key, keyAt, value, valueAt, 0);
  }

  /**
   * Inserts, unless the key is there: then it copies the stored value to `value` and returns
   * `Found`. Otherwise `Inserted`, `Full` or `Busy`.
   */
  pushIfAbsent(key: Int32Array, keyAt: number, value: Int32Array, valueAt: number): Outcome {
    this.#checkEntry(key, keyAt, value, valueAt);
    return this.#bridge.pushIfAbsent(key, keyAt, value, valueAt);
  }

  /**
   * Like `push`, for caches: instead of returning `Full`, it replaces another key of the same
   * bucket and returns `Evicted`. It then copies that key, followed by its value, to `evicted`.
   */
  pushOrEvict(
    key: Int32Array,
    keyAt: number,
    value: Int32Array,
    valueAt: number,
    evicted?: Int32Array,
    evictedAt = 0,
  ): Outcome {
    this.#checkEntry(key, keyAt, value, valueAt);
    if (evicted !== undefined) {
      checkBounds("evicted entry", evicted, evictedAt, this.#keyWords + this.#valueWords);
    }
    return this.#bridge.pushOrEvict(key, keyAt, value, valueAt, evicted, evictedAt);
  }

  /**
   * Runs `change` on the key's stored value, under the bucket's lock. An absent key is first
   * inserted with zeros. Returns `Inserted` or `Replaced`, or without running it `Full` or `Busy`.
   * If `change` throws, the lock is released and the entry stays as `change` left it.
   */
  update(key: Int32Array, keyAt: number, change: Change): Outcome {
    checkBounds("key", key, keyAt, this.#keyWords);
    if (typeof change !== "function") throw new TypeError("EHASH `update` needs a function");
    return this.#bridge.update(key, keyAt, change);
  }

  /** Deletes: `Pulled`, `Missing` or `Busy`. A pulled value is copied to `value`, if given. */
  pull(key: Int32Array, keyAt: number, value?: Int32Array, valueAt = 0): Outcome {
    checkBounds("key", key, keyAt, this.#keyWords);
    if (value !== undefined) checkBounds("value", value, valueAt, this.#valueWords);
    return this.#bridge.pull(key, keyAt, value, valueAt);
  }

  /**
   * Searches for the first `count` keys, packed one after another, and returns the number found.
   * Key N's outcome goes to `outcomes[N]`, and its value to the Nth place in `values`. After one
   * `Busy`, a batch does not wait for any other lock.
   */
  searchBatch(keys: Int32Array, values: Int32Array, outcomes: Uint8Array, count: number): number {
    this.#checkBatch(keys, outcomes, count);
    checkBounds("batch of values", values, 0, count * this.#valueWords);
    return this.#bridge.searchBatch(keys, values, outcomes, count);
  }

  /** Pushes in order, packed as for `searchBatch`. Returns the number inserted or replaced. */
  pushBatch(keys: Int32Array, values: Int32Array, outcomes: Uint8Array, count: number): number {
    this.#checkBatch(keys, outcomes, count);
    checkBounds("batch of values", values, 0, count * this.#valueWords);
    return this.#bridge.pushBatch(keys, values, outcomes, count);
  }

  /** Pulls in order, packed as for `searchBatch`. Returns the number pulled. */
  pullBatch(keys: Int32Array, outcomes: Uint8Array, count: number): number {
    this.#checkBatch(keys, outcomes, count);
    return this.#bridge.pullBatch(keys, outcomes, count);
  }

  /**
   * Pulls the entries that `shouldPull` picks from `count` buckets, starting at `cursor`. Returns
   * the next cursor, which is 0 after the last bucket. Throws EhashBusyError if waiting for a lock
   * times out.
   */
  sweep(cursor: number, count: number, shouldPull: SweepPredicate): number {
    const { buckets } = this.#layout;
    checkInteger("sweep cursor", cursor, 0, buckets - 1);
    checkInteger("sweep count", count, 1, Number.MAX_SAFE_INTEGER);
    const end = Math.min(cursor + count, buckets);
    this.#scan(cursor, end, shouldPull, true);
    return end % buckets;
  }

  /**
   * Shows `visit` each entry in place, under its bucket's read lock, so searches go on meanwhile.
   * Throws EhashBusyError if waiting for a lock times out.
   */
  forEach(visit: Visitor): void {
    this.#scan(0, this.#layout.buckets, visit, false);
  }

  /**
   * Yields copies of the entries, a bucket at a time, with no lock held between steps. An entry
   * that stays in the table throughout is yielded exactly once. Throws EhashBusyError if waiting
   * for a lock times out.
   */
  *entries(): Generator<[key: Int32Array, value: Int32Array]> {
    const copies: [Int32Array, Int32Array][] = [];
    const copy: Visitor = (words, keyAt, valueAt) => {
      copies.push([words.slice(keyAt, valueAt), words.slice(valueAt, valueAt + this.#valueWords)]);
    };
    for (let index = 0; index < this.#layout.buckets; index++) {
      this.#scan(index, index + 1, copy, false);
      if (copies.length > 0) yield* copies.splice(0);
    }
  }

  /** Takes no lock, so the figures agree with one another only while nobody writes. */
  statistics(): Statistics {
    return readStatistics(this.#words, this.#layout);
  }

  /** The hash of a fixed key, which differs between hash functions. */
  #hashCheck(): number {
    return this.#bridge.hash(expandSeed(1, this.#keyWords), 0);
  }

  #scan(first: number, end: number, visitor: Visitor, mayPull: boolean): void {
    const reached = this.#bridge.scan(first, end, visitor, mayPull);
    if (reached < end) throw new EhashBusyError(reached, this.#waitMs);
  }

  #checkEntry(key: Int32Array, keyAt: number, value: Int32Array, valueAt: number): void {
    checkBounds("key", key, keyAt, this.#keyWords);
    checkBounds("value", value, valueAt, this.#valueWords);
  }

  #checkBatch(keys: Int32Array, outcomes: Uint8Array, count: number): void {
    checkInteger("batch count", count, 0, outcomes.length);
    checkBounds("batch of keys", keys, 0, count * this.#keyWords);
  }
}

/**
 * Out of range, a typed array reads `undefined` and ignores writes, which would silently corrupt
 * data.
 */
function checkBounds(name: string, array: Int32Array, offset: number, count: number): void {
  const isIndex = offset >>> 0 === offset;
  if (isIndex && offset + count <= array.length) return;
  throw outOfBounds(name, array, offset, count);
}

/** This is a separate function so that `checkBounds` stays small enough for V8 to inline. */
function outOfBounds(name: string, array: Int32Array, offset: number, count: number): RangeError {
  return new RangeError(
    `an EHASH ${name} needs ${count} words from index ${offset}, in an array of ${array.length}`,
  );
}
