/** The address that the kernel would give a new IPv6 connection. @module */
import { libc } from "./libc.ts";
import { checked, CLOEXEC, SOCK_DGRAM } from "./linux.ts";

const AF_INET6 = 10;
/** The layout of `struct sockaddr_in6`. */
const SOCKADDR_BYTES = 28;
const HOST_AT = 8;
const ZONE_AT = 24;

/** Sends nothing, since connecting a UDP socket only picks its route. Throws a SystemError. */
export function ipv6SourceFor(destination: Uint8Array, linkIndex: number): Uint8Array {
  const address = new Uint8Array(SOCKADDR_BYTES);
  const view = new DataView(address.buffer);
  view.setUint16(0, AF_INET6, true);
  address.set(destination, HOST_AT);
  view.setUint32(ZONE_AT, linkIndex, true);
  const fd = checked("socket", libc.socket(AF_INET6, SOCK_DGRAM | CLOEXEC, 0));
  try {
    checked("connect", libc.connect(fd, address, SOCKADDR_BYTES));
    checked("getsockname", libc.getsockname(fd, address, Uint32Array.of(SOCKADDR_BYTES)));
    return address.subarray(HOST_AT, ZONE_AT);
  } finally {
    libc.close(fd);
  }
}
