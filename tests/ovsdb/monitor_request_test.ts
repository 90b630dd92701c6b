import assert from "node:assert/strict";
import { parseMonitorRequests, withChangedConditions } from "../../src/ovsdb/monitor_request.ts";
import { commit, newDatabase, op } from "../support/database.ts";

Deno.test("of several condition changes for a table, the last one holds", () => {
  const database = newDatabase(), { tables } = database;
  commit(database, op.insert("Item", { name: "a" }), op.insert("Item", { name: "b" }));
  const Item = ["a", "b"].map((name) => ({ where: [["name", "==", name]] }));
  const before = parseMonitorRequests(tables, { Item: {} }, true);
  const [{ table, filter }] = withChangedConditions(tables, before, { Item });
  const shown = [...table.rows.values()].filter((row) => filter.shows(row));
  assert.deepEqual(shown.map((row) => table.get(row, "name")), ["b"]);
});
