/**
 * The operations on one key in its bucket. Each returns an outcome. `value` is an address in the
 * scratch memory, and fields.ts says how a key is passed.
 * @module
 */
import {
  BUSY,
  COPY_OUT,
  EVICTED,
  EVICTED_ENTRY,
  FOUND,
  FULL,
  IF_ABSENT,
  INSERTED,
  KEY,
  LOCKED_BUCKET,
  LOCKED_VALUE,
  MAY_EVICT,
  MISSING,
  PULLED,
  REPLACED,
  STAY_LOCKED,
} from "../format.ts";
import { atomic, type i32, load, type u64 } from "./builtins.d.ts";
import {
  appendNode,
  findNode,
  firstCandidate,
  hasKey,
  isEmpty,
  isVacant,
  nodeToEvict,
  occupyHead,
  unlinkNode,
} from "./chain.ts";
import { HAS_HASH, KEY_BYTES, VALUE_BYTES } from "./constants.ts";
import { clearValue, copyIn, copyOut, storeKey, valueOf } from "./fields.ts";
import { isUndisturbed, lockRead, lockWrite, unlockRead, unlockWrite } from "./locks.ts";
import { fence } from "./memory_order.ts";
import { set32, unlikely } from "./instructions.ts";

/**
 * Takes the lock only if a writer comes between. Reused nodes could lead the search in a circle, so
 * it checks the lock word at every link.
 */
export function searchKey(bucket: i32, low: u64, high: u64, key: i32, value: i32): i32 {
  // A caller's `equals` must never see a key that is half written.
  if (!HAS_HASH) {
    const state = atomic.load<i32>(bucket);
    let node = firstCandidate(bucket, low, high);
    while (true) {
      const link = load<i32>(node);
      if (hasKey(bucket, node, low, high, key)) {
        if (unlikely(isVacant(link))) break;
        copyOut(value, valueOf(node), VALUE_BYTES);
        fence();
        if (unlikely(!isUndisturbed(bucket, state))) break;
        return FOUND;
      }
      if (link <= 0) fence();
      if (unlikely(!isUndisturbed(bucket, state))) break;
      if (link <= 0) return MISSING;
      node = link;
    }
  }
  return searchLocked(bucket, low, high, key, value, 0);
}

export function searchLocked(
  bucket: i32,
  low: u64,
  high: u64,
  key: i32,
  value: i32,
  flags: i32,
): i32 {
  if (!HAS_HASH && isEmpty(bucket)) return MISSING;
  if (!lockRead(bucket, flags)) return BUSY;
  const node = findNode(bucket, low, high, key);
  if (node !== 0) copyOut(value, valueOf(node), VALUE_BYTES);
  unlockRead(bucket);
  return node === 0 ? MISSING : FOUND;
}

/** Does every kind of push, and the first half of an update. */
export function pushKey(bucket: i32, low: u64, high: u64, key: i32, value: i32, flags: i32): i32 {
  if (!lockWrite(bucket, flags)) return BUSY;
  let outcome = INSERTED;
  let node: i32;
  if (isEmpty(bucket)) node = occupyHead(bucket);
  else {
    node = findNode(bucket, low, high, key);
    if (node !== 0) {
      if (!(flags & IF_ABSENT)) return storeValue(bucket, node, value, flags, REPLACED);
      copyOut(value, valueOf(node), VALUE_BYTES);
      return leaveUnchanged(bucket, FOUND);
    }
    node = appendNode(bucket);
    if (unlikely(node === 0)) {
      if (!(flags & MAY_EVICT)) return leaveUnchanged(bucket, FULL);
      outcome = EVICTED;
      node = nodeToEvict(bucket);
      if (flags & COPY_OUT) copyOut(EVICTED_ENTRY, node + KEY, KEY_BYTES + VALUE_BYTES);
    }
  }
  storeKey(node, low, high, key);
  return storeValue(bucket, node, value, flags, outcome);
}

function storeValue(bucket: i32, node: i32, value: i32, flags: i32, outcome: i32): i32 {
  if (flags & STAY_LOCKED) {
    if (outcome === INSERTED) clearValue(node);
    set32(LOCKED_BUCKET, bucket);
    set32(LOCKED_VALUE, valueOf(node));
  } else {
    copyIn(valueOf(node), value, VALUE_BYTES);
    unlockWrite(bucket, true);
  }
  return outcome;
}

export function pullKey(bucket: i32, low: u64, high: u64, key: i32, value: i32, flags: i32): i32 {
  if (!lockWrite(bucket, flags)) return BUSY;
  const node = findNode(bucket, low, high, key);
  if (node === 0) return leaveUnchanged(bucket, MISSING);
  if (flags & COPY_OUT) copyOut(value, valueOf(node), VALUE_BYTES);
  unlinkNode(bucket, node);
  unlockWrite(bucket, true);
  return PULLED;
}

function leaveUnchanged(bucket: i32, outcome: i32): i32 {
  unlockWrite(bucket, false);
  return outcome;
}
