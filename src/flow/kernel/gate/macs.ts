/** MAC addresses as the gate's tables keep them: 48-bit numbers. @module */
import { HASH_MULTIPLIER } from "../layout.ts";

const WORD = 2 ** 32;

export function macNumber(mac: string): number {
  return parseInt(mac.replaceAll(":", ""), 16);
}

/** The top 16 bits. The other 32 are `mac | 0`. */
export function highBits(mac: number): number {
  return Math.floor(mac / WORD);
}

export function joinMac(high: number, low: number): number {
  return (high & 0xffff) * WORD + (low >>> 0);
}

/** The same as hash_mac in program/policy.h. */
export function hashMac(mac: number, seed: number): number {
  const hash = Math.imul(mac ^ seed, HASH_MULTIPLIER);
  return Math.imul(hash ^ hash >>> 15 ^ highBits(mac), HASH_MULTIPLIER);
}
