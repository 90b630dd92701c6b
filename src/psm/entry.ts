/** What PSM remembers of a row that is both in the database and on flash. @module */
import { equalDatums } from "../ovsdb/datum.ts";
import type { Row } from "../ovsdb/row.ts";
import type { Datum } from "../ovsdb/types.ts";
import type { RowAddress, RowContent } from "./format/row_records.ts";
import { listColumns, type Placement } from "./restore/placement.ts";
import type { TableInfo } from "./schema.ts";
import { targetsOf } from "./view.ts";

export interface Entry extends RowAddress {
  readonly table: string;
  readonly id: string | undefined;
  readonly kept: KeptColumns | undefined;
  /** The row was on flash before the database had it. */
  readonly wasRestored: boolean;
  /** The uuids of the rows that this row refers to. */
  readonly targets: readonly string[];
}

/**
 * Stored columns that could not be restored in full. They stay on flash when other columns change.
 */
export interface KeptColumns {
  /** The stored row that contains their values. */
  readonly from: RowContent;
  /**
   * For each such column, its value in the database, or undefined if the schema lacks it. Once a
   * client changes that value, the stored one is dropped.
   */
  readonly unrestoredColumns: ReadonlyMap<string, Datum | undefined>;
}

const NO_TARGETS: readonly string[] = [];

export function entryFor(
  { key, copy }: RowAddress,
  table: TableInfo,
  row: Row | undefined,
  { id, kept, wasRestored }: Pick<Entry, "id" | "kept" | "wasRestored">,
): Entry {
  const targets = row === undefined || table.references.length === 0
    ? NO_TARGETS
    : targetsOf(table, row.values).map(({ uuid }) => uuid);
  return { key, copy, table: table.name, id, kept, wasRestored, targets };
}

/** Returns the stored columns that a restore could not put into `row`. */
export function keptBy(placement: Placement, row: Row): KeptColumns | undefined {
  const { stored, table, absent, refused, waiting, binding } = placement;
  if (absent.length + refused.length + waiting.length === 0) return undefined;
  const unrestoredColumns = new Map<string, Datum | undefined>();
  for (const name of [...refused, ...waiting]) {
    const column = table.schema.columnsByName.get(name);
    const flashDecides = binding === undefined || binding.lacking.includes(name);
    if (column !== undefined && flashDecides) unrestoredColumns.set(name, row.values[column.index]);
  }
  for (const name of absent) unrestoredColumns.set(name, undefined);
  if (unrestoredColumns.size === 0) return undefined;
  return { from: { ...stored, row: placement.row! }, unrestoredColumns };
}

/** Returns `kept` without the columns that a client has set since the restore. */
export function stillKept(table: TableInfo, row: Row, kept: KeptColumns): KeptColumns | undefined {
  const untouched = [...kept.unrestoredColumns].filter(([name, datum]) =>
    datum === undefined ||
    equalDatums(datum, row.values[table.schema.columnsByName.get(name)!.index])
  );
  if (untouched.length === 0) return undefined;
  return { from: kept.from, unrestoredColumns: new Map(untouched) };
}

export function describeKept({ unrestoredColumns }: KeptColumns): string {
  const columns = listColumns([...unrestoredColumns.keys()]);
  return [...unrestoredColumns.values()].every((datum) => datum === undefined)
    ? `the schema does not keep its ${columns}`
    : `its ${columns} cannot be restored in full`;
}
