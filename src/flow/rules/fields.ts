/** The match fields: their names, their place in the key, their syntax and their prerequisites. @module */
import type { PortNames } from "../bridge.ts";
import * as K from "../packet/key.ts";
import { BITS, type Bits, bitsAt } from "../packet/key.ts";
import {
  type Masked,
  ones,
  parseFragmentKind,
  parseInteger,
  parseIpv4,
  parseIpv6,
  parseMac,
  parsePort,
  parsePrefixLength,
  parseTcpFlags,
} from "./values.ts";

/** What a match says about the kind of packet. -1 stands for "any". */
export interface Protocols {
  readonly ethernet: number;
  readonly ip: number;
  readonly icmpType: number;
}

export interface Prerequisite {
  readonly description: string;
  isMetBy(protocols: Protocols): boolean;
}

export interface Syntax {
  /** Ends the sentence "dl_src takes ...". */
  readonly description: string;
  parse(text: string, width: number, portNames: PortNames): Masked | undefined;
  /** Reads one end of `$<A-B>`. Absent where ranges make no sense. */
  readonly parseBound?: (text: string) => bigint | undefined;
}

export interface Field {
  readonly bits: Bits;
  readonly syntax: Syntax;
  readonly needs?: Prerequisite;
}

/** A mask over the whole key, with the field's bits set. */
export function bitsOf({ bits }: Field): bigint {
  return K.place(bits, ones(bits.width));
}

type Parser = (text: string) => bigint | undefined;

function maskable(description: string, parseBound: Parser, hasPrefixes = false): Syntax {
  const parseMask = (text: string, width: number) =>
    (hasPrefixes ? parsePrefixLength(text, width) : undefined) ?? parseBound(text);
  const parse = (text: string, width: number) => {
    const slash = text.indexOf("/");
    const value = parseBound(slash < 0 ? text : text.slice(0, slash));
    const mask = slash < 0 ? ones(width) : parseMask(text.slice(slash + 1), width);
    if (value === undefined || mask === undefined) return undefined;
    // A mask may be written as wide as the bytes that the field takes in OpenFlow.
    if (value > ones(width) || mask > ones(Math.ceil(width / 16) * 16)) return undefined;
    return { value: value & mask, mask: mask & ones(width) };
  };
  return { description, parse, parseBound };
}

/**
 * The syntax of a number without a mask. `convert` may refuse the number, or map it to other bits.
 */
function numeric(
  description: string,
  convert: (value: bigint, all: bigint) => Masked | undefined,
): Syntax {
  const parse = (text: string, width: number) => {
    const value = parseInteger(text);
    return value === undefined ? undefined : convert(value, ones(width));
  };
  return { description, parse };
}

function upTo(most: number): Syntax {
  return numeric(
    `a number from 0 to ${most}`,
    (value, mask) => value <= most ? { value, mask } : undefined,
  );
}

function withMask(most: number): Syntax {
  return maskable(`a number from 0 to ${most}, with an optional /MASK`, parseInteger);
}

const PRESENT = BigInt(K.VLAN_PRESENT);
const MAC = maskable("a MAC address, with an optional /MASK", parseMac);
const IPV4 = maskable("an IPv4 address, with an optional /LENGTH or /MASK", parseIpv4, true);
const IPV6 = maskable("an IPv6 address, with an optional /LENGTH or /MASK", parseIpv6, true);
const BYTE = upTo(255);
const SHORT = withMask(0xffff);
const PORT: Syntax = {
  description: "a port's number or name",
  parse(text, width, portNames) {
    const port = parsePort(text, portNames);
    return port === undefined ? undefined : { value: BigInt(port), mask: ones(width) };
  },
};
const DL_VLAN = numeric("a number from 0 to 4095, or 0xffff for no tag", (id, all) => {
  if (id === all) return { value: 0n, mask: all };
  return id < PRESENT ? { value: PRESENT | id, mask: ones(13) } : undefined;
});
const VLAN_PCP = numeric(
  "a number from 0 to 7",
  (pcp) => pcp < 8n ? { value: pcp << 13n | PRESENT, mask: 0xf000n } : undefined,
);
const VLAN_VID: Syntax = {
  description: "0 for no tag, or 0x1000 plus the VLAN id (dl_vlan takes the id alone)",
  parse(text, width) {
    const id = SHORT.parse(text, width, []);
    const isImpossible = id && id.value !== 0n && (id.mask & ~id.value & PRESENT) !== 0n;
    return isImpossible ? undefined : id;
  },
};
const TOS = numeric(
  "a multiple of 4 up to 252 (nw_ecn has the two low bits)",
  (tos, mask) => tos < 256n && tos % 4n === 0n ? { value: tos >> 2n, mask } : undefined,
);
const FRAGMENT: Syntax = {
  description: "no, yes, first, later or not_later",
  parse: parseFragmentKind,
};
const TCP_FLAGS: Syntax = {
  description: "flags such as +syn-ack or syn|ack, or a number with an optional /MASK",
  parse: (text, width) => parseTcpFlags(text) ?? SHORT.parse(text, width, []),
};

function needs(description: string, isMetBy: (protocols: Protocols) => boolean): Prerequisite {
  return { description, isMetBy };
}

const ipv4 = needs("ip", (p) => p.ethernet === K.ETH_IPV4);
const ipv6 = needs("ipv6", (p) => p.ethernet === K.ETH_IPV6);
const anyIp = needs("ip or ipv6", (p) => ipv4.isMetBy(p) || ipv6.isMetBy(p));
const arp = needs("arp or rarp", (p) => p.ethernet === K.ETH_ARP || p.ethernet === K.ETH_RARP);
const ipv4OrArp = needs("ip or arp", (p) => ipv4.isMetBy(p) || arp.isMetBy(p));
const anyIpOrArp = needs("ip, ipv6 or arp", (p) => anyIp.isMetBy(p) || arp.isMetBy(p));
const tcp = needs("tcp or tcp6", (p) => anyIp.isMetBy(p) && p.ip === K.IP_TCP);
const icmp6 = needs("icmp6", (p) => ipv6.isMetBy(p) && p.ip === K.IP_ICMPV6);
const icmp = needs(
  "icmp or icmp6",
  (p) => ipv4.isMetBy(p) && p.ip === K.IP_ICMP || icmp6.isMetBy(p),
);
const transport = needs(
  "tcp, udp or sctp, or their IPv6 forms",
  (p) => anyIp.isMetBy(p) && [K.IP_TCP, K.IP_UDP, K.IP_SCTP].includes(p.ip),
);
const transportOrIcmp = needs(
  transport.description,
  (p) => transport.isMetBy(p) || icmp.isMetBy(p),
);

function discovery(...types: number[]): Prerequisite {
  const description = `icmp6 with icmp_type ${types.join(" or ")}`;
  return needs(description, (p) => icmp6.isMetBy(p) && types.includes(p.icmpType));
}

const TABLE: [names: string, bits: Bits, syntax: Syntax, needs?: Prerequisite][] = [
  ["in_port in_port_oxm", bitsAt(K.PORT_WORD, 16, 16), PORT],
  ["dl_dst eth_dst", BITS.destinationMac, MAC],
  ["dl_src eth_src", BITS.sourceMac, MAC],
  ["dl_type eth_type", bitsAt(K.TYPE_WORD, 16, 16), upTo(0xffff)],
  ["vlan_tci", bitsAt(K.TYPE_WORD, 0, 16), SHORT],
  ["dl_vlan", bitsAt(K.TYPE_WORD, 0, 16), DL_VLAN],
  ["dl_vlan_pcp vlan_pcp", bitsAt(K.TYPE_WORD, 0, 16), VLAN_PCP],
  ["vlan_vid", bitsAt(K.TYPE_WORD, 3, 13), VLAN_VID],
  ["ip_frag nw_frag", bitsAt(K.IP_WORD, 6, 2), FRAGMENT, anyIp],
  ["nw_tos", BITS.dscp, TOS, anyIp],
  ["ip_dscp", BITS.dscp, upTo(63), anyIp],
  ["nw_ecn ip_ecn", BITS.ecn, upTo(3), anyIp],
  ["nw_ttl", BITS.ttl, BYTE, anyIp],
  ["nw_proto ip_proto", BITS.protocol, BYTE, anyIpOrArp],
  ["nw_src ip_src", BITS.ipv4Source, IPV4, ipv4OrArp],
  ["nw_dst ip_dst", BITS.ipv4Destination, IPV4, ipv4OrArp],
  ["ipv6_src", BITS.ipv6Source, IPV6, ipv6],
  ["ipv6_dst", BITS.ipv6Destination, IPV6, ipv6],
  ["ipv6_label", BITS.ipv6Label, withMask(0xfffff), ipv6],
  ["arp_op", BITS.protocol, BYTE, arp],
  ["arp_spa", BITS.ipv4Source, IPV4, arp],
  ["arp_tpa", BITS.ipv4Destination, IPV4, arp],
  ["arp_sha", BITS.arpSourceMac, MAC, arp],
  ["arp_tha", BITS.arpTargetMac, MAC, arp],
  ["tp_src", BITS.sourcePort, SHORT, transportOrIcmp],
  ["tp_dst", BITS.destinationPort, SHORT, transportOrIcmp],
  ["tcp_src udp_src sctp_src", BITS.sourcePort, SHORT, transport],
  ["tcp_dst udp_dst sctp_dst", BITS.destinationPort, SHORT, transport],
  ["tcp_flags", bitsAt(K.FLAGS_WORD, 20, 12), TCP_FLAGS, tcp],
  ["icmp_type", BITS.sourcePort, BYTE, icmp],
  ["icmp_code", BITS.destinationPort, BYTE, icmp],
  ["icmpv6_type", BITS.sourcePort, BYTE, icmp6],
  ["icmpv6_code", BITS.destinationPort, BYTE, icmp6],
  ["nd_target", BITS.ndTarget, IPV6, discovery(K.ND_SOLICIT, K.ND_ADVERT)],
  ["nd_sll", BITS.ndLink, MAC, discovery(K.ND_SOLICIT)],
  ["nd_tll", BITS.ndLink, MAC, discovery(K.ND_ADVERT)],
];

/** The fields whose prerequisite for `set_field` is stricter than for matching them. */
export const NEEDED_TO_SET: ReadonlyMap<string, Prerequisite> = new Map([
  ["nw_src", ipv4],
  ["nw_dst", ipv4],
  ["tp_src", transport],
  ["tp_dst", transport],
]);

export const FIELDS: ReadonlyMap<string, Field> = new Map(
  TABLE.flatMap(([names, bits, syntax, needs]) =>
    names.split(" ").map((name) => [name, { bits, syntax, needs }] as const)
  ),
);

/** Words such as `tcp`, which stand for an Ethernet type and perhaps an IP protocol. */
export const SHORTHANDS: ReadonlyMap<string, readonly [ethernet: number, ip?: number]> = new Map([
  ["ip", [K.ETH_IPV4]],
  ["ipv4", [K.ETH_IPV4]],
  ["ip4", [K.ETH_IPV4]],
  ["icmp", [K.ETH_IPV4, K.IP_ICMP]],
  ["tcp", [K.ETH_IPV4, K.IP_TCP]],
  ["udp", [K.ETH_IPV4, K.IP_UDP]],
  ["sctp", [K.ETH_IPV4, K.IP_SCTP]],
  ["ipv6", [K.ETH_IPV6]],
  ["ip6", [K.ETH_IPV6]],
  ["icmp6", [K.ETH_IPV6, K.IP_ICMPV6]],
  ["tcp6", [K.ETH_IPV6, K.IP_TCP]],
  ["udp6", [K.ETH_IPV6, K.IP_UDP]],
  ["sctp6", [K.ETH_IPV6, K.IP_SCTP]],
  ["arp", [K.ETH_ARP]],
  ["rarp", [K.ETH_RARP]],
  ["mpls", [0x8847]],
  ["mplsm", [0x8848]],
]);
