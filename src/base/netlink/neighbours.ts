/** The kernel's cache of neighbours, which ARP and IPv6's neighbour discovery fill. @module */
import { ipText, macText } from "../address_text.ts";
import { ipv6SourceFor } from "../internet_address.ts";
import { SystemError } from "../linux.ts";
import { gatewayOf, ROUTE_HEADER_BYTES, RTA_OIF, RTM_GETROUTE } from "./routes.ts";
import {
  attribute,
  Attributes,
  type Netlink,
  NLM_F_CREATE,
  NLM_F_REPLACE,
  withNetlink,
  words,
} from "./socket.ts";

const RTM_NEWNEIGH = 28;
const RTM_DELNEIGH = 29;
const RTM_GETNEIGH = 30;
const AF_INET = 2;
const AF_INET6 = 10;
const NEIGHBOUR_HEADER_BYTES = 12;
const RTA_DST = 1;
const RTA_SRC = 2;
const RTA_PREFSRC = 7;
const NDA_DST = 1;
const NDA_LLADDR = 2;
const NDA_CACHEINFO = 3;
const NTF_USE = 0x01;
const NUD_REACHABLE = 0x02;
const NUD_STALE = 0x04;
const NUD_DELAY = 0x08;
const NUD_PROBE = 0x10;
const NUD_NOARP = 0x40;
const NUD_PERMANENT = 0x80;

export interface IpAddress {
  readonly bytes: Uint8Array;
  /** The interface of a link-local address, or 0. */
  readonly linkIndex: number;
}

export interface NextHop {
  readonly hop: Uint8Array;
  readonly linkIndex: number;
  /** The address that the router sends from. */
  readonly source: Uint8Array | undefined;
}

export interface NeighbourEntry {
  readonly mac: string;
  readonly address: string;
  readonly isReachable: boolean;
  /** The time since it last answered, in hundredths of a second. */
  readonly silentTicks: number;
}

/** Returns the neighbours on these interfaces, among the first `limit` of both families. */
export function readNeighbours(linkIndexes: ReadonlySet<number>, limit: number): NeighbourEntry[] {
  const entries: NeighbourEntry[] = [];
  const take = (body: DataView) => {
    const state = body.getUint16(8, true);
    if (!linkIndexes.has(body.getInt32(4, true)) || state & NUD_NOARP) return;
    const attributes = new Attributes(body, NEIGHBOUR_HEADER_BYTES);
    // An entry that is unanswered, or has failed, has no MAC address.
    const mac = attributes.view(NDA_LLADDR);
    if (mac?.byteLength !== 6) return;
    entries.push({
      mac: macText(mac),
      address: ipText(attributes.view(NDA_DST)!),
      isReachable: (state & (NUD_REACHABLE | NUD_PERMANENT)) !== 0,
      silentTicks: attributes.u32(NDA_CACHEINFO) ?? 0,
    });
  };
  withNetlink((netlink) => netlink.visit(RTM_GETNEIGH, [words(0, 0, 0)], limit, take));
  return entries;
}

/** Throws a SystemError if there is no route. */
export function findNextHop(netlink: Netlink, address: IpAddress): NextHop {
  try {
    return lookUpRoute(netlink, address);
  } catch (error) {
    if (!(error instanceof SystemError) || familyOf(address.bytes) !== AF_INET6) throw error;
    // OpenWrt's default routes for IPv6 each have a source, so a lookup without one finds none.
    const { bytes, linkIndex } = address;
    const host = ipText(new DataView(bytes.buffer, bytes.byteOffset, bytes.length));
    return lookUpRoute(netlink, address, ipv6SourceFor(`${host}%${linkIndex}`));
  }
}

function lookUpRoute(
  netlink: Netlink,
  { bytes, linkIndex }: IpAddress,
  from?: Uint8Array,
): NextHop {
  const [reply] = netlink.request(
    RTM_GETROUTE,
    0,
    words(8 * (from?.length ?? 0) << 16 | 8 * bytes.length << 8 | familyOf(bytes), 0, 0),
    attribute(RTA_DST, [bytes]),
    attribute(RTA_OIF, linkIndex),
    ...from ? [attribute(RTA_SRC, from)] : [],
  );
  const route = new Attributes(reply, ROUTE_HEADER_BYTES);
  return {
    hop: gatewayOf(route) ?? bytes,
    linkIndex: route.u32(RTA_OIF) ?? 0,
    source: route.bytes(RTA_PREFSRC),
  };
}

/**
 * Removes the learnt MAC address of the next hop to `address`, so that the next packet has to ask
 * for it. A static entry stays. Throws a SystemError.
 */
export function forgetNextHop(netlink: Netlink, address: IpAddress): void {
  const { hop, linkIndex: hopLink } = findNextHop(netlink, address);
  const state = stateOf(netlink, hopLink, hop);
  if (state === undefined || state & (NUD_NOARP | NUD_PERMANENT)) return;
  netlink.request(RTM_DELNEIGH, 0, words(familyOf(hop), hopLink, 0), attribute(NDA_DST, [hop]));
}

/**
 * Returns true if the neighbour has answered lately, or needs no ARP. Otherwise the kernel is told
 * to ask, and a later call has the result. Throws a SystemError.
 */
export function checkNeighbour(netlink: Netlink, linkIndex: number, address: Uint8Array): boolean {
  const state = stateOf(netlink, linkIndex, address) ?? 0;
  if (state & (NUD_REACHABLE | NUD_NOARP | NUD_PERMANENT)) return true;
  // An old answer is checked at once. Left to itself, the kernel would trust it for 5 s more.
  const stateAndFlags = state & (NUD_STALE | NUD_DELAY) ? NUD_PROBE : NTF_USE << 16;
  const header = words(familyOf(address), linkIndex, stateAndFlags);
  netlink.request(
    RTM_NEWNEIGH,
    NLM_F_CREATE | NLM_F_REPLACE,
    header,
    attribute(NDA_DST, [address]),
  );
  return false;
}

/** Returns a neighbour's MAC address, if the kernel has learnt it. */
export function macOf(
  netlink: Netlink,
  linkIndex: number,
  address: Uint8Array,
): string | undefined {
  const entry = entryOf(netlink, linkIndex, address);
  const mac = entry && new Attributes(entry, NEIGHBOUR_HEADER_BYTES).view(NDA_LLADDR);
  return mac && macText(mac);
}

function stateOf(netlink: Netlink, linkIndex: number, address: Uint8Array): number | undefined {
  return entryOf(netlink, linkIndex, address)?.getUint16(8, true);
}

function entryOf(netlink: Netlink, linkIndex: number, address: Uint8Array): DataView | undefined {
  return netlink.dump(RTM_GETNEIGH, words(familyOf(address), 0, 0)).find((body) =>
    body.getInt32(4, true) === linkIndex &&
    new Attributes(body, NEIGHBOUR_HEADER_BYTES).bytes(NDA_DST)?.join() === address.join()
  );
}

function familyOf(address: Uint8Array): number {
  return address.length === 4 ? AF_INET : AF_INET6;
}
