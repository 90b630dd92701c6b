/** `db:DB,TABLE,COLUMN`: a setting that is read from the database. @module */
import { UserError } from "../../base/errors.ts";
import { didYouMean } from "../../base/text.ts";
import type { Database } from "../../ovsdb/database.ts";
import { atomsOf } from "../../ovsdb/datum.ts";
import { valueOf } from "../../ovsdb/row.ts";
import type { Column } from "../../ovsdb/schema.ts";
import type { Table } from "../../ovsdb/table.ts";

export type Databases = ReadonlyMap<string, Database>;

/** Good until its database is converted or removed. */
export interface ColumnReference {
  readonly database: Database;
  readonly table: Table;
  readonly column: Column;
  /** The table whose rows the column refers to. Absent for a column of strings. */
  readonly referred?: Table;
}

export function isColumnReference(text: string): boolean {
  return text.startsWith("db:");
}

/** Throws a UserError unless the column exists and holds strings or, if allowed, references. */
export function resolveColumn(
  text: string,
  databases: Databases,
  mayRefer: boolean,
): ColumnReference {
  const refuse = (reason: string) => new UserError(`"${text}": ${reason}`);
  const find = <T>(kind: string, name: string, among: ReadonlyMap<string, T>): T => {
    if (among.has(name)) return among.get(name)!;
    throw refuse(`no ${kind} named ${name}${didYouMean(name, among.keys())}`);
  };
  const names = text.slice("db:".length).split(",");
  if (names.length !== 3) throw refuse("expected db:DB,TABLE,COLUMN");
  const database = find("database", names[0], databases);
  const table = find("table", names[1], database.tables);
  const column = find("column", names[2], table.schema.columnsByName);
  const { key, value } = column.type;
  if (value === undefined && key.kind === "string") return { database, table, column };
  if (value === undefined && mayRefer && key.refTable !== undefined) {
    return { database, table, column, referred: database.table(key.refTable) };
  }
  throw refuse(`the column must hold strings${mayRefer ? " or references" : ""}`);
}

/** The strings or uuids in the column of every row, less empty strings. */
export function columnValues({ table, column }: ColumnReference): string[] {
  const atoms = [...table.rows.values()].flatMap((row) => atomsOf(valueOf(row, column)));
  return (atoms as string[]).filter((text) => text !== "");
}
