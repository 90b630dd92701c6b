import assert from "node:assert/strict";
import { INT64_MAX, INT64_MIN, parseJson } from "../../src/base/json/json.ts";
import { JsonWriter } from "../../src/base/json/writer.ts";
import { execute } from "../../src/ovsdb/execute.ts";
import { IN_PROCESS_CALLER } from "../../src/ovsdb/operations.ts";
import { DEFAULT_LIMITS } from "../../src/server/limits.ts";
import { column, commit, map, newDatabase, op, refusal, set } from "../support/database.ts";

function withItem(row) {
  const database = newDatabase();
  commit(database, op.insert("Item", { name: "a", ...row }));
  return database;
}

Deno.test("integer arithmetic is exact over 64 bits, or refused", () => {
  for (
    const [start, mutator, operand, expected] of [
      [INT64_MAX, "*=", 1, INT64_MAX],
      [-5, "*=", 0, 0],
      [2 ** 53 - 1, "+=", 2, 2n ** 53n + 1n],
      [2n ** 53n + 1n, "-=", 2, 2 ** 53 - 1],
      [-7, "/=", 2, -3],
      [-7, "%=", 2, -1],
      [INT64_MAX, "+=", 1, "range error"],
      [INT64_MIN, "/=", -1, "range error"],
      [1, "/=", 0, "domain error"],
      [1, "+=", 0.5, "syntax error"],
    ]
  ) {
    const database = withItem({ count: start });
    const mutate = op.mutate("Item", "a", ["count", mutator, operand]);
    if (typeof expected === "string") assert.equal(refusal(database, mutate).error, expected);
    else {
      commit(database, mutate);
      assert.deepEqual(column(database, "Item", "a", "count"), [expected]);
    }
  }
});

Deno.test("an integer literal past 64 bits is refused, and suits a real", () => {
  const huge = parseJson("18446744073709551616"), database = withItem({ ratio: huge });
  assert.equal(refusal(database, op.insert("Item", { count: huge })).error, "syntax error");
  assert.deepEqual(column(database, "Item", "a", "ratio"), [2 ** 64]);
});

Deno.test("strings sort by UTF-8 bytes, and their limits count code points", () => {
  const database = withItem({
    words: set("\u{1F600}", "\uFFFD", "z"),
    short: "\u{1F600}".repeat(3),
  });
  assert.deepEqual(column(database, "Item", "a", "words"), [set("z", "\uFFFD", "\u{1F600}")]);
  for (const short of ["\u{1F600}", "abcd"]) {
    const { error, details } = refusal(database, op.insert("Item", { short }));
    assert.equal(error, "constraint violation");
    assert.match(details, /column short of table Item: length [14] /);
    assert(!details.includes(short), "a value is quoted");
  }
});

Deno.test("names of Object's own members are ordinary map keys and unknown names", () => {
  const labels = map(["__proto__", "x"], ["constructor", "y"]), database = withItem({ labels });
  assert.deepEqual(column(database, "Item", "a", "labels"), [labels]);
  assert.equal(
    refusal(database, op.insert("Item", parseJson('{"__proto__":1}'))).error,
    "unknown column",
  );
  assert.equal(refusal(database, op.insert("constructor", {})).error, "syntax error");
  assert.equal(refusal(database, { op: "toString" }).error, "syntax error");
});

Deno.test("a failed operation gets its error, later ones null, and earlier ones are undone", () => {
  const database = withItem({});
  const results = database.transact([
    op.delete("Item", "a"),
    { op: "abort" },
    op.delete("Item", []),
  ]);
  assert.deepEqual(results.map((result) => result?.error ?? result), [
    { count: 1 },
    "aborted",
    null,
  ]);
  assert.deepEqual(column(database, "Item", [], "name"), ["a"]);
});

Deno.test("a large transaction that edits its own inserts has one change for each row", () => {
  const database = withItem({});
  const operations = Array.from({ length: 20 }, (_, i) => [
    op.insert("Item", { name: `new${i}` }),
    op.insert("Item", { name: `gone${i}` }),
    op.update("Item", `new${i}`, { count: i + 1 }),
    op.delete("Item", `gone${i}`),
  ]).flat();
  assert.equal(refusal(database, ...operations, { op: "abort" }).error, "aborted");
  let changes;
  database.observe({ committed: (changeSet) => changes = changeSet.changes });
  commit(database, ...operations);
  assert.deepEqual(changes.map(({ before }) => before), Array(20).fill(undefined));
});

Deno.test("a malformed operation names the cause and the nearest valid name", () => {
  const database = withItem({});
  for (
    const [operation, expected] of [
      [op.insert("Itme", {}), /syntax error.*"Itme".*did you mean "Item"/],
      [op.insert("Item", { nmae: "x" }), /unknown column.*"nmae".*did you mean "name"/],
      [{ ...op.delete("Item", []), were: [] }, /syntax error.*no member "were".*"where"/],
      [{ op: "update", table: "Item", row: {} }, /syntax error.*"where" is missing/],
      [op.update("Item", "a", { count: "1" }), /column count of table Item: expected an integer/],
      [op.update("Item", "a", { fixed: "x" }), /constraint violation.*fixed.*immutable/],
      [op.update("Item", "a", { few: set() }), /0 elements, where there must be at least 1/],
      [op.delete("Item", [["name", "<", "b"]]), /syntax error.*"<" applies only to/],
      [7, /an operation must be an object/],
    ]
  ) {
    const { error, details } = refusal(database, operation);
    assert.match(`${error} ${details}`, expected);
  }
});

Deno.test("select gives distinct rows, in the order of sort", () => {
  const database = newDatabase();
  commit(database, ...[3, 1, 3, 2].map((count) => op.insert("Item", { count })));
  const [{ rows }] = commit(database, { ...op.select("Item", [], "count"), sort: ["count"] });
  assert.deepEqual(rows, [{ count: 1 }, { count: 2 }, { count: 3 }]);
});

Deno.test("_version changes when the row does, and only then", () => {
  const database = withItem({ words: set("x", "y") });
  const version = () => column(database, "Item", "a", "_version")[0], first = version();
  commit(database, op.update("Item", "a", { words: set("y", "x") }));
  commit(database, op.update("Item", "a", { count: 1 }), op.update("Item", "a", { count: 0 }));
  assert.deepEqual(version(), first);
  commit(database, op.update("Item", "a", { count: 1 }));
  assert.notDeepEqual(version(), first);
  assert.deepEqual(column(database, "Item", [["_version", "==", version()]], "name"), ["a"]);
});

Deno.test("a full database refuses growth, and still takes deletions and equal changes", () => {
  const database = withItem({ words: "x".repeat(100) });
  database.maxBytes = database.bytes;
  assert.match(refusal(database, op.insert("Item", {})).details, /limits\.databaseBytes/);
  commit(database, op.update("Item", "a", { words: "y".repeat(100), count: 7 }));
  commit(database, op.delete("Item", "a"));
  assert.equal(database.bytes, 0);
});

Deno.test("a write's own maxBytes applies to it and its checks, and to no other write", () => {
  const database = withItem({});
  const limit = database.maxBytes = database.bytes;
  const seen = [];
  database.addCheck((_, freeBytes) => seen.push(freeBytes, database.maxBytes));
  const insert = (transaction) => {
    const table = transaction.table("Item");
    transaction.insert(table, table.schema.defaults);
  };
  database.write(insert, undefined, { maxBytes: 10 * limit });
  assert.deepEqual(seen, [10 * limit - database.bytes, limit]);
  assert.throws(() => database.write(insert), /limits\.databaseBytes/);
});

Deno.test("a list of columns names each one once", () => {
  const database = withItem({});
  const wait = { op: "wait", table: "Item", where: [], until: "!=", rows: [] };
  for (
    const operation of [
      op.select("Item", [], "name", "name"),
      { ...op.select("Item", []), sort: ["count", "count"] },
      { ...wait, columns: ["_uuid", "_uuid"] },
    ]
  ) {
    const { error, details } = refusal(database, operation);
    assert.equal(error, "syntax error");
    assert.match(details, /mentioned more than once/);
  }
});

Deno.test("any fault in a map to delete is a syntax error, which names it", () => {
  const twice = map(["a", "1"], ["a", "2"]), database = withItem({});
  const refuse = (mutator) => refusal(database, op.mutate("Item", "a", ["labels", mutator, twice]));
  assert.equal(refuse("insert").error, "ovsdb error");
  assert.equal(refuse("delete").error, "syntax error");
  assert.match(refuse("delete").details, /duplicate key/);
});

Deno.test("a run of inserts is one edit, and many edits of a wide map are refused", () => {
  const database = newDatabase();
  const column = database.table("Item").schema.columns
    .find(({ type }) =>
      type.key.kind === "string" && type.value?.kind === "string" && type.max === Infinity
    );
  const pairs = (count, prefix) => Array.from({ length: count }, (_, i) => [prefix + i, "first"]);
  commit(database, op.insert("Item", { name: "a", [column.name]: ["map", pairs(70_000, "old")] }));
  const mutate = (some) => {
    const mutations = some.map((pair) => [column.name, "insert", ["map", [pair]]]);
    return { op: "mutate", table: "Item", where: [], mutations };
  };
  const run = (operations) => {
    const out = new JsonWriter();
    execute(database, operations, IN_PROCESS_CALLER, DEFAULT_LIMITS, out);
    return JSON.parse(out.toString());
  };
  const results = run(pairs(3000, "new").map((pair) => mutate([pair])));
  assert.match(results.slice(0, 50).find((it) => it.error).details, /limits.requestSteps/);

  const again = [["new7", "second"], ["old7", "second"]];
  assert.deepEqual(run([mutate([...pairs(3000, "new"), ...again])]), [{ count: 1 }]);
  const atoms = [...database.table("Item").rows.values()][0].values[column.index];
  assert.deepEqual([atoms.length / 2, atoms.includes("second")], [73_000, false]);
});
