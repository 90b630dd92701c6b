// The threads of race_test.ts. A message names a job, and the reply is its result.
import assert from "node:assert/strict";
import { Ehash, Outcome } from "../../src/ehash/mod.ts";
import { Random } from "../support/random.ts";
import { fillingOf, keyOf, valueOf } from "./stamps.ts";

const JOBS = {
  /**
   * Gives random keys new values, until the reader is done. `stamps[id]` is odd while a key is
   * being changed, and then becomes the new value's stamp, which is the next even number.
   */
  write({ memory, stamps, changes, done, change, seed }) {
    const table = Ehash.attach(memory, { lockWaitMs: Infinity });
    const random = new Random(seed);
    const keys = Array.from(stamps, (_, id) => keyOf(table, id));
    const value = valueOf(table, 0, 0);
    const allIds = [...keys.keys()];
    const { buckets } = table.geometry;
    // Each nap ends by interrupting the reader, so the two overlap even on one core.
    while (Atomics.wait(done, 0, 0, 0.01) === "timed-out") {
      const ids = allIds.filter(() => random.chance(0.5));
      for (const id of ids) Atomics.add(stamps, id, 1);
      // All are pulled before any is pushed, so that their nodes go to other keys and chains.
      if (change === "pull") ids.forEach((id) => table.pull(keys[id], 0));
      if (change === "sweep") table.sweep(0, buckets, (words, key) => ids.includes(words[key]));
      for (const id of ids) {
        table.push(keys[id], 0, valueOf(table, id, stamps[id] + 1, value), 0);
        Atomics.add(stamps, id, 1);
      }
      Atomics.add(changes, 0, 1);
    }
  },

  /**
   * Each search must give what its key held at some moment during the search. Ends when `overlaps`
   * searches have had a change made during them, however long the machine takes to arrange that.
   */
  read({ memory, stamps, changes, change, seed, overlaps }) {
    const table = Ehash.attach(memory, { lockWaitMs: Infinity });
    const random = new Random(seed + 1);
    const keys = Array.from(stamps, (_, id) => keyOf(table, id));
    const value = valueOf(table, 0, 0);
    const outcomes = new Uint8Array(1);
    while (overlaps > 0) {
      const id = random.below(stamps.length);
      const inBatch = random.chance(0.2);
      const before = Atomics.load(stamps, id);
      const changesBefore = Atomics.load(changes, 0);
      if (inBatch) table.searchBatch(keys[id], value, outcomes, 1);
      else outcomes[0] = table.search(keys[id], 0, value, 0);
      if (Atomics.load(changes, 0) !== changesBefore) overlaps--;
      const after = Atomics.load(stamps, id);

      if (outcomes[0] === Outcome.Found) {
        const stamp = value[0];
        assert(value.at(-1) === fillingOf(id, stamp), "a value was torn, or was another key's");
        assert(stamp >= before - 1 && stamp <= after + 1, "a value was stale");
      } else {
        const wasChanged = before !== after || before % 2 === 1;
        assert(change !== "push" && wasChanged, "a key that was there was not found");
      }
    }
  },

  search({ memory, id, started }) {
    const table = Ehash.attach(memory, { lockWaitMs: 0 });
    const key = keyOf(table, id);
    const value = valueOf(table, id, 0);
    Atomics.store(started, 0, 1);
    return table.search(key, 0, value, 0);
  },
};

self.onmessage = ({ data }) => self.postMessage(JOBS[data.job](data));
