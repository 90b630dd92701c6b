/**
 * Rows as records of the store `ovsdb_persist`.
 *
 * A row's main record has exactly the key and bytes that OpenSync would write. What that format
 * omits goes in a second record, the supplement, whose key is so short that OpenSync ignores it.
 * Identical rows share a main record and have a supplement each. A main record with no supplement
 * stands for one row.
 * @module
 */
import { sha256Hex } from "../../base/digest.ts";
import { scaledToHeap } from "../../base/heap.ts";
import { encodeUtf8 } from "../../base/text.ts";
import {
  isObject,
  type Json,
  type JsonObject,
  parseJson,
  stringifyJson,
} from "../../base/json/json.ts";
import { parseWide, TooManyValues } from "../../base/json/long_list.ts";
import { JsonWriter, OutputLimitError } from "../../base/json/writer.ts";
import type { Snapshot } from "../../osps/foreign_change.ts";
import { type Store, StoreFull } from "../../osps/store.ts";
import { AGENT_STORE_NAME, storeAt } from "../../osps/stores.ts";
import { jsonMember, type Member, writeObject, writeString } from "./canonical.ts";

export interface Supplement {
  /** How other stored rows refer to this one. It is the row's uuid when it was first stored. */
  readonly id?: string;
  /** Columns that add to those of the main record, or replace them. */
  readonly columns?: JsonObject;
  /** The identity columns of each volatile row that this one refers to, by that row's uuid. */
  readonly names?: JsonObject;
  /** The name of the seeded row that this one started as. */
  readonly seed?: string;
}

export interface RowAddress {
  readonly key: string;
  /** Tells identical rows apart. */
  readonly copy: number;
}

export interface RowContent extends Supplement {
  readonly table: string;
  /** The columns of the main record. */
  readonly row: JsonObject;
}

export interface StoredRow extends RowAddress, RowContent {
  /** Set if the record is not a row. `table` and `row` are then empty. */
  readonly fault?: string;
}

/**
 * Each pass parses the rows one at a time, in key order, since all of them at once might not fit in
 * the heap. A wide set or map has a LongList for its array.
 */
export interface StoredRows extends Iterable<StoredRow> {
  readonly length: number;
  /** The persistent rows of the seed that a client has deleted: each one's table, by name. */
  readonly deletedSeedRows: ReadonlyMap<string, string>;
}

/** A stored row without its main columns, which are too large to keep in memory. */
export type StoredHead = Omit<StoredRow, "row">;

/** A row that is ready to be stored. */
export interface EncodedRow {
  readonly key: string;
  readonly main: Uint8Array;
  readonly supplement: string;
  /** In an import, the removed rows whose place in the database this one takes. */
  readonly replaces?: readonly RowAddress[];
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

const KEY_LENGTH = 64;
const KEY_PREFIX_LENGTH = 32;
const SUPPLEMENT_KEY = /^\+([\da-f]{32})\.(0|[1-9]\d{0,8})$/;
const ID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;
const SEED_NAME = /^[\da-f]{24}\.\d{1,9}$/;
const DELETED_SEED_ROW_PREFIX = "-";
const NO_SUPPLEMENT = "{}";
const RECORD_OPENING = encodeUtf8('{"row":');
/** A restore needs both a record's text and its values in the heap, which limits a row's size. */
const MAX_ROW_BYTES = 12 * 1024 * 1024;
/** Space in a record for the table's name, beside the row. */
const RECORD_EXTRA_BYTES = 1024;
/** The most values that a record may have outside its wide sets and maps, under the usual heap cap. */
const USUAL_RECORD_VALUES = 250_000;
const NOT_A_ROW = "the record is not a row in JSON";
const TOO_LARGE_TO_READ = "the record is too large to read";
const utf8 = new TextDecoder();
/** Rows are written as bytes: as strings, a large one would take several times its size. */
const out = new JsonWriter();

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

/** Parses a row's JSON, or throws TooManyValues. */
export function parseRowJson(bytes: Uint8Array, decoder?: typeof utf8): Json {
  return parseWide(
    bytes,
    Math.max(USUAL_RECORD_VALUES, scaledToHeap(USUAL_RECORD_VALUES)),
    decoder,
  );
}

export function isMainKey(key: string): boolean {
  return key.length === KEY_LENGTH;
}

export function addressText({ key, copy }: RowAddress): string {
  return copy === 0 ? key : `${key}.${copy}`;
}

export function columnsOf(content: RowContent): JsonObject {
  return content.columns === undefined ? content.row : { ...content.row, ...content.columns };
}

export function headOf(
  { key, copy, table, id, columns, names, seed, fault }: StoredRow,
): StoredHead {
  return { key, copy, table, id, columns, names, seed, fault };
}

export function supplementText({ id, columns = {}, names = {}, seed }: Supplement): string {
  const unlessEmpty = (json: JsonObject) => Object.keys(json).length > 0 ? json : undefined;
  return stringifyJson({ id, columns: unlessEmpty(columns), names: unlessEmpty(names), seed });
}

/** Returns `row` itself if it has an id already. */
export function withId(row: EncodedRow, id: string): EncodedRow {
  const supplement = parseRecord(encodeUtf8(row.supplement), parseWithinHeap);
  if (typeof supplement === "string" || supplement.id !== undefined) return row;
  return { ...row, supplement: supplementText({ ...supplement, id }) };
}

/** Returns the text that a main record's key and its supplements' keys have in common. */
export function prefixOfRecord(key: string): string {
  return prefixOf(key.replace(/^\+/, ""));
}

/** Throws StoreFull if the row is too large. */
export function encodeRow(
  table: string,
  row: readonly Member[],
  supplement: Supplement,
): EncodedRow {
  try {
    out.append(encodeUtf8(`${table}\0`));
    const rowStart = out.length;
    out.limitTo(rowStart + MAX_ROW_BYTES);
    writeObject(out, row);
    const rowEnd = out.length;
    out.limitTo(Infinity);
    out.ascii("\0");
    const key = sha256Hex(out.view());

    // The record contains the same text as was hashed, so reuse it.
    out.length = rowEnd;
    out.ascii(',"table":');
    writeString(out, table);
    out.ascii("}\0");
    const main = new Uint8Array(RECORD_OPENING.length + out.length - rowStart);
    main.set(RECORD_OPENING);
    main.set(out.view(rowStart), RECORD_OPENING.length);
    return { key, main, supplement: supplementText(supplement) };
  } catch (error) {
    if (!(error instanceof OutputLimitError)) throw error;
    throw new StoreFull(`a persistent row takes at most ${MAX_ROW_BYTES} bytes on flash`);
  } finally {
    out.reset();
  }
}

export function encodeContent(content: RowContent): EncodedRow {
  const row = Object.entries(content.row).map(([name, json]) => jsonMember(name, json!));
  return encodeRow(content.table, row, content);
}

export function isRowContent(json: Json | undefined): json is JsonObject & RowContent {
  if (!isObject(json)) return false;
  const { table, row, id, columns, names, seed } = json;
  return typeof table === "string" && isObject(row) &&
    (id === undefined || typeof id === "string" && ID.test(id)) &&
    (seed === undefined || isSeedName(seed)) &&
    (columns === undefined || isObject(columns)) && (names === undefined || isObject(names));
}

export function isSeedName(json: Json): boolean {
  return typeof json === "string" && SEED_NAME.test(json);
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
    store.forEach((key) => this.#hasSupplements ||= SUPPLEMENT_KEY.test(key));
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
    });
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

type Parse = (text: Uint8Array) => Json;

function storedRows(snapshot: Snapshot, parse: Parse, keys?: ReadonlySet<string>): StoredRows {
  const copies = new Copies(snapshot);
  const isWanted = (key: string) => isMainKey(key) && (keys?.has(key) ?? true);
  let length = 0;
  snapshot.forEach((key) => length += isWanted(key) ? copies.of(key)?.size ?? 1 : 0);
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
  const tables = new Map<string, string>();
  store.forEach((key, table) => {
    if (!key.startsWith(DELETED_SEED_ROW_PREFIX) || !isSeedName(key.slice(1))) return;
    tables.set(key.slice(1), utf8.decode(table));
  });
  return tables;
}

function joinRow(
  key: string,
  copy: number,
  main: JsonObject | string,
  supplement: JsonObject | string,
): StoredRow {
  if (typeof main !== "string" && typeof supplement !== "string") {
    const { table, row } = main;
    const { id, columns, names, seed } = supplement;
    const stored = { key, copy, table, row, id, columns, names, seed };
    if (isRowContent(stored)) return stored;
  }
  const fault = [main, supplement].find((it) => typeof it === "string") ?? NOT_A_ROW;
  return { key, copy, table: "", row: {}, fault };
}

function prefixOf(key: string): string {
  return key.slice(0, KEY_PREFIX_LENGTH);
}

function supplementKey({ key, copy }: RowAddress): string {
  return `+${prefixOf(key)}.${copy}`;
}

function parseWhole(text: Uint8Array): Json {
  return parseJson(utf8.decode(text));
}

function parseWithinHeap(text: Uint8Array): Json {
  const maxBytes = Math.max(MAX_ROW_BYTES, scaledToHeap(MAX_ROW_BYTES)) + RECORD_EXTRA_BYTES;
  if (text.length > maxBytes) throw new TooManyValues();
  return parseRowJson(text, utf8);
}

/** Returns the reason, as a string, if the record cannot be read. */
function parseRecord(value: Uint8Array, parse: Parse): JsonObject | string {
  try {
    const json = parse(value[value.length - 1] === 0 ? value.subarray(0, -1) : value);
    return isObject(json) ? json : NOT_A_ROW;
  } catch (error) {
    // The parser's message would quote the text, which may contain a password.
    return error instanceof TooManyValues ? TOO_LARGE_TO_READ : NOT_A_ROW;
  }
}
