/** What a restore needs to know when the stored rows have just gone back to a checkpoint's. @module */
import { decode } from "../format/decode.ts";
import { addressText, prefixOfRecord } from "../format/row_records.ts";
import type { StoredRows } from "../format/row_store.ts";
import type { Undone, UndoScope } from "../format/undoable_store.ts";
import { isPersistent } from "../schema.ts";
import type { View } from "../view.ts";
import { UNREFERENCED } from "./linking.ts";
import { type Binding, differIn } from "./placement.ts";
import type { PlanOptions, RestorePlan } from "./plan.ts";

/**
 * Decides at a boot whose changes to undo. The owner's old rows and the others' new ones conflict
 * if restoring them together has a fault that neither has alone. `garbage` has the addresses of the
 * others' rows to which only the owner's changes referred.
 */
export function chooseScope(
  planFor: (scope: UndoScope) => RestorePlan,
): { scope: UndoScope; garbage: Set<string> } {
  const faults = faultsOf(planFor("owner"));
  for (const scope of ["all", "nobody"] as const) {
    if (faults.size > 0) {
      for (const name of faultsOf(planFor(scope)).keys()) faults.delete(name);
    }
  }
  const garbage = [...faults.values()].flat();
  const isValid = [...faults.values()].every((addresses) => addresses.length > 0);
  return isValid
    ? { scope: "owner", garbage: new Set(garbage) }
    : { scope: "all", garbage: new Set() };
}

/** Returns each fault by a name that is the same in every scope, with any garbage that it is. */
function faultsOf({ held, placements }: RestorePlan): Map<string, string[]> {
  const faults = new Map<string, string[]>();
  for (const { stored, reason } of held) {
    if (reason === UNREFERENCED) faults.set(`${stored.key} ${stored.id}`, [addressText(stored)]);
    else faults.set(stored.key, []);
  }
  for (const { stored, table, dropped } of placements) {
    for (const name of dropped) {
      const { key, value } = table.schema.columnsByName.get(name)!.type;
      const isStrong = [key, value].some((base) => base?.refTable !== undefined && !base.weak);
      if (isStrong) faults.set(`${stored.id} ${name}`, []);
    }
  }
  return faults;
}

/**
 * Corrects `bindings` after a rollback. A stored row whose records went back may be another row
 * now, so the restore must find its match again. That goes by contents, which a partial row lacks.
 *
 * A restart or an identical insert may have restored a held row under the checkpoint, or a restart
 * a column. Flash has no undo record for that, so flash decides about such a row, or it would
 * lose what it had held.
 */
export function rebind(
  bindings: Map<string, Binding>,
  revertedKeys: Iterable<string>,
  { partial, restoredRows }: Undone,
  rows: StoredRows,
  view: View,
): Pick<PlanOptions, "bindings" | "deletesUnstored" | "followsRollback"> {
  const reverted = new Set(Array.from(revertedKeys, prefixOfRecord));
  const restoredTables = new Set<string>();
  for (const [address, { uuid, lacking }] of bindings) {
    const table = view.catalog.get(restoredRows.get(uuid) ?? "");
    if (reverted.has(prefixOfRecord(address))) bindings.delete(address);
    else if (table === undefined) continue;
    else if (!view.rows(table.name).has(uuid)) {
      bindings.delete(address);
      restoredTables.add(table.name);
    } else {
      const names = table.plain.map(({ name }) => name);
      bindings.set(address, { uuid, lacking: [...new Set([...lacking, ...names])] });
    }
  }
  const unbound = new Set(partial);
  for (const stored of unbound.size > 0 ? rows : []) {
    if (!reverted.has(prefixOfRecord(stored.key))) continue;
    const decoded = decode(stored, view.catalog);
    if (typeof decoded === "string" || decoded.refused.length === 0) continue;
    const { table, values, refused } = decoded;
    const compared = table.plain.filter(({ name }) => !refused.includes(name));
    const match = [...unbound].find(({ uuid }) => {
      const row = view.rows(table.name).get(uuid);
      return isPersistent(table, row) && !differIn(compared, values, row!.values);
    });
    if (match === undefined) continue;
    unbound.delete(match);
    bindings.set(addressText(stored), { uuid: match.uuid, lacking: refused });
  }
  // A restart replaces a row that has regained a column, and the rollback has put the old one back.
  const deletesUnstored = (table: string, uuid: string) =>
    restoredTables.has(table) && restoredRows.has(uuid) && !view.seeded?.nameOf(uuid);
  return { bindings, deletesUnstored, followsRollback: true };
}
