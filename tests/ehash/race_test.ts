// Searches take no lock. These tests change the table under them.
import assert from "node:assert/strict";
import { FIRST_SHARD, FREE_LIST, HEAD, READER, VERSION, WRITER } from "../../src/ehash/format.ts";
import { Ehash, EhashBusyError, Outcome } from "../../src/ehash/mod.ts";
import { until } from "../support/processes.ts";
import { rounds, SEED } from "../support/random.ts";
import { inWorker } from "./in_worker.ts";
import { lookUp, pull, push, smallTable } from "./small_table.ts";
import { keyOf, valueOf } from "./stamps.ts";
import { checkStructure, FIRST_LOCK, wordsOf } from "./structure.ts";

function sharedWords(length) {
  return new Int32Array(new SharedArrayBuffer(4 * length));
}

function tableOf(entries, options) {
  const table = Ehash.create({ poolNodes: entries, ...options });
  for (let id = 0; id < entries; id++) table.push(keyOf(table, id), 0, valueOf(table, id, 0), 0);
  return table;
}

// Large values keep a search long inside one node, and long chains make it follow freed links.
const RACES = [
  { name: "values are overwritten", change: "push", entries: 1, buckets: 1, valueWords: 512 },
  { name: "heads are replaced", change: "pull", entries: 2, buckets: 1, valueWords: 512 },
  { name: "nodes change chains", change: "pull", entries: 64, buckets: 2, valueWords: 2 },
  { name: "chains are swept", change: "sweep", entries: 64, buckets: 2, valueWords: 2 },
];

// The kernel keeps four words of a key in registers, and the rest in memory.
for (const keyWords of [4, 7]) {
  for (const { name, change, entries, ...sizes } of RACES) {
    Deno.test(`searches for ${keyWords}-word keys stay right while ${name}`, async () => {
      const table = tableOf(entries, { keyWords, ...sizes });
      const order = {
        memory: table.memory,
        stamps: sharedWords(entries),
        changes: sharedWords(1),
        done: sharedWords(1),
        change,
        seed: SEED,
        overlaps: rounds(1000),
      };
      const writer = inWorker("./race_worker.ts", { ...order, job: "write" });
      const reader = inWorker("./race_worker.ts", { ...order, job: "read" });
      await Promise.all([writer, reader.finally(() => Atomics.store(order.done, 0, 1))]);
      checkStructure(table);
      assert.equal(table.size, entries);
    });
  }

  Deno.test(`a search for a ${keyWords}-word key ends when a writer comes`, async () => {
    const table = tableOf(2, { keyWords, valueWords: 2, buckets: 1 });
    const words = wordsOf(table);
    // Nodes that are freed and used again can lead a search in a circle. This one never opens.
    const node = words[FIRST_LOCK + HEAD / 4];
    words[node / 4] = node;
    const started = sharedWords(1);
    const order = { job: "search", memory: table.memory, id: 9, started };
    let outcome;
    inWorker("./race_worker.ts", order).then((result) => outcome = result);
    await until("the search to start", () => Atomics.load(started, 0) === 1);
    Atomics.add(words, FIRST_LOCK, WRITER);
    await until("the search to end", () => outcome !== undefined);
    assert.equal(outcome, Outcome.Busy);
  });
}

Deno.test("statistics do not count a free list that a writer has led them into", () => {
  const table = smallTable(), words = wordsOf(table);
  for (let key = 0; key < 6; key++) push(table, key);
  for (let key = 0; key < 5; key++) pull(table, key);
  words[FIRST_LOCK + HEAD / 4] = words[(FIRST_SHARD + FREE_LIST) / 4];
  const { chainLengths, poolUsed } = table.statistics();
  assert.deepEqual([chainLengths, poolUsed], [[0, 1], 0]);
});

Deno.test("every change moves the version on, and it wraps without touching the lock", () => {
  const table = smallTable({ poolNodes: 1 });
  const words = wordsOf(table);
  const changes = [
    () => push(table, 1),
    () => push(table, 2),
    () => push(table, 2, 9),
    () => table.pushOrEvict(Int32Array.of(3), 0, Int32Array.of(3), 0),
    () => table.update(Int32Array.of(3), 0, () => {}),
    () => pull(table, 3),
    () => table.sweep(0, 1, () => true),
  ];
  for (const start of [-3 * VERSION, 2 ** 31 - 3 * VERSION]) {
    words[FIRST_LOCK] = start;
    for (const change of changes) {
      const before = words[FIRST_LOCK];
      change();
      assert.equal(words[FIRST_LOCK], (before + VERSION) | 0, String(change));
      checkStructure(table);
    }
  }
});

Deno.test("readers beyond what the lock can count wait, and searches go on", () => {
  const table = smallTable({ lockWaitMs: 0 });
  const words = wordsOf(table);
  push(table, 1);
  words[FIRST_LOCK] += 31 * READER;
  table.forEach(() => {
    assert.throws(() => table.forEach(() => {}), EhashBusyError);
    assert.deepEqual([lookUp(table, 1), pull(table, 1)], [1, Outcome.Busy]);
    words[FIRST_LOCK] -= 31 * READER;
  });
  checkStructure(table);
});
