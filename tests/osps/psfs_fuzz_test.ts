// Generated PSFS files. FUZZ_SEED picks others, and FUZZ_SCALE makes more.
import assert from "node:assert/strict";
import { frameBatch, parsePsfs } from "../../src/osps/psfs.ts";
import { encodeRecord, keyOf, valueOf } from "../../src/osps/record.ts";
import { Random, rounds } from "../support/random.ts";
import { bytes, joinRecords, readAsOpenSync } from "./support.ts";

const text = (data) => new TextDecoder().decode(data);

function valuesIn(file) {
  const { records, damage, end } = parsePsfs(file);
  let previousEnd = 0;
  for (const { offset, length } of damage) {
    assert(offset >= previousEnd && length > 0 && (previousEnd = offset + length) <= file.length);
  }
  assert(end % 4 === 0 && end < file.length + 4);
  return Object.fromEntries(
    Array.from(records, (it) => [text(keyOf(it)), text(valueOf(it))]),
  );
}

function mangle(file, random) {
  const copy = file.slice(), at = random.below(file.length), end = at + random.below(80);
  return random.pick([
    () => (copy[at] ^= 1 << random.below(8), copy),
    () => copy.fill(random.pick([0, 0xff]), at, end),
    () => copy.copyWithin(random.below(file.length) & ~3, at & ~3, end),
    () => copy.subarray(0, at),
    () => copy.subarray(at),
    () => joinRecords([copy.subarray(0, at), copy.subarray(end & ~3)]),
    () => joinRecords([copy.subarray(0, at), bytes("PSFS"), Uint8Array.of(0, 0, 0, at), copy]),
    () => joinRecords([bytes("PSFS"), Uint8Array.of(255, 255, 255, 255), copy]),
  ])();
}

Deno.test("any file of plain records reads as OpenSync reads it", async () => {
  const random = new Random();
  for (let round = 0; round < rounds(1500); round++) {
    const record = (depth) => {
      const value = depth > 0 && random.chance(0.15)
        ? record(depth - 1)
        : bytes("PSFS\0é".repeat(random.below(4)));
      return encodeRecord(bytes(random.pick(["a", "bb", "ccc", "ключ", ""])), value);
    };
    let file = joinRecords(Array.from({ length: 1 + random.below(12) }, () => record(2)));
    for (let times = random.below(4); times > 0; times--) file = mangle(file, random);
    assert.deepEqual(valuesIn(file), (await readAsOpenSync(file)).values, `round ${round}`);
  }
});

Deno.test("one stretch of damage leaves each batch whole or absent", () => {
  const random = new Random();
  for (let round = 0; round < rounds(1500); round++) {
    const batches = Array.from(
      { length: 1 + random.below(5) },
      (_, batch) =>
        Array.from({ length: 1 + random.below(4) }, (_, member) => `${batch}.${member}`),
    );
    let file = new Uint8Array(0);
    for (const keys of batches) {
      const records = keys.map((key) =>
        encodeRecord(bytes(key), bytes(key.repeat(1 + random.below(90))))
      );
      file = joinRecords([file, frameBatch(records, file.length)]);
    }
    assert.deepEqual(Object.keys(valuesIn(file)).sort(), batches.flat());
    const at = random.below(file.length);
    const damaged = random.pick([
      () => file.subarray(0, at),
      () => file.fill(0, at & ~511, (at & ~511) + 512),
      () => file.with(at, file[at] ^ 1 << random.below(8)),
    ])();
    const values = valuesIn(damaged);
    for (const keys of batches) {
      assert(
        [0, keys.length].includes(keys.filter((key) => key in values).length),
        `round ${round}`,
      );
    }
    valuesIn(mangle(mangle(file, random), random));
  }
});

Deno.test("a megabyte of false headers is got through, to the record behind it", () => {
  const headers = new Uint8Array(1 << 20), view = new DataView(headers.buffer);
  for (let at = 0; at < headers.length; at += 8) {
    headers.set(bytes("PSFS"), at);
    view.setUint32(at + 4, headers.length - at);
  }
  assert.deepEqual(valuesIn(joinRecords([headers, encodeRecord(bytes("k"), bytes("v"))])), {
    k: "v",
  });
});
