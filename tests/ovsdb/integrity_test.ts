import assert from "node:assert/strict";
import { column, commit, map, named, newDatabase, op, refusal, set } from "../support/database.ts";

const NOWHERE = ["uuid", "11111111-2222-4333-8444-555555555555"];

Deno.test("rows that lose their last strong reference are collected, down the chain", () => {
  const database = newDatabase();
  commit(
    database,
    op.insert("Item", { name: "a", parts: named("outer") }),
    op.insert("Part", { name: "outer", parts: set(named("inner"), named("outer")) }, "outer"),
    op.insert("Part", { name: "inner" }, "inner"),
    op.insert("Part", { name: "unheld" }),
  );
  assert.deepEqual(column(database, "Part", [], "name"), ["outer", "inner"]);
  assert.equal(
    refusal(database, op.delete("Part", "inner")).error,
    "referential integrity violation",
  );
  commit(database, op.update("Item", "a", { parts: set() }));
  assert.deepEqual(column(database, "Part", [], "name"), []);
});

Deno.test("a dangling strong reference fails the commit, even in a row about to be collected", () => {
  const { error, details } = refusal(newDatabase(), op.insert("Part", { parts: NOWHERE }));
  assert.equal(error, "referential integrity violation");
  assert.match(details, /column parts of table Part references nonexistent row 1111/);
});

Deno.test("a weak reference goes with its target, also from a row changed in that transaction", () => {
  const database = newDatabase();
  const byName = map(["one", named("b")], ["two", named("b")]);
  const [{ uuid }] = commit(
    database,
    op.insert("Item", { name: "b" }, "b"),
    op.insert("Item", { name: "a", friends: set(named("b"), NOWHERE), byName }),
  );
  assert.deepEqual(column(database, "Item", "a", "friends"), [uuid]);
  commit(database, op.mutate("Item", "a", ["byName", "delete", "one"]));
  commit(database, op.update("Item", "a", { count: 1 }), op.delete("Item", "b"));
  assert.deepEqual(column(database, "Item", "a", "friends"), [set()]);
  assert.deepEqual(column(database, "Item", "a", "byName"), [map()]);
});

Deno.test("dropping a pair for its weak key frees the row that its value held", () => {
  const database = newDatabase();
  commit(
    database,
    op.insert("Item", { name: "key" }, "key"),
    op.insert("Part", {}, "part"),
    op.insert("Item", { name: "a", held: map([named("key"), named("part")]) }),
  );
  commit(database, op.delete("Item", "key"));
  assert.equal(database.table("Part").rows.size, 0);
});

Deno.test("a required weak reference keeps its target, unless its own row goes too", () => {
  const database = newDatabase();
  commit(database, op.insert("Item", { name: "a" }, "a"), op.insert("Tie", { item: named("a") }));
  assert.equal(refusal(database, op.delete("Item", "a")).error, "constraint violation");
  commit(database, op.delete("Item", "a"), op.delete("Tie", []));
});

Deno.test("indexes and maxRows hold at the commit, not in between", () => {
  const database = newDatabase(), row = (name, a, b) => op.insert("Unique", { name, a, b });
  commit(database, row("x", "1,2", "3"), row("y", "1", "2,3"));
  assert.match(refusal(database, row("x", "", "")).details, /index on name/);
  assert.match(refusal(database, row("z", "1", "2,3")).details, /index on a, b/);
  assert.match(
    refusal(database, row("p", "p", ""), row("q", "q", "")).details,
    /would have 4 rows/,
  );
  const rename = (b, name) => op.update("Unique", [["b", "==", b]], { name });
  commit(database, rename("3", "y"), rename("2,3", "x"));
  assert.deepEqual(column(database, "Unique", "x", "b"), ["2,3"]);
});
