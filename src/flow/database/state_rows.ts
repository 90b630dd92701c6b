/**
 * Keeps exactly one `Openflow_State` row for each rule. Other bridges' rows are left alone.
 *
 * `check` refuses a commit that leaves no space in the database for its rules' state rows. The
 * `reason` texts are not known at that point. They use the margin by which managers may exceed the
 * database's limit, and are left out if that runs out too.
 * @module
 */
import { UserError } from "../../base/errors.ts";
import type { Changes, ManagerDatabase, ManagerTransaction } from "../../manager/manager.ts";
import { OvsdbError } from "../../ovsdb/error.ts";
import type { PlainRow, RowDelta } from "../../ovsdb/plain_row.ts";
import { listOf, UuidsByKey } from "../../ovsdb/row_index.ts";
import type { TableSchema } from "../../ovsdb/schema.ts";
import { textOf } from "./rule_rows.ts";
import { RULE_COLUMN, type State, stateBytes, stateValues } from "./state_values.ts";
import { CONFIG_TABLE, STATE_TABLE } from "./tables.ts";

const FULL = "the database is full (limits.databaseBytes)";
/**
 * Rows are updated this many at a time, since a transaction keeps both the old and the new rows in
 * memory.
 */
const UPDATE_ROWS = 1024;
/** How many rows are tried at once in a database that is full. */
const RETRY_ROWS = 64;

export class StateRows {
  /** The uuid of each rule's state row, by the uuid of the rule's row. */
  readonly #states = new Map<string, string>();
  /**
   * Other bridges' state rows, by the rule that they name. That rule may later move to one of our
   * bridges.
   */
  #foreign = new UuidsByKey();
  /** State rows to delete, because their rule has another. */
  readonly #surplus = new Set<string>();
  /** Rules whose state row may be out of date. */
  readonly #due = new Set<string>();
  /**
   * Rules whose state row, or only its reason, could not be written because the database is full.
   */
  readonly #lackingRow = new Set<string>();
  readonly #lackingReason = new Set<string>();
  /** The bytes that are reserved for state rows which are not written yet. */
  #reservedBytes = 0;
  /** What `check` found for a commit's rows, so that `changed` need not read them all again. */
  readonly #checkedGrowth = new WeakMap<Changes["rows"], number>();

  /** `stateOf` returns undefined for a row that is not a rule, or is no longer one. */
  constructor(
    private readonly db: ManagerDatabase,
    private readonly isConfigured: (bridge: string) => boolean,
    private readonly stateOf: (rule: string) => State | undefined,
  ) {}

  check({ rows, cause }: Changes, freeBytes: number): void {
    const growth = this.#growthOf(rows);
    this.#checkedGrowth.set(rows, growth);
    // A restore also adds tags, which must not use the space reserved for the rules restored before
    // them.
    if (growth <= 0 && cause !== "restore") return;
    if (this.#reservedBytes + growth <= Math.max(0, freeBytes)) return;
    throw new OvsdbError(
      "resources exhausted",
      `${FULL}: each rule needs space for its ${STATE_TABLE} row`,
    );
  }

  changed({ rows, cause }: Changes): void {
    if (cause === "load") this.#reset();
    this.#reservedBytes += this.#checkedGrowth.get(rows) ?? this.#growthOf(rows);
    for (const change of rows) {
      if (change.table === CONFIG_TABLE) this.markDue(change.uuid);
      else if (change.table === STATE_TABLE) this.#stateChanged(change);
    }
  }

  markDue(rule: string): void {
    this.#due.add(rule);
  }

  /**
   * Writes the state rows that are due. Throws a UserError if some do not fit; the next call
   * retries them.
   */
  write(): void {
    const table = this.#table;
    if (table === undefined) {
      this.#reset();
      return;
    }
    const due = [...this.#due];
    const updated = due.filter((rule) => this.#states.has(rule) && this.stateOf(rule));
    const deleted = due.filter((rule) => this.#states.has(rule) && !this.stateOf(rule));
    const added = due.filter((rule) => !this.#states.has(rule));
    // Write the new rows first, so that no existing row's reason can use the space reserved for
    // them.
    if (!this.#tryCommit(table, [...deleted, ...added], true)) {
      this.#tryCommit(table, deleted, false);
      for (const rule of added) this.#lackingRow.add(rule);
    }
    this.#retry(table, this.#lackingRow, false);
    for (const rules of batches(updated, UPDATE_ROWS)) {
      if (this.#tryCommit(table, rules, true) || this.#tryCommit(table, rules, false)) continue;
      for (const rule of rules) this.#lackingRow.add(rule);
    }
    this.#retry(table, this.#lackingReason, true);
    this.#due.clear();

    this.#reservedBytes = 0;
    for (const rule of this.#lackingRow) {
      const state = this.stateOf(rule);
      if (state) this.#reservedBytes += stateBytes(table, state.bridge, state.token, rule);
    }
    if (this.#lackingRow.size + this.#lackingReason.size === 0) return;
    const lacking = this.#lackingRow.size > 0 ? "some rules' rows" : "some reasons";
    throw new UserError(`${STATE_TABLE} lacks ${lacking}: ${FULL}`);
  }

  get #table(): TableSchema | undefined {
    return this.db.schema.tables.get(STATE_TABLE);
  }

  #reset(): void {
    const sets = [this.#surplus, this.#due, this.#lackingRow, this.#lackingReason];
    for (const it of [this.#states, ...sets]) it.clear();
    this.#foreign = new UuidsByKey();
    this.#reservedBytes = 0;
  }

  /**
   * Returns how much the changes add to `#reservedBytes`. A new rule raises it, and a new state row
   * lowers it, whoever wrote the row.
   */
  #growthOf(changes: readonly RowDelta[]): number {
    const table = this.#table;
    if (table === undefined) return 0;
    const bytesFor = (row: PlainRow | undefined) => {
      if (row === undefined || !this.isConfigured(textOf(row, "bridge"))) return 0;
      return stateBytes(table, textOf(row, "bridge"), textOf(row, "token"), row._uuid);
    };
    let growth = 0;
    for (const change of changes) {
      if (change.table !== CONFIG_TABLE && change.table !== STATE_TABLE) continue;
      const { before, after } = change;
      if (before?.bridge === after?.bridge && before?.token === after?.token) continue;
      const difference = bytesFor(after) - bytesFor(before);
      growth += change.table === CONFIG_TABLE ? difference : -difference;
    }
    return growth;
  }

  /**
   * Handles a change to a state row that we did not make: a client's, an earlier run's, or the
   * database clearing a weak reference.
   */
  #stateChanged({ uuid, before, after }: RowDelta): void {
    if (before !== undefined) {
      const rule = textOf(before, RULE_COLUMN);
      this.#foreign.remove(rule, uuid);
      this.#surplus.delete(uuid);
      if (this.#states.get(rule) === uuid) {
        this.markDue(rule);
        return;
      }
    }
    if (after === undefined) return;
    const rule = textOf(after, RULE_COLUMN);
    if (!this.isConfigured(textOf(after, "bridge"))) {
      if (rule !== "") this.#foreign.add(rule, uuid);
    } else if (this.#states.has(rule)) {
      this.#surplus.add(uuid);
    } else {
      this.#states.set(rule, uuid);
    }
    this.markDue(rule);
  }

  #retry(table: TableSchema, lacking: Set<string>, withReasons: boolean): void {
    for (const rules of batches([...lacking], RETRY_ROWS)) {
      if (!this.#tryCommit(table, rules, withReasons)) return;
    }
  }

  /** Writes the rules' state rows. Returns false, with nothing written, if the database is full. */
  #tryCommit(table: TableSchema, rules: readonly string[], withReasons: boolean): boolean {
    let uuids: (string | undefined)[];
    try {
      uuids = this.db.write((transaction) => {
        const written = rules.map((rule) => this.#writeRow(transaction, table, rule, withReasons));
        for (const _uuid of this.#surplus) transaction.delete(STATE_TABLE, { _uuid });
        return written;
      });
    } catch (error) {
      if (error instanceof OvsdbError && error.tag === "resources exhausted") return false;
      throw error;
    }
    this.#surplus.clear();
    for (const [index, rule] of rules.entries()) {
      const uuid = uuids[index];
      if (uuid === undefined) this.#states.delete(rule);
      else this.#states.set(rule, uuid);
      this.#lackingRow.delete(rule);
      this.#lackingReason.delete(rule);
      if (!withReasons && this.stateOf(rule)?.reason !== undefined) this.#lackingReason.add(rule);
    }
    return true;
  }

  /** Returns the uuid of the rule's state row, or undefined if it should have none. */
  #writeRow(
    transaction: ManagerTransaction,
    table: TableSchema,
    rule: string,
    withReason: boolean,
  ): string | undefined {
    const state = this.stateOf(rule);
    const _uuid = this.#states.get(rule);
    if (state === undefined) {
      if (_uuid !== undefined) transaction.delete(STATE_TABLE, { _uuid });
      return undefined;
    }
    for (const other of listOf(this.#foreign.get(rule))) {
      this.#foreign.remove(rule, other);
      this.#surplus.add(other);
    }
    const values = stateValues(table, withReason ? state : { ...state, reason: undefined });
    const isUpdated = _uuid !== undefined && transaction.update(STATE_TABLE, { _uuid }, values) > 0;
    return isUpdated ? _uuid : transaction.insert(STATE_TABLE, values);
  }
}

function* batches(rules: readonly string[], size: number): Iterable<string[]> {
  for (let start = 0; start < rules.length; start += size) yield rules.slice(start, start + size);
}
