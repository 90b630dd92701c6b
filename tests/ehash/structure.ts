// Looks inside a table that nobody is using.
import assert from "node:assert/strict";
import * as F from "../../src/ehash/format.ts";
import { readLayout } from "../../src/ehash/layout.ts";
import { Outcome } from "../../src/ehash/mod.ts";

export function wordsOf(table) {
  return new Int32Array(table.memory.buffer);
}

/** The index of the first bucket's lock word. */
export const FIRST_LOCK = F.FIRST_BUCKET / 4;

/**
 * Asserts that no lock is held, that every pool node that was ever used is in exactly one chain or
 * free list, that every entry can be found, and that the statistics agree with all that.
 */
export function checkStructure(table) {
  const words = wordsOf(table), layout = readLayout(table.memory);
  const wordAt = (address) => words[address / 4];
  const unseen = new Set();
  for (let index = 0; index < wordAt(F.POOL_PEAK); index++) {
    unseen.add(layout.poolStart + index * layout.nodeBytes);
  }
  /** Returns the nodes, and the link that ends them. */
  const follow = (link) => {
    const nodes = [];
    for (; link > 0; link = wordAt(link)) {
      assert(unseen.delete(link), `node ${link} is linked twice, or is not in the pool`);
      nodes.push(link);
    }
    return [nodes, link];
  };

  const keys = new Set(), lengths = [], longest = [], value = new Int32Array(layout.valueWords);
  for (let index = 0; index < layout.buckets; index++) {
    const bucket = F.FIRST_BUCKET + index * layout.bucketBytes, head = bucket + F.HEAD;
    assert.equal(wordAt(bucket) & (F.VERSION - 1), 0, `bucket ${index} is locked`);
    const [pooled, mark] = follow(wordAt(head)), isOccupied = (mark & ~F.MOST_POOLED) === F.END;
    assert(isOccupied || pooled.length === 0, `bucket ${index}'s chain has no end mark`);
    const chain = isOccupied ? [head, ...pooled] : [];
    for (const node of chain) {
      const key = words.slice((node + F.KEY) / 4, (node + F.KEY) / 4 + layout.keyWords);
      assert(!keys.has(key.join()), `key ${key} is there twice`);
      keys.add(key.join());
      assert.equal(table.search(key, 0, value, 0), Outcome.Found, `key ${key} is out of reach`);
    }
    lengths.push(chain.length);
    longest.push(mark === F.NEVER_USED ? 0 : 1 + (mark & F.MOST_POOLED));
    assert(longest.at(-1) >= chain.length);
  }
  let poolUsed = wordAt(F.POOL_PEAK);
  for (let shard = F.FIRST_SHARD; shard < F.FIRST_BUCKET; shard += F.SHARD_BYTES) {
    const [free, end] = follow(wordAt(shard + F.FREE_LIST));
    assert.equal(end, 0);
    poolUsed -= free.length;
  }
  assert.equal(unseen.size, 0, "nodes are in no chain and not free");

  const statistics = table.statistics();
  assert.equal(table.size, keys.size);
  assert.equal(statistics.entries, keys.size);
  assert.equal(statistics.poolUsed, poolUsed);
  assert(statistics.poolPeak >= poolUsed && statistics.poolPeak <= layout.poolNodes);
  assert.deepEqual(statistics.chainLengths, tally(lengths));
  assert.deepEqual(statistics.longestChainLengths, tally(longest));
}

function tally(numbers) {
  const counts = [];
  for (const number of numbers) counts[number] = (counts[number] ?? 0) + 1;
  return Array.from(counts, (count) => count ?? 0);
}
