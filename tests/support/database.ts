// A small schema with one of everything, and short ways to use a Database in process.
import assert from "node:assert/strict";
import { Database } from "../../src/ovsdb/database.ts";
import { rowToJson } from "../../src/ovsdb/row.ts";
import { parseSchema } from "../../src/ovsdb/schema.ts";

export const set = (...items) => ["set", items];
export const map = (...pairs) => ["map", pairs];
export const named = (name) => ["named-uuid", name];

const many = (key, more = {}) => ({ type: { key, min: 0, max: "unlimited", ...more } });
const ref = (refTable, refType = "strong") => ({ type: "uuid", refTable, refType });

export const SCHEMA = {
  name: "Test",
  version: "1.0.0",
  tables: {
    Item: {
      isRoot: true,
      columns: {
        name: { type: "string" },
        count: { type: "integer" },
        ratio: { type: "real" },
        maybe: many("integer", { max: 1 }),
        short: many({ type: "string", minLength: 2, maxLength: 3 }, { max: 1 }),
        numbers: many("integer"),
        few: many("integer", { min: 1, max: 40 }),
        words: many("string"),
        labels: many("string", { value: "string" }),
        fixed: { type: "string", mutable: false },
        status: { type: "string", ephemeral: true },
        parts: many(ref("Part")),
        friends: many(ref("Item", "weak")),
        byName: many("string", { value: ref("Item", "weak") }),
        held: many(ref("Item", "weak"), { value: ref("Part") }),
      },
    },
    Part: { columns: { name: { type: "string" }, parts: many(ref("Part")) } },
    Tie: { isRoot: true, columns: { item: { type: { key: ref("Item", "weak") } } } },
    Unique: {
      isRoot: true,
      maxRows: 3,
      indexes: [["name"], ["a", "b"]],
      columns: { name: { type: "string" }, a: { type: "string" }, b: { type: "string" } },
    },
  },
};

export function newDatabase(schema = SCHEMA) {
  return new Database(parseSchema(schema));
}

const whereOf = (where) => typeof where === "string" ? [["name", "==", where]] : where;

/** Operations. A string for `where` means the row of that name. */
export const op = {
  insert: (table, row, name) => ({ op: "insert", table, row, ...name && { "uuid-name": name } }),
  update: (table, where, row) => ({ op: "update", table, where: whereOf(where), row }),
  mutate: (table, where, ...mutations) => ({
    op: "mutate",
    table,
    where: whereOf(where),
    mutations,
  }),
  delete: (table, where) => ({ op: "delete", table, where: whereOf(where) }),
  select: (table, where, ...columns) => ({
    op: "select",
    table,
    where: whereOf(where),
    ...columns.length > 0 && { columns },
  }),
};

/** Runs operations that must succeed. */
export function commit(database, ...operations) {
  const results = database.transact(operations);
  assert.equal(results.find((result) => result?.error), undefined);
  return results;
}

/** Runs operations that must fail and change nothing, and gives the error. */
export function refusal(database, ...operations) {
  const before = contents(database, true), bytes = database.bytes;
  const error = database.transact(operations).find((result) => result?.error);
  assert(error, "it succeeded");
  assert.deepEqual([contents(database, true), database.bytes], [before, bytes]);
  return error;
}

/** One column of the rows that match. */
export function column(database, table, where, name) {
  const [{ rows }] = commit(database, op.select(table, where, ...new Set(["_uuid", name])));
  return rows.map((row) => row[name]);
}

/** By table and uuid, every row's values. */
export function contents(database, withEphemeral = false) {
  return Object.fromEntries([...database.tables.values()].map(({ name, rows, schema }) => {
    const columns = schema.columns.filter((column) => withEphemeral || !column.ephemeral);
    return [
      name,
      Object.fromEntries([...rows].map(([uuid, row]) => [uuid, rowToJson(row, columns)])),
    ];
  }));
}
