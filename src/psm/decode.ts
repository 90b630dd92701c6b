/** From a stored row to the values that it would have in the database. @module */
import { checkAtoms } from "../ovsdb/constraints.ts";
import { parseDatum } from "../ovsdb/datum_json.ts";
import { OvsdbError } from "../ovsdb/error.ts";
import type { Datum } from "../ovsdb/types.ts";
import { type Catalog, FLAG, isReference, type TableInfo } from "./schema.ts";
import { columnsOf, type RowContent } from "./shelf.ts";

export interface DecodedRow {
  readonly table: TableInfo;
  /** References are still as they were stored. */
  readonly values: Datum[];
  /** Stored columns that the schema lacks, or has made ephemeral. */
  readonly absent: string[];
  /** Columns whose stored value, or lack of one, the schema refuses. They have their defaults. */
  readonly refused: string[];
}

/** Gives the reason instead if the schema has no place for the row. */
export function decode(content: RowContent, catalog: Catalog): DecodedRow | string {
  const table = catalog.get(content.table);
  if (table?.flag === undefined) return `the schema has no such table with a column ${FLAG}`;
  const { columnsByName, defaults } = table.schema, columns = columnsOf(content);
  const decoded: DecodedRow = { table, values: defaults.slice(), absent: [], refused: [] };
  for (const name of Object.keys(columns)) {
    const column = columnsByName.get(name);
    if (name === FLAG) continue;
    if (column === undefined || column.ephemeral) decoded.absent.push(name);
    else if (!fits(() => decoded.values[column.index] = parseDatum(column.type, columns[name]!))) {
      decoded.refused.push(name);
    }
  }
  decoded.values[table.flag.index] = true;
  for (const column of table.durable) {
    const { name, type, index } = column;
    if (type.min === 0 || name === FLAG || Object.hasOwn(columns, name)) continue;
    if (isReference(column) || !fits(() => checkAtoms(type, defaults[index]))) {
      decoded.refused.push(name);
    }
  }
  return decoded;
}

/** Whether `check` passes the schema's rules. */
export function fits(check: () => unknown): boolean {
  try {
    check();
    return true;
  } catch (error) {
    if (error instanceof OvsdbError) return false;
    throw error;
  }
}
