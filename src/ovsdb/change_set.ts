/** What a transaction did. The log, flash, monitors and flows all consume this. @module */
import type { Row } from "./row.ts";
import type { Table } from "./table.ts";

export interface RowChange {
  readonly table: Table;
  readonly uuid: string;
  /** Undefined for an insert. In a modify, a column has changed exactly if its datums are `!==`. */
  readonly before: Row | undefined;
  /** Undefined for a delete. */
  readonly after: Row | undefined;
}

export interface ChangeSet {
  /** One for each row that really changed, garbage collection included. A table's stand together. */
  readonly changes: readonly RowChange[];
  readonly comment: string | undefined;
  /** The client asked that the change be synced to disk. */
  readonly durable: boolean;
}
