/**
 * Where everything lies in the shared buffer. All positions are indexes of 32-bit words.
 *
 *     header | buckets: lock, length, node | pool: nodes | longest length ever, per bucket
 *     node:    next, key, value
 *
 * A bucket's lock and length sit beside its first node, so most searches miss the cache once.
 * @module
 */

/** The fixed sizes of a table. */
export interface Geometry {
  readonly keyWords: number;
  readonly valueWords: number;
  /** A power of two. */
  readonly buckets: number;
  readonly poolNodes: number;
}

export interface Layout extends Geometry {
  readonly nodeWords: number;
  readonly bucketWords: number;
  readonly poolStart: number;
  readonly longestStart: number;
  readonly totalWords: number;
}

export const HEADER = {
  ready: 0,
  keyWords: 1,
  valueWords: 2,
  buckets: 3,
  poolNodes: 4,
  seed: 5,
  /** The hash of a fixed key, by which a thread with another hash function is noticed. */
  hashCheck: 6,
  customEquals: 7,
  count: 16,
  poolLock: 17,
  freeHead: 18,
  poolUsed: 19,
  poolPeak: 20,
} as const;

/** The ready flag's value: "EHS" and the version of this layout. */
export const READY = 0x45485301;
/** Leaves a cache line between the counters that every writer changes and the first bucket. */
export const HEADER_WORDS = 48;

/** From the start of a bucket, which is its lock. A length of 0 marks the head as invalid. */
export const LENGTH = 1;
export const HEAD = 2;
/** From the start of a node, which is its link. */
export const KEY = 1;
/** The all-ones link that ends a chain or the free list. */
export const END = -1;

const MAX_FIELD_WORDS = 1024;
/** 2 GiB, so that every index is a small integer to the JavaScript engine. */
const MAX_TOTAL_WORDS = 2 ** 29;

export function checkInteger(name: string, value: number, least: number, most: number): void {
  if (Number.isInteger(value) && value >= least && value <= most) return;
  throw new RangeError(`EHASH ${name} must be an integer from ${least} to ${most}, not ${value}`);
}

/** Checks the sizes and rounds `buckets` up to a power of two. */
export function planLayout({ keyWords, valueWords, buckets: wanted, poolNodes }: Geometry): Layout {
  checkInteger("keyWords", keyWords, 1, MAX_FIELD_WORDS);
  checkInteger("valueWords", valueWords, 0, MAX_FIELD_WORDS);
  checkInteger("buckets", wanted, 1, MAX_TOTAL_WORDS);
  checkInteger("poolNodes", poolNodes, 0, MAX_TOTAL_WORDS);
  const buckets = 1 << (32 - Math.clz32(wanted - 1));
  const nodeWords = KEY + keyWords + valueWords;
  const bucketWords = HEAD + nodeWords;
  const poolStart = HEADER_WORDS + buckets * bucketWords;
  const longestStart = poolStart + poolNodes * nodeWords;
  const totalWords = longestStart + buckets;
  if (totalWords > MAX_TOTAL_WORDS) {
    throw new RangeError(
      `EHASH of ${buckets} buckets and ${poolNodes} pool nodes needs ${totalWords * 4} bytes; ` +
        `the limit is ${MAX_TOTAL_WORDS * 4}`,
    );
  }
  const geometry = { keyWords, valueWords, buckets, poolNodes };
  return { ...geometry, nodeWords, bucketWords, poolStart, longestStart, totalWords };
}

export function writeGeometry(words: Int32Array, geometry: Geometry): void {
  words[HEADER.keyWords] = geometry.keyWords;
  words[HEADER.valueWords] = geometry.valueWords;
  words[HEADER.buckets] = geometry.buckets;
  words[HEADER.poolNodes] = geometry.poolNodes;
}

/** The layout of a table that its creator has finished. */
export function readLayout(buffer: SharedArrayBuffer): Layout {
  if (!(buffer instanceof SharedArrayBuffer)) {
    throw new TypeError("EHASH attaches to a SharedArrayBuffer: pass the table's `buffer`");
  }
  const words = new Int32Array(buffer, 0, Math.floor(buffer.byteLength / 4));
  if (words.length < HEADER_WORDS || Atomics.load(words, HEADER.ready) !== READY) {
    throw new TypeError("the buffer holds no ready EHASH table of this version");
  }
  const layout = planLayout({
    keyWords: words[HEADER.keyWords],
    valueWords: words[HEADER.valueWords],
    buckets: words[HEADER.buckets],
    poolNodes: words[HEADER.poolNodes],
  });
  if (layout.totalWords * 4 !== buffer.byteLength) {
    throw new TypeError(
      `the EHASH header describes ${layout.totalWords * 4} bytes, ` +
        `but the buffer has ${buffer.byteLength}`,
    );
  }
  return layout;
}
