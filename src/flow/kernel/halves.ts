/** Publishes to a BPF array with a control block and two halves, of which the program reads one. @module */
import * as L from "./layout.ts";

/** Every later frame sees `half`, and no frame sees a mixture of it and an earlier one. */
export function publishHalf(array: Int32Array, halfBytes: number, half: Int32Array): void {
  if (half.byteLength > halfBytes) throw new RangeError("the half does not fit");
  const generation = array[L.PUBLISHED_WORD] + 1 | 0;
  // On aarch64 later writes may overtake an atomic store, but not a load that follows it.
  Atomics.store(array, L.BEING_WRITTEN_WORD, generation);
  Atomics.load(array, L.BEING_WRITTEN_WORD);
  array.set(half, (L.CONTROL_BYTES + (generation & 1) * halfBytes) / 4);
  Atomics.store(array, L.PUBLISHED_WORD, generation);
}
