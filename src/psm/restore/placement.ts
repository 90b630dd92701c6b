/**
 * What a restore decides for each stored row. Reasons are logged, so they quote no values.
 * @module
 */
import type { JsonObject } from "../../base/json/json.ts";
import { datumKey, equalDatums } from "../../ovsdb/datum.ts";
import type { Row } from "../../ovsdb/row.ts";
import type { Column } from "../../ovsdb/schema.ts";
import type { Datum } from "../../ovsdb/types.ts";
import type { DecodedRow } from "../format/decode.ts";
import type { StoredHead } from "../format/row_records.ts";

/** The row of a running database that a stored row is known to be. That stored row is "bound". */
export interface Binding {
  readonly uuid: string;
  /** The stored columns that were not fully restored. Flash still decides their values. */
  readonly lacking: readonly string[];
}

/** A stored row that has a place in the database, or is about to get one. */
export interface Placement extends DecodedRow {
  readonly stored: StoredHead;
  /** Those of the main record's columns that may be missing from `values`. */
  readonly row?: JsonObject;
  uuid: string;
  /** The database row that the stored row is or replaces. Undefined if it is to be inserted. */
  current?: Row;
  /** Set if `current` was known to be this row. The database's values then win. */
  binding?: Binding;
  /** `values`, with the references that could be restored. */
  resolved: Datum[];
  /** Columns with a reference whose target is neither stored nor in the database. */
  dropped: string[];
  /** Columns with a reference to a held row. */
  waiting: string[];
  /**
   * The stored rows that it refers to other than by their ids, by the uuid that it uses. A boot
   * needs the ids, so the row must be stored again.
   */
  targetsWithoutId?: Map<string, Placement>;
}

/** A stored row that stays on flash and out of the database. */
export interface HeldRow {
  readonly stored: StoredHead;
  readonly reason: string;
  /** Set if the database still has the row, as volatile, because its table lost `os_persist`. */
  readonly binding?: Binding;
}

/** Returns a map key that is the same for rows with equal values in `columns`. */
export function valuesKey(values: readonly Datum[], columns: readonly Column[]): string {
  return columns.map((column) => datumKey(values[column.index])).join();
}

export function differIn(
  columns: readonly Column[],
  a: readonly Datum[],
  b: readonly Datum[],
): boolean {
  return columns.some(({ index }) => !equalDatums(a[index], b[index]));
}

export function listColumns(names: readonly string[]): string {
  return `${names.length === 1 ? "column" : "columns"} ${names.join(", ")}`;
}
