/**
 * Makes a table contain a list of rows, as `db.sync` does, for rows that are written every few
 * seconds. `db.sync` parses every column of every row each time. This remembers the last rows, and
 * while the same ones stay it passes on only the columns that have changed.
 * @module
 */
import type { ManagerDatabase } from "../../../manager/manager.ts";
import type { PlainValues } from "../../../ovsdb/plain_row.ts";
import { MAX_DEVICES } from "./lan_types.ts";

export class Mirror {
  /** Whether the table is known to contain the last rows. */
  isTrusted = false;
  #rows = new Map<string, PlainValues>();
  /** By key. It is filled when the first update needs it. */
  #uuids: Map<string, string> | undefined;

  constructor(
    private readonly db: ManagerDatabase,
    private readonly table: string,
    private readonly keyColumn: string,
  ) {}

  last(key: string): PlainValues | undefined {
    return this.#rows.get(key);
  }

  /** `rows` are by the value of their key column. Throws an OvsdbError if the database refuses. */
  write(rows: Map<string, PlainValues>): void {
    const updates = this.isTrusted ? this.#updatesFor(rows) : undefined;
    this.isTrusted = false;
    if (updates === undefined) {
      this.#uuids = undefined;
      this.db.sync(this.table, [this.keyColumn], [...rows.values()], MAX_DEVICES);
    } else if (updates.size > 0) this.#update(updates);
    this.#rows = rows;
    this.isTrusted = true;
  }

  /** Returns undefined if rows have come or gone. */
  #updatesFor(rows: ReadonlyMap<string, PlainValues>): Map<string, PlainValues> | undefined {
    if (rows.size !== this.#rows.size) return undefined;
    const updates = new Map<string, PlainValues>();
    for (const [key, row] of rows) {
      const last = this.#rows.get(key);
      if (last === undefined) return undefined;
      let values: Record<string, PlainValues[string]> | undefined;
      for (const column in row) {
        if (row[column] !== last[column]) (values ??= {})[column] = row[column];
      }
      if (values !== undefined) updates.set(key, values);
    }
    return updates;
  }

  #update(updates: ReadonlyMap<string, PlainValues>): void {
    const { db, table, keyColumn } = this;
    const uuids = this.#uuids ??= new Map(
      db.uuids(table).map((uuid) => [db.row(table, uuid)![keyColumn] as string, uuid]),
    );
    db.write((transaction) => {
      updates.forEach((values, key) => {
        const _uuid = uuids.get(key);
        if (_uuid !== undefined) transaction.update(table, { _uuid }, values);
      });
    });
  }
}
