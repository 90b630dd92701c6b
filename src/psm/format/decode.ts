/** Decodes a stored row into the values that it would have in the database. @module */
import { parseDatum } from "../../ovsdb/datum_json.ts";
import { respelled } from "../../ovsdb/row.ts";
import type { Datum } from "../../ovsdb/types.ts";
import { type Catalog, FLAG, type TableInfo, tryParse } from "../schema.ts";
import { columnsOf, type RowContent } from "./row_records.ts";

export interface DecodedRow {
  readonly table: TableInfo;
  /** The row's values. References are still stored ids, and not yet uuids. */
  readonly values: Datum[];
  /** Stored columns that the schema lacks, or has made ephemeral. */
  readonly absent: string[];
  /** Columns whose stored value, or lack of one, the schema refuses. They have their defaults. */
  readonly refused: string[];
}

/** Returns the reason, as a string, if the schema has no persistent table for the row. */
export function decode(content: RowContent, catalog: Catalog): DecodedRow | string {
  const table = catalog.get(content.table);
  if (table?.flag === undefined) return `the schema has no such table with a column ${FLAG}`;
  const columns = columnsOf(content);
  const values = table.schema.defaults.slice();
  const absent: string[] = [];
  const refused: string[] = [];
  for (const name in columns) {
    if (name === FLAG) continue;
    const column = table.schema.columnsByName.get(name);
    if (column === undefined || column.ephemeral) absent.push(name);
    else {
      const datum = tryParse(() => parseDatum(column.type, columns[name]!));
      if (datum === undefined) refused.push(name);
      else values[column.index] = respelled(column, datum);
    }
  }
  const hasSecondFlag = table.secondFlag !== undefined && values[table.secondFlag.index] === true;
  if (!hasSecondFlag || columns[FLAG] === true) values[table.flag.index] = true;
  for (const { name } of table.required) if (!Object.hasOwn(columns, name)) refused.push(name);
  return { table, values, absent, refused };
}
