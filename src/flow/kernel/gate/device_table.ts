/**
 * Places MAC addresses in the policy's table by cuckoo hashing: each gets one of its two places, so
 * the program needs no loop to find it.
 * @module
 */
import { HASH_MULTIPLIER } from "../layout.ts";
import { hashMac, highBits, macNumber } from "./macs.ts";

/** A table with this many places for each address nearly always fills at the first attempt. */
const PLACES_PER_MAC = 2.5;
const MIN_BITS = 4;
const MAX_DISPLACEMENTS = 64;

export interface Resident {
  readonly text: string;
  readonly mac: number;
  readonly high: number;
}

/** It keeps the places from one policy to the next, since most changes add no address, or one. */
export class DeviceTable {
  seed = 0;
  /** The table has two to the power of this many places. */
  bits = MIN_BITS;
  /** By place. */
  readonly places = new Map<number, Resident>();
  readonly #residents = new Map<string, Resident>();

  /** Makes the table contain exactly these addresses. */
  update(macs: ReadonlySet<string>): void {
    const residents = this.#residents;
    const bits = Math.max(MIN_BITS, Math.ceil(Math.log2(PLACES_PER_MAC * macs.size)));
    let fits = bits === this.bits;
    for (const text of macs) {
      if (residents.has(text)) continue;
      const mac = macNumber(text);
      const resident = { text, mac, high: highBits(mac) };
      residents.set(text, resident);
      fits &&= this.#place(resident);
    }
    if (residents.size > macs.size) {
      for (const text of residents.keys()) if (!macs.has(text)) residents.delete(text);
      fits = false;
    }
    this.bits = bits;
    while (!fits) {
      this.seed = Math.random() * 2 ** 32 | 0;
      this.places.clear();
      fits = [...residents.values()].every((it) => this.#place(it));
    }
  }

  /** Returns false if the displacements go round in a circle. */
  #place(resident: Resident): boolean {
    const shift = 32 - this.bits;
    let homeless: Resident | undefined = resident;
    for (let step = 0, vacated = -1; homeless !== undefined; step++) {
      if (step === MAX_DISPLACEMENTS) return false;
      const hash = hashMac(homeless.mac, this.seed);
      const first = hash >>> shift;
      vacated = first === vacated ? Math.imul(hash, HASH_MULTIPLIER) >>> shift : first;
      const displaced = this.places.get(vacated);
      this.places.set(vacated, homeless);
      homeless = displaced;
    }
    return true;
  }
}
