/**
 * Hashes, compares and copies keys and values, in chunks of 8 bytes.
 *
 * A key is passed as three arguments. `low` and `high` are its first two chunks, padded with zeros,
 * so a key of up to four words stays in registers. `key` is its address in the scratch memory, from
 * which only the tail after those chunks is read.
 *
 * V8 removes a test of a constant size, but not a loop over one. So the first chunks are written
 * out, and a test guards each loop.
 * @module
 */
import { KEY, KEYS } from "../format.ts";
import { type i32, load, select, store, type u32, type u64 } from "./builtins.d.ts";
import {
  HAS_HASH,
  KEY_BYTES,
  NODE_BYTES,
  SECRET_0,
  SECRET_1,
  SECRET_2,
  SECRET_3,
  SECRETS,
  VALUE_BYTES,
} from "./constants.ts";
import { callerHash } from "./host.ts";
import { get32, get64, set32, set64 } from "./instructions.ts";

const TAIL = 16;
/** The size of a cache line. */
export const LINE_BYTES = 64;

export function chunkOf(first: i32, second: i32): u64 {
  return (first as u32 as u64) | (second as u32 as u64) << 32;
}

/** Clears the part of a key's chunk that lies beyond the key. */
function trim(chunk: u64, offset: i32): u64 {
  if (KEY_BYTES >= offset + 8) return chunk;
  return KEY_BYTES > offset ? chunk as u32 as u64 : 0;
}

export function lowOf(key: i32): u64 {
  return trim(get64(key), 0);
}

export function highOf(key: i32): u64 {
  return trim(get64(key + 8), 8);
}

/**
 * Keys come from the network, so there must be no set of keys that collides under every seed, as
 * there is for MurmurHash and similar hashes. This is NH, a universal family: add a secret to each
 * word, multiply the words in pairs, and sum the products.
 */
function hashOf(a: i32, b: i32, c: i32, d: i32, key: i32): i32 {
  if (HAS_HASH) return callerHash();
  let sum = product(a + SECRET_0, b + SECRET_1);
  if (KEY_BYTES > 8) sum += product(c + SECRET_2, d + SECRET_3);
  if (KEY_BYTES > TAIL) sum += sumOfTail(key);
  // Mixes the sum, so that each of its bits affects the low bits of the hash.
  return ((sum ^ sum >> 32) * 0x9e3779b97f4a7c15 >> 32) as i32;
}

function product(first: i32, second: i32): u64 {
  return (first as u32 as u64) * (second as u32 as u64);
}

function sumOfTail(key: i32): u64 {
  let sum = productAt(key, 16);
  if (KEY_BYTES > 24) sum += productAt(key, 24);
  if (KEY_BYTES > 32) sum += productAt(key, 32);
  if (KEY_BYTES > 40) sum += productAt(key, 40);
  if (KEY_BYTES > 48) {
    for (let at = 48; at < KEY_BYTES; at += 8) sum += productAt(key, at);
  }
  return sum;
}

/** JavaScript has just stored these two words, and one wide load would stall until both are done. */
function productAt(key: i32, at: i32): u64 {
  const second = select<i32>(get32(key + at + 4), 0, at + 4 < KEY_BYTES);
  return product(get32(key + at) + load<i32>(SECRETS + at), second + load<i32>(SECRETS + at + 4));
}

/** Hashes the key of a single operation. The caller's `hash` needs all of it in scratch memory. */
export function hashOfWords(a: i32, b: i32, c: i32, d: i32): i32 {
  if (HAS_HASH) {
    set64(KEYS, chunkOf(a, b));
    set64(KEYS + 8, chunkOf(c, d));
  }
  return hashOf(a, b, c, d, KEYS);
}

export function hashAt(key: i32): i32 {
  const low = lowOf(key);
  const high = highOf(key);
  return hashOf(low as i32, (low >> 32) as i32, high as i32, (high >> 32) as i32, key);
}

/** Returns 0 if the first two chunks of the node's key are these. It may read past the node. */
export function startDifference(node: i32, low: u64, high: u64): u64 {
  return trim(load<u64>(node, KEY), 0) ^ low | trim(load<u64>(node, KEY + 8), 8) ^ high;
}

/** Returns 0 if the rest of the node's key is the same too. */
export function tailDifference(node: i32, key: i32): u64 {
  return KEY_BYTES > TAIL ? compareTail(node, key) : 0;
}

function compareTail(node: i32, key: i32): u64 {
  let difference = differenceAt(node, key, 16);
  if (KEY_BYTES > 24) difference |= differenceAt(node, key, 24);
  if (KEY_BYTES > 32) difference |= differenceAt(node, key, 32);
  if (KEY_BYTES > 40) difference |= differenceAt(node, key, 40);
  if (KEY_BYTES > 48) {
    for (let at = 48; at < KEY_BYTES; at += 8) difference |= differenceAt(node, key, at);
  }
  return difference;
}

function differenceAt(node: i32, key: i32, at: i32): u64 {
  return trim(load<u64>(node + at, KEY) ^ get64(key + at), at);
}

export function storeKey(node: i32, low: u64, high: u64, key: i32): void {
  if (KEY_BYTES === 4) store<i32>(node, low as i32, KEY);
  else store<u64>(node, low, KEY);
  if (KEY_BYTES === 12) store<i32>(node, high as i32, KEY + 8);
  else if (KEY_BYTES > 12) store<u64>(node, high, KEY + 8);
  if (KEY_BYTES > TAIL) copyIn(node + KEY + TAIL, key + TAIL, KEY_BYTES - TAIL);
}

/** Loads both ends of a node into the cache. The result must go to SINK. */
export function touch(node: i32): i32 {
  const start = load<i32>(node);
  return LINE_BYTES % NODE_BYTES === 0 ? start : start ^ load<i32>(node + (NODE_BYTES - 4));
}

export function valueOf(node: i32): i32 {
  return node + (KEY + KEY_BYTES);
}

export function clearValue(node: i32): void {
  for (let at = 0; at < VALUE_BYTES; at += 4) store<i32>(valueOf(node) + at, 0);
}

/** Copies from the scratch memory to the table. */
export function copyIn(to: i32, from: i32, bytes: i32): void {
  if (bytes === 8) store<u64>(to, get64(from));
  else if (bytes > 0) copyManyIn(to, from, bytes);
}

function copyManyIn(to: i32, from: i32, bytes: i32): void {
  if (bytes >= 8) store<u64>(to, get64(from));
  if (bytes >= 16) store<u64>(to + 8, get64(from + 8));
  if (bytes >= 24) store<u64>(to + 16, get64(from + 16));
  if (bytes >= 32) {
    for (let at = 24; at <= bytes - 8; at += 8) store<u64>(to + at, get64(from + at));
  }
  if (bytes & 4) store<i32>(to + (bytes - 4), get32(from + (bytes - 4)));
}

/** Copies from the table to the scratch memory. */
export function copyOut(to: i32, from: i32, bytes: i32): void {
  if (bytes === 8) set64(to, load<u64>(from));
  else if (bytes > 0) copyManyOut(to, from, bytes);
}

function copyManyOut(to: i32, from: i32, bytes: i32): void {
  if (bytes >= 8) set64(to, load<u64>(from));
  if (bytes >= 16) set64(to + 8, load<u64>(from + 8));
  if (bytes >= 24) {
    for (let at = 16; at <= bytes - 8; at += 8) set64(to + at, load<u64>(from + at));
  }
  if (bytes & 4) set32(to + (bytes - 4), load<i32>(from + (bytes - 4)));
}

/** Copies one node's key and value to another node. */
export function copyEntry(to: i32, from: i32): void {
  const bytes = KEY_BYTES + VALUE_BYTES;
  if (bytes >= 8) copyChunk(to, from, 0);
  if (bytes >= 16) copyChunk(to, from, 8);
  if (bytes >= 24) copyChunk(to, from, 16);
  if (bytes >= 32) {
    for (let at = 24; at <= bytes - 8; at += 8) copyChunk(to, from, at);
  }
  if (bytes & 4) store<i32>(to + bytes, load<i32>(from + bytes));
}

function copyChunk(to: i32, from: i32, at: i32): void {
  store<u64>(to + at, load<u64>(from + at, KEY), KEY);
}
