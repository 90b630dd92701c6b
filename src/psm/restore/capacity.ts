/**
 * Keeps a restore inside the heap, however much another program has stored. It counts what each row
 * will cost, and chooses the rows that fit. The others stay on flash, and are only counted.
 * @module
 */
import CRC32 from "crc-32";
import { LongList } from "../../base/json/long_list.ts";
import { growthBytes } from "../../ovsdb/row_weight.ts";
import type { DecodedRow } from "../format/decode.ts";
import type { StoredHead, StoredRow } from "../format/row_records.ts";
import type { ProblemSummary } from "../status.ts";

export const TOO_LARGE = "the stored rows take more memory than limits.databaseBytes allows";

/** The memory that the plan and the index need for each row, beside its values. */
const ROW_OVERHEAD_BYTES = 256;
/** The memory of a held row: its key, its reason and its bookkeeping. */
const HELD_ROW_BYTES = 480;
const VALUE_BYTES = 56;
const SLOT_BYTES = 8;
const STRING_BYTES = 24;

/** Returns the memory that a row takes in the database and in the plan. */
export function placedBytes({ table, values }: DecodedRow): number {
  return ROW_OVERHEAD_BYTES + growthBytes(table.schema, undefined, { uuid: "", values, serial: 0 });
}

export function heldBytes({ columns, names }: StoredHead): number {
  return HELD_ROW_BYTES + jsonBytes(columns) + jsonBytes(names);
}

/** Estimates the memory of parsed JSON. A LongList's elements are not in the heap. */
export function jsonBytes(json: unknown): number {
  if (json === undefined) return 0;
  let bytes = 0;
  for (const unseen = [json]; unseen.length > 0;) {
    const item = unseen.pop();
    if (typeof item === "string") bytes += STRING_BYTES + item.length;
    if (typeof item !== "object" || item === null || item instanceof LongList) continue;
    bytes += VALUE_BYTES;
    for (const member of Object.values(item)) {
      bytes += Array.isArray(item) ? SLOT_BYTES : VALUE_BYTES;
      unseen.push(member);
    }
  }
  return bytes;
}

/** Returns the least memory that decoding the row's wide sets and maps would take. */
export function wideBytes({ row, columns }: StoredRow): number {
  let bytes = 0;
  for (const members of columns === undefined ? [row] : [row, columns]) {
    for (const name in members) {
      const json = members[name];
      const list: unknown = Array.isArray(json) && json[1];
      if (list instanceof LongList) bytes += list.atomBytes;
    }
  }
  return bytes;
}

/** What each stored row would cost, by its place in the store. */
export class RowCosts {
  total = 0;
  readonly #bytes: Uint32Array;
  readonly #tables: Uint16Array;
  readonly #totals: { name: string; bytes: number }[] = [];

  constructor(rowCount: number) {
    this.#bytes = new Uint32Array(rowCount);
    this.#tables = new Uint16Array(rowCount);
  }

  /** `table` is empty if the schema lacks it. A row that is never set costs nothing. */
  set(index: number, table: string, bytes: number): void {
    const totals = this.#totals;
    let at = totals.findIndex(({ name }) => name === table);
    if (at < 0) at = totals.push({ name: table, bytes: 0 }) - 1;
    totals[at].bytes += bytes;
    this.total += bytes;
    this.#bytes[index] = bytes;
    this.#tables[index] = at;
  }

  /**
   * Returns whether each row fits. The tables share the budget, so that a flood of rows in one table
   * does not keep out the router's settings. Within a table, the smallest rows come first.
   */
  choose(budget: number): (index: number) => boolean {
    const bytes = this.#bytes;
    const isChosen = new Uint8Array(bytes.length);
    const smallestFirst = bytes.map((_, index) => index).sort((a, b) => bytes[a] - bytes[b]);
    const fill = (share: number, table?: number) => {
      for (const index of smallestFirst) {
        if (isChosen[index] || (table !== undefined && this.#tables[index] !== table)) continue;
        if (bytes[index] > share) return;
        isChosen[index] = 1;
        share -= bytes[index];
        budget -= bytes[index];
      }
    };
    const totals = this.#totals;
    [...totals.keys()].sort((a, b) => totals[a].bytes - totals[b].bytes)
      .forEach((table, done) => fill(budget / (totals.length - done), table));
    fill(budget);
    return (index) => isChosen[index] === 1;
  }
}

/** The held rows that did not fit. They may be too many to list, so only flash has their keys. */
export class ExcessRows {
  count = 0;
  readonly #byTable = new Map<string, number>();
  /** Checksums, which take a third of the memory of the ids. */
  readonly #ids = new Set<number>();

  /** `table` is empty if the schema lacks it, since there may be any number of such names. */
  add(table: string, id: string | undefined): void {
    this.count++;
    this.#byTable.set(table, (this.#byTable.get(table) ?? 0) + 1);
    if (id !== undefined) this.#ids.add(CRC32.str(id) >> 1);
  }

  remove(table: string): void {
    const name = this.#byTable.has(table) ? table : "";
    this.count--;
    this.#byTable.set(name, this.#byTable.get(name)! - 1);
  }

  /** A rare false "yes" only keeps a stored reference that would have been dropped. */
  mayHaveId(id: string): boolean {
    return this.#ids.has(CRC32.str(id) >> 1);
  }

  summarize(): ProblemSummary[] {
    return [...this.#byTable].filter(([, rows]) => rows > 0)
      .map(([table, rows]) => ({ table, state: "held", reason: TOO_LARGE, rows }));
  }
}
