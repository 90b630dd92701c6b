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

/** Every word of a value but the first, which is the stamp. */
export function fillingOf(id, stamp) {
  return Math.imul(stamp, 8191) ^ id;
}

export function valueOf(table, id, stamp, value = new Int32Array(table.geometry.valueWords)) {
  value.fill(fillingOf(id, stamp));
  value[0] = stamp;
  return value;
}
