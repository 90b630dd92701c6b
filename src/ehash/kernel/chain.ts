/**
 * One bucket's chain and its statistics. A bucket is known by its index or its address. Whoever
 * changes a chain has its write lock.
 * @module
 */
import {
  EMPTIED,
  END,
  FIRST_BUCKET,
  FIRST_COUNT,
  HEAD,
  MOST_POOLED,
  SHARED_COUNT,
} from "../format.ts";
import { atomic, type i32, load, select, store, type u32, type u64 } from "./builtins.d.ts";
import {
  BUCKET_BYTES,
  BUCKET_MASK,
  HAS_EQUALS,
  IS_FIRST_IN_SHARD,
  IS_LARGE,
  KEY_BYTES,
  OWN_SHARD,
} from "./constants.ts";
import { copyEntry, startDifference, tailDifference } from "./fields.ts";
import { callerEquals } from "./host.ts";
import { unlikely } from "./instructions.ts";
import { freeNode, takeNode } from "./pool.ts";

let evictions: u32 = 0;

export function bucketAt(index: i32): i32 {
  return FIRST_BUCKET + index * BUCKET_BYTES;
}

export function bucketOf(hash: i32): i32 {
  return bucketAt(hash & BUCKET_MASK);
}

/** Whether a head with this link contains no key: the link is NEVER_USED or an EMPTIED mark. */
export function isVacant(link: i32): boolean {
  return ((link - EMPTIED) as u32) <= (-EMPTIED as u32);
}

/** This needs no lock, because a head is never vacant while the bucket contains a key. */
export function isEmpty(bucket: i32): boolean {
  return isVacant(load<i32>(bucket, HEAD));
}

/** Returns the chain's first node, or 0. */
export function firstNode(bucket: i32): i32 {
  return isEmpty(bucket) ? 0 : bucket + HEAD;
}

/**
 * Returns the first node that is worth comparing with a key: the second if there is one and the
 * head has another key, or else the head. It decides without a branch, which the processor would
 * often mispredict. Nine keys in ten are then found, or known to be missing, at the first try.
 *
 * In a large table a guess is better, since it lets the next operation start during this one's miss.
 */
export function firstCandidate(bucket: i32, low: u64, high: u64): i32 {
  const head = bucket + HEAD;
  if (HAS_EQUALS | IS_LARGE) return head;
  const link = load<i32>(head);
  return select<i32>(
    link,
    head,
    select<u64>(startDifference(head, low, high), 0, link > 0) !== 0,
  );
}

/** Whether the node has the key. A vacant head may still have the key that it last contained. */
export function hasKey(bucket: i32, node: i32, low: u64, high: u64, key: i32): boolean {
  if (HAS_EQUALS) return !isEmpty(bucket) && callerEquals(bucket, node);
  let difference = startDifference(node, low, high);
  if (KEY_BYTES > 16) {
    if (difference === 0) difference = tailDifference(node, key);
  }
  return difference === 0;
}

/** Returns the key's node, or 0. The caller has either lock. */
export function findNode(bucket: i32, low: u64, high: u64, key: i32): i32 {
  let node = firstCandidate(bucket, low, high);
  while (true) {
    const link = load<i32>(node);
    if (hasKey(bucket, node, low, high, key)) {
      if (unlikely(isVacant(link))) return 0;
      return node;
    }
    if (link <= 0) return 0;
    node = link;
  }
}

/** Returns the head of an empty bucket, for the caller to fill. */
export function occupyHead(bucket: i32): i32 {
  store<i32>(bucket, load<i32>(bucket, HEAD) & MOST_POOLED | END, HEAD);
  addToCount(1);
  return bucket + HEAD;
}

/** Adds a node to a chain that is not empty, for the caller to fill. Returns 0 if none is free. */
export function appendNode(bucket: i32): i32 {
  const node = takeNode();
  if (node === 0) return 0;
  let last = bucket + HEAD;
  let link = load<i32>(last);
  let mark = END + 1;
  for (; link > 0; link = load<i32>(last)) {
    last = link;
    mark++;
  }
  store<i32>(node, select<i32>(mark, link, mark > link));
  store<i32>(last, node);
  addToCount(1);
  return node;
}

/** Removes `node`'s entry. The chain's second entry takes its place, and that one's node is freed. */
export function unlinkNode(bucket: i32, node: i32): void {
  const second = load<i32>(bucket, HEAD);
  if (second <= 0) store<i32>(bucket, second | EMPTIED, HEAD);
  else {
    copyEntry(node, second);
    store<i32>(bucket, load<i32>(second), HEAD);
    freeNode(second);
  }
  addToCount(-1);
}

function addToCount(change: i32): void {
  const count = OWN_SHARD + FIRST_COUNT;
  if (IS_FIRST_IN_SHARD) store<i32>(count, load<i32>(count) + change);
  else atomic.add<i32>(OWN_SHARD + SHARED_COUNT, change);
}

/** Picks each position of a chain in turn. The chain must not be empty. */
export function nodeToEvict(bucket: i32): i32 {
  let length: u32 = 0;
  for (let link = bucket + HEAD; link > 0; link = load<i32>(link)) length++;
  let node = bucket + HEAD;
  for (let skip = ++evictions % length; skip > 0; skip--) node = load<i32>(node);
  return node;
}
