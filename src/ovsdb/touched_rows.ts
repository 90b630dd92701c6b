/**
 * The rows that a transaction has touched, each with its value from before the transaction.
 * @module
 */
import type { Row } from "./row.ts";
import type { Table } from "./table.ts";

/** This object is reused as the row's RowChange, once `after` is known. */
export interface TouchedRow {
  readonly table: Table;
  readonly uuid: string;
  readonly before: Row | undefined;
  after: Row | undefined;
}

/**
 * Up to this many rows, the list is scanned instead of indexed. Most transactions touch a row or
 * two, and making Maps would be a tenth of their cost.
 */
const MAX_UNINDEXED = 8;

export class TouchedRows {
  /** In the order in which they were first touched. */
  readonly list: TouchedRow[] = [];
  #uuidsByTable: Map<Table, Set<string>> | undefined;
  /** How many rows of the list the index has. */
  #indexed = 0;

  has(table: Table, uuid: string): boolean {
    if (this.list.length > MAX_UNINDEXED) return this.#index().get(table)?.has(uuid) ?? false;
    for (const row of this.list) if (row.uuid === uuid && row.table === table) return true;
    return false;
  }

  /** Does nothing for a row that was touched before. */
  add(table: Table, uuid: string, before: Row | undefined): void {
    if (!this.has(table, uuid)) this.list.push({ table, uuid, before, after: undefined });
  }

  /** Adds a row that is being inserted with a uuid that is known to be unused. */
  addNew(table: Table, uuid: string): void {
    this.list.push({ table, uuid, before: undefined, after: undefined });
  }

  /** Brings the index up to date. A transaction that only inserts never asks, and so has none. */
  #index(): Map<Table, Set<string>> {
    const index = this.#uuidsByTable ??= new Map<Table, Set<string>>();
    for (; this.#indexed < this.list.length; this.#indexed++) {
      const { table, uuid } = this.list[this.#indexed];
      if (index.get(table)?.add(uuid) === undefined) index.set(table, new Set([uuid]));
    }
    return index;
  }
}
