/**
 * What an open checkpoint remembers, and how that is put back. It has two halves: the original rows
 * in RAM, which a rollback puts back, and the old records on flash, which the next boot does. RAM is
 * written first and cleared last, so old records on flash without an open checkpoint in RAM are to
 * be put back.
 * @module
 */
import type { Logger } from "../../base/logger.ts";
import { RunFile } from "../../base/run_file.ts";
import type { ChangedRow, Changes } from "../../manager/manager.ts";
import type { ChangeSet, RowChange } from "../../ovsdb/change_set.ts";
import type { Database } from "../../ovsdb/database.ts";
import { OvsdbError } from "../../ovsdb/error.ts";
import { ERASE_REQUEST, REQUEST_TABLE, requestMadeBy } from "../../psm/erase_requests.ts";
import type { Ownership } from "../../psm/format/baseline.ts";
import type { UndoableStore } from "../../psm/format/undoable_store.ts";
import { guardedTablesOf, isGuarded } from "./guarded_tables.ts";
import { type JournalFiles, journalFiles } from "./journal_files.ts";
import type { OriginalRow } from "./original_rows.ts";
import { ROLLBACK, rollBack } from "./rollback.ts";
import { Span } from "./span.ts";

export interface JournalOptions {
  readonly database: Database;
  readonly store: UndoableStore;
  readonly runDir: string;
}

export interface Kind {
  /** Under a checkpoint that was made by hand, every change is the owner's. */
  readonly isByHand: boolean;
}

export class Journal {
  readonly #files: JournalFiles;
  /** Names the seal while `confirmSealed` runs, so that a restart can finish what flash has begun. */
  readonly #provingFile: RunFile<string>;
  #isByHand = false;
  #hasHeldTwins = false;
  /** Everything that can still be undone. Undefined once the checkpoint has ended. */
  #undoable: Span | undefined;
  #seal: { readonly name: string; readonly since: Span } | undefined;
  #takeBack = () => {};

  constructor(private readonly options: JournalOptions, private readonly logger: Logger) {
    this.#files = journalFiles(options.runDir);
    this.#provingFile = new RunFile(this.#files.proving);
  }

  /** Call before the checkpoint is recorded as open. It writes nothing to flash. */
  begin(id: string, kind: Kind): void {
    this.clear();
    this.options.store.beginCheckpoint(id, this.#open(kind));
  }

  /** Takes over the checkpoint that an earlier run left open. Call it before the restore. */
  resume(id: string, kind: Kind): void {
    this.options.store.beginCheckpoint(id, this.#open(kind), (isProved) => {
      const seal = this.#provingFile.read();
      const since = this.#span(this.#files.sinceSeal);
      if (seal !== undefined && isProved(seal)) since.replace(this.#undoable!);
      this.#files.removeSeal();
      this.#undoable!.load();
    });
  }

  /**
   * Call before each commit is logged, while a checkpoint is open. Throws an OvsdbError if the
   * changes cannot be covered. An erase is the owner's if the request for it was.
   */
  cover({ changes, author }: ChangeSet, { isOwners }: { isOwners: boolean }): void {
    this.#takeBack = () => {};
    if (this.#undoable === undefined) return;
    if (author === ROLLBACK) return this.#coverRollback(this.#undoable, changes);
    const { store } = this.options;
    const isErase = author.kind !== "client" && author.name === ERASE_REQUEST;
    isOwners ||= this.#isByHand || isErase && store.isOwnerErasing;
    const covered = changes.filter((change) => this.#covers(change, isErase));
    const spans: Span[] = [];
    const { isOwnerErasing } = store;
    this.#takeBack = () => {
      for (const span of spans) span.takeBack();
      store.isOwnerErasing = isOwnerErasing;
    };
    const isRequest = isOwners && author.kind !== "restore" && changes.some(requestMadeBy);
    store.isOwnerErasing ||= isRequest;
    for (const span of this.#seal ? [this.#undoable, this.#seal.since] : [this.#undoable]) {
      spans.push(span);
      span.add(covered, isOwners, author);
      span.hasOwnersChanges ||= isRequest;
    }
  }

  /** Call if `cover` has thrown, or the commit that it covered was refused. */
  uncover(): void {
    this.#takeBack();
    this.#takeBack = () => {};
  }

  /** Call once a commit is final. */
  committed({ cause, rows }: Changes): void {
    this.#takeBack = () => {};
    if (cause === "commit") this.#markHeldTwins(rows);
    this.#undoable?.committed(rows);
    this.#seal?.since.committed(rows);
  }

  /** What each row was before the owner's changes that can still be undone. */
  ownersOriginals(): Iterable<OriginalRow> {
    return this.#undoable!.originals(() => false);
  }

  /** Marks the owner's changes so far as those that the coming proof covers. A restart forgets it. */
  seal(): void {
    this.#files.removeSeal();
    const since = this.#span(this.#files.sinceSeal);
    since.hasOwnersChanges = this.options.store.isOwnerErasing;
    this.#seal = { name: crypto.randomUUID().slice(0, 8), since };
    this.options.store.seal(this.#seal.name, this.#ownershipIn(since));
  }

  /**
   * Keeps the sealed changes for good, while later ones can still be undone. If the owner has made
   * none since, it ends the checkpoint as `confirm` does, and returns true. If it throws a
   * UserError, it can be called again.
   */
  confirmSealed(): boolean {
    if (this.#seal === undefined) return false;
    const { name, since } = this.#seal;
    if (!since.hasOwnersChanges) {
      this.confirm();
      return true;
    }
    since.createFiles();
    this.#provingFile.write(name);
    try {
      this.options.store.confirmSealed();
      since.replace(this.#undoable!);
    } finally {
      this.#provingFile.remove();
    }
    this.#undoable = since;
    this.#seal = undefined;
    return false;
  }

  /** Ends the checkpoint and keeps every change. If this throws, it is still open. */
  confirm(): void {
    this.options.store.confirmCheckpoint();
    this.#end();
  }

  /** Ends the checkpoint and undoes the owner's changes. If this throws, it is still open. */
  rollBack(reason: string): void {
    const { database, store } = this.options;
    const mayHaveRestored = store.isResumed || this.#hasHeldTwins;
    store.keeper!.rollBack(ROLLBACK, { mayHaveRestored }, () => {
      const undone = rollBack(database, this.#undoable!, reason, this.logger);
      this.#end();
      return undone;
    });
  }

  /** Ends the checkpoint and leaves the rows, as after the commit that it was for has failed. */
  cancel(): void {
    this.options.store.abandonCheckpoint();
    this.#end();
  }

  /** Frees the half in RAM. Call it once the checkpoint is recorded as closed. */
  clear(): void {
    this.#files.remove();
  }

  /** What the restore did with the old records that an earlier run left on flash, if any. */
  get leftover(): "reverted" | "outdated" | undefined {
    return this.options.store.leftover;
  }

  /** Removes those records from flash. Call it once the stored rows are restored. */
  dropLeftover(): void {
    this.options.store.keeper!.finishRollback();
  }

  #open({ isByHand }: Kind): Ownership {
    this.#isByHand = isByHand;
    this.#hasHeldTwins = false;
    this.#undoable = this.#span(this.#files.undoable);
    this.#seal = undefined;
    return this.#ownershipIn();
  }

  #end(): void {
    this.#undoable = undefined;
    this.#seal = undefined;
    this.#takeBack = () => {};
  }

  #span(path: string): Span {
    return new Span(path, this.options.database);
  }

  /** By default, among all the changes that can still be undone. */
  #ownershipIn(span?: Span): Ownership {
    const chosen = () => span ?? this.#undoable!;
    return {
      isOwners: (uuid) =>
        this.#isByHand ||
        (uuid === undefined ? this.options.store.isOwnerErasing : chosen().isOwners(uuid)),
      needsId: (uuid) => !this.#isByHand && chosen().isNewTarget(uuid),
    };
  }

  /**
   * After a kill the rollback is repeated, and must meet the same conflict with others' rows. So it
   * is a change of the owner's like any other, except that a full `runDir` must not stop it.
   */
  #coverRollback(span: Span, changes: readonly RowChange[]): void {
    if (!span.hasOthersChanges) return;
    this.#takeBack = () => span.takeBack();
    try {
      span.add(changes.filter((change) => this.#covers(change, false)), true, ROLLBACK);
    } catch (error) {
      if (!(error instanceof OvsdbError)) throw error;
    }
  }

  /** An insert that takes over an identical held row writes nothing, so it has no undo record. */
  #markHeldTwins(rows: readonly ChangedRow[]): void {
    const { store } = this.options;
    const twins = rows.filter((it) => it.kind === "insert" && store.keeper!.wasRestored(it.uuid));
    if (twins.length === 0) return;
    this.#hasHeldTwins = true;
    try {
      this.#undoable?.markRestored(twins);
      this.#seal?.since.markRestored(twins);
    } catch (error) {
      if (!(error instanceof OvsdbError)) throw error;
      this.logger.warn(`a rollback will drop the held rows that are now in use: ${error.details}`);
    }
  }

  #covers(change: RowChange, isErase: boolean): boolean {
    const guarded = guardedTablesOf(this.options.database.schema);
    const { table: { name }, after } = change;
    return isGuarded(guarded, change) ||
      after === undefined && (guarded.referenced.has(name) || isErase && name === REQUEST_TABLE);
  }
}
