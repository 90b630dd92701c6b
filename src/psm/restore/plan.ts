/**
 * Works out how to bring stored rows into a database, and changes neither. A row that is there
 * already needs no step, so restoring again changes nothing.
 * @module
 */
import { equalDatums } from "../../ovsdb/datum.ts";
import type { Row } from "../../ovsdb/row.ts";
import type { Column } from "../../ovsdb/schema.ts";
import type { Datum } from "../../ovsdb/types.ts";
import { decode } from "../format/decode.ts";
import { link } from "./linking.ts";
import { Matcher } from "./matching.ts";
import { type Binding, type HeldRow, listColumns, type Placement } from "./placement.ts";
import { FLAG, isPersistent, type TableInfo } from "../schema.ts";
import { addressText, headOf, type StoredHead, type StoredRow } from "../format/row_store.ts";
import type { View } from "../view.ts";

export interface PlanOptions {
  /** by `addressText`. */
  readonly bindings?: ReadonlyMap<string, Binding>;
  /** A bound row that is gone or unflagged was a client's doing, so it is not restored. */
  readonly followDeletes?: boolean;
  /** Only recognise rows that are in the database, and take no steps. */
  readonly matchOnly?: boolean;
  /** Whether to delete a persistent row that is not stored. Default: it stays, to be stored. */
  readonly deletesUnstored?: (table: string, uuid: string) => boolean;
}

/** An insert has no `before`, and a delete no `values`. */
export interface Step {
  readonly table: TableInfo;
  readonly uuid: string;
  readonly before?: Row;
  readonly values?: readonly Datum[];
  readonly placement?: Placement;
}

export interface RestorePlan {
  readonly placements: Set<Placement>;
  readonly held: HeldRow[];
  readonly steps: Step[];
  /** Stored rows that a client has deleted or unflagged. */
  readonly gone: { stored: StoredHead; uuid: string }[];
  /** By uuid, the tables of persistent rows that flash does not have as they are. */
  readonly unsaved: Map<string, string>;
}

/** Why `matchOnly` holds a row back that may well fit. */
export const NOT_YET = "it waits for the next restore";

export function planRestore(
  stored: Iterable<StoredRow>,
  view: View,
  options: PlanOptions,
): RestorePlan {
  const plan: RestorePlan = {
    placements: new Set(),
    held: [],
    steps: [],
    gone: [],
    unsaved: new Map(),
  };
  const hold = (placement: Placement, reason: string) => {
    plan.placements.delete(placement);
    plan.held.push({ stored: placement.stored, reason });
  };
  for (const row of stored) admit(row, view, options, plan);

  const byTable = Map.groupBy(plan.placements, ({ table }) => table);
  for (const table of view.catalog.values()) {
    if (table.flag === undefined) continue;
    const placements = byTable.get(table) ?? [];
    const matcher = new Matcher(table, view.rows(table.name), placements);
    matcher.matchRestored();
    if (!options.matchOnly) matcher.matchSeeded();
    matcher.assignUuids();
    for (const [uuid, before] of matcher.free) {
      if (!isPersistent(table, before)) continue;
      if (!options.deletesUnstored?.(table.name, uuid)) plan.unsaved.set(uuid, table.name);
      else if (matcher.free.delete(uuid)) plan.steps.push({ table, uuid, before });
    }
    const surplus = matcher.findSurplus();
    for (const placement of placements) {
      const isOut = options.matchOnly && placement.current === undefined;
      const reason = surplus.get(placement) ?? (isOut ? NOT_YET : undefined);
      if (reason !== undefined) hold(placement, reason);
    }
  }

  const leaving = new Set(plan.steps.map(({ uuid }) => uuid));
  for (const [placement, reason] of link(plan.placements, plan.held, view, leaving)) {
    hold(placement, reason);
  }
  for (const placement of plan.placements) addStep(placement, options, plan);
  return plan;
}

function admit(content: StoredRow, view: View, options: PlanOptions, plan: RestorePlan): void {
  const stored = headOf(content);
  let binding = options.bindings?.get(addressText(stored));
  const decoded = stored.fault ?? decode(content, view.catalog);
  if (typeof decoded === "string") {
    binding &&= { uuid: binding.uuid, lacking: [...new Set([...binding.lacking, FLAG])] };
    plan.held.push({ stored, reason: decoded, binding });
    return;
  }
  const { table, values, absent, refused } = decoded;
  const current = binding && view.rows(table.name).get(binding.uuid);
  const lostFlag = binding?.lacking.includes(FLAG);
  if (binding !== undefined && !(lostFlag ? current : isPersistent(table, current))) {
    if (options.followDeletes && !lostFlag) {
      plan.gone.push({ stored, uuid: binding.uuid });
      return;
    }
    binding = undefined;
  }
  if (binding === undefined && refused.length > 0) {
    const reason = `the schema refuses its ${listColumns(refused)}`;
    plan.held.push({ stored, reason });
    return;
  }
  plan.placements.add({
    stored,
    row: absent.length + refused.length + table.references.length > 0 ? content.row : undefined,
    table,
    values,
    absent,
    refused,
    binding,
    // A row that a client has unflagged is replaced, so that it is not there twice.
    current,
    uuid: current?.uuid ?? "",
    resolved: values,
    dropped: [],
    waiting: [],
  });
}

function addStep(placement: Placement, { matchOnly }: PlanOptions, plan: RestorePlan): void {
  const { table, uuid, current, binding, resolved, refused } = placement;
  if (current === undefined) {
    plan.steps.push({ table, uuid, values: resolved, placement });
    return;
  }
  const flashDecides = ({ name }: Column) =>
    binding === undefined || binding.lacking.includes(name);
  const values = current.values.slice();
  let isChanged = false;
  for (const column of table.durable) {
    const { index, name } = column;
    if (equalDatums(values[index], resolved[index])) continue;
    if (matchOnly || !flashDecides(column)) plan.unsaved.set(uuid, table.name);
    else if (!refused.includes(name)) {
      values[index] = resolved[index];
      isChanged = true;
    }
  }
  if (isChanged) plan.steps.push({ table, uuid, before: current, values, placement });
}
