/**
 * PSM for the agent's own database. It writes each commit to flash before that is acknowledged.
 * @module
 */
import { invariant } from "../base/errors.ts";
import type { Logger } from "../base/logger.ts";
import { PlainDatabase } from "../manager/plain_database.ts";
import { StoreBusy } from "../osps/disk.ts";
import { type Store, StoreError, StoreFull } from "../osps/store.ts";
import { whenUnlocked } from "../osps/stores.ts";
import type { Author, ChangeSet } from "../ovsdb/change_set.ts";
import { shareOf } from "../ovsdb/confinement.ts";
import type { CommitStore, Database, WriteOptions } from "../ovsdb/database.ts";
import { sizeOf } from "../ovsdb/datum.ts";
import { MARGINS } from "../ovsdb/margins.ts";
import type { Row } from "../ovsdb/row.ts";
import { Busy, OvsdbError } from "../ovsdb/error.ts";
import type { Transaction } from "../ovsdb/transaction.ts";
import type { AliasStore } from "./aliases.ts";
import { ERASE_REQUEST, requestMadeBy } from "./erase_requests.ts";
import { rowsIn, type StoredRows } from "./format/row_store.ts";
import { UndoableStore, type Undone } from "./format/undoable_store.ts";
import {
  BYTES_PER_ROW,
  ELEMENTS_PER_ROW,
  type Persister,
  reportRestore,
  type TextColumns,
  tooManyElements,
  tooManyRows,
} from "./persister.ts";
import { commitsFor, type StepOrder } from "./restore/commits.ts";
import { type PlanOptions, planRestore, type RestorePlan, type Step } from "./restore/plan.ts";
import { chooseScope, rebind } from "./restore/undoing.ts";
import { catalogOf, isPersistent, type PersistConfig, type TableInfo } from "./schema.ts";
import { SeededRows } from "./seeded_rows.ts";
import { withinShare } from "./store_share.ts";
import { type Revision, StoredRowIndex } from "./stored_row_index.ts";
import { type Change, type View, viewBefore } from "./view.ts";

export interface InProcessOptions {
  readonly database: Database;
  readonly store: Store;
  readonly aliasStore?: AliasStore;
  readonly persist: PersistConfig;
  readonly logger: Logger;
  /** Keeps the managers from writing while `action` runs. */
  holdManagers(action: () => void): void;
  /** The most memory that the database may take after a start's restore. Further rows are held. */
  readonly restoreBytes: number;
  readonly order?: StepOrder;
}

/** A manager may write past the database's limit, so a full database still answers a request. */
const ERASER: Author = { kind: "manager", name: ERASE_REQUEST };

/**
 * A store with more than this many times the limit on rows is a flood, and gets less memory. While
 * a foreign store takes over, the rows that it replaces are still in the heap.
 */
const FLOOD_FACTOR = { usual: 2, besideOldRows: 1.2 };

export class InProcessPersister implements Persister, CommitStore {
  readonly view: { -readonly [Member in keyof View]: View[Member] };
  readonly index: StoredRowIndex;
  failedWrites = 0;
  /** Why the last write failed, unless one has succeeded since. */
  lastError?: string;
  readonly #database: Database;
  /** Set during a restore. Its commits come from flash, so they are not written back to it. */
  #restoreAuthor: Author | undefined;
  #rowsAtConvert: StoredRows | undefined;
  /** The addresses of the rows that a rollback at the start has left without a referrer. */
  #garbage = new Set<string>();
  #floodFactor = FLOOD_FACTOR.usual;

  constructor(private readonly options: InProcessOptions) {
    const { database, persist, store, logger, aliasStore } = options;
    this.#database = database;
    this.view = {
      catalog: catalogOf(database.schema, persist),
      seeded: new SeededRows(),
      rows: (table) => database.table(table)!.rows,
    };
    this.index = new StoredRowIndex(store, this.view, logger, aliasStore);
    this.index.maxBytes = MARGINS.flood * options.restoreBytes;
  }

  /** Restores the rows after a boot. It writes nothing to flash. */
  restore(): void {
    this.#restoreAtStart(this.#loadAtStart(), {});
  }

  /**
   * Catches up after a restart that kept the database's log. The log is written before flash, so a
   * kill may have kept `lastChanges` from reaching flash. If that is the only difference, we write
   * them now. Otherwise the database follows flash, except that the rows in `neverStored` stay.
   */
  resume(lastChanges: readonly Change[], neverStored: ReadonlySet<string>): void {
    const { index, view } = this;
    const rows = this.#loadAtStart();
    const aliases = this.options.aliasStore?.load();
    const deletesUnstored = (_: string, uuid: string) => !neverStored.has(uuid);
    const options = { aliases, deletesUnstored };
    // A transaction or an import that the kill interrupted may be only in the kernel's cache.
    this.#writeBestEffort(() => index.store.makeDurable());
    const mayBeAhead = lastChanges.some(({ table }) => view.catalog.has(table.name));
    if (mayBeAhead && this.#adoptIfAlike(rows, viewBefore(view, lastChanges), options)) {
      if (!index.concerns(lastChanges)) return;
      index.postpone(lastChanges);
      return this.#saveUnsaved();
    }
    // A row that is missing from a damaged store was not deleted by anybody.
    const isDamaged = index.store.usage.damage.length > 0;
    this.#restoreAtStart(rows, isDamaged ? { aliases } : options);
  }

  /** Makes the database follow a store that another program has replaced, as a restart would. */
  followStore(): void {
    const { index: { store, unsaved }, view: { seeded } } = this;
    if (store instanceof UndoableStore) store.undoScope = "owner";
    this.#floodFactor = FLOOD_FACTOR.besideOldRows;
    try {
      this.resume([], new Set([...unsaved.keys()].filter((uuid) => seeded!.nameOf(uuid))));
    } finally {
      this.#floodFactor = FLOOD_FACTOR.usual;
    }
    if (store instanceof UndoableStore) store.keeper!.finishRollback();
  }

  /** Stores again what another program has dropped. Returns false if the store was locked. */
  catchUp(): boolean {
    try {
      this.#useStore(() => this.index.write([]));
    } catch (error) {
      if (!(error instanceof OvsdbError)) throw error;
      return !(error instanceof Busy);
    }
    return true;
  }

  /**
   * The number of rows is limited because a restore needs memory for each, and must not run out.
   */
  get maxRows(): number {
    return Math.floor(this.#database.maxBytes / BYTES_PER_ROW);
  }

  /** Refuses a commit that takes the persistent rows past `maxRows`, or makes one too wide. */
  checkRowLimit({ changes, author }: ChangeSet): void {
    if (author === this.#restoreAuthor) return;
    const maxElements = this.maxRows * ELEMENTS_PER_ROW;
    let growth = 0;
    for (const { table: { name }, before, after } of changes) {
      const table = this.view.catalog.get(name);
      if (table === undefined) continue;
      const [was, is] = [before, after].map((row) => isPersistent(table, row));
      growth += Number(is) - Number(was);
      const elements = is ? countElements(table, after!) : 0;
      if (elements > maxElements && (!was || elements > countElements(table, before!))) {
        throw tooManyElements(maxElements);
      }
    }
    if (growth > 0 && this.index.size + growth > shareOf(author, this.maxRows)) {
      throw tooManyRows(this.maxRows);
    }
  }

  /**
   * A role's quota is for each write, and an erase must not take the rows that are written after its
   * request. What a partial row keeps depends on each value that it has had. Whether a seeded row
   * returns depends on its flag just before it was deleted.
   */
  mayBatch({ changes, author }: ChangeSet): boolean {
    return this.index.concerns(changes) && !author.isConfined &&
      !changes.some((change) =>
        requestMadeBy(change) || this.index.isPartial(change.uuid) || this.#flagsSeededRow(change)
      );
  }

  commit({ changes, author }: ChangeSet): void {
    if (author === this.#restoreAuthor || !this.index.concerns(changes)) return;
    invariant(this.#restoreAuthor === undefined, "no persistent row changes during a restore");
    try {
      this.#useStore(() => withinShare(this.index.store, author, () => this.index.write(changes)));
    } catch (error) {
      // A failed write must not stop a rollback, or the router could stay cut off.
      const isFlashFault = error instanceof OvsdbError && error.cause instanceof StoreError;
      if (author.kind !== "restore" || !isFlashFault) throw error;
      this.index.postpone(changes);
    }
  }

  /** Reads the store while a failure can still refuse the conversion. */
  convert(): void {
    this.#rowsAtConvert = this.#useStore(() => this.index.refresh());
  }

  converted(): void {
    const rows = this.#rowsAtConvert!;
    this.#rowsAtConvert = undefined;
    this.view.catalog = catalogOf(this.#database.schema, this.options.persist);
    this.#follow("conversion", rows, { bindings: this.index.bindings() });
  }

  revise(revision: Revision): Promise<void> {
    return whenUnlocked(() => {
      const { rows, ...options } = this.index.revise(revision);
      this.#follow(revision.cause, rows, options);
    });
  }

  /**
   * The stored rows go back by their undo records, and not by the transaction, since held rows and
   * unrestored columns are on flash alone. Only a locked store delays a rollback. A failed write
   * must not, or the router could stay cut off.
   */
  rollBack(store: UndoableStore, author: Author, putBack: () => Undone): void {
    const { index, options } = this;
    options.holdManagers(() => {
      try {
        this.#useStore(() => index.refresh());
      } catch (error) {
        if (!(error instanceof OvsdbError) || error instanceof Busy) throw error;
      }
      const undone = this.#withoutStoring(author, putBack);
      store.undoScope = undone.scope;
      store.abandonCheckpoint();
      index.invalidate();
      let reverted: Iterable<string> | undefined;
      this.#writeBestEffort(() => store.batch(() => reverted = store.revertedKeys));
      const { lastError } = this;
      const rows = this.#writeBestEffort(() => index.load());
      this.lastError ??= lastError;
      if (rows === undefined) return;
      reverted ??= store.revertedKeys;
      const matches = rebind(index.bindings(), reverted, undone, rows, this.view);
      this.#follow(author.name, rows, { ...matches, aliases: options.aliasStore?.load() });
    });
  }

  /** Writes the rollback that the restore has made in memory. */
  writeInheritedRollback(): void {
    this.#writeBestEffort(() => {
      if (this.#garbage.size > 0) this.index.write([], this.#garbage);
      else this.index.store.batch(() => {}); // Every sync does it.
    });
  }

  replaceRows(table: string, where: TextColumns, row?: TextColumns): void {
    new PlainDatabase(this.#database, ERASER).write((transaction) => {
      transaction.delete(table, where);
      if (row !== undefined) transaction.insert(table, row);
    });
  }

  /** Whether the change flags or unflags a row that the seed makes persistent. */
  #flagsSeededRow({ table: { name }, uuid, before, after }: Change): boolean {
    if (after === undefined || !this.view.seeded?.isSeededAsPersistent(uuid)) return false;
    const table = this.view.catalog.get(name);
    return table !== undefined && isPersistent(table, before) !== isPersistent(table, after);
  }

  /** If an earlier run's checkpoint is being undone, this decides whose changes go back. */
  #loadAtStart(): StoredRows {
    const { index, index: { store } } = this;
    const rows = index.load();
    if (!(store instanceof UndoableStore && store.hasChoiceOfScope)) return rows;
    const { scope, garbage } = chooseScope((scope) => {
      store.undoScope = scope;
      return this.#plan(rowsIn(store.read(() => store.snapshot())), this.view, {
        deletesUnstored: () => true,
      });
    });
    store.undoScope = scope;
    this.#garbage = garbage;
    return index.load();
  }

  #withoutStoring<T>(author: Author, commit: () => T): T {
    this.#restoreAuthor = author;
    try {
      return commit();
    } finally {
      this.#restoreAuthor = undefined;
    }
  }

  #plan(rows: StoredRows, view: View, options: PlanOptions): RestorePlan {
    const { restoreBytes } = this.options;
    const isFlood = rows.length > this.#floodFactor * restoreBytes / BYTES_PER_ROW;
    const maxBytes = isFlood ? MARGINS.flood * restoreBytes : restoreBytes;
    return planRestore(rows, view, { ...options, maxBytes, countsBoundRows: isFlood });
  }

  /** Returns whether `view` already matches the stored rows, and if so builds the index from it. */
  #adoptIfAlike(rows: StoredRows, view: View, options: PlanOptions): boolean {
    const plan = this.#plan(rows, view, options);
    if (plan.steps.length > 0) return false;
    this.index.adopt(plan, view);
    reportRestore(plan, this.index, this.options.logger);
    return true;
  }

  #restoreAtStart(rows: StoredRows, options: PlanOptions): void {
    this.#restore("restore", rows, options, { maxBytes: this.options.restoreBytes });
  }

  /** Makes a running database match the stored rows, and then stores any rows that are unsaved. */
  #follow(cause: string, rows: StoredRows, options: PlanOptions): void {
    this.#restore(cause, rows, { ...options, followDeletes: true });
    this.#saveUnsaved();
  }

  /** `cause` is the name under which `history` shows the commits. */
  #restore(cause: string, rows: StoredRows, options: PlanOptions, limits?: WriteOptions): void {
    this.options.holdManagers(() => {
      const plan = this.#plan(rows, this.view, options);
      this.#withoutStoring({ kind: "restore", name: cause }, () => {
        const commits = commitsFor(plan, this.options.order);
        let next = commits.next();
        while (!next.done) next = commits.next(this.#tryCommit(next.value, limits));
      });
      this.index.adopt(plan);
      reportRestore(plan, this.index, this.options.logger);
    });
  }

  /** Returns why the database refused, if it did. */
  #tryCommit(steps: readonly Step[], limits?: WriteOptions): string | undefined {
    try {
      this.#database.write(
        (transaction) => applySteps(transaction, steps),
        this.#restoreAuthor,
        limits,
      );
    } catch (error) {
      if (error instanceof OvsdbError) return error.details;
      throw error;
    }
  }

  #saveUnsaved(): void {
    if (this.index.unsaved.size > 0) this.#writeBestEffort(() => this.index.write([]));
  }

  /** The database has changed already, so a failure is only reported. The next write catches up. */
  #writeBestEffort<T>(write: () => T): T | undefined {
    try {
      return this.#useStore(write);
    } catch (error) {
      if (!(error instanceof OvsdbError)) throw error;
    }
  }

  /** Runs `action`, and turns the store's errors into OVSDB errors for the client. */
  #useStore<T>(action: () => T): T {
    try {
      const result = action();
      this.lastError = undefined;
      return result;
    } catch (cause) {
      if (!(cause instanceof StoreError || cause instanceof StoreBusy)) throw cause;
      const { message } = cause;
      if (cause instanceof StoreBusy) throw new Busy(message, { cause });
      if (cause instanceof StoreFull) throw new OvsdbError("resources exhausted", message);
      this.failedWrites++;
      this.lastError = message;
      this.options.logger.error(message);
      throw new OvsdbError("I/O error", message, { cause });
    }
  }
}

function countElements({ durable }: TableInfo, { values }: Row): number {
  return durable.reduce((sum, { type, index }) => sum + sizeOf(type, values[index]), 0);
}

function applySteps(transaction: Transaction, steps: readonly Step[]): void {
  for (const { table: { name }, uuid, before, values } of steps) {
    const table = transaction.table(name);
    if (values === undefined) transaction.delete(table, before!);
    else if (before === undefined) transaction.insert(table, values, uuid);
    else transaction.update(table, before, values);
  }
}
