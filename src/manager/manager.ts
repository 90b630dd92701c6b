/**
 * A manager watches tables, makes something outside the database follow them, and writes its status
 * back. This is all that one inside the agent sees of the database. `ManagerHost` drives it.
 * @module
 */
import type { Clock } from "../base/clock.ts";
import type { ControlCommand } from "../base/control_command.ts";
import type { Logger } from "../base/logger.ts";
import type { Json } from "../base/json/json.ts";
import type { Author } from "../ovsdb/change_set.ts";
import type { PlainRow, PlainValues, RowDelta } from "../ovsdb/plain_row.ts";
import type { Schema } from "../ovsdb/schema.ts";

export interface Manager {
  /**
   * The tables that it watches. Those that the schema lacks are passed over. If the list changes
   * other than in `changed`, `start` or `reconcile`, call `wake`.
   */
  readonly tables: readonly string[];
  /** By table, the most rows that it can act on. A client with a role gets only its share of them. */
  readonly rowLimits?: Readonly<Record<string, number>>;
  /** Refuses a commit by throwing an OvsdbError. It must change nothing: a later step can fail. */
  check?(changes: Changes, freeBytes: number): void;
  /**
   * Whether a transaction may share its write to flash with others. `changed` is then told of none
   * until all are written, and `check` gets the net changes up to each one. One that it refuses runs
   * again alone, so it need only never accept too much. By default, a manager with a `check` says no.
   */
  mayBatch?(changes: Changes): boolean;
  /** Is told of each commit but its own, from before the restore on. It cannot write. */
  changed?(changes: Changes): void;
  /**
   * Runs after the restore, and before clients are let in. Until then, touch nothing outside. If it
   * throws, the agent serves without this manager, and `status` has a problem.
   */
  start?(): void | Promise<void>;
  /**
   * Acts on the rows, and writes status. It runs after `start`, `changed` and `wake`, never twice at
   * once, and never during a restore. What it does before its first `await` precedes the client's
   * reply. If it throws, that is a problem in `status`, and it runs again after a back-off.
   */
  reconcile?(): void | Promise<void>;
  /**
   * False until the last change to its tables is in force, or has been tried or refused. The guard
   * confirms no such change before then.
   */
  hasTakenEffect?(): boolean;
  /** Runs after `psm erase`. Drops every copy of rows that it keeps, in memory or in a file. */
  forget?(): void;
  /** Commands in the style of `ovs-appctl`. A feature's other commands are in its record. */
  readonly commands?: readonly ControlCommand[];
  problems?(): readonly Problem[];
  /** Shown in `status --json`, under the manager's name. */
  status?(): Json;
  /** Its columns of `Router_State`. They are read after `reconcile`, and every few seconds. */
  routerState?(): PlainValues;
  /** Also runs if `start` failed, or never ran. */
  stop?(): void | Promise<void>;
}

export interface Changes {
  /**
   * - `load`: `rows` inserts all the rows there are, so forget any earlier ones. It comes first,
   *   after the schema has changed, and after `changed` has thrown.
   * - `restore`: rows were put back, from flash, an import or a checkpoint. Nobody just asked for them.
   * - `commit`: any other transaction.
   */
  readonly cause: "load" | "restore" | "commit";
  readonly rows: readonly ChangedRow[];
  readonly author: Author;
  readonly comment: string | undefined;
  /** These are the net changes of several transactions. Only `check` and `mayBatch` see such. */
  readonly isBatch?: boolean;
}

export interface ChangedRow extends RowDelta {
  readonly kind: "insert" | "update" | "delete";
  /** The columns that differ. An insert or a delete is compared with the defaults. */
  readonly columns: readonly string[];
}

export interface Problem {
  /**
   * An upgrade is rolled back if it brings a new one of the first four: stored rows are not back,
   * flash cannot be written, rules are not in force, or a manager cannot start. Any other kind is a
   * warning.
   */
  readonly kind: "restore" | "persist" | "enforce" | "start" | (string & Record<never, never>);
  /** A sentence that names the cause. Like a log line, it contains no row's value. */
  readonly text: string;
}

export interface ManagerContext {
  readonly db: ManagerDatabase;
  readonly clock: Clock;
  readonly logger: Logger;
  /** Asks for a `reconcile`, after something outside the database has changed. */
  wake(): void;
}

export interface ManagerDatabase {
  readonly schema: Schema;
  /**
   * Returns none if the schema lacks the table. During `check`, they show the commit already. `Row`
   * is the caller's word for the columns, which is sound for the `tables` of its feature.
   */
  rows<Row = PlainRow>(table: string): Row[];
  row(table: string, uuid: string): PlainRow | undefined;
  /** The uuids of a table's rows, for a caller that needs only some of many rows. */
  uuids(table: string): string[];
  /**
   * Commits what `change` does, or throws an OvsdbError and changes nothing. Managers may go a
   * little past `limits.databaseBytes`, so that a full database still gets its status.
   */
  write<T>(change: (transaction: ManagerTransaction) => T): T;
  /**
   * Makes a table contain `rows` and no others, and writes only the difference. A row is known by
   * its values in `keyColumns`. A column that a row leaves out gets its default, and so does one
   * that a foreign schema gives a type that cannot take the value.
   *
   * Strangers, such as the devices on the LAN, may decide how many rows there are. So only the first
   * `maxRows` are written, and the number left out is returned.
   */
  sync(
    table: string,
    keyColumns: readonly string[],
    rows: readonly PlainValues[],
    maxRows?: number,
  ): number;
  /**
   * Like `sync`, for a table of one small row. `limits.databaseBytes` does not apply, so the row
   * stays true even in a database that a rollback or a lowered limit has left far past it.
   */
  syncRow(table: string, row: PlainValues): void;
}

/** `where` picks the rows whose columns equal its values, such as `{ _uuid }`. */
export interface ManagerTransaction {
  /** Returns the new row's uuid. */
  insert(table: string, values: PlainValues): string;
  /** Returns the number of rows, as does `delete`. */
  update(table: string, where: PlainValues, values: PlainValues): number;
  delete(table: string, where: PlainValues): number;
}
