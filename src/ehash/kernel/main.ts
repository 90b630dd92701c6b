/**
 * EHASH's kernel: everything that hashes a key, follows a chain or takes a lock. It is written in
 * AssemblyScript, which is TypeScript with integer types that compiles to WebAssembly. JavaScript
 * has no 64-bit multiplication and no fence, and its atomics are calls. After a change, run
 * `deno task wasm`.
 *
 * These are the exports. An operation on one key gets the key's first four words as arguments,
 * then the flags.
 * @module
 */
import { HEAD, KEYS, VALUES } from "../format.ts";
import { type i32, load } from "./builtins.d.ts";
import { bucketAt, bucketOf, firstNode, isEmpty, unlinkNode } from "./chain.ts";
import { chunkOf, hashOfWords } from "./fields.ts";
import { visit } from "./host.ts";
import { lockRead, lockWrite, unlockEither, unlockRead, unlockWrite } from "./locks.ts";
import { pullKey, pushKey, searchKey } from "./operations.ts";

export { pullGroup, pushGroup, searchGroup } from "./groups.ts";

export function hash(a: i32, b: i32, c: i32, d: i32, _flags: i32): i32 {
  return hashOfWords(a, b, c, d);
}

export function search(a: i32, b: i32, c: i32, d: i32, _flags: i32): i32 {
  const bucket = bucketOf(hashOfWords(a, b, c, d));
  return searchKey(bucket, chunkOf(a, b), chunkOf(c, d), KEYS, VALUES);
}

export function push(a: i32, b: i32, c: i32, d: i32, flags: i32): i32 {
  const bucket = bucketOf(hashOfWords(a, b, c, d));
  return pushKey(bucket, chunkOf(a, b), chunkOf(c, d), KEYS, VALUES, flags);
}

export function pull(a: i32, b: i32, c: i32, d: i32, flags: i32): i32 {
  const bucket = bucketOf(hashOfWords(a, b, c, d));
  return pullKey(bucket, chunkOf(a, b), chunkOf(c, d), KEYS, VALUES, flags);
}

/** It has the signature of the operations above, so that bridge.ts can call it the same way. */
export function unlock(bucket: i32, _b: i32, _c: i32, _d: i32, _flags: i32): i32 {
  unlockEither(bucket);
  return 0;
}

/**
 * Calls `visit` for each entry of the buckets from `index` up to `end`, under the bucket's lock.
 * Returns `end`, or the bucket whose lock it could not take.
 */
export function scan(index: i32, end: i32, mayPull: boolean): i32 {
  for (; index < end; index++) {
    const bucket = bucketAt(index);
    if (isEmpty(bucket)) continue;
    if (!(mayPull ? lockWrite(bucket, 0) : lockRead(bucket, 0))) break;
    let changed = false;
    let node = firstNode(bucket);
    while (node > 0) {
      let next = load<i32>(node);
      if (visit(bucket, node) && mayPull) {
        unlinkNode(bucket, node);
        changed = true;
        // The head's successor has moved into the head.
        if (node === bucket + HEAD) next = firstNode(bucket);
      }
      node = next;
    }
    if (mayPull) unlockWrite(bucket, changed);
    else unlockRead(bucket);
  }
  return index;
}
