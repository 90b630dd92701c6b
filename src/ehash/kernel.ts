/** Carries keys and values to and from kernel.wat, which cannot see the caller's arrays. */
import { copyWords } from "./chain.ts";
import { KERNEL_BASE64 } from "./kernel_bytes.ts";
import { HEADER_WORDS, type Layout } from "./layout.ts";
import { Outcome } from "./outcome.ts";

/** Apart from the key's words in `searchShort`, arguments are byte addresses in the scratch memory. */
type KernelExports = {
  scratch: WebAssembly.Memory;
  hash(key: number): number;
  search(key: number, value: number): Outcome;
  searchShort(a: number, b: number, c: number, d: number, value: number): Outcome;
  searchGroup(keys: number, values: number, slots: number, slotsEnd: number): number;
};

/** Keys of a batch whose buckets are fetched together: enough to overlap, few enough to stay. */
const GROUP = 64;
const SHORT_KEY_WORDS = 4;

let compiled: WebAssembly.Module | undefined;

/** Never waits: `Busy` here means only that a writer was in the way. */
export class Kernel {
  readonly #exports: KernelExports;
  /** The hash's secrets, then for a group: outcomes, keys, values. */
  readonly #scratch: Int32Array;
  readonly #keyWords: number;
  readonly #valueWords: number;
  readonly #outcomes: number;
  readonly #keys: number;
  readonly #values: number;

  constructor(table: WebAssembly.Memory, layout: Layout, seed: number) {
    const { keyWords, valueWords } = layout;
    const chunks = Math.ceil(keyWords / 2);
    this.#keyWords = keyWords;
    this.#valueWords = valueWords;
    this.#outcomes = 2 * chunks + 2;
    this.#keys = this.#outcomes + GROUP;
    this.#values = this.#keys + GROUP * keyWords;
    const ehash = {
      table,
      firstBucket: HEADER_WORDS * 4,
      bucketMask: layout.buckets - 1,
      bucketBytes: layout.bucketWords * 4,
      keyBytes: keyWords * 4,
      valueBytes: valueWords * 4,
      lastChunk: (chunks - 1) * 8,
      lastMask: chunkMask(chunks - 1, keyWords),
      firstMask: chunkMask(0, keyWords),
      secondMask: chunkMask(1, keyWords),
    };
    compiled ??= new WebAssembly.Module(
      Uint8Array.from(atob(KERNEL_BASE64), (byte) => byte.charCodeAt(0)),
    );
    this.#exports = new WebAssembly.Instance(compiled, { ehash }).exports as KernelExports;
    this.#scratch = new Int32Array(this.#exports.scratch.buffer);
    this.#scratch.set(expandSeed(seed, 2 * chunks));
  }

  hash(key: Int32Array, offset: number): number {
    copyWords(key, offset, this.#scratch, this.#keys, this.#keyWords);
    return this.#exports.hash(this.#keys << 2);
  }

  search(key: Int32Array, keyOffset: number, value: Int32Array, valueOffset: number): Outcome {
    const scratch = this.#scratch, keyWords = this.#keyWords, values = this.#values;
    let outcome: Outcome;
    if (keyWords <= SHORT_KEY_WORDS) {
      outcome = this.#exports.searchShort(
        key[keyOffset],
        keyWords > 1 ? key[keyOffset + 1] : 0,
        keyWords > 2 ? key[keyOffset + 2] : 0,
        keyWords > 3 ? key[keyOffset + 3] : 0,
        values << 2,
      );
    } else {
      copyWords(key, keyOffset, scratch, this.#keys, keyWords);
      outcome = this.#exports.search(this.#keys << 2, values << 2);
    }
    if (outcome === Outcome.Found) copyWords(scratch, values, value, valueOffset, this.#valueWords);
    return outcome;
  }

  /** Gives the number found. */
  searchBatch(keys: Int32Array, values: Int32Array, outcomes: Uint8Array, count: number): number {
    const scratch = this.#scratch, keyWords = this.#keyWords, valueWords = this.#valueWords;
    const slots = this.#outcomes, results = this.#values;
    let found = 0;
    for (let first = 0; first < count; first += GROUP) {
      const size = Math.min(GROUP, count - first);
      // `set` is far faster, but takes only a whole array.
      if (keys.length === size * keyWords) scratch.set(keys, this.#keys);
      else copyWords(keys, first * keyWords, scratch, this.#keys, size * keyWords);
      this.#exports.searchGroup(this.#keys << 2, results << 2, slots << 2, (slots + size) << 2);
      for (let slot = 0; slot < size; slot++) {
        const index = first + slot;
        if ((outcomes[index] = scratch[slots + slot]) !== Outcome.Found) continue;
        copyWords(scratch, results + slot * valueWords, values, index * valueWords, valueWords);
        found++;
      }
    }
    return found;
  }
}

function chunkMask(chunk: number, keyWords: number): WebAssembly.Global {
  const words = Math.max(0, Math.min(2, keyWords - 2 * chunk));
  return new WebAssembly.Global({ value: "i64" }, (1n << BigInt(32 * words)) - 1n);
}

/** `count` unrelated numbers that follow from the seed. */
export function expandSeed(seed: number, count: number): Int32Array {
  // A secret of 0 would cancel its neighbour's word, so no seed that people pick may give one.
  const step = (index: number) => Math.imul(index + 1, 0x9e3779b9);
  return Int32Array.from({ length: count }, (_, index) => mix((mix(seed) + step(index)) | 0));
}

/** A permutation of 32-bit numbers in which every input bit reaches every output bit. */
function mix(value: number): number {
  value = Math.imul(value ^ (value >>> 16), 0x7feb352d);
  value = Math.imul(value ^ (value >>> 15), 0x846ca68b);
  return value ^ (value >>> 16);
}
