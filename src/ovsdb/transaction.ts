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
import type { Datum } from "./types.ts";

export interface Allowance {
  /** How much the rows' estimated memory may grow. */
  readonly bytes: number;
  /** Rows and elements that may be looked at. */
  readonly steps: number;
}

/** Changing a row or a reference takes about as long as looking at this many rows. */
const STEPS_PER_WRITE = 10;

export class Transaction {
  comment: string | undefined;
  durable = false;
  /** The growth so far in the rows' estimated memory. */
  grownBytes = 0;
  /** Work for the integrity check. */
  readonly touchedTargets: TouchedTarget[] = [];
  /** By table and uuid, what each changed row was at the start. */
  readonly originals = new Map<Table, Map<string, Row | undefined>>();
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

  /** `values` are by column index and must suit their columns. References are checked at commit. */
  insert(table: Table, values: readonly Datum[], uuid?: string): Row {
    if (uuid !== undefined) this.checkUnused(table, uuid);
    const row = { uuid: uuid ?? crypto.randomUUID(), values, serial: nextSerial() };
    this.#put(table, row.uuid, undefined, row);
    return row;
  }

  checkUnused(table: Table, uuid: string): void {
    if (!table.rows.has(uuid) && !this.originals.get(table)?.has(uuid)) return;
    throw new OvsdbError("duplicate uuid", `table ${table.name} has, or just had, a row ${uuid}`);
  }

  /** Replaces all the values of the row with `row`'s uuid. */
  update(table: Table, row: Row, values: readonly Datum[]): Row {
    const current = table.rows.get(row.uuid)!;
    const updated = { uuid: current.uuid, values, serial: current.serial };
    this.#put(table, current.uuid, current, updated);
    return updated;
  }

  delete(table: Table, row: Row): void {
    this.#put(table, row.uuid, table.rows.get(row.uuid), undefined);
  }

  /** Counts work, so that one request cannot keep every other client waiting. */
  spend(steps: number): void {
    if ((this.#steps += steps) <= this.allowance.steps) return;
    throw new OvsdbError(
      "resources exhausted",
      `the request takes over ${this.allowance.steps} steps (limits.requestSteps); split it up`,
    );
  }

  /** Lists what differs from the start, and gives each modified row a new `_version`. */
  listChanges(): RowChange[] {
    const changes: RowChange[] = [];
    this.originals.forEach((originals, table) => {
      originals.forEach((before, uuid) => {
        let after = table.rows.get(uuid);
        if (before !== undefined && after !== undefined && before !== after) {
          after = shareEqualDatums(table, before, after);
        }
        if (before !== after) changes.push({ table, uuid, before, after });
      });
    });
    return changes;
  }

  rollBack(): void {
    for (const [table, originals] of this.originals) {
      for (const [uuid, before] of originals) table.put(uuid, table.rows.get(uuid), before);
    }
    this.originals.clear();
  }

  #put(table: Table, uuid: string, current: Row | undefined, next: Row | undefined): void {
    let originals = this.originals.get(table);
    if (originals === undefined) this.originals.set(table, originals = new Map());
    if (!originals.has(uuid)) originals.set(uuid, current);
    const growth = growthBytes(table.schema, current, next);
    if ((this.grownBytes += growth) > this.allowance.bytes && growth > 0) {
      throw new OvsdbError("resources exhausted", "the database is full (limits.databaseBytes)");
    }
    const touched = this.touchedTargets.length;
    table.put(uuid, current, next, this.touchedTargets);
    this.spend(STEPS_PER_WRITE * (1 + this.touchedTargets.length - touched));
  }
}

/** Makes equal datums identical, so that every consumer can find changed columns with `!==`. */
function shareEqualDatums(table: Table, before: Row, after: Row): Row {
  let values: Datum[] | undefined, changed = false;
  for (let i = 0; i < after.values.length; i++) {
    const old = before.values[i], now = after.values[i];
    if (old === now) continue;
    if (equalDatums(old, now)) (values ??= after.values.slice())[i] = old;
    else changed = true;
  }
  const final = !changed ? before : values === undefined ? after : { ...after, values };
  if (changed) final.serial = nextSerial();
  if (final !== after) table.put(after.uuid, after, final);
  return final;
}
