/** How full a table is and how well its hash spreads the keys. */
import * as F from "./format.ts";
import type { Layout } from "./layout.ts";

export interface Statistics {
  readonly entries: number;
  readonly buckets: number;
  readonly poolNodes: number;
  readonly poolUsed: number;
  /** The most pool nodes that were ever in use at once. */
  readonly poolPeak: number;
  readonly bytes: number;
  /** Element N is the number of buckets that contain N entries. The last element is not 0. */
  readonly chainLengths: number[];
  /** Element N is the number of buckets whose chain was N long at its longest. */
  readonly longestChainLengths: number[];
}

/** Sums the shards' counts. Writes meanwhile can make a pull count before its push does. */
export function countEntries(words: Int32Array): number {
  let count = 0;
  for (let shard = F.FIRST_SHARD; shard < F.FIRST_BUCKET; shard += F.SHARD_BYTES) {
    count = count + Atomics.load(words, (shard + F.FIRST_COUNT) / 4) | 0;
    count = count + Atomics.load(words, (shard + F.SHARED_COUNT) / 4) | 0;
  }
  return Math.max(0, count);
}

export function readStatistics(words: Int32Array, layout: Layout): Statistics {
  const { buckets, poolNodes, bucketBytes } = layout;
  const chainLengths: number[] = [];
  const longestChainLengths: number[] = [];
  let poolUsed = 0;
  for (let index = 0; index < buckets; index++) {
    const { length, longest } = measureChain(words, F.FIRST_BUCKET + index * bucketBytes);
    poolUsed += Math.max(0, length - 1);
    tally(chainLengths, length);
    tally(longestChainLengths, longest);
  }
  return {
    entries: countEntries(words),
    buckets,
    poolNodes,
    poolUsed,
    poolPeak: Atomics.load(words, F.POOL_PEAK / 4),
    bytes: layout.totalBytes,
    chainLengths,
    longestChainLengths,
  };
}

/**
 * Without the lock, a writer could lead this walk in a circle or into a free list. So it stops once
 * the lock word changes, and believes no length beyond the one in the mark.
 */
function measureChain(words: Int32Array, bucket: number): { length: number; longest: number } {
  const state = words[bucket / 4];
  let link = words[(bucket + F.HEAD) / 4];
  if (link === F.NEVER_USED) return { length: 0, longest: 0 };
  let length = link < 0 && link >= F.EMPTIED ? 0 : 1;
  for (; link > 0; link = words[link / 4]) {
    length++;
    if (Atomics.load(words, bucket / 4) !== state) return { length, longest: length };
  }
  const longest = 1 + (link & F.MOST_POOLED);
  return { length: Math.min(length, longest), longest };
}

function tally(histogram: number[], length: number): void {
  while (histogram.length <= length) histogram.push(0);
  histogram[length]++;
}
