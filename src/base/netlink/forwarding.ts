/** The MAC addresses that bridges have learnt. @module */
import { macText } from "../address_text.ts";
import { ENOENT, SystemError } from "../linux.ts";
import { attribute, Attributes, type Netlink, words } from "./socket.ts";

const RTM_GETNEIGH = 30;
const AF_BRIDGE = 7;
const IFLA_MASTER = 10;
const NEIGHBOUR_HEADER_BYTES = 12;
const NDA_LLADDR = 2;
const NDA_CACHEINFO = 3;
const NDA_VLAN = 5;
const NDA_MASTER = 9;
const NUD_PERMANENT = 0x80;
const NTF_EXT_LEARNED = 0x10;
const TICKS_PER_SECOND = 100;

export interface ForwardingEntry {
  readonly mac: string;
  readonly vlan: number;
  readonly linkIndex: number;
  /** Whether it is one of the router's own addresses. */
  readonly isLocal: boolean;
  /** Whether a switch chip learnt it. The chip then ages it, and `ageMs` means nothing. */
  readonly isExternal: boolean;
  readonly ageMs: number;
}

/**
 * Returns the forwarding database of the bridge with this index. If that is longer than `limit`,
 * `isWhole` is false, and the socket is fit only to be closed.
 */
export function readForwardingTable(
  netlink: Netlink,
  bridgeIndex: number,
  limit = Infinity,
): { entries: ForwardingEntry[]; isWhole: boolean } {
  const entries: ForwardingEntry[] = [];
  const request = [words(AF_BRIDGE, 0, 0, 0), attribute(IFLA_MASTER, bridgeIndex)];
  const isWhole = netlink.visit(RTM_GETNEIGH, request, limit, (body) => {
    const attributes = new Attributes(body, NEIGHBOUR_HEADER_BYTES);
    if (attributes.u32(NDA_MASTER) === bridgeIndex) entries.push(parseEntry(body, attributes));
  });
  return { entries, isWhole };
}

/** Asks for one entry, which takes the same time however many there are. */
export function findForwardingEntry(
  netlink: Netlink,
  bridgeIndex: number,
  mac: string,
  vlan: number,
): ForwardingEntry | undefined {
  const bytes = new Uint8Array(mac.split(":").map((byte) => parseInt(byte, 16)));
  const parts = [attribute(NDA_LLADDR, bytes), attribute(NDA_MASTER, bridgeIndex)];
  if (vlan !== 0) parts.push(attribute(NDA_VLAN, Uint8Array.of(vlan, vlan >> 8)));
  try {
    const [body] = netlink.request(RTM_GETNEIGH, 0, words(AF_BRIDGE, 0, 0), ...parts);
    return parseEntry(body, new Attributes(body, NEIGHBOUR_HEADER_BYTES));
  } catch (error) {
    if (error instanceof SystemError && error.code === ENOENT) return undefined;
    throw error;
  }
}

function parseEntry(body: DataView, attributes: Attributes): ForwardingEntry {
  const ticksSinceSeen = attributes.view(NDA_CACHEINFO)?.getUint32(8, true) ?? 0;
  return {
    mac: macText(attributes.view(NDA_LLADDR)!),
    vlan: attributes.view(NDA_VLAN)?.getUint16(0, true) ?? 0,
    linkIndex: body.getInt32(4, true),
    isLocal: (body.getUint16(8, true) & NUD_PERMANENT) !== 0,
    isExternal: (body.getUint8(10) & NTF_EXT_LEARNED) !== 0,
    ageMs: ticksSinceSeen * 1000 / TICKS_PER_SECOND,
  };
}
