import assert from "node:assert/strict";
import { READER, WAITING_WRITER } from "../../src/ehash/format.ts";
import { Ehash, EhashBusyError, Outcome } from "../../src/ehash/mod.ts";
import { until } from "../support/processes.ts";
import { rounds, SEED } from "../support/random.ts";
import { inWorker } from "./in_worker.ts";
import { keysOf, lookUp, pull, push, smallTable } from "./small_table.ts";
import { CONTESTED_IDS, keyOf, STABLE_IDS, valueOf } from "./stamps.ts";
import { checkStructure, FIRST_LOCK, wordsOf } from "./structure.ts";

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
  Atomics.add(wordsOf(table), FIRST_LOCK, READER);
  assert.equal(lookUp(table, 1), 1);
  const pushed = inWorker("./worker.ts", { job: "push", memory: table.memory, key: 2 });
  await until("readers to be held back", () => lookUp(table, 1) === "Busy");
  assert.equal(table.size, 1);
  Atomics.sub(wordsOf(table), FIRST_LOCK, READER);
  assert.equal(await pushed, Outcome.Inserted);
  checkStructure(table);
});

Deno.test("several writers can wait for a reader, and one of them can give up", async () => {
  const table = smallTable({ lockWaitMs: 0 });
  const keys = [1, 2, 3, 4, 5];
  const started = new Int32Array(new SharedArrayBuffer(4));
  Atomics.add(wordsOf(table), FIRST_LOCK, READER);
  const order = { job: "push", memory: table.memory, started };
  const pushes = keys.map((key) => inWorker("./worker.ts", { ...order, key }));
  await until("the writers to start", () => Atomics.load(started, 0) === keys.length);
  assert.deepEqual([push(table, 6), table.size], [Outcome.Busy, 0]);
  Atomics.sub(wordsOf(table), FIRST_LOCK, READER);
  await Promise.all(pushes);
  assert.deepEqual(keysOf(table), keys);
  checkStructure(table);
});

Deno.test("a writer that gives up lets readers in again", () => {
  const table = smallTable({ lockWaitMs: 1 });
  push(table, 1);
  table.forEach(() => {
    const before = wordsOf(table)[FIRST_LOCK];
    assert.deepEqual([push(table, 2), lookUp(table, 1)], [Outcome.Busy, 1]);
    assert.equal(wordsOf(table)[FIRST_LOCK], before);
  });
  checkStructure(table);
});

Deno.test("the next write clears the trace of a writer that died while it waited", () => {
  const table = smallTable({ lockWaitMs: 0 });
  push(table, 1);
  Atomics.or(wordsOf(table), FIRST_LOCK, WAITING_WRITER);
  assert.equal(lookUp(table, 1), "Busy");
  assert.deepEqual([push(table, 2), lookUp(table, 1)], [Outcome.Inserted, 1]);
  checkStructure(table);
});

Deno.test("a Worker that dies with a write lock costs one bucket, and nobody hangs", async () => {
  const table = smallTable({ buckets: 2, lockWaitMs: 5, hash: (key, offset) => key[offset] });
  for (const key of [2, 3]) push(table, key);
  await inWorker("./worker.ts", { job: "holdWriteLock", memory: table.memory });
  const before = wordsOf(table).slice();
  assert.equal(lookUp(table, 2), "Busy");
  assert.deepEqual([push(table, 4), pull(table, 2)], [Outcome.Busy, Outcome.Busy]);
  const key = Int32Array.of(2);
  assert.equal(table.pushIfAbsent(key, 0, key, 0), Outcome.Busy);
  assert.equal(table.update(key, 0, assert.fail), Outcome.Busy);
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

for (const method of ["searchBatch", "pushBatch", "pullBatch"]) {
  Deno.test(`${method} waits once for a lock that stays held, however many keys need it`, () => {
    const table = smallTable({ lockWaitMs: 100 }), count = 200;
    const outcomes = new Uint8Array(count), keys = new Int32Array(count);
    const arrays = method === "pullBatch" ? [keys] : [keys, new Int32Array(count)];
    push(table, 1);
    table.sweep(0, 1, () => {
      const now = performance.now, wait = Atomics.wait;
      let naps = 0;
      Atomics.wait = () => naps++;
      performance.now = () => naps;
      try {
        assert.equal(table[method](...arrays, outcomes, count), 0);
      } finally {
        Atomics.wait = wait;
        performance.now = now;
      }
      assert.deepEqual(new Set(outcomes), new Set([Outcome.Busy]));
      assert.equal(naps, 100);
    });
    checkStructure(table);
  });
}

Deno.test("three Workers that count with `update` lose no packet", async () => {
  const table = smallTable({ poolNodes: 2 }), steps = 300_000;
  const started = new Int32Array(new SharedArrayBuffer(4));
  const order = { job: "count", memory: table.memory, steps, started, threads: 3 };
  await Promise.all([0, 1, 2].map(() => inWorker("./worker.ts", order)));
  assert.deepEqual([0, 1, 2].map((key) => lookUp(table, key)), [steps, steps, steps]);
  checkStructure(table);
});
