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
import { StoreFull } from "../../osps/store.ts";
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

const KEY_LENGTH = 64;
const KEY_PREFIX_LENGTH = 32;
export const SUPPLEMENT_PREFIX = "+";
export const SUPPLEMENT_KEY = /^\+([\da-f]{32})\.(0|[1-9]\d{0,8})$/;
const ID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;
const SEED_NAME = /^[\da-f]{24}\.\d{1,9}$/;
export const NO_SUPPLEMENT = "{}";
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

export type Parse = (text: Uint8Array) => Json;

export function joinRow(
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

export function prefixOf(key: string): string {
  return key.slice(0, KEY_PREFIX_LENGTH);
}

export function supplementKey({ key, copy }: RowAddress): string {
  return `${SUPPLEMENT_PREFIX}${prefixOf(key)}.${copy}`;
}

export function parseWhole(text: Uint8Array): Json {
  return parseJson(utf8.decode(text));
}

export function parseWithinHeap(text: Uint8Array): Json {
  const maxBytes = Math.max(MAX_ROW_BYTES, scaledToHeap(MAX_ROW_BYTES)) + RECORD_EXTRA_BYTES;
  if (text.length > maxBytes) throw new TooManyValues();
  return parseRowJson(text, utf8);
}

/** Returns the reason, as a string, if the record cannot be read. */
export function parseRecord(value: Uint8Array, parse: Parse): JsonObject | string {
  try {
    const json = parse(value[value.length - 1] === 0 ? value.subarray(0, -1) : value);
    return isObject(json) ? json : NOT_A_ROW;
  } catch (error) {
    // The parser's message would quote the text, which may contain a password.
    return error instanceof TooManyValues ? TOO_LARGE_TO_READ : NOT_A_ROW;
  }
}
