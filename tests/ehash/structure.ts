// Looks inside a table that nobody is using.
import assert from "node:assert/strict";
import * as L from "../../src/ehash/layout.ts";
import { VERSION } from "../../src/ehash/locks.ts";
import { Outcome } from "../../src/ehash/mod.ts";

export function wordsOf(table) {
  return new Int32Array(table.memory.buffer);
}

/**
 * Asserts that no lock is held, that every pool node is in exactly one chain or in the free list,
 * that every entry can be found, and that the statistics agree with all that.
 */
export function checkStructure(table) {
  const words = wordsOf(table), layout = L.readLayout(table.memory);
  const unseen = new Set();
  for (let index = 0; index < layout.poolNodes; index++) {
    unseen.add(layout.poolStart + index * layout.nodeWords);
  }
  const follow = (link) => {
    const nodes = [];
    for (; link !== L.END; link = words[link]) {
      assert(unseen.delete(link), `node ${link} is linked twice, or is not in the pool`);
      nodes.push(link);
    }
    return nodes;
  };

  const keys = new Set(), lengths = [], longest = [], value = new Int32Array(layout.valueWords);
  for (let index = 0; index < layout.buckets; index++) {
    const bucket = L.HEADER_WORDS + index * layout.bucketWords, head = bucket + L.HEAD;
    assert.equal(words[bucket] & (VERSION - 1), 0, `bucket ${index} is locked`);
    const chain = words[head] === L.INVALID ? [] : [head, ...follow(words[head])];
    for (const node of chain) {
      const key = words.slice(node + L.KEY, node + L.KEY + layout.keyWords);
      assert(!keys.has(key.join()), `key ${key} is there twice`);
      keys.add(key.join());
      assert.equal(table.search(key, 0, value, 0), Outcome.Found, `key ${key} is out of reach`);
    }
    const statistics = L.statisticsOf(layout, bucket);
    assert.equal(words[statistics + L.LENGTH], chain.length);
    assert(words[statistics + L.LONGEST] >= chain.length);
    lengths.push(chain.length);
    longest.push(words[statistics + L.LONGEST]);
  }
  const poolUsed = layout.poolNodes - follow(words[L.HEADER.freeHead]).length;
  assert.equal(unseen.size, 0, "nodes are in no chain and not free");
  assert.equal(words[L.HEADER.poolLock], 0, "the pool is locked");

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
