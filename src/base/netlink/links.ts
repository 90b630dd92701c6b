/** The network interfaces, as netlink lists them. @module */
import { macText } from "../address_text.ts";
import { attribute, Attributes, type Netlink, words } from "./socket.ts";

const RTM_GETLINK = 18;
const RTM_SETLINK = 19;
const LINK_HEADER_BYTES = 16;
const IFLA_ADDRESS = 1;
const IFLA_IFNAME = 3;
const IFLA_MTU = 4;
const IFLA_LINK = 5;
const IFLA_MASTER = 10;
const IFLA_LINKINFO = 18;
const IFLA_STATS64 = 23;
const IFLA_LINK_NETNSID = 37;
const IFLA_INFO_KIND = 1;
const IFLA_INFO_DATA = 2;
const IFLA_INFO_SLAVE_KIND = 4;
const IFLA_INFO_SLAVE_DATA = 5;
const IFLA_BR_STP_STATE = 5;
const IFLA_BR_VLAN_FILTERING = 7;
const IFLA_VLAN_ID = 1;
const IFLA_VLAN_PROTOCOL = 5;
const IFLA_BRPORT_STATE = 1;
const IFLA_BRPORT_MODE = 4;
const IFLA_BRPORT_ISOLATED = 33;
const BR_STATE_FORWARDING = 3;
const IFF_UP = 0x1;
const IFF_LOWER_UP = 0x10000;
const ARPHRD_ETHER = 1;

export interface LinkCounters {
  readonly receivedPackets: number;
  readonly sentPackets: number;
  readonly receivedBytes: number;
  readonly sentBytes: number;
  readonly sendErrors: number;
}

export interface LinkInfo {
  readonly index: number;
  readonly name: string;
  /** The driver's kind, such as "bridge", "veth" or "vlan". A physical interface has none. */
  readonly kind?: string;
  /** The index of the bridge or bond that it belongs to. */
  readonly master?: number;
  /** The index of the interface, in this namespace, that it is stacked on or is the veth peer of. */
  readonly lower?: number;
  readonly mtu: number;
  readonly isEthernet: boolean;
  /** Only for Ethernet. */
  readonly mac?: string;
  readonly isUp: boolean;
  readonly hasCarrier: boolean;
  /** For a bridge's port: whether the bridge forwards on it, which STP may forbid. */
  readonly isForwarding: boolean;
  /** For a bridge's port: whether the bridge sends frames back out of it. */
  readonly isHairpin: boolean;
  /** For a bridge's port: whether the bridge keeps its frames from other isolated ports. */
  readonly isIsolated: boolean;
  /** For a bridge: whether it runs STP. */
  readonly hasStp: boolean;
  /** For a bridge: whether it keeps each port to its VLANs, and adds and strips their tags. */
  readonly filtersVlans: boolean;
  /** For a VLAN device: the tag of its frames, as type << 16 | VLAN id. */
  readonly vlanTag?: number;
  readonly counters: LinkCounters;
}

export function readLinks(netlink: Netlink): LinkInfo[] {
  return netlink.dump(RTM_GETLINK, words(0, 0, 0, 0)).map(parseLink);
}

export function setMtu(netlink: Netlink, index: number, mtu: number): void {
  netlink.request(RTM_SETLINK, 0, words(0, index, 0, 0), attribute(IFLA_MTU, mtu));
}

function parseLink(body: DataView): LinkInfo {
  const attributes = new Attributes(body, LINK_HEADER_BYTES);
  const info = attributes.nested(IFLA_LINKINFO);
  const flags = body.getUint32(8, true);
  const kind = info.text(IFLA_INFO_KIND);
  const isPort = info.text(IFLA_INFO_SLAVE_KIND) === "bridge";
  const portSettings = isPort ? info.nested(IFLA_INFO_SLAVE_DATA) : undefined;
  const settings = kind === "bridge" || kind === "vlan" ? info.nested(IFLA_INFO_DATA) : undefined;
  const portSetting = (type: number) => portSettings?.view(type)?.getUint8(0);
  const address = attributes.view(IFLA_ADDRESS);
  return {
    index: body.getInt32(4, true),
    name: attributes.text(IFLA_IFNAME)!,
    kind,
    master: attributes.u32(IFLA_MASTER),
    lower: attributes.view(IFLA_LINK_NETNSID) ? undefined : attributes.u32(IFLA_LINK),
    mtu: attributes.u32(IFLA_MTU)!,
    isEthernet: body.getUint16(2, true) === ARPHRD_ETHER,
    mac: address?.byteLength === 6 ? macText(address) : undefined,
    isUp: (flags & IFF_UP) !== 0,
    hasCarrier: (flags & IFF_LOWER_UP) !== 0,
    isForwarding: portSetting(IFLA_BRPORT_STATE) === BR_STATE_FORWARDING,
    isHairpin: portSetting(IFLA_BRPORT_MODE) === 1,
    isIsolated: portSetting(IFLA_BRPORT_ISOLATED) === 1,
    hasStp: kind === "bridge" && settings!.u32(IFLA_BR_STP_STATE) !== 0,
    filtersVlans: kind === "bridge" && settings!.view(IFLA_BR_VLAN_FILTERING)?.getUint8(0) === 1,
    vlanTag: kind === "vlan" ? parseVlanTag(settings!) : undefined,
    counters: parseCounters(attributes.view(IFLA_STATS64)),
  };
}

/** The protocol is in network byte order, and the id in the host's. */
function parseVlanTag(settings: Attributes): number {
  const type = settings.view(IFLA_VLAN_PROTOCOL)!.getUint16(0);
  return type << 16 | settings.view(IFLA_VLAN_ID)!.getUint16(0, true);
}

/** `struct rtnl_link_stats64` */
function parseCounters(view: DataView | undefined): LinkCounters {
  const field = (index: number) => Number(view?.getBigUint64(8 * index, true) ?? 0);
  return {
    receivedPackets: field(0),
    sentPackets: field(1),
    receivedBytes: field(2),
    sentBytes: field(3),
    sendErrors: field(5) + field(7),
  };
}
