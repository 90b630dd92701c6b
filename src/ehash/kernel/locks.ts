/**
 * A bucket's read-write lock and version, in its first word. Writers are preferred: once one waits
 * for readers, no new reader enters. Every wait is bounded, and a thread that gives up leaves no
 * trace. Nobody else changes the word while a writer has the lock, and unlocking wakes nobody, so
 * it is one store: waiters spin, then poll.
 * @module
 */
import { NO_WAIT, READER, VERSION, WAITING_WRITER, WRITER } from "../format.ts";
import { atomic, type i32, load, type u32 } from "./builtins.d.ts";
import { keepWaiting } from "./host.ts";
import { unlikely } from "./instructions.ts";
import { fence, release } from "./memory_order.ts";

/** The count stops growing once its top bit is set, so that it never overflows. */
const READERS_FULL = 32 * READER;

const ANY_READER = WAITING_WRITER - 1;
const ANY_WRITER = WRITER | WAITING_WRITER;
const BLOCKS_READER = ANY_WRITER | READERS_FULL;
const BLOCKS_WRITER = WRITER | ANY_READER;

/**
 * A holder that is running unlocks well within this many tries. If it has not, it was probably
 * descheduled, so the waiter starts to sleep.
 */
const SPINS = 4000;

/** Returns false if the wait timed out. */
export function lockRead(bucket: i32, flags: i32): boolean {
  return waitToClaim(bucket, BLOCKS_READER, READER, flags);
}

export function unlockRead(bucket: i32): void {
  atomic.add<i32>(bucket, -READER);
}

/** Returns false if the wait timed out. */
export function lockWrite(bucket: i32, flags: i32): boolean {
  const free = load<i32>(bucket) & -VERSION;
  if (unlikely(atomic.cmpxchg<i32>(bucket, free, free + WRITER) !== free)) {
    if (!waitToClaim(bucket, BLOCKS_WRITER, WRITER, flags)) return false;
  }
  fence();
  return true;
}

/** `changed` must be true if a search that ran meanwhile could have read something new. */
export function unlockWrite(bucket: i32, changed: boolean): void {
  release(bucket, load<i32>(bucket) + (changed ? VERSION - WRITER : -WRITER));
}

/** Releases whichever lock this thread has on the bucket. */
export function unlockEither(bucket: i32): void {
  if (atomic.load<i32>(bucket) & WRITER) unlockWrite(bucket, true);
  else unlockRead(bucket);
}

/** Whether no writer has held or awaited the lock since its word was `state`, or did then. */
export function isUndisturbed(bucket: i32, state: i32): boolean {
  return ((atomic.load<i32>(bucket) ^ (state & ~ANY_WRITER)) as u32) <= (ANY_READER as u32);
}

function tryChange(bucket: i32, state: i32, next: i32): boolean {
  return atomic.cmpxchg<i32>(bucket, state, next) === state;
}

/**
 * Adds `claim` to the lock word once it has none of the `blockers`. Writers share one
 * WAITING_WRITER flag. The one that gets the lock clears it, and the rest set it again if they must.
 */
function waitToClaim(bucket: i32, blockers: i32, claim: i32, flags: i32): boolean {
  let hasFlagged = false;
  let spins = 0;
  let hasSlept = false;
  while (true) {
    const state = atomic.load<i32>(bucket);
    if ((state & blockers) === 0) {
      if (tryChange(bucket, state, (state & ~WAITING_WRITER) + claim)) return true;
    } else if (claim === WRITER && (state & ANY_WRITER) === 0) {
      if (tryChange(bucket, state, state | WAITING_WRITER)) hasFlagged = true;
    }
    if (spins < SPINS) spins++;
    else if (flags & NO_WAIT || !keepWaiting(bucket, state, !hasSlept)) break;
    else hasSlept = true;
  }
  while (hasFlagged) {
    const state = atomic.load<i32>(bucket);
    if (!(state & WAITING_WRITER) || tryChange(bucket, state, state - WAITING_WRITER)) break;
  }
  return false;
}
