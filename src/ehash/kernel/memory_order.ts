/**
 * Why the kernel is right on a processor that reorders loads and stores.
 *
 * On aarch64 V8 makes an atomic load `ldar`, which no later access overtakes. An atomic change is
 * `ldaxr` and `stlxr`, or one instruction with both their orders: no later access overtakes its
 * load, and its store overtakes no earlier access. An atomic store is that `stlr` alone. So a lock
 * orders its holders' plain accesses.
 *
 * A search takes no lock:
 *
 *     writer                                 reader
 *     W1  set the lock word's writer bit     R1  load the lock word; give up if there is a writer
 *     W2  change nodes, with plain stores    R2  read nodes, with plain loads
 *     W3  clear the bit, add to the version  R3  load the word again; give up if it has changed
 *
 * If each side keeps its order, a reader that saw part of a change at R2 sees W1 or W3 at R3, and
 * one that saw W3 at R1 sees the whole change. x86-64 keeps loads in order, and stores too. On
 * aarch64, W2 stays before W3 and R1 before R2 by the rules above, and `fence` does the rest:
 *
 * - W2 could overtake the store of W1, so a fence follows W1.
 * - R3 could overtake R2, so a fence comes before R3.
 * - A batch does R1 with plain loads, so that their cache misses overlap. A fence follows them.
 *
 * A node may move to another chain while a reader is in it. The thread that frees it does so after
 * W1, with an atomic change of a free list. The thread that takes it writes to it only after
 * loading that change. A store on aarch64 becomes visible to all other cores at once, so a reader
 * that sees those writes also sees W1. The same pair of atomics orders the freed node's link before
 * the taker's load of it.
 *
 * Until R3 a reader may see any mixture of old and new words. That does no harm, because a link is
 * always written as one aligned word, and so is a pool node's address or at most 0.
 * @module
 */
import { atomic, type i32, store } from "./builtins.d.ts";
import { NEEDS_FENCES } from "./constants.ts";
import { atomicFence } from "./instructions.ts";

/** A `dmb ish` on aarch64. It is left out on x86-64, where it would nearly halve the speed. */
export function fence(): void {
  if (NEEDS_FENCES) atomicFence();
}

/**
 * A store that overtakes no earlier access. On x86-64 every store is one, and V8 would make an
 * atomic store a locked exchange.
 */
export function release(address: i32, value: i32): void {
  if (NEEDS_FENCES) atomic.store<i32>(address, value);
  else store<i32>(address, value);
}
