/**
 * The table of byte counts, which the BPF program fills (program/usage.h). The program may take a
 * slot at any moment, so a slot's key is only ever changed by a compare-and-swap.
 * @module
 */
import type { Counts } from "../gate_types.ts";
import * as L from "../layout.ts";
import { hashMac, joinMac } from "./macs.ts";

const SLOTS = (1 << L.USAGE_SLOT_BITS) + L.USAGE_WINDOW;
/** `struct usage`, in 64-bit fields. */
const FIELDS = 3;
const UP = 1;
const DOWN = 2;
export const USAGE_BYTES = 8 * FIELDS * SLOTS;

const PINNED = 1n << BigInt(L.USAGE_PINNED_BIT);
const PINNED_IN_HIGH_WORD = 1 << L.USAGE_PINNED_BIT - 32;
/** The key of a slot that has been emptied. A key of 0 would end the search for those after it. */
const VACATED = PINNED << 1n;

export class UsageTable {
  readonly #fields: BigUint64Array;
  #pinned: ReadonlySet<number>;

  /** `words` may contain an earlier run's counts. */
  constructor(private readonly words: Int32Array) {
    this.#fields = new BigUint64Array(words.buffer);
    this.#pinned = new Set(this.#macs((slot) => this.#isPinned(slot)));
  }

  /** Every address that has a slot. */
  macs(): number[] {
    return this.#macs(() => true);
  }

  read(mac: number): Counts | undefined {
    const slots = this.#slotsOf(mac);
    const sum = (field: number) =>
      slots.reduce((total, slot) => total + Number(this.#fields[FIELDS * slot + field]), 0);
    return slots.length === 0 ? undefined : { up: sum(UP), down: sum(DOWN) };
  }

  forget(mac: number): void {
    for (const slot of this.#slotsOf(mac)) {
      if (this.#isPinned(slot) || this.#swapKey(slot, BigInt(mac), VACATED)) this.#clear(slot);
    }
  }

  /** Keeps exactly these addresses from being evicted. */
  pin(macs: ReadonlySet<number>): void {
    for (const mac of this.#pinned) {
      if (macs.has(mac)) continue;
      const key = BigInt(mac);
      for (const slot of this.#slotsOf(mac)) this.#swapKey(slot, key | PINNED, key);
    }
    for (const mac of macs) {
      if (!this.#pinned.has(mac)) { while (!this.#tryToPin(mac)); }
    }
    this.#pinned = macs;
  }

  /** Returns false if the program took the slot meanwhile. */
  #tryToPin(mac: number): boolean {
    const key = BigInt(mac);
    const [own] = this.#slotsOf(mac);
    if (own !== undefined) return this.#isPinned(own) || this.#swapKey(own, key, key | PINNED);
    const victim = this.#victimFor(mac);
    if (victim === undefined) return true;
    if (!this.#swapKey(victim, this.#fields[FIELDS * victim], key | PINNED)) return false;
    this.#clear(victim);
    return true;
  }

  /** The slot that the program would take, or else the next in the window that is not pinned. */
  #victimFor(mac: number): number | undefined {
    const first = firstSlotOf(mac);
    const bytesIn = (slot: number) =>
      this.#fields[FIELDS * slot + UP] + this.#fields[FIELDS * slot + DOWN];
    let victim: number | undefined;
    for (let slot = first; slot < first + L.USAGE_WINDOW; slot++) {
      if (victim !== undefined && slot >= first + L.USAGE_EVICTION_WINDOW) break;
      if (this.#isPinned(slot)) continue;
      if (victim === undefined || bytesIn(slot) < bytesIn(victim)) victim = slot;
    }
    return victim;
  }

  /** An address has two slots if two CPUs met it at the same moment. */
  #slotsOf(mac: number): number[] {
    const first = firstSlotOf(mac);
    const slots: number[] = [];
    for (let slot = first; slot < first + L.USAGE_WINDOW; slot++) {
      const low = this.words[2 * FIELDS * slot];
      if (low === (mac | 0) && this.#macIn(slot) === mac) slots.push(slot);
      // The program's own search ends at a slot that has never been used.
      else if (low === 0 && this.words[2 * FIELDS * slot + 1] === 0) break;
    }
    return mac === 0 ? [] : slots;
  }

  #macs(picks: (slot: number) => boolean): number[] {
    const macs: number[] = [];
    for (let slot = 0; slot < SLOTS; slot++) {
      if (picks(slot) && this.#macIn(slot) !== 0) macs.push(this.#macIn(slot));
    }
    return macs;
  }

  #macIn(slot: number): number {
    return joinMac(this.words[2 * FIELDS * slot + 1], this.words[2 * FIELDS * slot]);
  }

  #isPinned(slot: number): boolean {
    return (this.words[2 * FIELDS * slot + 1] & PINNED_IN_HIGH_WORD) !== 0;
  }

  #swapKey(slot: number, before: bigint, after: bigint): boolean {
    return Atomics.compareExchange(this.#fields, FIELDS * slot, before, after) === before;
  }

  #clear(slot: number): void {
    this.#fields.fill(0n, FIELDS * slot + UP, FIELDS * (slot + 1));
  }
}

function firstSlotOf(mac: number): number {
  return hashMac(mac, 0) >>> 32 - L.USAGE_SLOT_BITS;
}
