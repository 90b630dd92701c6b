/**
 * The router's own addresses, by which the gate tells what is for the router from what it would
 * forward. The program adds those that it sees the router announce (program/gate.h).
 * @module
 */
import type { LinkInfo } from "../../../base/netlink/links.ts";
import { Attributes, type Netlink, words } from "../../../base/netlink/socket.ts";
import { ETH_IPV4, ETH_IPV6 } from "../../packet/key.ts";
import { highBits, macNumber } from "./macs.ts";

const RTM_GETADDR = 22;
const AF_INET = 2;
const AF_INET6 = 10;
const ADDRESS_HEADER_BYTES = 8;
const IFA_ADDRESS = 1;
const IFA_LOCAL = 2;

/** The words of a `struct own_address`. */
export const OWN_ADDRESS_WORDS = 5;
export const MAX_OWN_ADDRESSES = 1024;

/** A `struct own_address`. */
export type OwnAddress = Int32Array<ArrayBuffer>;

/** Linux answers at any of its IP addresses, on any port. */
export function readOwnIps(netlink: Netlink): OwnAddress[] {
  return netlink.dump(RTM_GETADDR, words(0, 0)).flatMap((body) => {
    if (![AF_INET, AF_INET6].includes(body.getUint8(0))) return [];
    const attributes = new Attributes(body, ADDRESS_HEADER_BYTES);
    // On a point-to-point link, IFA_ADDRESS is the peer's.
    const bytes = attributes.view(IFA_LOCAL) ?? attributes.view(IFA_ADDRESS)!;
    const address = new Int32Array(OWN_ADDRESS_WORDS);
    address[0] = bytes.byteLength === 4 ? ETH_IPV4 : ETH_IPV6;
    for (let at = 0; at < bytes.byteLength; at += 4) address[1 + at / 4] = bytes.getInt32(at);
    return [address];
  });
}

/** The MAC addresses of the bridges, of their ports, and of the devices that are stacked on either. */
export function ownMacs(bridgeNames: readonly string[], links: readonly LinkInfo[]): string[] {
  const byIndex = new Map<number | undefined, LinkInfo>(links.map((link) => [link.index, link]));
  const isBridge = (link: LinkInfo | undefined) =>
    link?.kind === "bridge" && bridgeNames.includes(link.name);
  const isOwn = (link: LinkInfo | undefined): boolean => {
    if (link === undefined) return false;
    if (isBridge(link) || isBridge(byIndex.get(link.master))) return true;
    return (link.kind === "vlan" || link.kind === "macvlan") && isOwn(byIndex.get(link.lower));
  };
  return [...new Set(links.filter(isOwn).flatMap(({ mac }) => mac ?? []))].sort();
}

export function macAddress(mac: string): OwnAddress {
  return Int32Array.of(0, highBits(macNumber(mac)), macNumber(mac), 0, 0);
}

/**
 * Returns the addresses in the kernel's set that only the program knows of, such as those of a
 * container on a macvlan. They must stay, since they are announced only now and then. But proxy ARP
 * can announce any number, so they all go once they take up half of the set.
 */
export function learntAddresses(
  inKernel: readonly OwnAddress[],
  known: readonly OwnAddress[],
): OwnAddress[] {
  const knownKeys = new Set(known.map((it) => it.join()));
  const learnt = inKernel.filter((it) => !knownKeys.has(it.join()));
  return learnt.length < MAX_OWN_ADDRESSES / 2 ? learnt : [];
}
