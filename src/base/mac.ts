/** Reads MAC addresses in the forms that labels, phones and other tools show. @module */

/** Six groups. macOS and BSD leave out the leading zero of each. */
const IN_BYTES = /^[\da-f]{1,2}(?:[-:. ][\da-f]{1,2}){5}$/;
/** `aabbccddeeff`, Cisco's `aabb.ccdd.eeff`, and HP's `aabbcc-ddeeff`. */
const IN_WORDS = /^(?:[\da-f]{4}[-:. ]?[\da-f]{4}[-:. ]?[\da-f]{4}|[\da-f]{6}[-:. ][\da-f]{6})$/;

/** Returns the address in lower case with colons, or undefined if `typed` is no MAC address. */
export function normalMac(typed: string): string | undefined {
  const text = typed.trim().toLowerCase();
  if (IN_BYTES.test(text)) {
    return text.split(/[-:. ]/).map((byte) => byte.padStart(2, "0")).join(":");
  }
  return IN_WORDS.test(text) ? text.match(/[\da-f]{2}/g)!.join(":") : undefined;
}

/** Whether one device can have this address, as `normalMac` returns it: it is not multicast or zero. */
export function isDeviceMac(mac: string): boolean {
  return parseInt(mac.slice(0, 2), 16) % 2 === 0 && mac !== "00:00:00:00:00:00";
}
