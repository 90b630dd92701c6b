import assert from "node:assert/strict";
import { HEADER_WORDS } from "../../src/ehash/layout.ts";
import { lockRead, unlockRead } from "../../src/ehash/locks.ts";
import { Ehash, EhashBusyError, Outcome } from "../../src/ehash/mod.ts";
import { until } from "../support/processes.ts";
import { rounds, SEED } from "../support/random.ts";
import { inWorker } from "./in_worker.ts";
import { keysOf, lookUp, pull, push, smallTable } from "./small_table.ts";
import { CONTESTED_IDS, keyOf, STABLE_IDS, valueOf } from "./stamps.ts";
import { checkStructure, wordsOf } from "./structure.ts";

for (const keyWords of [2, 7]) {
  Deno.test(`four Workers push, pull and search ${keyWords}-word keys at once`, async () => {
    const table = Ehash.create({ keyWords, valueWords: 48, buckets: 4, poolNodes: 28 });
    // Pushed behind others, so that they move into the heads during the race.
    for (const id of [...CONTESTED_IDS, ...STABLE_IDS]) {
      table.push(keyOf(table, id), 0, valueOf(table, id, 0), 0);
    }
    const finished = new Int32Array(new SharedArrayBuffer(4));
    const order = {
      job: "churn",
      memory: table.memory,
      threads: 4,
      steps: rounds(40_000),
      finished,
    };
    const results = await Promise.all(
      [0, 1, 2, 3].map((thread) =>
        inWorker("./worker.ts", { ...order, thread, seed: 4 * SEED + thread })
      ),
    );

    checkStructure(table);
    const expected = new Map(STABLE_IDS.map((id) => [id, valueOf(table, id, 0)]));
    for (const { stamps } of results) {
      for (const [id, stamp] of stamps) expected.set(id, valueOf(table, id, stamp));
    }
    const entries = [...table.entries()].map(([key, value]) => [key[0], value]);
    assert.deepEqual(new Map(entries.filter(([id]) => !CONTESTED_IDS.includes(id))), expected);
    const unseen = ([, outcome]) => results.every(({ seen }) => !seen.has(outcome));
    assert.deepEqual(Object.entries(Outcome).filter(unseen).map(([name]) => name), [
      "Evicted",
      "Busy",
    ]);
  });
}

Deno.test("a waiting writer goes before new readers", async () => {
  const table = smallTable({ lockWaitMs: 0 });
  push(table, 1);
  lockRead(wordsOf(table), HEADER_WORDS, 0);
  assert.equal(lookUp(table, 1), 1);
  const pushed = inWorker("./worker.ts", { job: "push", memory: table.memory, key: 2 });
  await until("readers to be held back", () => lookUp(table, 1) === "Busy");
  assert.equal(table.size, 1);
  unlockRead(wordsOf(table), HEADER_WORDS);
  assert.equal(await pushed, Outcome.Inserted);
  checkStructure(table);
});

Deno.test("more writers can wait than the lock can count", async () => {
  const table = smallTable({ lockWaitMs: 0 });
  const keys = [1, 2, 3, 4, 5];
  const started = new Int32Array(new SharedArrayBuffer(4));
  lockRead(wordsOf(table), HEADER_WORDS, 0);
  const order = { job: "push", memory: table.memory, started };
  const pushes = keys.map((key) => inWorker("./worker.ts", { ...order, key }));
  await until("the writers to start", () => Atomics.load(started, 0) === keys.length);
  assert.deepEqual([push(table, 6), table.size], [Outcome.Busy, 0]);
  unlockRead(wordsOf(table), HEADER_WORDS);
  await Promise.all(pushes);
  assert.deepEqual(keysOf(table), keys);
  checkStructure(table);
});

Deno.test("a Worker that dies with a write lock costs one bucket, and nobody hangs", async () => {
  const table = smallTable({ buckets: 2, lockWaitMs: 5, hash: (key, offset) => key[offset] });
  for (const key of [2, 3]) push(table, key);
  await inWorker("./worker.ts", { job: "holdWriteLock", memory: table.memory });
  const before = wordsOf(table).slice();
  assert.equal(lookUp(table, 2), "Busy");
  assert.deepEqual([push(table, 4), pull(table, 2)], [Outcome.Busy, Outcome.Busy]);
  assert.throws(() => keysOf(table), EhashBusyError);
  assert.throws(() => table.sweep(0, 2, () => true), EhashBusyError);
  assert.deepEqual(wordsOf(table).slice(), before, "giving up left a trace");
  assert.deepEqual([push(table, 5), lookUp(table, 3)], [Outcome.Inserted, 3]);
  assert.equal(table.statistics().entries, 3);
});

Deno.test("a Worker that dies with a read lock stops writers, but not readers", async () => {
  const table = smallTable({ lockWaitMs: 5, hash: () => 0, equals: () => true });
  push(table, 1);
  await inWorker("./worker.ts", { job: "holdReadLock", memory: table.memory });
  assert.deepEqual([push(table, 1, 9), pull(table, 1)], [Outcome.Busy, Outcome.Busy]);
  assert.equal(lookUp(table, 1), 1);
});

Deno.test("a Worker that dies with the pool's lock stops only what needs the pool", async () => {
  const table = smallTable({ lockWaitMs: 5 });
  for (const key of [1, 2]) push(table, key);
  await inWorker("./worker.ts", { job: "holdPoolLock", memory: table.memory });
  const before = wordsOf(table).slice();
  for (const outcome of [push(table, 3), pull(table, 1), pull(table, 2)]) {
    assert.equal(outcome, Outcome.Busy);
  }
  assert.throws(() => table.sweep(0, 1, () => true), EhashBusyError);
  assert.deepEqual(wordsOf(table).slice(), before, "giving up left a trace");
  assert.deepEqual([push(table, 2, 9), lookUp(table, 2)], [Outcome.Replaced, 9]);
});

Deno.test("a batch waits once for a lock that stays held, however many keys need it", () => {
  const table = smallTable({ lockWaitMs: 100 }), count = 200;
  push(table, 1);
  table.sweep(0, 1, () => {
    const now = performance.now, outcomes = new Uint8Array(count);
    let naps = 0;
    const wait = Atomics.wait;
    Atomics.wait = () => naps++;
    performance.now = () => naps;
    try {
      assert.equal(
        table.searchBatch(new Int32Array(count), new Int32Array(count), outcomes, count),
        0,
      );
    } finally {
      Atomics.wait = wait;
      performance.now = now;
    }
    assert.deepEqual(new Set(outcomes), new Set([Outcome.Busy]));
    assert.equal(naps, 100);
  });
  checkStructure(table);
});
