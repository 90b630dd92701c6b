/**
 * The operations on a group of keys, packed in the scratch memory. Each runs as several short loops
 * over the group, with few branches, so that the processor has many cache misses in flight.
 *
 * Each writes an outcome for every key, and returns the number that succeeded. `slot` is 4 times a
 * key's index, which is its offset in the arrays of format.ts.
 * @module
 */
import {
  BUCKETS,
  BUSY,
  FOUND,
  FULL,
  HEAD,
  KEYS,
  NO_WAIT,
  OUTCOMES,
  PENDING,
  PULLED,
  SINK,
  STATES,
  VALUES,
} from "../format.ts";
import { i32, load, select } from "./builtins.d.ts";
import { bucketOf, isVacant } from "./chain.ts";
import { BUCKET_BYTES, HAS_HASH, KEY_BYTES, VALUE_BYTES } from "./constants.ts";
import {
  copyOut,
  hashAt,
  highOf,
  LINE_BYTES,
  lowOf,
  startDifference,
  tailDifference,
  touch,
  valueOf,
} from "./fields.ts";
import { isUndisturbed } from "./locks.ts";
import { fence } from "./memory_order.ts";
import { pullKey, pushKey, searchLocked } from "./operations.ts";
import { get32, set32 } from "./instructions.ts";

/** Reused nodes could lead a search in a circle, so a longer chain is searched under its lock. */
const MAX_ROUNDS = 16;
/** Up to this size, copying a value that is not wanted costs less than a mispredicted branch. */
const SMALL_VALUE_BYTES = 16;

function keyAt(slot: i32): i32 {
  return KEYS + slot * (KEY_BYTES >> 2);
}

function valueAt(slot: i32): i32 {
  return VALUES + slot * (VALUE_BYTES >> 2);
}

/** Finds each key's bucket, then loads its lock word and the end of its head into the cache. */
function findBuckets(end: i32): void {
  for (let slot = 0; slot < end; slot += 4) {
    set32(BUCKETS + slot, bucketOf(hashAt(keyAt(slot))));
  }
  for (let slot = 0; slot < end; slot += 4) {
    const bucket = get32(BUCKETS + slot);
    set32(STATES + slot, load<i32>(bucket));
    if (LINE_BYTES % BUCKET_BYTES !== 0) set32(SINK, load<i32>(bucket + (BUCKET_BYTES - 4)));
  }
}

/**
 * Compares a key with one node, and writes the outcome so far. If the search must go on, it joins
 * the pending ones, which end at `pending`. Returns their new end.
 */
function visitNode(node: i32, slot: i32, pending: i32): i32 {
  const key = keyAt(slot);
  const link = load<i32>(node);
  const difference = startDifference(node, lowOf(key), highOf(key)) | tailDifference(node, key);
  const found = i32(difference === 0) & i32(!isVacant(link));
  if (VALUE_BYTES <= SMALL_VALUE_BYTES) copyOut(valueAt(slot), valueOf(node), VALUE_BYTES);
  else if (found) copyOut(valueAt(slot), valueOf(node), VALUE_BYTES);
  set32(OUTCOMES + slot, found);
  set32(pending, link);
  set32(pending + 4, slot);
  return pending + (i32(link > 0) & ~found) * 8;
}

/** Follows all the chains side by side, without locks. A search that is cut short is left BUSY. */
function followChains(end: i32): void {
  let pending = PENDING;
  for (let slot = 0; slot < end; slot += 4) {
    pending = visitNode(get32(BUCKETS + slot) + HEAD, slot, pending);
  }
  for (let round = 1; round < MAX_ROUNDS && pending > PENDING; round++) {
    const last = pending;
    let loaded = 0;
    for (let at = PENDING; at < last; at += 8) loaded ^= touch(get32(at));
    set32(SINK, loaded);
    pending = PENDING;
    for (let at = PENDING; at < last; at += 8) {
      pending = visitNode(get32(at), get32(at + 4), pending);
    }
  }
  for (let at = PENDING; at < pending; at += 8) set32(OUTCOMES + get32(at + 4), BUSY);
}

export function searchGroup(count: i32, flags: i32): i32 {
  const end = 4 * count;
  findBuckets(end);
  if (!HAS_HASH) {
    fence();
    followChains(end);
    fence();
  }
  let found = 0;
  for (let slot = 0; slot < end; slot += 4) {
    const bucket = get32(BUCKETS + slot);
    let outcome = get32(OUTCOMES + slot);
    if (HAS_HASH || outcome === BUSY || !isUndisturbed(bucket, get32(STATES + slot))) {
      const key = keyAt(slot);
      outcome = searchLocked(bucket, lowOf(key), highOf(key), key, valueAt(slot), flags);
      set32(OUTCOMES + slot, outcome);
      if (outcome === BUSY) flags |= NO_WAIT;
    }
    found += i32(outcome === FOUND);
  }
  return found;
}

/** Loads each chain's second node into the cache. A chain with none loads address 0 instead. */
function warmChains(end: i32): void {
  let loaded = 0;
  for (let slot = 0; slot < end; slot += 4) {
    const link = load<i32>(get32(BUCKETS + slot), HEAD);
    loaded ^= touch(select<i32>(link, 0, link > 0));
  }
  set32(SINK, loaded);
}

export function pushGroup(count: i32, flags: i32): i32 {
  const end = 4 * count;
  findBuckets(end);
  warmChains(end);
  let stored = 0;
  for (let slot = 0; slot < end; slot += 4) {
    const key = keyAt(slot);
    const bucket = get32(BUCKETS + slot);
    const outcome = pushKey(bucket, lowOf(key), highOf(key), key, valueAt(slot), flags & NO_WAIT);
    set32(OUTCOMES + slot, outcome);
    if (outcome === BUSY) flags |= NO_WAIT;
    else stored += i32(outcome !== FULL);
  }
  return stored;
}

export function pullGroup(count: i32, flags: i32): i32 {
  const end = 4 * count;
  findBuckets(end);
  warmChains(end);
  let pulled = 0;
  for (let slot = 0; slot < end; slot += 4) {
    const key = keyAt(slot);
    const outcome = pullKey(
      get32(BUCKETS + slot),
      lowOf(key),
      highOf(key),
      key,
      0,
      flags & NO_WAIT,
    );
    set32(OUTCOMES + slot, outcome);
    if (outcome === BUSY) flags |= NO_WAIT;
    pulled += i32(outcome === PULLED);
  }
  return pulled;
}
