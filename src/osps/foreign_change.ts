/** What another program has done to a store's file, for an owner that decides what to do. @module */
import { isTorn } from "./damage.ts";
import { parsePsfs } from "./psfs.ts";
import { compareBytes, keyTextOf, valueOf } from "./record.ts";
import type { RecordMap } from "./record_map.ts";

/** The keys and values that a store had at one moment. */
export interface Snapshot {
  get(key: string): Uint8Array | undefined;
  keys(): Iterable<string>;
  forEach: RecordMap["forEach"];
  inKeyOrder(): Iterable<[string, Uint8Array]>;
}

export interface ForeignChange {
  /** Differs for each state of the file. */
  readonly stamp: string;
  /** What the store contained before the change. */
  readonly ours: Snapshot;
  /** Reads the file. Returns undefined if it is missing. */
  compare(maxChanges: number): Comparison | undefined;
}

export interface Comparison {
  readonly theirs: Snapshot;
  readonly size: number;
  /** The keys that were added, removed or given another value, up to `maxChanges` of them. */
  readonly changedKeys: readonly string[];
  /** Our records are still at the start of the file, and single records follow, but no batch. */
  readonly isPlainAppend: boolean;
  /**
   * - `decayed`: the file has the size that we left it with, and is corrupt.
   * - `broken`: it has any other bytes that do not count.
   */
  readonly state: "whole" | "decayed" | "broken";
}

/**
 * Runs when `open` finds the file changed. With `load` the store takes the file's contents. With
 * `overwrite` it keeps its own, and the next write replaces the file. To put the decision off, it
 * throws, which fails the `open`.
 */
export type Arbiter = (change: ForeignChange) => "load" | "overwrite";

export function snapshotOf(records: RecordMap): Snapshot {
  return {
    get: (key) => records.get(key),
    keys: () => records.keys(),
    forEach: (visit, prefix) => records.forEach(visit, prefix),
    *inKeyOrder() {
      for (const record of records.inKeyOrder()) yield [keyTextOf(record), valueOf(record)];
    },
  };
}

export function compareFile(
  file: Uint8Array,
  ours: { readonly records: RecordMap; readonly size: number },
  maxChanges: number,
): Comparison {
  const { records, damage, lastSealAt } = parsePsfs(file);
  const isPlainAppend = ours.size > 0 && file.length > ours.size && lastSealAt < ours.size &&
    changedKeys(ours.records, parsePsfs(file.subarray(0, ours.size)).records, 1).length === 0;
  const isDecayed = file.length === ours.size && damage.some((it) => !isTorn(file, it));
  return {
    theirs: snapshotOf(records),
    size: file.length,
    changedKeys: changedKeys(ours.records, records, maxChanges),
    isPlainAppend,
    state: damage.length === 0 ? "whole" : isDecayed ? "decayed" : "broken",
  };
}

function changedKeys(before: RecordMap, after: RecordMap, most: number): string[] {
  const keys: string[] = [];
  for (const record of before) {
    if (after.find(record) === undefined && keys.push(keyTextOf(record)) >= most) return keys;
  }
  for (const record of after) {
    const earlier = before.find(record);
    const isChanged = earlier === undefined || compareBytes(earlier, record) !== 0;
    if (isChanged && keys.push(keyTextOf(record)) >= most) break;
  }
  return keys;
}
