/** Formats MAC and IP addresses. @module */

export function formatMac(address: bigint): string {
  return address.toString(16).padStart(12, "0").match(/../g)!.join(":");
}

export function formatIpv4(address: bigint): string {
  return [24n, 16n, 8n, 0n].map((shift) => address >> shift & 0xffn).join(".");
}

export function formatIpv6(address: bigint): string {
  const view = new DataView(new ArrayBuffer(16));
  view.setBigUint64(0, address >> 64n);
  view.setBigUint64(8, address);
  return ipText(view);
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

/** Formats 4 bytes as IPv4, and 16 as IPv6 in the shortest form, which is RFC 5952's. */
export function ipText(view: DataView): string {
  if (view.byteLength === 4) {
    return [view.getUint8(0), view.getUint8(1), view.getUint8(2), view.getUint8(3)].join(".");
  }
  const groups: string[] = [];
  let zeros = 0, mostZeros = 1, start = -1;
  for (let index = 0; index < 8; index++) {
    const group = view.getUint16(2 * index);
    groups.push(group.toString(16));
    zeros = group === 0 ? zeros + 1 : 0;
    if (zeros <= mostZeros) continue;
    mostZeros = zeros;
    start = index + 1 - zeros;
  }
  if (start < 0) return groups.join(":");
  return [groups.slice(0, start).join(":"), groups.slice(start + mostZeros).join(":")].join("::");
}
