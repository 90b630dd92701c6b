/** Reads and edits the rows of a store. row_records.ts has the format of each. @module */
import { encodeUtf8 } from "../../base/text.ts";
import type { Snapshot } from "../../osps/foreign_change.ts";
import type { Store } from "../../osps/store.ts";
import { AGENT_STORE_NAME, storeAt } from "../../osps/stores.ts";
import {
  type EncodedRow,
  isMainKey,
  isSeedName,
  joinRow,
  NO_SUPPLEMENT,
  type Parse,
  parseRecord,
  parseWhole,
  parseWithinHeap,
  prefixOf,
  type RowAddress,
  type StoredRow,
  SUPPLEMENT_KEY,
  SUPPLEMENT_PREFIX,
  supplementKey,
} from "./row_records.ts";

/**
 * Each pass parses the rows one at a time, in key order, since all of them at once might not fit in
 * the heap. A wide set or map has a LongList for its array.
 */
export interface StoredRows extends Iterable<StoredRow> {
  readonly length: number;
  /** The persistent rows of the seed that a client has deleted: each one's table, by name. */
  readonly deletedSeedRows: ReadonlyMap<string, string>;
}

/** The part of a store that rows need. */
export interface Records extends Pick<Store, "get" | "set" | "delete" | "forEach"> {
  /** Only `RowStore.rows` needs this. */
  snapshot?(): Snapshot;
  readonly onEdit?: (edit: RowEdit) => void;
}

export type RowEdit =
  & (
    | { readonly kind: "add" | "remove"; readonly row: EncodedRow; readonly copy: number }
    | { readonly kind: "seed"; readonly name: string; readonly table: string | undefined }
  )
  & {
    /** The database row whose change this is. Undefined if flash changes first, as in an import. */
    readonly uuid: string | undefined;
  };

const DELETED_SEED_ROW_PREFIX = "-";
const utf8 = new TextDecoder();

export function rowStoreAt(stateDir: string): Store {
  return storeAt(stateDir, AGENT_STORE_NAME, { preserved: true });
}

/** Reads the rows of a store that is not open, for a tool. They are plain JSON, with no LongList. */
export function readRows(store: Store): StoredRows {
  return storedRows(store.read(() => store.snapshot()), parseWhole);
}

/** Returns the rows of a snapshot, or only those whose main record has one of `keys`. */
export function rowsIn(snapshot: Snapshot, keys?: ReadonlySet<string>): StoredRows {
  return storedRows(snapshot, parseWithinHeap, keys);
}

/** Reads and edits the rows of an open store. After a failed write it is stale: make a new one. */
export class RowStore {
  #knownCopies: Copies | undefined;

  constructor(private readonly store: Records) {}

  /** Finding the copies takes several passes over the store, and a boot does not need them. */
  get #copies(): Copies {
    return this.#knownCopies ??= new Copies(this.store);
  }

  /** Returns a snapshot of the rows. It stays readable after the store is closed. */
  rows(): StoredRows {
    return rowsIn(this.store.snapshot!());
  }

  deletedSeedRows(): Map<string, string> {
    return deletedSeedRowsIn(this.store);
  }

  /** Records that the seeded row of that name and table is deleted or, without a table, is not. */
  setSeedRowDeleted(name: string, table: string | undefined, uuid?: string): void {
    const key = DELETED_SEED_ROW_PREFIX + name;
    if (table === undefined && this.store.get(key) === undefined) return;
    this.store.onEdit?.({ kind: "seed", name, table, uuid });
    this.store.set(key, encodeUtf8(table ?? ""));
  }

  has({ key, copy }: RowAddress): boolean {
    return this.store.get(key) !== undefined && (this.#copies.of(key)?.has(copy) ?? copy === 0);
  }

  /** `previous` is where the row was, so that storing it unchanged writes nothing. */
  add(row: EncodedRow, previous?: RowAddress, uuid?: string): RowAddress {
    const address = this.#add(row, previous);
    const stored = () => ({ ...this.#rowAt(address), replaces: row.replaces });
    this.store.onEdit?.({ kind: "add", row: stored(), copy: address.copy, uuid });
    return address;
  }

  remove(address: RowAddress, uuid?: string): void {
    this.store.onEdit?.({ kind: "remove", row: this.#rowAt(address), copy: address.copy, uuid });
    this.#dropOrphans();
    const copies = this.#copies.of(address.key);
    if (copies?.delete(address.copy)) this.store.delete(supplementKey(address));
    this.#copies.set(address.key, copies);
    if (!copies?.size) this.store.delete(address.key);
  }

  /** Returns the addresses of the rows with these contents. */
  findAlike({ key, supplement }: EncodedRow): RowAddress[] {
    return Array.from(this.#copies.of(key) ?? [0], (copy) => ({ key, copy }))
      .filter((address) => this.has(address) && this.#rowAt(address).supplement === supplement);
  }

  /** Removes a row with these contents, `copy` if possible. Returns false if there is none. */
  removeAlike(row: EncodedRow, copy: number): boolean {
    const wanted = { key: row.key, copy };
    const isThere = this.has(wanted) && this.#rowAt(wanted).supplement === row.supplement;
    const address = isThere ? wanted : this.findAlike(row).at(0);
    if (address !== undefined) this.remove(address);
    return address !== undefined;
  }

  #rowAt(address: RowAddress): EncodedRow {
    const { key } = address;
    const record = this.store.get(supplementKey(address));
    const supplement = record === undefined ? NO_SUPPLEMENT : utf8.decode(record);
    return { key, main: this.store.get(key)!, supplement };
  }

  #add({ key, main, supplement }: EncodedRow, previous?: RowAddress): RowAddress {
    this.#dropOrphans();
    const isFirst = this.store.get(key) === undefined;
    this.store.set(key, main);
    if (isFirst && supplement === NO_SUPPLEMENT) return { key, copy: 0 };

    const copies = this.#copies.of(key) ?? new Set();
    const addCopy = (copy: number, text: string) => {
      copies.add(copy);
      this.store.set(supplementKey({ key, copy }), encodeUtf8(text));
    };
    if (!isFirst && copies.size === 0) addCopy(0, NO_SUPPLEMENT);
    let copy = previous?.key === key && !copies.has(previous.copy) ? previous.copy : copies.size;
    while (copies.has(copy)) copy++;
    addCopy(copy, supplement);
    this.#copies.set(key, copies);
    return { key, copy };
  }

  #dropOrphans(): void {
    for (const key of this.#copies.orphans.splice(0)) this.store.delete(key);
  }
}

/** Which copies of each main record have a supplement. */
class Copies {
  /** The keys of the supplements whose row OpenSync's PSM has removed. */
  readonly orphans: string[] = [];
  /**
   * By the start of the main record's key. A row with only copy 0 is looked up in the store
   * instead, since a store may have too many of those for the heap.
   */
  readonly #several = new Map<string, Set<number>>();
  #hasSupplements = false;

  constructor(private readonly store: Pick<Records, "get" | "forEach">) {
    store.forEach((key) => this.#hasSupplements ||= SUPPLEMENT_KEY.test(key), SUPPLEMENT_PREFIX);
    if (!this.#hasSupplements) return;
    // As a number, enough of a key to tell it from all others takes a third of the memory.
    const numberOf = (key: string) => parseInt(key.slice(0, 13), 16);
    const mainKeys = new Set<number>();
    store.forEach((key) => isMainKey(key) && mainKeys.add(numberOf(key)));
    store.forEach((key) => {
      const [, prefix, copy] = SUPPLEMENT_KEY.exec(key) ?? [];
      if (prefix === undefined) return;
      if (!mainKeys.has(numberOf(prefix))) this.orphans.push(key);
      else if (copy !== "0") this.set(prefix, (this.of(prefix) ?? new Set()).add(Number(copy)));
    }, SUPPLEMENT_PREFIX);
  }

  /** Returns undefined if the record has no supplement. After changing the result, call `set`. */
  of(key: string): Set<number> | undefined {
    if (!this.#hasSupplements) return undefined;
    const hasFirst = () => this.store.get(supplementKey({ key, copy: 0 })) !== undefined;
    return this.#several.get(prefixOf(key)) ?? (hasFirst() ? new Set([0]) : undefined);
  }

  set(key: string, copies: Set<number> | undefined): void {
    if (copies === undefined) return;
    this.#hasSupplements = true;
    if (copies.size > Number(copies.has(0))) this.#several.set(prefixOf(key), copies);
    else this.#several.delete(prefixOf(key));
  }
}

function storedRows(snapshot: Snapshot, parse: Parse, keys?: ReadonlySet<string>): StoredRows {
  const copies = new Copies(snapshot);
  const isWanted = (key: string) => isMainKey(key) && (keys?.has(key) ?? true);
  let length = 0;
  for (const key of snapshot.keys()) if (isWanted(key)) length += copies.of(key)?.size ?? 1;
  return {
    length,
    deletedSeedRows: deletedSeedRowsIn(snapshot),
    *[Symbol.iterator]() {
      for (const [key, main] of snapshot.inKeyOrder()) {
        if (!isWanted(key)) continue;
        const numbers = copies.of(key);
        if (numbers === undefined) yield joinRow(key, 0, parseRecord(main, parse), {});
        for (const copy of [...numbers ?? []].sort((a, b) => a - b)) {
          const supplement = snapshot.get(supplementKey({ key, copy }))!;
          yield joinRow(key, copy, parseRecord(main, parse), parseRecord(supplement, parse));
        }
      }
    },
  };
}

function deletedSeedRowsIn(store: Pick<Records, "forEach">): Map<string, string> {
  const tables: [name: string, table: string][] = [];
  store.forEach((key, table) => {
    if (isSeedName(key.slice(1))) tables.push([key.slice(1), utf8.decode(table)]);
  }, DELETED_SEED_ROW_PREFIX);
  // Sorted, so that two exports of one store are alike.
  return new Map(tables.sort());
}
