/** Formats MAC and IP addresses. @module */

export function formatMac(address: bigint): string {
  return address.toString(16).padStart(12, "0").match(/../g)!.join(":");
}

export function formatIpv4(address: bigint): string {
  return [24n, 16n, 8n, 0n].map((shift) => address >> shift & 0xffn).join(".");
}

export function formatIpv6(address: bigint): string {
  const groups = address.toString(16).padStart(32, "0").match(/..../g)!;
  // The URL parser writes an IPv6 host in its shortest form.
  return new URL(`http://[${groups.join(":")}]`).hostname.slice(1, -1);
}

export function macAt(view: DataView, at: number): bigint {
  return BigInt(view.getUint16(at)) << 32n | BigInt(view.getUint32(at + 2));
}

const HEX_DIGITS = "0123456789abcdef";
const COLON = 0x3a;

/** Like `formatMac`, and quick enough for a table of thousands. */
export function macText(view: DataView): string {
  const codes: number[] = [];
  for (let at = 0; at < 6; at++) {
    const byte = view.getUint8(at);
    if (at > 0) codes.push(COLON);
    codes.push(HEX_DIGITS.charCodeAt(byte >> 4), HEX_DIGITS.charCodeAt(byte & 15));
  }
  return String.fromCharCode(...codes);
}

/** Formats 4 bytes as IPv4, and 16 as IPv6. */
export function ipText(view: DataView): string {
  if (view.byteLength === 4) return new Uint8Array(view.buffer, view.byteOffset, 4).join(".");
  return formatIpv6(view.getBigUint64(0) << 64n | view.getBigUint64(8));
}
