/**
 * The pool of chained nodes, which has no lock. Each shard has a stack of free nodes, changed by
 * compare-and-swap. Its top carries a count of changes, so a swap fails if the first node was taken
 * and freed again meanwhile.
 * @module
 */
import { FIRST_BUCKET, FIRST_SHARD, FREE_LIST, POOL_PEAK, SHARD_BYTES, SINK } from "../format.ts";
import { atomic, i32, load, select, store, type u32, type u64 } from "./builtins.d.ts";
import { IS_LARGE, NODE_BYTES, OWN_SHARD, POOL, POOL_NODES, SECRETS } from "./constants.ts";
import { chunkOf, touch } from "./fields.ts";
import { set32, unlikely } from "./instructions.ts";

/**
 * In a large table each step down a free list is a cache miss that waits for the one before. So a
 * free node also has hints, the addresses of this many more, which lets their misses overlap.
 */
const HINTS = 6;

/** Returns a free node, or 0 if there was a moment when the whole pool had none. */
export function takeNode(): i32 {
  const node = pop(OWN_SHARD + FREE_LIST);
  if (unlikely(node === 0)) return takeAnyNode();
  return node;
}

export function freeNode(node: i32): void {
  const list = OWN_SHARD + FREE_LIST;
  let top: u64;
  do {
    top = atomic.load<u64>(list);
    store<i32>(node, top as i32);
    if (hasHints()) copyHints(node, top as i32);
  } while (!replaceTop(list, top, node));
}

function pop(list: i32): i32 {
  let top: u64;
  do {
    top = atomic.load<u64>(list);
    if (top as i32 === 0) return 0;
  } while (!replaceTop(list, top, load<i32>(top as i32)));
  if (hasHints()) {
    if (unlikely((changesOf(top) as u32) % HINTS === 0)) followHints(top as i32);
  }
  return top as i32;
}

function hasHints(): boolean {
  return (IS_LARGE & i32(NODE_BYTES >= 4 + 4 * HINTS)) !== 0;
}

/** A free node's link and hints are the next one's address, link and hints, moved up by a word. */
function copyHints(node: i32, next: i32): void {
  store<u64>(node, load<u64>(next), 4);
  store<u64>(node, load<u64>(next, 8), 12);
  store<u64>(node, load<u64>(next, 16), 20);
}

/** Loads the next free nodes into the cache. Near the end of a list, hints are not addresses. */
function followHints(node: i32): void {
  let loaded = 0;
  for (let at = 0; at < 4 * HINTS; at += 4) {
    const hint = load<u32>(node + at);
    loaded ^= touch(select<i32>(hint, 0, hint <= ((SECRETS - NODE_BYTES) as u32)));
  }
  set32(SINK, loaded);
}

function replaceTop(list: i32, top: u64, node: i32): boolean {
  return atomic.cmpxchg<u64>(list, top, chunkOf(node, changesOf(top) + 1)) === top;
}

function changesOf(top: u64): i32 {
  return (top >> 32) as i32;
}

/**
 * Prefers any shard's free node to one that was never used, so that POOL_PEAK is the most in use at
 * once. The pool is empty only if two passes over the shards find no node and no change.
 */
function takeAnyNode(): i32 {
  let earlierChanges: u64 = -1;
  while (true) {
    let changes: u64 = 0;
    for (let list = FIRST_SHARD + FREE_LIST; list < FIRST_BUCKET; list += SHARD_BYTES) {
      const top = atomic.load<u64>(list);
      const node = top as i32 === 0 ? 0 : pop(list);
      if (node !== 0) return node;
      changes += top >> 32;
    }
    const peak = atomic.load<i32>(POOL_PEAK);
    if (peak < POOL_NODES) {
      if (atomic.cmpxchg<i32>(POOL_PEAK, peak, peak + 1) === peak) return POOL + peak * NODE_BYTES;
    } else if (changes === earlierChanges) return 0;
    earlierChanges = changes;
  }
}
