/** One thread's handle on a shared table. All that changes lives in the buffer, none of it here. */
import { expandSeed, type HashFunction, hashWords, type KeyEquals } from "./hash.ts";
import {
  checkInteger,
  END,
  type Geometry,
  HEAD,
  HEADER,
  HEADER_WORDS,
  KEY,
  type Layout,
  LENGTH,
  planLayout,
  readLayout,
  READY,
  writeGeometry,
} from "./layout.ts";
import { lockRead, lockWrite, unlockRead, unlockWrite } from "./locks.ts";
import { EhashBusyError, Outcome } from "./outcome.ts";
import { lockPool, returnNode, takeNode, threadFreeList, unlockPool } from "./pool.ts";
import { readStatistics, type Statistics } from "./statistics.ts";

/** What each thread chooses for itself. Functions cannot be shared, so each passes the same. */
export interface AttachOptions {
  /** The longest wait for one lock before the outcome is `Busy`. Default 100. */
  readonly lockWaitMs?: number;
  readonly hash?: HashFunction;
  readonly equals?: KeyEquals;
}

export interface CreateOptions extends AttachOptions {
  /** The size of a key, in 32-bit words. */
  readonly keyWords: number;
  /** The size of a value, in 32-bit words. 0 makes a set. */
  readonly valueWords: number;
  /** Rounded up to a power of two. */
  readonly buckets: number;
  /** Nodes for keys whose bucket is taken. Default: `buckets`, so that many keys always fit. */
  readonly poolNodes?: number;
  /** Default: random. */
  readonly seed?: number;
}

/** Sees an entry in place, under its bucket's lock. It must not write there or use the table. */
export type SweepPredicate = (words: Int32Array, keyOffset: number, valueOffset: number) => boolean;

const DEFAULT_LOCK_WAIT_MS = 100;

/** A hash table of fixed-size keys and values that any number of threads use at once. */
export class Ehash {
  readonly buffer: SharedArrayBuffer;
  readonly geometry: Geometry;
  readonly #words: Int32Array;
  readonly #layout: Layout;
  readonly #secrets: Int32Array;
  readonly #waitMs: number;
  readonly #hash?: HashFunction;
  readonly #equals?: KeyEquals;
  #turn = 0;

  static create(options: CreateOptions): Ehash {
    const layout = planLayout({ ...options, poolNodes: options.poolNodes ?? options.buckets });
    const buffer = new SharedArrayBuffer(layout.totalWords * 4);
    const words = new Int32Array(buffer);
    writeGeometry(words, layout);
    threadFreeList(words, layout);
    words[HEADER.seed] = options.seed ?? crypto.getRandomValues(new Int32Array(1))[0];
    const table = new Ehash(buffer, layout, options);
    Atomics.store(words, HEADER.ready, READY);
    return table;
  }

  static attach(buffer: SharedArrayBuffer, options: AttachOptions = {}): Ehash {
    return new Ehash(buffer, readLayout(buffer), options);
  }

  private constructor(buffer: SharedArrayBuffer, layout: Layout, options: AttachOptions) {
    const { keyWords, valueWords, buckets, poolNodes } = layout;
    this.buffer = buffer;
    this.geometry = { keyWords, valueWords, buckets, poolNodes };
    this.#words = new Int32Array(buffer);
    this.#layout = layout;
    this.#secrets = expandSeed(this.#words[HEADER.seed], keyWords);
    this.#waitMs = options.lockWaitMs ?? DEFAULT_LOCK_WAIT_MS;
    this.#hash = options.hash;
    this.#equals = options.equals;
  }

  get size(): number {
    return Atomics.load(this.#words, HEADER.count);
  }

  /** Copies the key's value to `value`: `Found`, `Missing` or `Busy`. */
  search(key: Int32Array, keyOffset: number, value: Int32Array, valueOffset: number): Outcome {
    const words = this.#words, { keyWords, valueWords } = this.#layout;
    const bucket = this.#bucketOf(key, keyOffset);
    if (words[bucket + LENGTH] === 0) return Outcome.Missing;
    if (!lockRead(words, bucket, this.#waitMs)) return Outcome.Busy;
    try {
      const node = this.#find(bucket, key, keyOffset);
      if (node === END) return Outcome.Missing;
      copy(words, node + KEY + keyWords, value, valueOffset, valueWords);
      return Outcome.Found;
    } finally {
      unlockRead(words, bucket);
    }
  }

  /** Searches `count` packed keys, and gives the number found. */
  searchBatch(keys: Int32Array, values: Int32Array, outcomes: Uint8Array, count: number): number {
    const { keyWords, valueWords } = this.#layout;
    let found = 0;
    for (let index = 0; index < count; index++) {
      outcomes[index] = this.search(keys, index * keyWords, values, index * valueWords);
      if (outcomes[index] === Outcome.Found) found++;
    }
    return found;
  }

  /** `Inserted`, `Replaced`, `Full` or `Busy`. */
  push(key: Int32Array, keyOffset: number, value: Int32Array, valueOffset: number): Outcome {
    return this.#push(key, keyOffset, value, valueOffset, false);
  }

  /** Like `push`, but `Evicted` where that is `Full`. */
  pushOrEvict(key: Int32Array, keyOffset: number, value: Int32Array, valueOffset: number): Outcome {
    return this.#push(key, keyOffset, value, valueOffset, true);
  }

  /** `Pulled`, `Missing` or `Busy`. */
  pull(key: Int32Array, keyOffset: number): Outcome {
    const words = this.#words, bucket = this.#bucketOf(key, keyOffset);
    if (!lockWrite(words, bucket, this.#waitMs)) return Outcome.Busy;
    try {
      const node = this.#find(bucket, key, keyOffset);
      if (node === END) return Outcome.Missing;
      return this.#remove(bucket, node) ? Outcome.Pulled : Outcome.Busy;
    } finally {
      unlockWrite(words, bucket);
    }
  }

  /** Pulls what `shouldPull` picks from `count` buckets. Gives the next cursor, 0 at the end. */
  sweep(cursor: number, count: number, shouldPull: SweepPredicate): number {
    const words = this.#words, { buckets, bucketWords, keyWords } = this.#layout;
    checkInteger("sweep cursor", cursor, 0, buckets - 1);
    const end = Math.min(cursor + count, buckets);
    while (cursor < end) {
      const bucket = HEADER_WORDS + cursor++ * bucketWords;
      if (words[bucket + LENGTH] === 0) continue;
      if (!lockWrite(words, bucket, this.#waitMs)) break;
      try {
        let node = bucket + HEAD;
        for (let left = words[bucket + LENGTH]; left > 0; left--) {
          const next = words[node];
          const pulled = shouldPull(words, node + KEY, node + KEY + keyWords) &&
            this.#remove(bucket, node);
          if (!pulled || node !== bucket + HEAD) node = next;
        }
      } finally {
        unlockWrite(words, bucket);
      }
    }
    return cursor % buckets;
  }

  /** Copies of every entry, a bucket at a time. */
  *entries(): Generator<[key: Int32Array, value: Int32Array]> {
    const words = this.#words, { buckets, bucketWords, keyWords, nodeWords } = this.#layout;
    for (let index = 0; index < buckets; index++) {
      const bucket = HEADER_WORDS + index * bucketWords;
      if (words[bucket + LENGTH] === 0) continue;
      if (!lockRead(words, bucket, this.#waitMs)) throw new EhashBusyError(index, this.#waitMs);
      const chain: [Int32Array, Int32Array][] = [];
      for (let node = bucket + HEAD; chain.length < words[bucket + LENGTH]; node = words[node]) {
        const value = node + KEY + keyWords;
        chain.push([words.slice(node + KEY, value), words.slice(value, node + nodeWords)]);
      }
      unlockRead(words, bucket);
      yield* chain;
    }
  }

  statistics(): Statistics {
    return readStatistics(this.#words, this.#layout);
  }

  #bucketOf(key: Int32Array, offset: number): number {
    const { keyWords, buckets, bucketWords } = this.#layout;
    const hash = this.#hash
      ? this.#hash(key, offset, this.#words[HEADER.seed])
      : hashWords(key, offset, keyWords, this.#secrets);
    return HEADER_WORDS + (hash & (buckets - 1)) * bucketWords;
  }

  #find(bucket: number, key: Int32Array, offset: number): number {
    const words = this.#words, { keyWords } = this.#layout;
    if (words[bucket + LENGTH] === 0) return END;
    for (let node = bucket + HEAD; node !== END; node = words[node]) {
      if (this.#equals) {
        if (this.#equals(key, offset, words, node + KEY)) return node;
        continue;
      }
      let index = 0;
      while (index < keyWords && (words[node + KEY + index] ^ key[offset + index]) === 0) index++;
      if (index === keyWords) return node;
    }
    return END;
  }

  #push(key: Int32Array, keyAt: number, value: Int32Array, valueAt: number, evict: boolean) {
    const words = this.#words, layout = this.#layout, bucket = this.#bucketOf(key, keyAt);
    if (!lockWrite(words, bucket, this.#waitMs)) return Outcome.Busy;
    try {
      let outcome: Outcome = Outcome.Replaced;
      let node = this.#find(bucket, key, keyAt);
      if (node === END) {
        const length = words[bucket + LENGTH], head = bucket + HEAD;
        if (length === 0) words[node = head] = END;
        else {
          if (!lockPool(words, this.#waitMs)) return Outcome.Busy;
          node = takeNode(words);
          unlockPool(words);
          if (node !== END) {
            words[node] = words[head];
            words[head] = node;
          }
        }
        if (node === END) {
          if (!evict) return Outcome.Full;
          node = head;
          this.#turn = (this.#turn + 1) & 0xffffff;
          for (let skip = this.#turn % length; skip > 0; skip--) node = words[node];
          outcome = Outcome.Evicted;
        } else {
          words[bucket + LENGTH] = length + 1;
          const longest = layout.longestStart + (bucket - HEADER_WORDS) / layout.bucketWords;
          if (words[longest] <= length) words[longest] = length + 1;
          Atomics.add(words, HEADER.count, 1);
          outcome = Outcome.Inserted;
        }
        copy(key, keyAt, words, node + KEY, layout.keyWords);
      }
      copy(value, valueAt, words, node + KEY + layout.keyWords, layout.valueWords);
      return outcome;
    } finally {
      unlockWrite(words, bucket);
    }
  }

  #remove(bucket: number, node: number): boolean {
    const words = this.#words, head = bucket + HEAD;
    if (words[head] !== END) {
      if (!lockPool(words, this.#waitMs)) return false;
      if (node === head) {
        node = words[head];
        copy(words, node, words, head, this.#layout.nodeWords);
      } else {
        let previous = head;
        while (words[previous] !== node) previous = words[previous];
        words[previous] = words[node];
      }
      returnNode(words, node);
      unlockPool(words);
    }
    words[bucket + LENGTH]--;
    Atomics.sub(words, HEADER.count, 1);
    return true;
  }
}

function copy(from: Int32Array, fromAt: number, to: Int32Array, toAt: number, count: number): void {
  for (let index = 0; index < count; index++) to[toAt + index] = from[fromAt + index];
}
