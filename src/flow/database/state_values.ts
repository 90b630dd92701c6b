/** The values of a rule's `Openflow_State` row, for the columns that the schema has. @module */
import type { PlainValues } from "../../ovsdb/plain_row.ts";
import { growthBytes } from "../../ovsdb/row_weight.ts";
import type { Column, TableSchema } from "../../ovsdb/schema.ts";
import type { Datum } from "../../ovsdb/types.ts";

export const RULE_COLUMN = "openflow_config";

export interface State {
  readonly bridge: string;
  readonly token: string;
  readonly success: boolean;
  readonly reason: string | undefined;
  readonly [RULE_COLUMN]: string;
}

/** Leaves out the columns that the table lacks, and truncates text to fit. */
export function stateValues(table: TableSchema, state: State): PlainValues {
  const values: Record<string, string | boolean | undefined> = {};
  for (const name in state) {
    const column = table.columnsByName.get(name);
    if (column !== undefined) values[name] = truncated(column, state[name as keyof State]);
  }
  return values;
}

function truncated<T>({ type }: Column, value: T | string): T | string {
  const longest = Number(type.key.max ?? Infinity);
  const isTooLong = typeof value === "string" && value.length > longest;
  return isTooLong ? [...value].slice(0, longest).join("") : value;
}

/** The bytes that a state row without a reason counts against `limits.databaseBytes`. */
export function stateBytes(
  table: TableSchema,
  bridge: string,
  token: string,
  uuid: string,
): number {
  const values = table.defaults.slice();
  const assign = (name: keyof State, value: Datum) => {
    const column = table.columnsByName.get(name);
    if (column !== undefined) values[column.index] = truncated(column, value);
  };
  assign("bridge", bridge);
  assign("token", token);
  assign("success", true);
  assign(RULE_COLUMN, uuid);
  return growthBytes(table, undefined, { uuid, values, serial: 0 });
}
