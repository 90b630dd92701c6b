import assert from "node:assert/strict";
import * as F from "../../src/ehash/format.ts";
import { HEADER, readLayout } from "../../src/ehash/layout.ts";
import { Ehash, Outcome } from "../../src/ehash/mod.ts";
import { keysOf, lookUp, pull, push, smallTable } from "./small_table.ts";
import { checkStructure, wordsOf } from "./structure.ts";

Deno.test("handles share the pool and the count", () => {
  const first = smallTable({ poolNodes: 3 }), second = Ehash.attach(first.memory);
  for (const key of [1, 2, 3, 4]) {
    assert.equal(push(key % 2 ? first : second, key), Outcome.Inserted);
  }
  assert.deepEqual([push(first, 5), push(second, 5)], [Outcome.Full, Outcome.Full]);
  assert.equal(pull(first, 2), Outcome.Pulled);
  assert.equal(push(second, 5), Outcome.Inserted);
  assert.deepEqual([first.size, second.size], [4, 4]);
  assert.deepEqual(keysOf(first), [1, 3, 4, 5]);
  checkStructure(second);
});

Deno.test("more handles than shards keep one count, and reuse each other's nodes", () => {
  const count = 2 * F.SHARDS + 1, table = smallTable({ poolNodes: count });
  const handles = Array.from({ length: count }, () => Ehash.attach(table.memory));
  handles.forEach((handle, key) => push(handle, key));
  assert.equal(table.size, count);
  handles.forEach((handle, key) => pull(handle, count - 1 - key));
  assert.equal(table.size, 0);
  for (let key = 0; key < count; key++) push(table, key);
  assert.equal(table.statistics().poolPeak, count - 1);
  checkStructure(table);
});

Deno.test("entries are copies, which outlive the reuse of their nodes", () => {
  const table = smallTable();
  for (const key of [1, 2]) push(table, key, 10 * key);
  const entries = table.entries(), first = entries.next().value;
  table.sweep(0, 1, () => true);
  for (const key of [3, 4]) push(table, key);
  assert.deepEqual([first, ...entries].map(String), ["1,10", "2,20"]);
});

Deno.test("an all-zero key matches neither an empty bucket nor a pulled head", () => {
  for (const keyWords of [1, 4, 7]) {
    for (const hash of [undefined, () => 0]) {
      const table = smallTable({ keyWords, hash });
      const zero = new Int32Array(keyWords), value = Int32Array.of(7);
      for (let round = 0; round < 2; round++) {
        assert.equal(table.search(zero, 0, value, 0), Outcome.Missing);
        assert.equal(table.searchBatch(zero, value, new Uint8Array(1), 1), 0);
        assert.equal(table.pull(zero, 0), Outcome.Missing);
        assert.deepEqual([...table.entries()], []);
        assert.equal(table.push(zero, 0, value, 0), Outcome.Inserted);
        assert.equal(table.search(zero, 0, value, 0), Outcome.Found);
        assert.equal(table.pull(zero, 0), Outcome.Pulled);
      }
      checkStructure(table);
    }
  }
});

Deno.test("pulling any member of a chain, the head too, keeps the others", () => {
  const keys = [1, 2, 3, 4];
  for (const pulled of keys) {
    const table = smallTable();
    for (const key of keys) push(table, key);
    assert.equal(pull(table, pulled), Outcome.Pulled);
    for (const key of keys) assert.equal(lookUp(table, key), key === pulled ? "Missing" : key);
    assert.equal(table.statistics().poolUsed, 2);
    checkStructure(table);
  }
});

Deno.test("statistics give chain lengths now and at their longest", () => {
  const table = smallTable({ buckets: 4, hash: (key, offset) => key[offset] });
  for (const key of [0, 4, 8, 1, 5, 2]) push(table, key);
  for (const key of [0, 4, 2]) pull(table, key);
  const { bytes, ...statistics } = table.statistics();
  assert(bytes > 0 && bytes <= table.memory.buffer.byteLength);
  assert.deepEqual(statistics, {
    entries: 3,
    buckets: 4,
    poolNodes: 8,
    poolUsed: 1,
    poolPeak: 3,
    chainLengths: [2, 1, 1],
    longestChainLengths: [1, 1, 1, 1],
  });
});

Deno.test("statistics do not wrap at 16 bits", () => {
  const length = 70_000, table = smallTable({ poolNodes: length });
  const words = wordsOf(table), layout = readLayout(table.memory);
  // Pushing would search the whole chain each time.
  push(table, 1);
  const head = (F.FIRST_BUCKET + F.HEAD) / 4, pooled = length - 2;
  for (let index = 0; index < pooled; index++) {
    const node = layout.poolStart + index * layout.nodeBytes;
    words.set([words[head], index + 2], node / 4);
    words[head] = node;
  }
  words[F.POOL_PEAK / 4] = pooled;
  words[(F.FIRST_SHARD + F.FIRST_COUNT) / 4] += pooled;
  assert.equal(push(table, length), Outcome.Inserted);
  assert.equal(pull(table, 5), Outcome.Pulled);
  const { entries, poolPeak, chainLengths, longestChainLengths } = table.statistics();
  assert.deepEqual([entries, poolPeak], [length - 1, length - 1]);
  assert.equal(chainLengths.indexOf(1), length - 1);
  assert.equal(longestChainLengths.indexOf(1), length);
});

Deno.test("a full pool, even of size 0, refuses a new key and changes no byte", () => {
  for (const poolNodes of [0, 1, 5]) {
    const table = smallTable({ poolNodes });
    for (let key = 0; key <= poolNodes; key++) assert.equal(push(table, key), Outcome.Inserted);
    const before = wordsOf(table).slice();
    assert.equal(push(table, 99), Outcome.Full);
    assert.deepEqual(wordsOf(table).slice(), before);
    assert.equal(push(table, 0, 42), Outcome.Replaced);
    assert.equal(pull(table, 0), Outcome.Pulled);
    assert.equal(push(table, 99), Outcome.Inserted);
    checkStructure(table);
  }
});

Deno.test("eviction comes to every member of a chain", () => {
  const table = smallTable({ poolNodes: 2 });
  for (const key of [1, 2, 3]) push(table, key);
  for (const key of [4, 5, 6]) {
    assert.equal(table.pushOrEvict(Int32Array.of(key), 0, Int32Array.of(key), 0), Outcome.Evicted);
  }
  assert.deepEqual(keysOf(table), [4, 5, 6]);
  checkStructure(table);
});

const lowByte = {
  hash: (key, offset, seed) => (key[offset] & 0xff) ^ seed,
  equals: (a, aOffset, b, bOffset) => ((a[aOffset] ^ b[bOffset]) & 0xff) === 0,
};

Deno.test("the caller's hash and comparison decide which keys are the same", () => {
  const table = smallTable({ buckets: 4, ...lowByte });
  assert.equal(push(table, 0x101, 1), Outcome.Inserted);
  assert.equal(push(table, 0x105, 2), Outcome.Inserted);
  assert.equal(push(table, 0x201, 3), Outcome.Replaced);
  const other = Ehash.attach(table.memory, lowByte), values = new Int32Array(3);
  assert.equal(other.searchBatch(Int32Array.of(0x301, 9, 5), values, new Uint8Array(3), 3), 2);
  assert.deepEqual([...values], [3, 0, 2]);
  assert.equal(pull(other, 0x405), Outcome.Pulled);
  assert.deepEqual(keysOf(table), [0x101]);
});

Deno.test("a handle with another hash or comparison is refused", () => {
  const custom = smallTable(lowByte).memory, plain = smallTable().memory;
  assert.throws(() => Ehash.attach(custom), /another `hash`/);
  assert.throws(() => Ehash.attach(plain, lowByte), /another `hash`/);
  assert.throws(() => Ehash.attach(custom, { hash: lowByte.hash }), /another `equals`/);
  assert.throws(() => smallTable({ equals: lowByte.equals }), /needs a `hash`/);
});

Deno.test("a callback that throws leaves no lock held", () => {
  let broken = false;
  const equals = (...keys) => broken ? assert.fail("broken") : lowByte.equals(...keys);
  const table = smallTable({ ...lowByte, equals });
  push(table, 1);
  broken = true;
  for (const use of [lookUp, push, pull]) assert.throws(() => use(table, 1), /broken/);
  assert.throws(() => table.sweep(0, 1, equals), /broken/);
  assert.throws(() => table.forEach(equals), /broken/);
  assert.throws(() => table.update(Int32Array.of(1), 0, () => {}), /broken/);
  assert.throws(() => table.pullBatch(Int32Array.of(1), new Uint8Array(1), 1), /broken/);
  broken = false;
  checkStructure(table);
});

Deno.test("a `change` that throws leaves no lock held, and the entry as it left it", () => {
  const table = smallTable({ lockWaitMs: 0 });
  const change = (words, at) => assert.fail(`broken at ${words[at] += 5}`);
  for (const sum of [5, 10]) {
    assert.throws(() => table.update(Int32Array.of(1), 0, change), /broken/);
    assert.equal(lookUp(table, 1), sum);
  }
  assert.throws(() => table.update(Int32Array.of(2), 0), /needs a function/);
  assert.deepEqual(keysOf(table), [1]);
  checkStructure(table);
});

Deno.test("callbacks can use other tables, and make new ones", () => {
  const other = smallTable({ hash: () => 0 });
  const meddle = (result) => {
    push(other, 77, 88);
    push(smallTable(), 77, 88);
    return result;
  };
  const table = smallTable({
    hash: (key, at) => meddle(0) + (key[at] & 0xff),
    equals: (...keys) => meddle(true) && lowByte.equals(...keys),
  });
  const values = Int32Array.of(10, 20), keys = Int32Array.of(1, 2), outcomes = new Uint8Array(2);
  assert.equal(table.pushBatch(keys, values, outcomes, 2), 2);
  assert.equal(push(table, 3, 30), Outcome.Inserted);
  table.update(keys, 1, (words, at) => words[at] += meddle(1));
  table.sweep(0, 1, (words, key) => meddle(words[key] === 1));
  assert.deepEqual([1, 2, 3].map((key) => lookUp(table, key)), ["Missing", 21, 30]);
  checkStructure(table);
});

Deno.test("a batch finds keys at the far end of a long chain", () => {
  const count = 100, table = smallTable({ poolNodes: count });
  const keys = Int32Array.from({ length: count }, (_, index) => index + 1);
  const values = new Int32Array(count), outcomes = new Uint8Array(count);
  table.pushBatch(keys, keys, outcomes, count);
  assert.equal(table.searchBatch(keys, values, outcomes, count), count);
  assert.deepEqual(values, keys);
});

Deno.test("impossible sizes are refused by name", () => {
  const cases = [
    [{ keyWords: 0 }, /keyWords must be an integer from 1/],
    [{ valueWords: 1.5 }, /valueWords/],
    [{ buckets: NaN }, /buckets/],
    [{ poolNodes: -1 }, /poolNodes/],
    [{ lockWaitMs: NaN }, /lockWaitMs/],
    [{ buckets: 2 ** 28 }, /needs \d+ bytes; the limit is/],
  ];
  for (const [options, message] of cases) assert.throws(() => smallTable(options), message);
  assert.equal(smallTable({ buckets: 1000 }).geometry.buckets, 1024);
});

Deno.test("only a finished table can be attached", () => {
  const { memory } = smallTable(), words = new Int32Array(memory.buffer);
  assert.throws(() => Ehash.attach(memory.buffer), /pass the table's `memory`/);
  words[HEADER.buckets] = 2 ** 20;
  assert.throws(() => Ehash.attach(memory), /header describes/);
  words[HEADER.ready] = 0;
  assert.throws(() => Ehash.attach(memory), /no ready EHASH table/);
});

Deno.test("a key or value that runs off its array is refused", () => {
  const table = smallTable({ keyWords: 2 }), two = new Int32Array(2), outcomes = new Uint8Array(2);
  const misuses = [
    () => table.push(two, 1, two, 0),
    () => table.push(two, 0, two, 2),
    () => table.search(two, -1, two, 0),
    () => table.search(two, 0, two, 0.5),
    () => table.search(two, 0, two),
    () => table.pull(two, 1),
    () => table.pull(two, 0, two, 2),
    () => table.pushIfAbsent(two, 0, two, 2),
    () => table.pushOrEvict(two, 0, two, 0, two, 0),
    () => table.update(two, 1, () => {}),
    () => table.pushBatch(new Int32Array(4), new Int32Array(1), outcomes, 2),
    () => table.pullBatch(two, outcomes, 2),
    () => table.pullBatch(two, outcomes, -1),
    () => table.searchBatch(two, two, outcomes, 2),
    () => table.searchBatch(new Int32Array(6), new Int32Array(3), outcomes, 3),
    () => table.sweep(1, 1, () => true),
  ];
  for (const misuse of misuses) assert.throws(misuse, RangeError, String(misuse));
  assert.equal(table.size, 0);
});
