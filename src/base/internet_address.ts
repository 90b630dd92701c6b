/** IP addresses as `struct sockaddr_in` and `struct sockaddr_in6`. @module */
import type { Bytes } from "./bytes.ts";
import { libc } from "./libc.ts";
import { checked, CLOEXEC, SOCK_DGRAM } from "./linux.ts";
import { encodeUtf8 } from "./text.ts";

const IPV4 = { family: 2, length: 16, hostAt: 4 };
const IPV6 = { family: 10, length: 28, hostAt: 8 };
const PORT_AT = 2;
const ZONE_AT = 24;

const hostText = new Uint8Array(46); // INET6_ADDRSTRLEN

/** `host` is a valid IP address, with a zone if it needs one. The first byte is the family. */
export function socketAddress(host: string, port: number): Bytes {
  const [bare, zone] = host.split("%");
  const { family, length, hostAt } = bare.includes(":") ? IPV6 : IPV4;
  const address = new Uint8Array(length);
  const view = new DataView(address.buffer);
  view.setUint16(0, family, true);
  view.setUint16(PORT_AT, port);
  // All zeros would mean every address, so a failure here must not pass.
  if (libc.inet_pton(family, encodeUtf8(`${bare}\0`), address.subarray(hostAt)) !== 1) {
    throw new Error("Invalid argument");
  }
  if (zone !== undefined) view.setUint32(ZONE_AT, indexOfZone(zone), true);
  return address;
}

/** Returns the index of the interface that follows an address's `%`, or 0 if there is none. */
export function indexOfZone(zone: string): number {
  return Number(zone) || libc.if_nametoindex(encodeUtf8(`${zone}\0`));
}

export function hostOf(address: Uint8Array): string {
  const { family, hostAt } = address[0] === IPV6.family ? IPV6 : IPV4;
  const text = libc.inet_ntop(family, address.subarray(hostAt) as Bytes, hostText, hostText.length);
  return Deno.UnsafePointerView.getCString(text!);
}

export function portOf(address: Uint8Array): number {
  return address[PORT_AT] << 8 | address[PORT_AT + 1];
}

/**
 * Returns the IPv6 address from which a new connection to `host` would come. It sends nothing, since
 * connecting a UDP socket only picks its route. Throws a SystemError.
 */
export function ipv6SourceFor(host: string): Uint8Array {
  const address = socketAddress(host, 0);
  const fd = checked("socket", libc.socket(IPV6.family, SOCK_DGRAM | CLOEXEC, 0));
  try {
    checked("connect", libc.connect(fd, address, address.length));
    checked("getsockname", libc.getsockname(fd, address, Int32Array.of(address.length)));
    return address.subarray(IPV6.hostAt, ZONE_AT);
  } finally {
    libc.close(fd);
  }
}
