/** The IP addresses of interfaces. @module */
import { Attributes, type Netlink, words } from "./socket.ts";

const RTM_GETADDR = 22;
const AF_INET = 2;
const AF_INET6 = 10;
const RT_SCOPE_LINK = 253;
const ADDRESS_HEADER_BYTES = 8;
const IFA_LOCAL = 2;

export interface Ipv4Subnet {
  readonly linkIndex: number;
  /** The interface's own address, as a number. */
  readonly address: number;
  readonly prefixLength: number;
}

/** The indexes of the interfaces that have an address, other than an IPv6 link-local one. */
export function readAddressedLinks(netlink: Netlink): Set<number> {
  const addresses = netlink.dump(RTM_GETADDR, words(0, 0)).filter((body) => {
    const family = body.getUint8(0);
    return family === AF_INET || (family === AF_INET6 && body.getUint8(3) !== RT_SCOPE_LINK);
  });
  return new Set(addresses.map((body) => body.getInt32(4, true)));
}

export function hasIpv4Address(netlink: Netlink, linkIndex: number, address: Uint8Array): boolean {
  return netlink.dump(RTM_GETADDR, words(AF_INET, 0)).some((body) => {
    const local = new Attributes(body, ADDRESS_HEADER_BYTES).bytes(IFA_LOCAL);
    return body.getInt32(4, true) === linkIndex &&
      local?.join() === address.join();
  });
}

export function readIpv4Subnets(netlink: Netlink): Ipv4Subnet[] {
  return netlink.dump(RTM_GETADDR, words(AF_INET, 0)).map((body) => ({
    linkIndex: body.getInt32(4, true),
    address: new Attributes(body, ADDRESS_HEADER_BYTES).view(IFA_LOCAL)?.getUint32(0) ?? 0,
    prefixLength: body.getUint8(1),
  }));
}
