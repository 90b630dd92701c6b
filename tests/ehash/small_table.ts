// Tables from one word to one word, handled with plain numbers.
import { Ehash, Outcome } from "../../src/ehash/mod.ts";

/** One bucket unless told otherwise, so that every key collides. */
export function smallTable(options = {}) {
  return Ehash.create({ keyWords: 1, valueWords: 1, buckets: 1, poolNodes: 8, ...options });
}

export function push(table, key, value = key) {
  return table.push(Int32Array.of(key), 0, Int32Array.of(value), 0);
}

export function pull(table, key) {
  return table.pull(Int32Array.of(key), 0);
}

/** The value, or the name of the outcome. */
export function lookUp(table, key) {
  const value = new Int32Array(1), outcome = table.search(Int32Array.of(key), 0, value, 0);
  if (outcome === Outcome.Found) return value[0];
  return Object.keys(Outcome).find((name) => Outcome[name] === outcome);
}

export function keysOf(table) {
  return [...table.entries()].map(([key]) => key[0]).sort((a, b) => a - b);
}
