/**
 * Plans how to bring stored rows into a database, without changing either. A row that is there
 * already needs no step, so a second restore changes nothing. Planning has four stages:
 *
 * 1. Decode each stored row. One that the schema refuses, or that does not fit in memory
 *    (capacity.ts), is held: it stays on flash and out of the database. Every other row gets a
 *    placement.
 * 2. Match each placement with the database row that it already is or will replace (matching.ts).
 * 3. Turn stored references into the uuids of database rows (linking.ts).
 * 4. Make a step of each difference between a placement and the database.
 *
 * commits.ts then turns the steps into transactions.
 * @module
 */
import { equalDatums } from "../../ovsdb/datum.ts";
import { MARGINS } from "../../ovsdb/margins.ts";
import type { Row } from "../../ovsdb/row.ts";
import type { Column } from "../../ovsdb/schema.ts";
import type { Datum } from "../../ovsdb/types.ts";
import type { Aliases } from "../aliases.ts";
import { decode, type DecodedRow } from "../format/decode.ts";
import { ExcessRows, heldBytes, jsonBytes, placedBytes, RowCosts, wideBytes } from "./capacity.ts";
import { keepFromServing, TARGET } from "./limited_remotes.ts";
import { link } from "./linking.ts";
import { Matcher, unbindMovedRows } from "./matching.ts";
import { type Binding, type HeldRow, listColumns, type Placement } from "./placement.ts";
import { FLAG, isPersistent, type TableInfo, unflagged } from "../schema.ts";
import { addressText, headOf, type StoredHead, type StoredRow } from "../format/row_records.ts";
import type { StoredRows } from "../format/row_store.ts";
import type { View } from "../view.ts";

export interface PlanOptions {
  /** Roughly the most memory that restored rows may take. Past it, rows are left as excess. */
  readonly maxBytes?: number;
  /** Whether bound rows count against `maxBytes`, so that each restore does not add as many again. */
  readonly countsBoundRows?: boolean;
  /** The database row that each stored row is known to be, by `addressText`. */
  readonly bindings?: ReadonlyMap<string, Binding>;
  /** Aliases also say which row a stored row is, but unlike a bound row it takes flash's values. */
  readonly aliases?: Aliases;
  /** The database row that an imported row replaces, by `addressText`. It keeps its uuid. */
  readonly predecessors?: ReadonlyMap<string, string>;
  /** If a bound row is deleted or unflagged, assume that a client did it, and do not restore it. */
  readonly followDeletes?: boolean;
  /** Only recognise the rows that are in the database already, and plan no steps. */
  readonly matchOnly?: boolean;
  /** Whether to delete a persistent row that is not stored. By default it stays, as unsaved. */
  readonly deletesUnstored?: (table: string, uuid: string) => boolean;
  /** The database and flash have each just gone back to a checkpoint. */
  readonly followsRollback?: boolean;
}

/**
 * A change to one database row. An insert has no `before`, and a delete has no `values`. A step
 * that deletes or unflags a row has no `placement`.
 */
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
  /** The rows that are held because they do not fit. They are not in `held`. */
  readonly excess: ExcessRows;
  readonly steps: Step[];
  /** Stored rows that a client has deleted or unflagged. */
  readonly gone: { stored: StoredHead; uuid: string }[];
  /**
   * The persistent rows that are missing from flash or differ from it: each one's table, by uuid.
   */
  readonly unsaved: Map<string, string>;
}

/** Why a row is held if `matchOnly` did not find it in the database. */
export const NOT_YET = "it waits for the next restore";

export function planRestore(stored: StoredRows, view: View, options: PlanOptions): RestorePlan {
  const plan = admitWhatFits(stored, view, options);
  const hold = (placement: Placement, reason: string) => {
    plan.placements.delete(placement);
    plan.held.push({ stored: placement.stored, reason });
  };

  // A rollback puts back a seeded row that counts as deleted, if a stored row had taken its place.
  const deletesSeededRows = !options.matchOnly && !options.followsRollback;
  const isDeleted = (table: string, uuid: string) =>
    options.deletesUnstored?.(table, uuid) ||
    deletesSeededRows && stored.deletedSeedRows.has(view.seeded?.nameOf(uuid) ?? "");

  const byTable = Map.groupBy(plan.placements, ({ table }) => table);
  for (const table of view.catalog.values()) {
    if (table.flag === undefined) continue;
    const placements = byTable.get(table) ?? [];
    if (options.followsRollback) unbindMovedRows(table, placements);
    const matcher = new Matcher(table, view.rows(table.name), placements, options.aliases);
    matcher.matchById({ takesUnflagged: !options.matchOnly });
    if (!options.matchOnly) matcher.matchBySeed(view.seeded);
    matcher.matchRestored();
    if (!options.matchOnly) matcher.matchSeeded();
    if (options.predecessors) matcher.matchPredecessors(options.predecessors);
    matcher.assignUuids();
    for (const [uuid, before] of matcher.free) {
      if (!isPersistent(table, before)) continue;
      if (!isDeleted(table.name, uuid)) plan.unsaved.set(uuid, table.name);
      else {
        matcher.free.delete(uuid);
        // A volatile row may still refer to a row of a non-root table, so that one is only
        // unflagged. Garbage collection deletes it if nothing does.
        const values = table.schema.isRoot ? undefined : unflagged(table, before);
        plan.steps.push({ table, uuid, before, values });
      }
    }
    const surplus = matcher.findSurplus();
    for (const placement of placements) {
      const isAbsent = options.matchOnly && placement.current === undefined;
      const reason = surplus.get(placement) ?? keepFromServing(placement) ??
        (isAbsent ? NOT_YET : undefined);
      if (reason !== undefined) hold(placement, reason);
    }
  }

  const leaving = new Set(plan.steps.map(({ uuid }) => uuid));
  for (const [placement, reason] of link(plan, view, leaving)) {
    hold(placement, reason);
  }
  for (const placement of plan.placements) {
    addStep(placement, options, plan);
    if (placement.targetsWithoutId) plan.unsaved.set(placement.uuid, placement.table.name);
  }
  return plan;
}

function emptyPlan(): RestorePlan {
  const excess = new ExcessRows();
  return { placements: new Set(), held: [], excess, steps: [], gone: [], unsaved: new Map() };
}

/** Starts a plan in which each row has a placement, is held, is excess, or is gone. */
function admitWhatFits(rows: StoredRows, view: View, options: PlanOptions): RestorePlan {
  const tableOf = ({ table }: StoredRow) => view.catalog.has(table) ? table : "";
  const budget = MARGINS.plan * (options.maxBytes ?? Infinity);
  const heldBudget = MARGINS.held * (options.maxBytes ?? Infinity);
  const [placed, held] = [new RowCosts(rows.length), new RowCosts(rows.length)];
  const allFit = () => placed.total <= budget && held.total <= heldBudget;
  const isBound = (row: StoredRow) => options.bindings?.has(addressText(row));
  let plan = emptyPlan();
  let index = 0;
  // Usually every row fits. Once they do not, the rest of this pass only counts their costs.
  for (const row of rows) {
    const at = index++;
    const table = tableOf(row);
    // A bound row is in the database already.
    const isFree = !options.countsBoundRows && isBound(row);
    const leastBytes = isFree || table === "" ? 0 : wideBytes(row);
    if (leastBytes > budget) {
      placed.set(at, table, leastBytes);
      continue;
    }
    const placement = admit(row, view, options, allFit() ? plan : plan = emptyPlan());
    if (isFree) continue;
    if (placement !== undefined) placed.set(at, table, placedBytes(placement));
    held.set(at, table, placement === undefined ? heldBytes(row) : jsonBytes(placement.row));
  }
  if (allFit()) return plan;

  const [fitsPlaced, fitsHeld] = [placed.choose(budget), held.choose(heldBudget)];
  plan = emptyPlan();
  index = 0;
  for (const row of rows) {
    const at = index++;
    if (fitsPlaced(at) && fitsHeld(at) || isBound(row)) admit(row, view, options, plan);
    else plan.excess.add(tableOf(row), row.id);
  }
  return plan;
}

/** Adds the row to the plan's placements, held rows or gone rows. Returns its placement, if any. */
function admit(
  content: StoredRow,
  view: View,
  options: PlanOptions,
  plan: RestorePlan,
): Placement | undefined {
  const stored = headOf(content);
  let binding = options.bindings?.get(addressText(stored));
  const decoded = stored.fault ?? decode(content, view.catalog);
  if (typeof decoded === "string") {
    // If a conversion took away `os_persist`, the bound row is still in the database, as volatile.
    binding &&= { uuid: binding.uuid, lacking: [...new Set([...binding.lacking, FLAG])] };
    plan.held.push({ stored, reason: decoded, binding });
    return undefined;
  }
  const { table, values, absent, refused } = decoded;
  const current = binding && view.rows(table.name).get(binding.uuid);
  // A row whose table has only just regained `os_persist` is unflagged through no client's doing.
  const hadLostFlag = binding?.lacking.includes(FLAG);
  const isStillThere = hadLostFlag ? current !== undefined : isPersistent(table, current);
  if (binding !== undefined && !isStillThere) {
    if (options.followDeletes && !hadLostFlag) {
      plan.gone.push({ stored, uuid: binding.uuid });
      return undefined;
    }
    binding = undefined;
  }
  if (binding === undefined && refused.length > 0) {
    plan.held.push({ stored, reason: `the schema refuses its ${listColumns(refused)}` });
    return undefined;
  }
  // Sharing equal values keeps the plan from being a second copy of the database.
  current?.values.forEach((datum, index) => {
    if (equalDatums(datum, values[index])) values[index] = datum;
  });
  const placement = {
    stored,
    row: columnsAtRisk(content, decoded),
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
  };
  plan.placements.add(placement);
  return placement;
}

/** Returns the main record's columns that may be missing from the row in the database. */
function columnsAtRisk({ row }: StoredRow, { table, absent, refused }: DecodedRow) {
  if (absent.length + refused.length + table.references.length === 0) return undefined;
  const names = [...absent, ...refused, TARGET, ...table.references.map(({ name }) => name)];
  const stored = names.filter((name) => Object.hasOwn(row, name));
  return Object.fromEntries(stored.map((name) => [name, row[name]]));
}

/**
 * Plans an insert or an update if the row needs one. Where a bound row differs from flash, a client
 * has changed it, so the database's value stays and the row is unsaved.
 */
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
