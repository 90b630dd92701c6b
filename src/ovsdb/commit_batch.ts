/**
 * Transactions that share one write to the log and one to the store. Both get them as a single
 * change set, so a power cut keeps all of them or none, and a restart finds them in the log's last
 * record. Observers still get each transaction by itself.
 * @module
 */
import type { Author, ChangeSet, RowChange } from "./change_set.ts";
import type { Table } from "./table.ts";

/**
 * Returns true for a transaction that must not be part of a batch. `first` is the author of the
 * batch's first transaction.
 */
export type BatchVeto = (changeSet: ChangeSet, first: Author) => boolean;

/** Thrown by a write with `prefersBatch` that could be part of a batch. It has changed nothing. */
export class Batchable {
  constructor(readonly databaseName: string) {}
}

/** A transaction that has passed its checks. */
export interface Checked {
  readonly changeSet: ChangeSet;
  readonly grownBytes: number;
}

/**
 * Returns the net changes of transactions that ran in this order, under the first one's author. A
 * value that was changed and changed back may count as changed. Returns undefined if a uuid is
 * deleted and inserted again, which the log would take for one row, and observers for two.
 */
export function mergeChanges(changeSets: readonly ChangeSet[]): ChangeSet | undefined {
  const tables = new Map<Table, Map<string, RowChange>>();
  for (const { table, uuid, before, after } of changeSets.flatMap(({ changes }) => changes)) {
    const rows = tables.get(table) ?? new Map<string, RowChange>();
    const earlier = rows.get(uuid);
    if (earlier !== undefined && before === undefined) return undefined;
    rows.set(uuid, { table, uuid, before: earlier ? earlier.before : before, after });
    tables.set(table, rows);
  }
  return {
    changes: [...tables.values()].flatMap((rows) => [...rows.values()])
      .filter(({ before, after }) => before !== after),
    author: changeSets[0].author,
    comment: changeSets.flatMap(({ comment }) => comment ?? []).join("\n") || undefined,
    durable: changeSets.some(({ durable }) => durable),
    parts: changeSets,
  };
}

/** Puts the tables back as they were before the batch. */
export function rewind(batch: readonly Checked[]): void {
  for (const { changeSet } of batch.toReversed()) {
    for (const { table, uuid, before, after } of changeSet.changes) table.put(uuid, after, before);
  }
}

/** Makes a transaction's changes again, after `rewind`. */
export function redo({ changeSet }: Checked): void {
  for (const { table, uuid, before, after } of changeSet.changes) table.put(uuid, before, after);
}
