/** The ports that have only one device behind them, as program/occupants.h notes them. @module */
import { formatMac } from "../../../base/address_text.ts";
import * as L from "../layout.ts";

/** `struct occupant`, in 64-bit fields. */
const FIELDS = 2;
export const OCCUPANTS_BYTES = 8 * FIELDS << L.OCCUPANT_SLOT_BITS;

/** Returns the MAC address of the port's only device. `portKey` is a flow key's first word. */
export function occupantOf(words: Int32Array, portKey: number, uptime: number): string | undefined {
  const slot = Math.imul(portKey, L.HASH_MULTIPLIER) >>> 32 - L.OCCUPANT_SLOT_BITS;
  const [mac, sharedUntil] = new BigUint64Array(words.buffer, 8 * FIELDS * slot, FIELDS);
  return mac === 0n || uptime < sharedUntil ? undefined : formatMac(mac);
}
