import assert from "node:assert/strict";
import { MemoryTrimmer } from "../../src/server/daemon/memory.ts";
import { FakeClock } from "../support/fake_clock.ts";

const MIB = 2 ** 20;

function setUp() {
  const clock = new FakeClock();
  const process = { resident: 20 * MIB, rowBytes: 0, collections: 0, looks: 0 };
  const rowBytes = () => {
    process.looks++;
    return process.rowBytes;
  };
  const trimmer = new MemoryTrimmer(rowBytes, clock, {
    anonymousBytes: () => process.resident,
    collect: () => process.collections++,
    trim() {},
  });
  /** The number of collections in a rest of that length after some work. */
  function workAndRest(restMs) {
    const before = process.collections;
    trimmer.noteActivity();
    clock.advance(restMs);
    return process.collections - before;
  }
  return { clock, process, trimmer, workAndRest };
}

Deno.test("the start's garbage goes at the first rest, and then no timer runs", () => {
  const { clock, process, workAndRest } = setUp();
  for (let i = 0; i < 20; i++) assert.equal(workAndRest(300), 0);
  assert.equal(workAndRest(900), 1);
  assert.equal(workAndRest(900), 0);
  process.looks = 0;
  clock.advance(60_000);
  assert.equal(process.looks, 0);
});

Deno.test("a bulk load and a mass delete are cleared up after within a second", () => {
  const { process, workAndRest } = setUp();
  workAndRest(900);
  for (const [mib, collections] of [[1, 0], [6, 1], [7, 0], [0, 1]]) {
    process.rowBytes = mib * MIB;
    assert.equal(workAndRest(900), collections, `${mib} MiB of rows`);
  }
});

Deno.test("other work is cleared up after only in a long rest, or when it grows large", () => {
  const { process, trimmer, workAndRest } = setUp();
  workAndRest(900);
  process.resident += 5 * MIB;
  trimmer.makeRoom();
  assert.equal(workAndRest(14_000), 0);
  assert.equal(workAndRest(16_000), 1);
  process.resident += 13 * MIB;
  trimmer.makeRoom();
  assert.equal(process.collections, 3);
});

Deno.test("the trimmer goes on while the process has no file descriptor to spare", () => {
  const clock = new FakeClock();
  const trimmer = new MemoryTrimmer(() => 0, clock);
  const { readTextFileSync } = Deno;
  let reads = 0;
  Deno.readTextFileSync = () => {
    reads++;
    throw new Error("Too many open files (os error 24)");
  };
  try {
    trimmer.makeRoom();
    trimmer.noteActivity();
    clock.advance(60_000);
  } finally {
    Deno.readTextFileSync = readTextFileSync;
  }
  assert.equal(reads, 2);
});
