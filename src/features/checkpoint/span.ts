/** The changes since one moment: the start of a checkpoint, or a seal. @module */
import type { ChangedRow } from "../../manager/manager.ts";
import type { Author, RowChange } from "../../ovsdb/change_set.ts";
import type { Database } from "../../ovsdb/database.ts";
import { guardedTablesOf } from "./guarded_tables.ts";
import { OTHERS } from "./journal_files.ts";
import { type OriginalRow, OriginalRows } from "./original_rows.ts";

export class Span {
  /** Also set by a change that leaves no original row, such as an erase request. */
  hasOwnersChanges = false;
  /** What each row was before the owner first changed it. */
  readonly #owners: OriginalRows;
  /** What each row was that somebody else changed before the owner did, if the owner ever did. */
  readonly #others: OriginalRows;
  #hadOwnersChanges = false;
  /** The rows that the last commit made the owner's, if other rows can refer to them. */
  #newTargets = new Set<string>();

  constructor(path: string, private readonly database: Database) {
    this.#owners = new OriginalRows(path, database);
    this.#others = new OriginalRows(path + OTHERS, database);
  }

  get hasOthersChanges(): boolean {
    return !this.#others.isEmpty;
  }

  isOwners(uuid: string): boolean {
    return this.#owners.has(uuid);
  }

  isNewTarget(uuid: string): boolean {
    return this.#newTargets.has(uuid);
  }

  /** Throws an OvsdbError. `takeBack` must follow if this or the commit fails. */
  add(changes: readonly RowChange[], isOwners: boolean, author: Author): void {
    const firsts = changes.filter(({ table, uuid }) => !this.#owners.has(uuid, table.name));
    this.#hadOwnersChanges = this.hasOwnersChanges;
    this.hasOwnersChanges ||= isOwners && changes.length > 0;
    const { targets } = guardedTablesOf(this.database.schema);
    const newTargets = firsts.filter(({ table }) => targets.has(table.name));
    this.#newTargets = new Set(newTargets.map(({ uuid }) => uuid));
    this.#owners.add(isOwners ? firsts : [], author);
    this.#others.add(isOwners ? [] : firsts, author);
  }

  /** A commit that was refused must not make its rows the owner's. */
  takeBack(): void {
    this.hasOwnersChanges = this.#hadOwnersChanges;
    this.#owners.takeBack();
  }

  /** Throws an OvsdbError. */
  markRestored(rows: readonly ChangedRow[]): void {
    this.#owners.markRestored(rows);
    this.#others.markRestored(rows);
  }

  committed(rows: readonly ChangedRow[]): void {
    this.#owners.dropShortLived(rows);
    this.#others.dropShortLived(rows);
  }

  /** Others' rows of tables for which `isIncluded` is true take the place of the owner's. */
  *originals(isIncluded: (table: string) => boolean): Generator<OriginalRow> {
    const seen = new Set<string>();
    for (const original of this.#others) {
      if (!isIncluded(original[0])) continue;
      seen.add(keyOf(original));
      yield original;
    }
    for (const original of this.#owners) if (!seen.has(keyOf(original))) yield original;
  }

  load(): void {
    this.#owners.load();
    this.#others.load();
  }

  /** Empty files stand for no changes, so that `replace` can be repeated after a kill. */
  createFiles(): void {
    this.#owners.createFile();
    this.#others.createFile();
  }

  /** Moves this span's files over those of `earlier`. */
  replace(earlier: Span): void {
    this.#owners.moveTo(earlier.#owners.path);
    this.#others.moveTo(earlier.#others.path);
  }
}

function keyOf([table, uuid]: OriginalRow): string {
  return `${table} ${uuid}`;
}
