// Keys and values for threads that race. A value shows which key and which push it came from.
const range = (start, length) => Array.from({ length }, (_, index) => start + index);

/** Pushed before the race and never changed, but moved about as their chains change. */
export const STABLE_IDS = range(1, 4);
/** Pushed and pulled by every thread. */
export const CONTESTED_IDS = range(100, 12);

/** Changed by one thread alone, which therefore knows what they must hold. */
export function ownIds(thread) {
  return range(1000 * (thread + 1), 8);
}

export function keyOf(table, id) {
  return new Int32Array(table.geometry.keyWords).fill(id);
}

export function valueOf(table, id, stamp) {
  return new Int32Array(table.geometry.valueWords).fill(Math.imul(stamp, 8191) ^ id).fill(
    stamp,
    0,
    1,
  );
}
