/** Reads from the kernel who is on the bridges, and which IP addresses they have. @module */
import { exists } from "../../../base/files.ts";
import { type Ipv4Subnet, readIpv4Subnets } from "../../../base/netlink/addresses.ts";
import {
  findForwardingEntry,
  type ForwardingEntry,
  readForwardingTable,
} from "../../../base/netlink/forwarding.ts";
import { type LinkInfo, readLinks } from "../../../base/netlink/links.ts";
import { readNeighbours } from "../../../base/netlink/neighbours.ts";
import { type Netlink, withNetlink } from "../../../base/netlink/socket.ts";
import type { BridgeEntry, Neighbour } from "./lan_source.ts";
import { MAX_DEVICES } from "./lan_types.ts";

/**
 * A bridge learns any number of addresses, and the time to list them grows with the square of that.
 * Past this many we stop, and ask about the devices that we know one by one.
 */
const MAX_ENTRIES = MAX_DEVICES + 512;
const MAX_NEIGHBOURS = 4 * MAX_DEVICES;

/** The interfaces as they were when it was made. Its methods throw a SystemError. */
export class BridgeReader {
  readonly #bridges: readonly LinkInfo[];
  /** By index. */
  readonly #ports = new Map<number, { readonly name: string; readonly isWifi: boolean }>();
  /** The interfaces that have the LAN's IP addresses: the bridges, and VLAN devices on them. */
  readonly #lanLinks: readonly LinkInfo[];
  readonly #lanIndexes: ReadonlySet<number>;
  readonly #ownMacs: ReadonlySet<string | undefined>;
  readonly #subnets: readonly Ipv4Subnet[];

  constructor(bridgeNames: readonly string[]) {
    const [links, subnets] = withNetlink((it) => [readLinks(it), readIpv4Subnets(it)] as const);
    this.#bridges = links.filter(({ kind, name }) =>
      kind === "bridge" && bridgeNames.includes(name)
    );
    const isBridge = (index?: number) => this.#bridges.some((bridge) => bridge.index === index);
    for (const { index, name } of links.filter(({ master }) => isBridge(master))) {
      this.#ports.set(index, { name, isWifi: exists(`/sys/class/net/${name}/phy80211`) });
    }
    this.#lanLinks = links.filter((it) => isBridge(it.kind === "vlan" ? it.lower : it.index));
    this.#lanIndexes = new Set(this.#lanLinks.map(({ index }) => index));
    // The far end of a veth pair that is on the bridge is the router too.
    this.#ownMacs = new Set(links.map(({ mac }) => mac));
    this.#subnets = subnets;
  }

  isOnLan(linkIndex: number): boolean {
    return this.#lanIndexes.has(linkIndex);
  }

  neighbours(): Neighbour[] {
    return readNeighbours(this.#lanIndexes, MAX_NEIGHBOURS)
      .filter(({ mac }) => !this.#ownMacs.has(mac))
      .sort((a, b) => a.silentTicks - b.silentTicks);
  }

  /** `known` is called only if a bridge has too many entries to list. */
  entries(known: () => ReadonlySet<string>): Map<string, BridgeEntry> {
    const found = new Map<string, BridgeEntry>();
    for (const bridge of this.#bridges) {
      const { entries, isWhole } = withNetlink((netlink) =>
        readForwardingTable(netlink, bridge.index, MAX_ENTRIES)
      );
      if (!isWhole) withNetlink((netlink) => this.#addKnown(netlink, bridge, entries, known()));
      for (const { mac, linkIndex, isLocal, isExternal, ageMs: age } of entries) {
        const port = this.#ports.get(linkIndex);
        if (port === undefined || isLocal || this.#ownMacs.has(mac)) continue;
        const ageMs = isExternal ? 0 : age;
        // A device that has moved to another VLAN or bridge leaves an older entry behind.
        if (ageMs >= (found.get(mac)?.ageMs ?? Infinity)) continue;
        found.set(mac, { bridge: bridge.name, port: port.name, isWifi: port.isWifi, ageMs });
      }
    }
    return found;
  }

  /** Whether a lease is the router's own, or is on one of its other networks. */
  isElsewhere(mac: string, address: string): boolean {
    const number = address.split(".").reduce((sum, byte) => 256 * sum + Number(byte), 0);
    const homes = this.#subnets.filter(({ address, prefixLength }) =>
      prefixLength > 0 && (address ^ number) >>> 32 - prefixLength === 0
    );
    return this.#ownMacs.has(mac) ||
      (homes.length > 0 && !homes.some(({ linkIndex }) => this.#lanIndexes.has(linkIndex)));
  }

  #addKnown(
    netlink: Netlink,
    bridge: LinkInfo,
    entries: ForwardingEntry[],
    known: ReadonlySet<string>,
  ): void {
    const listed = new Set(entries.map(({ mac }) => mac));
    const vlans = new Set(entries.filter(({ isLocal }) => !isLocal).map(({ vlan }) => vlan));
    for (const { lower, vlanTag } of bridge.filtersVlans ? this.#lanLinks : []) {
      if (lower === bridge.index && vlanTag !== undefined) vlans.add(vlanTag & 0xfff);
    }
    for (const mac of known) {
      if (listed.has(mac)) continue;
      for (const vlan of vlans) {
        const entry = findForwardingEntry(netlink, bridge.index, mac, vlan);
        if (entry === undefined) continue;
        entries.push(entry);
        break;
      }
    }
  }
}
