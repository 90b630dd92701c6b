/**
 * The store of rows, with the part of a checkpoint that lives on flash. While a checkpoint is open,
 * each write also updates the undo records. So at any instant the file contains the new rows and
 * all that is needed to get the old ones back.
 *
 * Undo records that belong to no open checkpoint are a rollback that has yet to be written. Flash
 * may be full, so we apply them in memory each time that we open the store, until a write succeeds.
 *
 * Other programs may change rows, and undoing only our changes would then leave a mixture. So the
 * header has a checksum of the rows as we left them. If it no longer matches, nothing is undone.
 * @module
 */
import { RecordMap } from "../../osps/record_map.ts";
import { Store } from "../../osps/store.ts";
import type { Author } from "../../ovsdb/change_set.ts";
import type { View } from "../view.ts";
import { editsToRepeat, type Ownership, updateBaseline, type Write } from "./baseline.ts";
import { EditList } from "./edit_list.ts";
import type { RowEdit } from "./row_store.ts";
import { ABSENT, checksumOf, type ErasedStore, undoKeysIn, UndoRecords } from "./undo_records.ts";

/** Whose changes a rollback undoes. */
export type UndoScope = "owner" | "all" | "nobody";

/** What a rollback did to the database. */
export interface Undone {
  readonly scope: UndoScope;
  readonly partial: readonly PartialRow[];
  /** By uuid, the table of each row whose return from flash it undid. */
  readonly restoredRows: ReadonlyMap<string, string>;
}

/** A row that went back only in part, because the schema now refuses some of its old values. */
export interface PartialRow {
  readonly table: string;
  readonly uuid: string;
}

/** PSM's part in a checkpoint. */
export interface RowKeeper {
  /** Says which rows are persistent or seeded. */
  readonly view: View;
  /** Whether the row was on flash before the database had it. */
  wasRestored(uuid: string): boolean;
  /**
   * Runs `putBack`, which commits as `author`, and then closes the store's checkpoint.
   * `mayHaveRestored` says that held rows may have come into the database under the checkpoint.
   */
  rollBack(author: Author, options: { mayHaveRestored: boolean }, putBack: () => Undone): void;
  /** Completes on flash the rollback that the restore has made in memory. */
  finishRollback(): void;
}

interface Checkpoint {
  readonly id: string;
  readonly ownership: Ownership;
  hasRecords: boolean;
  /** Set if an earlier run opened the checkpoint. It runs when the store is first read. */
  onResume?: (isProved: (seal: string) => boolean) => void;
  seal?: Seal;
}

/** The undo records as they will be once the changes before the seal are confirmed. */
interface Seal {
  readonly name: string;
  readonly ownership: Ownership;
  readonly owner: RecordMap;
  readonly all: RecordMap;
  readonly hasDeleted: boolean;
}

export class UndoableStore extends Store {
  /**
   * What became of an earlier run's undo records, once the store has been read. They are `outdated`
   * if another program has changed the rows since they were written.
   */
  leftover: "reverted" | "outdated" | undefined;
  /** For the rollback that has yet to be written. */
  undoScope: UndoScope = "owner";
  /** Whether `undoScope` makes a difference to that rollback, as of the last read. */
  hasChoiceOfScope = false;
  /** Set while an erase request of the checkpoint's owner is being carried out. */
  isOwnerErasing = false;
  /** PSM sets this. */
  keeper?: RowKeeper;
  readonly #undo = new UndoRecords({
    get: (key) => this.get(key),
    set: (key, value) => this.stage(key, value),
    delete: (key) => this.stage(key, ABSENT),
    forEach: (visit, prefix) => this.forEach(visit, prefix),
  });
  #checkpoint: Checkpoint | undefined;
  #wasRead = false;
  /** By key, the old values that were put back in memory. Undefined if no rollback is waiting. */
  #reverted: RecordMap | undefined;
  /** The unsynced edits that a baseline must repeat, if there are any. */
  #edits: EditList | undefined;

  /** Whether the open checkpoint has anything on flash. */
  get hasUndoRecords(): boolean {
    return this.#checkpoint?.hasRecords ?? false;
  }

  /** Whether an earlier run opened the open checkpoint. */
  get isResumed(): boolean {
    return this.#checkpoint?.onResume !== undefined;
  }

  /** The keys that a rollback which has yet to be written changes, as of the last read. */
  get revertedKeys(): Iterable<string> {
    return this.#reverted?.keys() ?? [];
  }

  /** Whether what is done to flash first, such as an import or an erase, is the owner's doing. */
  get isOwnersTurn(): boolean {
    return this.#checkpoint?.ownership.isOwners(undefined) ?? false;
  }

  /**
   * Keeps undo records from now on. Pass `onResume` if an earlier run opened this checkpoint. It
   * runs once the store is read, and can ask whether `confirmSealed` got as far as flash.
   */
  beginCheckpoint(id: string, ownership: Ownership, onResume?: Checkpoint["onResume"]): void {
    this.#checkpoint = { id, ownership, onResume, hasRecords: false };
  }

  /** `ownership` is about the changes from now on. */
  seal(name: string, ownership: Ownership): void {
    this.#checkpoint!.seal = {
      name,
      ownership,
      owner: new RecordMap(),
      all: new RecordMap(),
      hasDeleted: false,
    };
  }

  /** Keeps the changes before the seal for good. If this throws, nothing has changed. */
  confirmSealed(): void {
    this.#confirm(this.#checkpoint!.seal);
    this.#checkpoint!.seal = undefined;
  }

  /** Closes the checkpoint and drops its undo records. If this throws, it is still open. */
  confirmCheckpoint(): void {
    this.#confirm(undefined);
    this.abandonCheckpoint();
  }

  /**
   * Closes the checkpoint, so that the store reads as its undo records say. It stays open if
   * `lastStep` throws.
   */
  abandonCheckpoint(lastStep = (): unknown => undefined): void {
    const checkpoint = this.#checkpoint;
    this.#checkpoint = undefined;
    try {
      lastStep();
    } catch (error) {
      this.#checkpoint = checkpoint;
      throw error;
    }
    this.isOwnerErasing = false;
  }

  /** Adds a copy of a plain store to the open checkpoint. */
  keepErasedStore(name: string, records: ErasedStore["records"]): void {
    const { id: checkpointId, seal } = this.#checkpoint!;
    const copy = { name, records, checkpointId, seal: seal?.name };
    this.batch(() => this.#undo.setErasedStores([...this.#undo.erasedStores, copy]));
  }

  /** Returns the copies of plain stores. One is `isDue` if its checkpoint was rolled back. */
  erasedStores(): (ErasedStore & { isDue: boolean })[] {
    return this.read(() => this.#undo.erasedStores)
      .map((copy) => ({ ...copy, isDue: !this.#isOpen(copy) }));
  }

  /** Removes those copies that are due, or all copies of the store `name`. */
  dropErasedStores(name?: string): void {
    this.batch(() => {
      const stays = (copy: ErasedStore) => name ? copy.name !== name : this.#isOpen(copy);
      this.#undo.setErasedStores(this.#undo.erasedStores.filter(stays));
      super.sync({ scrub: true });
      this.#reverted = undefined;
    });
  }

  /** A RowStore reports each edit here. */
  get onEdit(): ((edit: RowEdit) => void) | undefined {
    if (this.#checkpoint === undefined) return undefined;
    const { ownership, seal } = this.#checkpoint;
    const isNeeded = (edit: RowEdit) =>
      [ownership, seal?.ownership].some((it) => it && editsToRepeat(edit, it).length > 0);
    return (edit) => isNeeded(edit) && (this.#edits ??= new EditList()).push(edit);
  }

  override open(mode: "read" | "write"): boolean {
    const exists = super.open(mode);
    this.#edits = undefined;
    this.#reverted = undefined;
    this.hasChoiceOfScope = false;
    const { header } = this.#undo;
    const isWaiting = header !== undefined && !this.#isOpen(header);
    const isOutdated = header !== undefined && (isWaiting || !this.#wasRead) &&
      header.checksum !== this.#undo.checksumOfRows();
    if (isWaiting) this.#revert(isOutdated ? "nobody" : this.undoScope);
    if (!this.#wasRead) this.#takeOver(isOutdated);
    return exists;
  }

  override sync({ scrub = false } = {}): void {
    const checkpoint = this.#checkpoint;
    const seal = checkpoint && this.#updateUndoRecords(checkpoint, scrub);
    // A deleted row's password stays in its undo record, so the prune waits until that record goes.
    const isPruneDue = scrub && checkpoint === undefined;
    super.sync({ scrub: isPruneDue || this.#reverted !== undefined });
    if (seal !== undefined) checkpoint!.seal = seal;
    this.#reverted = undefined;
    this.#edits = undefined;
    this.#noteOwnRecords();
  }

  override erase(): void {
    this.#reverted = undefined;
    if (this.#checkpoint !== undefined) this.#checkpoint.seal = undefined;
    super.erase();
  }

  #isOpen({ checkpointId }: { checkpointId: string | undefined }): boolean {
    return this.#checkpoint !== undefined && checkpointId === this.#checkpoint.id;
  }

  #noteOwnRecords(): void {
    if (this.#checkpoint === undefined) return;
    const { header, erasedStores } = this.#undo;
    this.#checkpoint.hasRecords = header !== undefined ||
      erasedStores.some((it) => this.#isOpen(it));
  }

  #takeOver(isOutdated: boolean): void {
    this.#wasRead = true;
    const { header, provedSeal, erasedStores } = this.#undo;
    if (isOutdated) this.leftover = "outdated";
    else if (this.#reverted !== undefined || erasedStores.some((it) => !this.#isOpen(it))) {
      this.leftover = "reverted";
    }
    this.#noteOwnRecords();
    this.#checkpoint?.onResume?.((seal) => header === undefined || seal === provedSeal);
  }

  #revert(scope: UndoScope): void {
    const { owner, all } = this.#undo;
    const layers = { nobody: [], owner: [owner], all: [owner, all] }[scope];
    const [othersRecord] = all.entries();
    this.hasChoiceOfScope = scope !== "nobody" && othersRecord !== undefined;
    this.#reverted = new RecordMap();
    for (const layer of layers) {
      for (const [key, old] of layer.entries()) this.#reverted.set(key, old);
    }
    this.#undo.clear();
    for (const [key, value] of this.#reverted.entries()) this.stage(key, value);
  }

  /** Leaves the store alone, and so cannot fail, if the checkpoint has written nothing. */
  #confirm(seal: Seal | undefined): void {
    if (!this.hasUndoRecords) return;
    const undo = this.#undo;
    this.batch(() => {
      const { header, erasedStores } = undo;
      undo.clear();
      if (header !== undefined && seal !== undefined) {
        for (const [key, old] of seal.owner.entries()) undo.owner.set(key, old);
        for (const [key, old] of seal.all.entries()) undo.all.set(key, old);
        undo.setHeader({ ...header, hasDeleted: seal.hasDeleted });
        undo.setProvedSeal(seal.name);
      }
      const kept = erasedStores.filter((copy) =>
        !this.#isOpen(copy) || seal !== undefined && copy.seal === seal.name
      );
      undo.setErasedStores(kept);
      const dropsCopy = kept.length < erasedStores.length;
      super.sync({ scrub: header?.hasDeleted || dropsCopy || this.#reverted !== undefined });
      this.#reverted = undefined;
    });
  }

  /** A rollback that is written along with the changes is no part of them. */
  #stagedWrite(): Write {
    const changed = this.stagedChanges();
    for (const key of undoKeysIn(changed)) changed.delete(key);
    for (const key of this.revertedKeys) changed.set(key, ABSENT);
    const before = (key: string) => this.#reverted?.get(key) ?? this.syncedValue(key);
    return { changed, before, after: this, edits: this.#edits ?? [] };
  }

  /** Returns the seal as it will be once the write has succeeded, if that changes it. */
  #updateUndoRecords({ id, ownership, seal }: Checkpoint, deletes: boolean): Seal | undefined {
    const write = this.#stagedWrite();
    const { header } = this.#undo;
    let difference = 0n;
    for (const key of write.changed.keys()) {
      difference ^= checksumOf(key, write.before(key)) ^ checksumOf(key, this.get(key) ?? ABSENT);
    }
    if (difference === 0n && this.#edits === undefined) return undefined;
    const checksum = header ? header.checksum ^ difference : this.#undo.checksumOfRows();
    updateBaseline(this.#undo, write, ownership);
    this.#undo.setHeader({
      checkpointId: id,
      checksum,
      hasDeleted: deletes || !!header?.hasDeleted,
    });
    if (seal === undefined) return undefined;
    const hasDeleted = seal.hasDeleted || deletes;
    const next = { ...seal, owner: seal.owner.copy(), all: seal.all.copy(), hasDeleted };
    for (const layer of [next.owner, next.all]) layer.compact();
    updateBaseline(next, write, seal.ownership);
    return next;
  }
}
