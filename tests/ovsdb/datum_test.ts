import assert from "node:assert/strict";
import * as fc from "fast-check";
import * as datums from "../../src/ovsdb/datum.ts";
import { sortedMap, sortedSet } from "../../src/ovsdb/datum_json.ts";
import { parseColumnType } from "../../src/ovsdb/type_json.ts";
import { rounds, SEED } from "../support/random.ts";

const OPTIONS = { seed: SEED, numRuns: rounds(500) };
const SET = parseColumnType({ key: "integer", min: 0, max: "unlimited" });
const MAP = parseColumnType({ key: "integer", value: "boolean", min: 0, max: "unlimited" });
const sized = (item) =>
  fc.oneof(fc.array(item, { maxLength: 2 }), fc.array(item, { size: "large" }));
const sets = sized(fc.nat(80)).map((items) => new Set(items));
const maps = sized(fc.tuple(fc.nat(80), fc.boolean())).map((pairs) => new Map(pairs));

Deno.test("set and map edits agree with Set and Map", async () => {
  await fc.assert(
    fc.property(sets, sets, (a, b) => {
      const [x, y] = [sortedSet([...a]), sortedSet([...b])];
      assert.deepEqual(datums.withElements(SET, x, y), sortedSet([...a.union(b)]));
      assert.deepEqual(datums.withoutElements(SET, x, y, 1), sortedSet([...a.difference(b)]));
      assert.deepEqual(datums.wireDiff(SET, x, y), sortedSet([...a.symmetricDifference(b)]));
      assert.equal(datums.countShared(SET, x, y), a.intersection(b).size);
    }),
    OPTIONS,
  );
  await fc.assert(
    fc.property(maps, maps, (a, b) => {
      const [x, y] = [sortedMap([...a]), sortedMap([...b])];
      assert.deepEqual(datums.withElements(MAP, x, y), sortedMap([...new Map([...b, ...a])]));
      const kept = [...a].filter(([key, value]) => b.get(key) !== value);
      assert.deepEqual(datums.withoutElements(MAP, x, y, 2), sortedMap(kept));
    }),
    OPTIONS,
  );
});

Deno.test("a diff turns the old map into the new, whether remembered or worked out", async () => {
  await fc.assert(
    fc.property(maps, maps, (a, b) => {
      const [x, y] = [sortedMap([...a]), sortedMap([...b])];
      const applied = datums.applyWireDiff(MAP, x, datums.wireDiff(MAP, x, y));
      assert.deepEqual(applied, y);
      assert.deepEqual(datums.difference(MAP, x, applied), datums.difference(MAP, x, y));
    }),
    OPTIONS,
  );
});
