/**
 * Why a search that takes no lock is right on a processor that reorders loads and stores.
 *
 *     writer (locks.ts)                      reader (kernel.wat)
 *     W1  set the lock word's writer bit     R1  load the lock word; give up if there is a writer
 *     W2  change nodes, with plain stores    R2  read nodes, with plain loads
 *     W3  clear the bit, add to the version  R3  load the word again; give up if it has changed
 *
 * If each side keeps its order, a reader that saw part of a change at R2 sees W1 or W3 at R3, and
 * one that saw W3 at R1 sees the whole change. That covers a node that has gone to another chain,
 * which it does only after W1. x86-64 keeps loads in order, and stores too. For aarch64, V8 emits:
 *
 * - R1 is `ldar`, which no later load overtakes. W3 ends in `stlxr`, which overtakes no store.
 * - R3 is `ldar` too, but that may overtake R2. So `atomic.fence`, a `dmb ish`, comes before it.
 * - W1 is `ldaxr` and `stlxr`, and W2 may overtake the latter. So an `Atomics.load` follows it: an
 *   `ldar` never overtakes a `stlxr`, and W2 cannot overtake the `ldar`.
 * @module
 */

/** Whether those two barriers are needed. On x86-64 the fence nearly halves the speed. */
export const NEEDS_BARRIERS: boolean = globalThis.Deno?.build.arch !== "x86_64";
