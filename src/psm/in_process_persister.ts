/** PSM for a database in this process, as a stage of its commits. @module */
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/logger.ts";
import type { Json } from "../json/json.ts";
import { StoreBusy } from "../osps/disk.ts";
import { type Store, StoreError } from "../osps/store.ts";
import { whenUnlocked } from "../osps/stores.ts";
import type { ChangeSet } from "../ovsdb/change_set.ts";
import type { CommitStore, Database } from "../ovsdb/database.ts";
import { Busy, OvsdbError } from "../ovsdb/error.ts";
import { type Persister, reportRestore, tooManyRows } from "./persister.ts";
import { type Revision, StoredRowIndex } from "./stored_row_index.ts";
import { commitsFor } from "./restore/commits.ts";
import { type PlanOptions, planRestore, type Step } from "./restore/plan.ts";
import { catalogOf, isPersistent, type PersistConfig } from "./schema.ts";
import type { StoredRows } from "./format/row_store.ts";
import { type Change, type View, viewBefore } from "./view.ts";

export class InProcessPersister implements Persister, CommitStore {
  readonly view: { -readonly [Member in keyof View]: View[Member] };
  readonly index: StoredRowIndex;
  failedWrites = 0;
  /** Why the last write failed, unless one has worked since. */
  lastError?: string;
  /** Set while the database takes rows that are on flash already. */
  isRestoring = false;
  #rowsAtConvert: StoredRows = [];

  constructor(
    private readonly database: Database,
    store: Store,
    private readonly persist: PersistConfig,
    private readonly logger: Logger,
  ) {
    this.view = {
      catalog: catalogOf(database.schema, persist),
      rows: (table) => database.table(table)!.rows,
    };
    this.index = new StoredRowIndex(store, this.view, logger);
  }

  /** After a boot. Writes nothing to flash. */
  restore(): void {
    this.#restore(this.index.load(), {});
  }

  /**
   * After a restart that kept the database. Its log is written before flash is, so its last
   * transaction may be missing there, and is then finished. In all else flash has the last word,
   * except over the rows in `neverStored`.
   */
  resume(lastChanges: readonly Change[], neverStored: ReadonlySet<string>): void {
    const { index, view } = this;
    const rows = index.load();
    const options = { deletesUnstored: (_: string, uuid: string) => !neverStored.has(uuid) };
    if (lastChanges.some(({ table }) => view.catalog.has(table.name))) {
      this.#writeBestEffort(() => index.store.makeDurable());
      if (this.#adoptIfAlike(rows, viewBefore(view, lastChanges), options)) {
        if (!index.concerns(lastChanges)) return;
        index.postpone(lastChanges);
        return this.#saveUnsaved();
      }
    }
    this.#restore(rows, index.store.usage.damage.length > 0 ? {} : options);
  }

  /** Restoring takes memory for each row, and a boot must never run out of it. */
  get maxRows(): number {
    return Math.floor(this.database.maxBytes / 1024);
  }

  commit({ changes }: ChangeSet): void {
    if (this.isRestoring || !this.index.concerns(changes)) return;
    let growth = 0;
    for (const { table: { name }, before, after } of changes) {
      const table = this.view.catalog.get(name);
      if (table) growth += Number(isPersistent(table, after)) - Number(isPersistent(table, before));
    }
    if (growth > 0 && this.index.size + growth > this.maxRows) throw tooManyRows(this);
    this.#asStage(() => this.index.write(changes));
  }

  /** Reads the store while a failure can still refuse the conversion. */
  convert(): void {
    this.#asStage(() => this.#rowsAtConvert = this.index.refresh());
  }

  converted(): void {
    this.view.catalog = catalogOf(this.database.schema, this.persist);
    const bindings = this.index.bindings();
    this.#restoreNow(this.#rowsAtConvert, { bindings, followDeletes: true });
    this.#rowsAtConvert = [];
    this.#saveUnsaved();
  }

  async revise(revision: Revision): Promise<void> {
    await undefined; // The caller may be a deferred action, inside which `defer` would only queue.
    await whenUnlocked(() => {
      const { rows, bindings } = this.index.revise(revision);
      this.#restore(rows, { bindings, followDeletes: true, deletesUnstored: revision.clears });
      this.#saveUnsaved();
    });
  }

  transact(operations: Json[]): void {
    const failure = this.database.transact(operations).find((result) => result?.error);
    if (failure) throw new Error(`${failure.error}: ${failure.details}`);
  }

  #adoptIfAlike(rows: StoredRows, view: View, options: PlanOptions): boolean {
    const plan = planRestore(rows, view, options);
    if (plan.steps.length > 0) return false;
    this.index.adopt(plan, view);
    reportRestore(plan, this.index, this.logger);
    return true;
  }

  /** What observers write in reply waits until the index knows the restored rows. */
  #restore(rows: StoredRows, options: PlanOptions): void {
    const failures: unknown[] = [];
    const restore = () => {
      try {
        this.#restoreNow(rows, options);
      } catch (error) {
        failures.push(error);
      }
    };
    this.database.defer(restore);
    if (failures.length > 0) throw failures[0];
  }

  #restoreNow(rows: StoredRows, options: PlanOptions): void {
    const plan = planRestore(rows, this.view, options);
    const commits = commitsFor(plan);
    let next = commits.next();
    while (!next.done) next = commits.next(this.#tryCommit(next.value));
    this.index.adopt(plan);
    reportRestore(plan, this.index, this.logger);
  }

  /** Returns why the database refused, if it did. */
  #tryCommit(steps: readonly Step[]): string | undefined {
    this.isRestoring = true;
    try {
      this.database.write((transaction) => {
        for (const { table: { name }, uuid, before, values } of steps) {
          const table = transaction.table(name);
          if (values === undefined) transaction.delete(table, before!);
          else if (before === undefined) transaction.insert(table, values, uuid);
          else transaction.update(table, before, values);
        }
      });
    } catch (error) {
      if (error instanceof OvsdbError) return error.details;
      throw error;
    } finally {
      this.isRestoring = false;
    }
  }

  #saveUnsaved(): void {
    if (this.index.unsaved.size > 0) this.#writeBestEffort(() => this.index.write([]));
  }

  /** The database has changed already, so a failure is only reported. The next write makes up for it. */
  #writeBestEffort(write: () => void): void {
    try {
      this.#asStage(write);
    } catch (error) {
      if (!(error instanceof OvsdbError)) throw error;
    }
  }

  #asStage(action: () => void): void {
    try {
      action();
      this.lastError = undefined;
    } catch (cause) {
      if (cause instanceof StoreBusy) throw new Busy(cause.message, { cause });
      if (!(cause instanceof StoreError)) throw cause;
      this.failedWrites++;
      this.logger.error(this.lastError = messageOf(cause));
      throw new OvsdbError("I/O error", cause.message, { cause });
    }
  }
}
