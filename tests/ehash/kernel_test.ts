import assert from "node:assert/strict";
import { buildKernelBytes } from "../../scripts/ehash_kernel.ts";
import { POOL_PEAK } from "../../src/ehash/format.ts";
import { Ehash, Outcome } from "../../src/ehash/mod.ts";
import { mustRun } from "../support/processes.ts";
import { SEED } from "../support/random.ts";

Deno.test("kernel_bytes.ts is what `deno task wasm` makes of the kernel's source", async () => {
  const committed = Deno.readTextFileSync(`${import.meta.dirname}/../../src/ehash/kernel_bytes.ts`);
  assert.equal(committed, await buildKernelBytes());
});

Deno.test("the default hash spreads keys that follow a pattern", () => {
  const count = 4096, value = new Int32Array(0), seeds = [0, 1, 2, 3, 4, -1, SEED];
  const patterns = {
    "a counter in the first word": (key, n) => key[0] = n,
    "a counter in the top bits of the last word": (key, n) => key[key.length - 1] = n << 20,
    "the same counter in every word": (key, n) => key.fill(n),
    "words with a constant sum": (key, n) => key.fill(n).fill(-n, key.length >> 1),
    "top bits alone": (key, n) => key.forEach((_, word) => key[word] = n >> word << 31),
  };
  for (const [name, fill] of Object.entries(patterns)) {
    for (
      const [keyWords, seed] of [1, 3, 4, 5, 12].flatMap((n) => seeds.map((seed) => [n, seed]))
    ) {
      const table = Ehash.create({ keyWords, valueWords: 0, buckets: count, seed });
      const key = new Int32Array(keyWords);
      for (let n = 0; n < count; n++) {
        fill(key, n);
        table.push(key, 0, value, 0);
      }
      // A random function gives a chain of 13 in one table out of four million.
      const longest = table.statistics().chainLengths.length - 1;
      assert(longest < 13, `${name}, ${keyWords} words, seed ${seed}: a chain of ${longest}`);
    }
  }
});

Deno.test("each table has a seed of its own unless one is given", () => {
  const order = (seed) => {
    const table = Ehash.create({ keyWords: 1, valueWords: 0, buckets: 64, seed });
    for (let n = 0; n < 64; n++) table.push(Int32Array.of(n), 0, new Int32Array(0), 0);
    return [...table.entries()].join();
  };
  assert.notEqual(order(), order());
  assert.equal(order(7), order(7));
});

Deno.test("a full batch of the largest keys and values fits the kernel", () => {
  const words = 1024, count = 65, outcomes = new Uint8Array(count);
  const table = Ehash.create({ keyWords: words, valueWords: words, buckets: count });
  const keys = Int32Array.from({ length: count * words }, (_, index) => index);
  assert.equal(table.pushBatch(keys, keys, outcomes, count), count);
  const values = new Int32Array(keys.length);
  assert.equal(table.searchBatch(keys, values, outcomes, count), count);
  assert.deepEqual(values, keys);
  assert.equal(table.pullBatch(keys, outcomes, count), count);
});

Deno.test("the last node can be used wherever the memory ends", () => {
  const empty = new Int32Array(0), outcomes = new Uint8Array(2), keys = Int32Array.of(1, 2);
  const ends = new Set();
  // Two words a node: these tables end on either side of the first 64 KiB.
  for (let poolNodes = 8040; poolNodes < 8052; poolNodes++) {
    const table = Ehash.create({ keyWords: 1, valueWords: 0, buckets: 1, poolNodes });
    new Int32Array(table.memory.buffer)[POOL_PEAK / 4] = poolNodes - 1;
    assert.equal(table.pushBatch(keys, empty, outcomes, 2), 2);
    assert.equal(table.searchBatch(keys, empty, outcomes, 2), 2);
    assert.equal(table.search(keys, 1, empty, 0), Outcome.Found);
    ends.add(table.memory.buffer.byteLength);
  }
  assert.equal(ends.size, 2);
});

Deno.test("a table that nothing refers to is freed, though it was the last one used", async () => {
  const probe = `${import.meta.dirname}/collection_probe.ts`;
  const args = ["run", "--no-check", "--v8-flags=--expose-gc", probe];
  assert.deepEqual(JSON.parse(await mustRun([Deno.execPath(), ...args])), {
    replacedIsFreedAtOnce: true,
    lastIsFreed: true,
    keptStillWorks: true,
  });
});

Deno.test("operations on keys allocate nothing", async () => {
  const probe = `${import.meta.dirname}/allocation_probe.ts`;
  const { control, ...bytesPerCall } = JSON.parse(
    await mustRun([Deno.execPath(), "run", "--no-check", probe]),
  );
  assert(control >= 16, `the probe missed an allocation: ${control}`);
  assert.equal(Object.keys(bytesPerCall).length, 10);
  // The smallest object takes 16 bytes. The rest is the counter's error and the compiler's work.
  for (const [name, bytes] of Object.entries(bytesPerCall)) assert(bytes < 4, `${name}: ${bytes}`);
});
