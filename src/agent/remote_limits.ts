/** Keeps a conversion from giving a limited remote full rights. @module */
import { isObject, type Json } from "../json/json.ts";
import { violation } from "../ovsdb/constraints.ts";
import type { Database } from "../ovsdb/database.ts";
import { atomsOf } from "../ovsdb/datum.ts";
import type { Table } from "../ovsdb/table.ts";

const LIMITING_COLUMNS = ["role", "read_only"];

/** Throws an OvsdbError if the schema keeps a remote's row, and drops a column that limits it. */
export function checkRemoteLimitsKept(database: Database, schema: Json): void {
  const tables = isObject(schema) && isObject(schema.tables) ? schema.tables : {};
  for (const table of database.tables.values()) {
    const next = tables[table.name];
    const columns = isObject(next) && isObject(next.columns) ? next.columns : {};
    if (!("target" in columns)) continue;
    const lost = LIMITING_COLUMNS.find((name) => !(name in columns) && isSetInAnyRow(table, name));
    if (lost === undefined) continue;
    throw violation(
      `the schema has no column ${lost} in table ${table.name}, so a remote that it limits would ` +
        "get full rights; remove that remote first",
    );
  }
}

function isSetInAnyRow(table: Table, column: string): boolean {
  return [...table.rows.values()].some((row) =>
    atomsOf(table.get(row, column) ?? []).some(Boolean)
  );
}
