/** What the gate does with a frame, as program/gate.h decides it. This is for traces and replays. @module */
import { formatMac } from "../../../base/address_text.ts";
import * as K from "../../packet/key.ts";
import type { Access } from "../gate_types.ts";
import * as P from "./protocols.ts";

export interface GateView {
  accessOf(mac: string): Access;
  readonly othersAccess: Access;
  isOwnMac(mac: string): boolean;
  /** `address` is a `struct own_address`. */
  isOwnIp(address: readonly number[]): boolean;
  /** The MAC address of a port's only device. `portKey` is a flow key's first word. */
  occupantOf(portKey: number): string | undefined;
}

export interface Verdict {
  /** With `routerOnly`, the rules run, but `normal` leads only to the router. */
  readonly outcome: "pass" | "routerOnly" | "drop";
  /** The device whose access has decided, unless both ends are free to talk. */
  readonly device?: { readonly mac: string; readonly access: Access };
  /** The fields that the outcome depends on. */
  readonly fields: readonly string[];
}

const TYPES_FOR_ROUTER = [K.ETH_ARP, P.ETH_EAPOL, P.ETH_PPPOE_DISCOVERY, P.ETH_PPPOE_SESSION];

export function judge(key: Int32Array, view: GateView): Verdict {
  const packet = new Packet(key, view);
  const { source, destination } = packet;
  const isForRouter = view.isOwnMac(destination);
  const receiver = {
    mac: destination,
    access: packet.isForGroup || isForRouter ? "full" : view.accessOf(destination),
  } as const;
  if (packet.isFromRouter) {
    if (receiver.access === "full") return { outcome: "pass", fields: ["dl_dst"] };
    const outcome = packet.mayHearRouter(receiver.access) ? "pass" : "drop";
    return { outcome, device: receiver, fields: ["dl_dst", ...packet.addressField("src")] };
  }
  const access = packet.senderAccess;
  const fields = ["dl_src", "dl_dst"];
  if (access !== "none" && receiver.access === "none") {
    const outcome = packet.isArp || packet.isForDhcpClient ? "pass" : "drop";
    return { outcome, device: receiver, fields };
  }
  if (access === "full") return { outcome: "pass", fields };
  const device = { mac: source, access };
  if (isForRouter) {
    const outcome = packet.mayReachRouter(access) ? "pass" : "drop";
    return { outcome, device, fields: [...fields, ...packet.addressField("dst")] };
  }
  if (access === "local" || packet.isArp) return { outcome: "pass", device, fields };
  return { outcome: packet.isForGroup ? packet.outcomeForGroup() : "drop", device, fields };
}

export class Packet {
  readonly source: string;
  readonly destination: string;
  readonly isForGroup: boolean;
  readonly #type: number;
  readonly #isIp: boolean;
  readonly #protocol: number;
  /** The destination port of UDP, and the type of ICMPv6. Each is 0 for any other protocol. */
  readonly #udpPort: number;
  readonly #icmp6Type: number;

  constructor(private readonly key: Int32Array, private readonly view: GateView) {
    const whole = K.fromWords(key);
    this.source = formatMac(K.extract(K.BITS.sourceMac, whole));
    this.destination = formatMac(K.extract(K.BITS.destinationMac, whole));
    this.isForGroup = (key[K.MAC_WORD] >> 24 & 1) === 1;
    this.#type = key[K.TYPE_WORD] & 0xffff;
    this.#isIp = this.#type === K.ETH_IPV4 || this.#type === K.ETH_IPV6;
    this.#protocol = key[K.IP_WORD] & 0xff;
    this.#udpPort = this.#protocol === K.IP_UDP ? key[K.TRANSPORT_WORD] & 0xffff : 0;
    const isIcmp6 = this.#type === K.ETH_IPV6 && this.#protocol === K.IP_ICMPV6;
    this.#icmp6Type = isIcmp6 ? key[K.TRANSPORT_WORD] >>> 16 : 0;
  }

  get isFromRouter(): boolean {
    return (this.key[K.PORT_WORD] & 0xffff) === K.PORT.local;
  }

  /** A packet from LOCAL is taken for a forwarded one unless its source is the router's. */
  get isForwarded(): boolean {
    return this.isFromRouter && this.#isIp && !this.#isOwn(K.SOURCE_WORD);
  }

  get senderAccess(): Access {
    const { view, source } = this;
    if (this.isFromRouter) return "full";
    return view.isOwnMac(source) ? view.othersAccess : view.accessOf(source);
  }

  get isArp(): boolean {
    return this.#type === K.ETH_ARP;
  }

  get isForDhcpClient(): boolean {
    return this.#udpPort === P.DHCP_CLIENT_PORT;
  }

  addressField(end: "src" | "dst"): string[] {
    if (!this.#isIp) return [];
    return [this.#type === K.ETH_IPV4 ? `nw_${end}` : `ipv6_${end}`];
  }

  mayReachRouter(access: Access): boolean {
    if (!this.#isIp) return TYPES_FOR_ROUTER.includes(this.#type);
    if (access === "none" && this.#isDns(this.key[K.TRANSPORT_WORD] & 0xffff)) return false;
    return this.isForDhcpClient || this.#isOwn(K.DESTINATION_WORD);
  }

  mayHearRouter(access: Access): boolean {
    if (!this.#isIp) return true;
    if (access === "none" && this.#isDns(this.key[K.TRANSPORT_WORD] >>> 16)) return false;
    const isDhcpReply = [P.DHCP_CLIENT_PORT, P.DHCP6_CLIENT_PORT].includes(this.#udpPort);
    return isDhcpReply || this.#isDiscovery() || this.#isOwn(K.SOURCE_WORD);
  }

  /** For a broadcast or multicast from a device that has no access. */
  outcomeForGroup(): Verdict["outcome"] {
    if (!this.#isIp) {
      const isControl = this.key[K.MAC_WORD] === P.LINK_CONTROL_PREFIX && !K.isVlanType(this.#type);
      return isControl ? "pass" : "drop";
    }
    const port = this.#udpPort;
    if (this.isForDhcpClient || this.#icmp6Type === P.ROUTER_ADVERT) return "routerOnly";
    const isMld = [P.MLD_REPORT, P.MLD_DONE, P.MLD2_REPORT].includes(this.#icmp6Type);
    const isDhcp = port === P.DHCP_SERVER_PORT || port === P.DHCP6_SERVER_PORT;
    return isDhcp || isMld || this.#isDiscovery() ? "pass" : "drop";
  }

  #isDns(port: number): boolean {
    const hasPorts = this.#protocol === K.IP_UDP || this.#protocol === K.IP_TCP;
    return hasPorts && (port === P.DNS_PORT || port === P.DNS_OVER_TLS_PORT);
  }

  #isDiscovery(): boolean {
    return this.#icmp6Type >= P.ROUTER_SOLICIT && this.#icmp6Type <= K.ND_ADVERT;
  }

  #isOwn(word: number): boolean {
    return this.view.isOwnIp([this.#type, ...this.key.subarray(word, word + 4)]);
  }
}
