import assert from "node:assert/strict";
import { concat } from "../../src/base/bytes.ts";
import { parsePsfs } from "../../src/osps/psfs.ts";
import { aligned, encodeRecord, keyOf, valueOf } from "../../src/osps/record.ts";
import { RecordMap } from "../../src/osps/record_map.ts";
import { Random, SEED } from "../support/random.ts";
import { bytes } from "./support.ts";

const text = (data) => new TextDecoder().decode(data);

function assertSame(records, model) {
  const ordered = Array.from(records.inKeyOrder(), (it) => [text(keyOf(it)), text(valueOf(it))]);
  assert.deepEqual(ordered, [...model].sort(([a], [b]) => a < b ? -1 : 1));
  assert([...model].every(([key, value]) => text(records.get(key)) === value));
  const size = [...records].reduce((sum, { length }) => sum + aligned(length), 0);
  assert.deepEqual([records.size, records.bytes], [model.size, size]);
}

Deno.test("records read and change as a Map would, and a copy keeps what it had", () => {
  const random = new Random(SEED), model = new Map();
  const change = (isDeletion) => {
    const key = `${random.below(3000)}`.padEnd(random.chance(0.01) ? 600 : 0, "é");
    const length = random.chance(0.003) ? 70_000 : 1 + random.below(300);
    const value = isDeletion ? "" : `${random.below(1000)}`.padEnd(length, "v");
    if (isDeletion) model.delete(key);
    else model.set(key, value);
    return [key, bytes(value)];
  };
  const written = Array.from({ length: 4000 }, () => change(random.chance(0.1)))
    .map(([key, value]) => encodeRecord(bytes(key), value));
  const padded = written.flatMap((it) => [it, new Uint8Array(aligned(it.length) - it.length)]);
  const { records } = parsePsfs(concat(padded));
  const copy = records.copy(), copied = new Map(model);
  let compactions = 0;
  for (const deletions of [0, 0.5, 0.2, 0.9, 1, 0.1]) {
    assertSame(records, model);
    const changes = random.chance(0.5) ? records.draft() : new RecordMap();
    for (let i = 0; i < 3000; i++) changes.set(...change(random.chance(deletions)));
    compactions += Number(records.apply(changes).compact());
  }
  assertSame(records, model);
  assertSame(copy, copied);
  assert(compactions > 0 && !records.compact());
});

Deno.test("a key is found whole, or by its first character", () => {
  const records = new RecordMap();
  for (const key of ["", "a", "ab", "b"]) records.set(key, bytes(`<${key}>`));
  assert.deepEqual(["", "ab", "abc", "a\0b"].map((key) => records.has(key)), [
    true,
    true,
    false,
    false,
  ]);
  const found = [];
  records.forEach((_, value) => found.push(text(value)), "a");
  assert.deepEqual(found.sort(), ["<a>", "<ab>"]);
});
