/** Rows, and their JSON form. @module */
import { isObject, type Json, type JsonObject } from "../base/json/json.ts";
import { Fragment, type JsonWriter } from "../base/json/writer.ts";
import { datumKey } from "./datum.ts";
import { datumToJson, parseDatum, type UuidNames, writeDatum } from "./datum_json.ts";
import { errorAt, syntaxError } from "./error.ts";
import { type Column, findColumn, type TableSchema, VERSION_COLUMN } from "./schema.ts";
import type { Datum } from "./types.ts";

/** A committed row never changes, since an update makes a new object. So it is safe to keep one. */
export interface Row {
  readonly uuid: string;
  /** By column index. */
  readonly values: readonly Datum[];
  /** The source of `_version`. A counter is far cheaper to make and to keep than a random uuid. */
  serial: number;
}

const VERSION_PREFIX = crypto.randomUUID().slice(0, 24);
const SERIAL_DIGITS = 12;
const VERSION_OPENING = new Fragment(`"_version":["uuid","${VERSION_PREFIX}`);
let lastSerial = 0;

export function nextSerial(): number {
  return ++lastSerial;
}

/** Returns the row's value in `column`, which may also be `_uuid` or `_version`. */
export function valueOf(row: Row, column: Column): Datum {
  if (column.index >= 0) return row.values[column.index];
  if (column.index === -1) return row.uuid;
  return VERSION_PREFIX + `${row.serial}`.padStart(SERIAL_DIGITS, "0");
}

/** Returns a key that is the same for rows with equal values in `columns`. */
export function rowKey(row: Row, columns: readonly Column[]): string {
  return columns.map((column) => datumKey(valueOf(row, column))).join();
}

export interface Assignment {
  readonly column: Column;
  readonly datum: Datum;
}

export function placeOf(table: TableSchema, column: Column): string {
  return `column ${column.name} of table ${table.name}`;
}

export function respelled({ respell }: Column, datum: Datum): Datum {
  return respell !== undefined && typeof datum === "string" ? respell(datum) : datum;
}

/** The columns that a JSON row names, with their checked values. */
export function parseAssignments(table: TableSchema, json: Json, names?: UuidNames): Assignment[] {
  if (!isObject(json)) throw syntaxError("a row must be an object");
  const assignments: Assignment[] = [];
  for (const name in json) {
    const column = findColumn(table, name);
    try {
      const datum = respelled(column, parseDatum(column.type, json[name]!, names));
      assignments.push({ column, datum });
    } catch (error) {
      throw errorAt(placeOf(table, column), error, "row", name);
    }
  }
  return assignments;
}

/** A copy of `values` with the assignments made. Those to `_uuid` and `_version` are ignored. */
export function assign(values: readonly Datum[], assignments: readonly Assignment[]): Datum[] {
  const result = values.slice();
  for (const { column, datum } of assignments) if (column.index >= 0) result[column.index] = datum;
  return result;
}

export function rowToJson(row: Row, columns: readonly Column[]): JsonObject {
  return Object.fromEntries(
    columns.map((column) => [column.name, datumToJson(column.type, valueOf(row, column))]),
  );
}

/** Writes one member of a JSON row. */
export function writeColumn(out: JsonWriter, column: Column, datum: Datum): void {
  out.separator();
  column.label ??= new Fragment(`"${column.name}":`);
  out.fragment(column.label);
  writeDatum(out, column.type, datum);
}

export function writeVersion(out: JsonWriter, row: Row): void {
  out.separator();
  out.fragment(VERSION_OPENING);
  out.number(row.serial, SERIAL_DIGITS);
  out.ascii('"]');
}

export function writeRow(out: JsonWriter, row: Row, columns: readonly Column[]): void {
  out.ascii("{");
  for (const column of columns) {
    if (column !== VERSION_COLUMN) writeColumn(out, column, valueOf(row, column));
    else writeVersion(out, row);
  }
  out.ascii("}");
}
