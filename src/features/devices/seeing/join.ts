/** Joins what the bridges, the neighbour tables, DHCP and Wi-Fi each know about a device. @module */
import { printable } from "../../../base/text.ts";
import type { LanReading, Lease, Neighbour } from "./lan_source.ts";
import type { Sighting } from "./lan_types.ts";

/** As long as a label in DNS. */
const MAX_NAME_LENGTH = 63;
/** A device can claim any number of addresses. */
const MAX_IPV4_ADDRESSES = 4;
const MAX_IPV6_ADDRESSES = 8;
/** An entry's age and the date are read a moment apart, which must not look like a new frame. */
const SEEN_JITTER_SECONDS = 1;
const NONE: readonly never[] = [];

/** Returns a stranger's name as short, valid text that cannot drive a terminal or forge a log line. */
export function safeName(name: string): string {
  const start = name.slice(0, 2 * MAX_NAME_LENGTH).toWellFormed();
  return [...printable(start.trim())].slice(0, MAX_NAME_LENGTH).join("");
}

export function neverSeen(mac: string): Sighting {
  return {
    mac,
    hostname: "",
    ipv4: NONE,
    ipv6: NONE,
    bridge: "",
    port: "",
    // The "locally administered" bit, which phones and laptops set in the addresses that they invent.
    random_mac: (parseInt(mac[1], 16) & 2) !== 0,
    online: false,
  };
}

export class Join {
  /** Of a device's leases, the one that it renewed last. */
  readonly leases = new Map<string, Lease>();
  readonly #ipv4 = new Map<string, Neighbour[]>();
  readonly #ipv6 = new Map<string, Neighbour[]>();
  /** By IP address, the device with the best claim to it. */
  readonly #owners = new Map<string, string>();

  constructor(readonly reading: LanReading, private readonly dateMs: number) {
    const { neighbours, leases = NONE } = reading;
    for (const neighbour of neighbours) {
      const family = neighbour.address.includes(":") ? this.#ipv6 : this.#ipv4;
      const list = family.get(neighbour.mac);
      if (list === undefined) family.set(neighbour.mac, [neighbour]);
      else list.push(neighbour);
      this.#owners.set(neighbour.address, neighbour.mac);
    }
    for (const lease of leases) {
      if (lease.isElsewhere) continue;
      const other = this.leases.get(lease.mac);
      if (other === undefined || endOf(lease) > endOf(other)) this.leases.set(lease.mac, lease);
      this.#owners.set(lease.address, lease.mac);
    }
    for (const { address, mac, isReachable } of neighbours) {
      if (isReachable) this.#owners.set(address, mac);
    }
  }

  /** Whether DHCP or an access point knows the device, which takes more than sending one frame. */
  isRegistered(mac: string): boolean {
    return this.leases.has(mac) || this.reading.stations.has(mac);
  }

  hasAddress(mac: string): boolean {
    return this.#ipv4.has(mac) || this.#ipv6.has(mac);
  }

  /** What nobody reports any more, such as the name and port of a device that has left, is kept. */
  update(before: Sighting): Sighting {
    const { mac } = before;
    const entry = this.reading.entries.get(mac);
    const lease = this.leases.get(mac);
    const name = lease?.hostname || this.#dhcpv6Name(mac);
    const isWifi = entry?.isWifi || this.reading.stations.has(mac);
    return {
      mac,
      hostname: !name || name === before.hostname
        ? before.hostname
        : safeName(name) || before.hostname,
      ipv4: this.#orRemembered(mac, this.#ipv4Of(mac, lease), before.ipv4),
      ipv6: this.#orRemembered(mac, this.#ipv6Of(mac), before.ipv6),
      bridge: entry?.bridge ?? before.bridge,
      port: entry?.port ?? before.port,
      link: entry === undefined ? before.link : isWifi ? "wifi" : "wired",
      signal: entry && this.reading.stations.get(mac),
      random_mac: before.random_mac,
      online: entry !== undefined,
      last_seen: entry === undefined ? before.last_seen : this.#lastSeen(entry.ageMs, before),
      lease: lease && { address: lease.address, expires: lease.expires },
    };
  }

  /** The kernel keeps a stale entry for an address that a device has given up, so those come last. */
  #ipv4Of(mac: string, lease: Lease | undefined): string[] {
    const neighbours = this.#ipv4.get(mac) ?? NONE;
    const addresses = neighbours.filter((it) => it.isReachable).map((it) => it.address);
    if (lease !== undefined && !addresses.includes(lease.address)) addresses.push(lease.address);
    if (addresses.length > 0) return addresses.slice(0, MAX_IPV4_ADDRESSES);
    const latest = neighbours.find(({ address }) => this.#owners.get(address) === mac);
    return latest === undefined ? [] : [latest.address];
  }

  #ipv6Of(mac: string): string[] {
    const isLinkLocal = (address: string) => Number(address.startsWith("fe80:"));
    return (this.#ipv6.get(mac) ?? NONE).slice(0, MAX_IPV6_ADDRESSES).map((it) => it.address)
      .sort((a, b) => isLinkLocal(a) - isLinkLocal(b));
  }

  /** A quiet device loses its neighbour entries. It keeps its addresses until another takes them. */
  #orRemembered(mac: string, current: string[], before: readonly string[]): readonly string[] {
    const addresses = current.length > 0
      ? current
      : before.filter((address) => (this.#owners.get(address) ?? mac) === mac);
    const isSame = addresses.length === before.length &&
      addresses.every((address, index) => address === before[index]);
    return isSame ? before : addresses;
  }

  /** A DHCPv6 lease has no MAC address, so the neighbour table says whose it is. */
  #dhcpv6Name(mac: string): string | undefined {
    const { namesByIpv6 } = this.reading;
    const named = this.#ipv6.get(mac)?.find(({ address }) => namesByIpv6.has(address));
    return named && namesByIpv6.get(named.address);
  }

  #lastSeen(ageMs: number, { last_seen: before = -Infinity }: Sighting): number {
    const seen = Math.floor((this.dateMs - ageMs) / 1000);
    return seen > before + SEEN_JITTER_SECONDS ? seen : before;
  }
}

function endOf({ expires }: Lease): number {
  return expires || Infinity;
}
