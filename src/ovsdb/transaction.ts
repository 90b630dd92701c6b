/**
 * A transaction changes the tables in place and remembers the rows that it replaced. So reads need
 * no overlay, and both commit and rollback cost only what was changed.
 * @module
 */
import { didYouMean } from "../base/text.ts";
import type { RowChange } from "./change_set.ts";
import { equalDatums } from "./datum.ts";
import { OvsdbError, quoted, syntaxError } from "./error.ts";
import { nextSerial, type Row } from "./row.ts";
import { growthBytes } from "./row_weight.ts";
import type { Table, TouchedTarget } from "./table.ts";
import { TouchedRows } from "./touched_rows.ts";
import type { Datum } from "./types.ts";

export interface Allowance {
  /** How much the rows' estimated memory may grow. */
  readonly bytes: number;
  /**
   * How many steps of work the transaction may take. A step is about one row or element looked at.
   */
  readonly steps: number;
}

/** Changing a row or a reference takes about as long as looking at this many rows. */
const STEPS_PER_WRITE = 10;

export class Transaction {
  comment: string | undefined;
  durable = false;
  /** The growth so far in the rows' estimated memory. */
  grownBytes = 0;
  /** The uuids that gained or lost a reference, for the integrity check. */
  readonly touchedTargets: TouchedTarget[] = [];
  readonly touchedRows = new TouchedRows();
  #steps = 0;

  constructor(
    readonly tables: ReadonlyMap<string, Table>,
    private readonly allowance: Allowance,
  ) {}

  /** Throws a syntax error if there is no such table. */
  table(name: string): Table {
    const table = this.tables.get(name);
    if (table !== undefined) return table;
    throw syntaxError(
      `No table named ${quoted(name)}${didYouMean(name, this.tables.keys())}`,
      "table",
    );
  }

  /**
   * `values` are by column index and must be valid for their columns. References are checked at
   * commit.
   */
  insert(table: Table, values: readonly Datum[], uuid?: string): Row {
    if (uuid !== undefined) this.checkUnused(table, uuid);
    const row = { uuid: uuid ?? crypto.randomUUID(), values, serial: nextSerial() };
    this.touchedRows.addNew(table, row.uuid);
    this.#put(table, row.uuid, undefined, row);
    return row;
  }

  checkUnused(table: Table, uuid: string): void {
    if (!table.rows.has(uuid) && !this.touchedRows.has(table, uuid)) return;
    throw new OvsdbError("duplicate uuid", `table ${table.name} has, or just had, a row ${uuid}`);
  }

  /** Replaces all the values of the row with `row`'s uuid. */
  update(table: Table, row: Row, values: readonly Datum[]): Row {
    const current = table.rows.get(row.uuid)!;
    const updated = { uuid: current.uuid, values, serial: current.serial };
    this.touchedRows.add(table, current.uuid, current);
    this.#put(table, current.uuid, current, updated);
    return updated;
  }

  delete(table: Table, row: Row): void {
    const current = table.rows.get(row.uuid);
    this.touchedRows.add(table, row.uuid, current);
    this.#put(table, row.uuid, current, undefined);
  }

  /** Counts work, so that one request cannot keep every other client waiting. */
  spend(steps: number): void {
    this.#steps += steps;
    if (this.#steps <= this.allowance.steps) return;
    throw new OvsdbError(
      "resources exhausted",
      `the request takes over ${this.allowance.steps} steps (limits.requestSteps); split it up`,
    );
  }

  /** Returns the rows that really changed, and assigns each modified row a new `_version`. */
  listChanges(): RowChange[] {
    const changes: RowChange[] = [];
    let spansTables = false;
    for (const touched of this.touchedRows.list) {
      const { table, uuid, before } = touched;
      const after = table.rows.get(uuid);
      const isModified = before !== undefined && after !== undefined && before !== after;
      touched.after = isModified ? shareEqualDatums(table, before, after) : after;
      if (touched.after === before) continue;
      changes.push(touched);
      spansTables ||= table !== changes[0].table;
    }
    return spansTables ? [...Map.groupBy(changes, ({ table }) => table).values()].flat() : changes;
  }

  rollBack(): void {
    for (const { table, uuid, before } of this.touchedRows.list) {
      table.put(uuid, table.rows.get(uuid), before);
    }
  }

  #put(table: Table, uuid: string, current: Row | undefined, next: Row | undefined): void {
    const growth = growthBytes(table.schema, current, next);
    this.grownBytes += growth;
    if (this.grownBytes > this.allowance.bytes && growth > 0) {
      throw new OvsdbError("resources exhausted", "the database is full (limits.databaseBytes)");
    }
    const touched = this.touchedTargets.length;
    table.put(uuid, current, next, this.touchedTargets);
    this.spend(STEPS_PER_WRITE * (1 + this.touchedTargets.length - touched));
  }
}

/**
 * Returns `after`, with each unchanged value replaced by the very object that `before` has, so that
 * consumers can find changed columns with `!==`. Returns `before` if nothing changed.
 */
function shareEqualDatums(table: Table, before: Row, after: Row): Row {
  let values: Datum[] | undefined;
  let changed = false;
  for (let i = 0; i < after.values.length; i++) {
    const old = before.values[i];
    const now = after.values[i];
    if (old === now) continue;
    if (equalDatums(old, now)) {
      values ??= after.values.slice();
      values[i] = old;
    } else changed = true;
  }
  const final = !changed ? before : values === undefined ? after : { ...after, values };
  if (changed) final.serial = nextSerial();
  if (final !== after) table.put(after.uuid, after, final);
  return final;
}
