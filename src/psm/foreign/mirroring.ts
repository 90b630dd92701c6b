/**
 * Tells the work of OpenSync's `psm` daemon from a foreign store, such as a backup. The daemon only
 * mirrors the database: it stores the rows that it sees there, deletes all others, and leaves our
 * shorter keys alone. It appends single records, and now and then it prunes.
 * @module
 */
import type { Comparison, Snapshot } from "../../osps/foreign_change.ts";
import type { Datum } from "../../ovsdb/types.ts";
import { decode } from "../format/decode.ts";
import { addressText, isMainKey, type StoredRow } from "../format/row_records.ts";
import { rowsIn } from "../format/row_store.ts";
import type { Persister } from "../persister.ts";
import { valuesKey } from "../restore/placement.ts";
import { isPersistent, type TableInfo } from "../schema.ts";

/** `isKnownToRun` says that another program has appended to the store before. */
export function isMirroring(
  ours: Snapshot,
  { theirs, size, changedKeys, isPlainAppend }: Comparison,
  { view, index, maxRows }: Persister,
  isKnownToRun: boolean,
): boolean {
  if (changedKeys.length === 0) return true;
  if (!isPlainAppend && (size === 0 || !changedKeys.every(isMainKey))) return false;

  // This keeps a huge store from being parsed row by row.
  if (changedKeys.filter((key) => ours.get(key) === undefined).length > maxRows) return false;

  const signatureOf = (row: StoredRow) => {
    const decoded = decode(row, view.catalog);
    return typeof decoded === "string" ? row.key : signature(decoded.table, decoded.values);
  };
  const changed = new Set(changedKeys);
  const added = new Set(Array.from(rowsIn(theirs, changed), signatureOf));
  const bindings = index.bindings();
  const lostTables = new Set<string>();
  for (const row of rowsIn(ours, changed)) {
    if (bindings.has(addressText(row)) && !added.has(signatureOf(row))) lostTables.add(row.table);
  }
  // The daemon may lag behind the database, and it does not know the second flag.
  if (isPlainAppend && lostTables.size > 0) return true;
  const isOverlooked = (table: string) => isKnownToRun && view.catalog.get(table)?.secondFlag;
  if (![...lostTables].every(isOverlooked)) return false;

  for (const table of added.size > 0 ? view.catalog.values() : []) {
    for (const row of view.rows(table.name).values()) {
      if (isPersistent(table, row)) added.delete(signature(table, row.values));
    }
  }
  return added.size === 0;
}

function signature(table: TableInfo, values: readonly Datum[]): string {
  return `${table.name} ${valuesKey(values, table.plain)}`;
}
