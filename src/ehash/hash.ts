/**
 * The default hash. Keys come off the network, so no set of keys may collide under every seed, as
 * some do in MurmurHash and its kin. Each word's halves are offset by secret numbers and
 * multiplied (pair-multiply hashing, a universal family), and the sum is then mixed.
 * @module
 */

/** Hashes the key that starts at `key[offset]` to 32 bits, of which the low ones pick a bucket. */
export type HashFunction = (key: Int32Array, offset: number, seed: number) => number;

/** Tells whether two keys are the same. Keys that are must have the same hash. */
export type KeyEquals = (a: Int32Array, aOffset: number, b: Int32Array, bOffset: number) => boolean;

/** Two secret numbers for each word of a key. */
export function expandSeed(seed: number, keyWords: number): Int32Array {
  return Int32Array.from({ length: 2 * keyWords }, (_, index) => mix(mix(seed) ^ mix(index + 1)));
}

export function hashWords(
  key: Int32Array,
  offset: number,
  keyWords: number,
  secrets: Int32Array,
): number {
  let sum = 0;
  for (let index = 0; index < keyWords; index++) {
    const word = key[offset + index];
    const low = secrets[2 * index] + (word & 0xffff), high = secrets[2 * index + 1] + (word >>> 16);
    sum = (sum + Math.imul(low, high)) | 0;
  }
  return mix(sum);
}

/** A permutation of 32-bit numbers in which every input bit reaches every output bit. */
function mix(value: number): number {
  value = Math.imul(value ^ (value >>> 16), 0x7feb352d);
  value = Math.imul(value ^ (value >>> 15), 0x846ca68b | 0);
  return value ^ (value >>> 16);
}
