/**
 * A read-write lock in one shared word. Writers are preferred: once one waits, no new reader
 * enters. Every wait is bounded, and a thread that gives up leaves the word as it found it.
 * Unlocking wakes nobody, which keeps it to one atomic; waiters spin, then poll in short naps.
 * @module
 */

/** Bits 0 to 14 count readers, bits 15 to 28 count waiting writers. */
const READER = 1;
const WAITING_WRITER = 1 << 15;
const WRITER = 1 << 29;
const HOLDERS = WRITER | (WAITING_WRITER - 1);

/** A running holder is done well within this many looks. After that it has lost its core. */
const SPINS = 200;
const NAP_MS = 0.05;

/** False if the lock was not had within `waitMs`. */
export function lockRead(words: Int32Array, lock: number, waitMs: number): boolean {
  if (Atomics.add(words, lock, READER) < WAITING_WRITER) return true;
  Atomics.sub(words, lock, READER);
  return acquire(words, lock, -WAITING_WRITER, READER, waitMs);
}

export function unlockRead(words: Int32Array, lock: number): void {
  Atomics.sub(words, lock, READER);
}

/** False if the lock was not had within `waitMs`. */
export function lockWrite(words: Int32Array, lock: number, waitMs: number): boolean {
  if (Atomics.compareExchange(words, lock, 0, WRITER) === 0) return true;
  Atomics.add(words, lock, WAITING_WRITER);
  if (acquire(words, lock, HOLDERS, WRITER - WAITING_WRITER, waitMs)) return true;
  Atomics.sub(words, lock, WAITING_WRITER);
  return false;
}

export function unlockWrite(words: Int32Array, lock: number): void {
  Atomics.sub(words, lock, WRITER);
}

/** Adds `claim` to the word at a moment when none of the `blockers` bits is set. */
function acquire(
  words: Int32Array,
  lock: number,
  blockers: number,
  claim: number,
  waitMs: number,
): boolean {
  for (let spin = 0; spin < SPINS; spin++) {
    if (tryClaim(words, lock, blockers, claim)) return true;
  }
  const deadline = performance.now() + waitMs;
  while (performance.now() < deadline) {
    const state = Atomics.load(words, lock);
    if ((state & blockers) !== 0) Atomics.wait(words, lock, state, NAP_MS);
    if (tryClaim(words, lock, blockers, claim)) return true;
  }
  return false;
}

function tryClaim(words: Int32Array, lock: number, blockers: number, claim: number): boolean {
  const state = Atomics.load(words, lock);
  return (state & blockers) === 0 &&
    Atomics.compareExchange(words, lock, state, state + claim) === state;
}
