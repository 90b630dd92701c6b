/**
 * Reads a frame's headers into a flow key. As in Open vSwitch, the fields of a header that is cut
 * short or malformed stay zero, and so do those of the headers behind it.
 * @module
 */
import * as K from "./key.ts";
import { ETHERNET_BYTES, type Frame, TAG_BYTES, TYPE_AT } from "./frame.ts";

/** Below this, the type field is a length (802.3), and dl_type is NO_TYPE unless SNAP gives one. */
const LEAST_TYPE = 0x0600;
const NO_TYPE = 0x05ff;
const SNAP_BYTES = 8, ARP_BYTES = 28, IPV4_BYTES = 20, IPV6_BYTES = 40, TCP_BYTES = 20;
const HOP_BY_HOP = 0, ROUTING = 43, FRAGMENT = 44, AUTHENTICATION = 51, DESTINATION_OPTIONS = 60;

/** Fills all of `key` but its first word. The frame must have a whole Ethernet header. */
export function parsePacket(frame: Frame, key: Int32Array): void {
  const { view, start, end } = frame;
  for (let word = K.IP_WORD; word < K.KEY_WORDS; word++) key[word] = 0;
  readWords(view, start, key, K.MAC_WORD, 3);
  const tagged = frame.hasTag;
  const tci = tagged ? view.getUint16(start + TYPE_AT + 2) | K.VLAN_PRESENT : 0;
  let at = start + ETHERNET_BYTES + (tagged ? TAG_BYTES : 0);
  let type = view.getUint16(at - 2);
  if (type < LEAST_TYPE) {
    const isSnap = end - at >= SNAP_BYTES && view.getInt32(at) === (0xaaaa0300 | 0) &&
      view.getUint16(at + 4) === 0 && view.getUint16(at + 6) >= LEAST_TYPE;
    type = isSnap ? view.getUint16(at + 6) : NO_TYPE;
    at += SNAP_BYTES;
  }
  key[K.TYPE_WORD] = tci << 16 | type;
  frame.network = at;
  if (type === K.ETH_IPV4) parseIpv4(view, at, end, key);
  else if (type === K.ETH_IPV6) parseIpv6(view, at, end, key);
  else if (type === K.ETH_ARP || type === K.ETH_RARP) parseArp(view, at, end, key);
  hideFragmentPorts(key);
}

/** Only the first fragment has ports, and all fragments of a packet must take the same path. */
export function hideFragmentPorts(key: Int32Array): void {
  if (key[K.IP_WORD] >> 24 & K.FRAGMENT) key[K.TRANSPORT_WORD] = 0;
}

function readWords(view: DataView, at: number, key: Int32Array, word: number, count: number): void {
  for (let index = 0; index < count; index++) key[word + index] = view.getInt32(at + 4 * index);
}

function readMac(view: DataView, at: number, key: Int32Array, word: number): void {
  key[word] = view.getInt32(at);
  key[word + 1] = view.getUint16(at + 4) << 16;
}

function parseArp(view: DataView, at: number, end: number, key: Int32Array): void {
  if (end - at < ARP_BYTES) return;
  const isEthernetIpv4 = view.getInt32(at) === 0x00010800 && view.getUint16(at + 4) === 0x0604;
  if (!isEthernetIpv4) return;
  const opcode = view.getUint16(at + 6);
  key[K.IP_WORD] = opcode <= 0xff ? opcode : 0;
  readMac(view, at + 8, key, K.SOURCE_WORD + 1);
  key[K.SOURCE_WORD] = view.getInt32(at + 14);
  readMac(view, at + 18, key, K.DESTINATION_WORD + 1);
  key[K.DESTINATION_WORD] = view.getInt32(at + 24);
}

function parseIpv4(view: DataView, at: number, end: number, key: Int32Array): void {
  if (end - at < IPV4_BYTES) return;
  const headerBytes = (view.getUint8(at) & 0xf) * 4, totalBytes = view.getUint16(at + 2);
  if (headerBytes < IPV4_BYTES || headerBytes > totalBytes || totalBytes > end - at) return;
  const fragment = fragmentBits(view.getUint16(at + 6), 0x3fff, 0x1fff);
  key[K.IP_WORD] = fragment << 24 | view.getUint8(at + 1) << 16 | view.getUint16(at + 8);
  key[K.SOURCE_WORD] = view.getInt32(at + 12);
  key[K.DESTINATION_WORD] = view.getInt32(at + 16);
  parseTransport(view, at + headerBytes, at + totalBytes, key);
}

function fragmentBits(field: number, anyMask: number, offsetMask: number): number {
  if ((field & anyMask) === 0) return 0;
  return (field & offsetMask) === 0 ? K.FRAGMENT : K.FRAGMENT | K.LATER_FRAGMENT;
}

function parseIpv6(view: DataView, header: number, frameEnd: number, key: Int32Array): void {
  if (frameEnd - header < IPV6_BYTES) return;
  let at = header + IPV6_BYTES;
  const end = at + view.getUint16(header + 4);
  if (end > frameEnd) return;
  readWords(view, header + 8, key, K.SOURCE_WORD, 8);
  let protocol = view.getUint8(header + 6), fragment = 0;
  while (isExtension(protocol) && (fragment & K.LATER_FRAGMENT) === 0) {
    if (end - at < 8) return;
    const units = view.getUint8(at + 1);
    const bytes = protocol === FRAGMENT
      ? 8
      : protocol === AUTHENTICATION
      ? (units + 2) * 4
      : (units + 1) * 8;
    if (bytes > end - at) return;
    if (protocol === FRAGMENT) fragment |= fragmentBits(view.getUint16(at + 2), 0xffff, 0xfff8);
    protocol = fragment & K.LATER_FRAGMENT ? FRAGMENT : view.getUint8(at);
    at += bytes;
  }
  const first = view.getInt32(header), hopLimit = view.getUint8(header + 7);
  key[K.IP_WORD] = fragment << 24 | (first >> 20 & 0xff) << 16 | hopLimit << 8 | protocol;
  key[K.FLAGS_WORD] = first << 12;
  parseTransport(view, at, end, key);
}

function isExtension(protocol: number): boolean {
  return protocol === HOP_BY_HOP || protocol === ROUTING || protocol === FRAGMENT ||
    protocol === AUTHENTICATION || protocol === DESTINATION_OPTIONS;
}

function parseTransport(view: DataView, at: number, end: number, key: Int32Array): void {
  const protocol = key[K.IP_WORD] & 0xff, bytes = end - at;
  if (key[K.IP_WORD] >> 24 & K.LATER_FRAGMENT || bytes < 8) return;
  if (protocol === K.IP_TCP) {
    if (bytes < TCP_BYTES) return;
    const control = view.getUint16(at + 12), headerBytes = (control >> 12) * 4;
    if (headerBytes < TCP_BYTES || headerBytes > bytes) return;
    key[K.FLAGS_WORD] |= control & 0xfff;
    key[K.TRANSPORT_WORD] = view.getInt32(at);
  } else if (protocol === K.IP_UDP || (protocol === K.IP_SCTP && bytes >= 12)) {
    key[K.TRANSPORT_WORD] = view.getInt32(at);
  } else if (protocol === K.IP_ICMP || protocol === K.IP_ICMPV6) {
    const type = view.getUint8(at), code = view.getUint8(at + 1);
    key[K.TRANSPORT_WORD] = type << 16 | code;
    if (protocol === K.IP_ICMPV6 && code === 0 && (type === K.ND_SOLICIT || type === K.ND_ADVERT)) {
      parseDiscovery(view, at + 8, end, type === K.ND_SOLICIT ? 1 : 2, key);
    }
  }
}

/** `wanted` is the option that holds the link address in this kind of message. */
function parseDiscovery(view: DataView, at: number, end: number, wanted: number, key: Int32Array) {
  if (end - at < 16) return;
  readWords(view, at, key, K.ND_TARGET_WORD, 4);
  let seen = 0;
  for (at += 16; end - at >= 8;) {
    const option = view.getUint8(at), bytes = view.getUint8(at + 1) * 8;
    if (bytes === 0 || bytes > end - at) return;
    if (bytes === 8 && (option === 1 || option === 2)) {
      // Two addresses could show a rule one and the host the other, so neither counts.
      if (seen & option) return void key.fill(0, K.ND_TARGET_WORD);
      if (view.getInt32(at + 2) !== 0 || view.getUint16(at + 6) !== 0) seen |= option;
      if (option === wanted) readMac(view, at + 2, key, K.ND_LINK_WORD);
    }
    at += bytes;
  }
}
