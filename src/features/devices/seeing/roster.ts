/** The list of devices: who gets onto it, and who gives way when it is full. @module */
import { type Join, neverSeen } from "./join.ts";
import { MAX_DEVICES, type Sighting } from "./lan_types.ts";

export interface MacSet {
  has(mac: string): boolean;
  keys(): Iterable<string>;
}

export interface SavedRoster {
  readonly sightings: readonly Sighting[];
  readonly registered: readonly string[];
  readonly doubtful: readonly string[];
  /** The MAC address and the end of each lease whose device was forgotten or evicted. */
  readonly unlisted?: readonly (readonly [string, number])[];
}

/**
 * A place on a full list goes to the higher rank. Anybody can send frames from made-up addresses, so
 * being online counts for less than having an IP address, and that for less than DHCP or Wi-Fi.
 */
const RANK = {
  offline: 0,
  online: 1,
  offlineWithAddress: 2,
  offlineRegistered: 3,
  onlineWithAddress: 4,
  onlineRegistered: 5,
  configured: 6,
};
/** More new devices than this at once, with no address, are more likely a flood than a home. */
const MAX_PLAUSIBLE_NEWCOMERS = 256;

export class Roster {
  readonly sightings = new Map<string, Sighting>();
  /** Whether the last update found more online devices than fit. */
  isOverfull = false;
  /** Those that have ever had a lease, or been a Wi-Fi station. */
  #registered = new Set<string>();
  /** Those that came in a flood, and have shown no address since. They are not kept once offline. */
  #doubtful = new Set<string>();
  /** By MAC address, when each lease of the last update expires. */
  #leaseEnds = new Map<string, number>();

  /** Returns the devices that have left the list, and whether a column that is not paced changed. */
  update(join: Join, configured: MacSet): { dropped: string[]; hasChanged: boolean } {
    const { sightings } = this;
    const dropped: string[] = [];
    let hasChanged = false;
    for (const [mac, before] of sightings) {
      const after = this.#refresh(before, join);
      hasChanged ||= differs(before, after);
      if (!after.online && !configured.has(mac) && this.#isPhantom(after)) dropped.push(mac);
    }
    for (const mac of dropped) this.remove(mac);

    const newcomers = this.#newcomers(join, configured);
    const unproven = newcomers.filter((mac) => this.#rankOf(mac, configured, join) === RANK.online);
    const isFlood = unproven.length > MAX_PLAUSIBLE_NEWCOMERS;
    const losers = this.#chooseLosers(newcomers, configured, join);
    for (const mac of losers) if (this.remove(mac)) dropped.push(mac);
    for (const mac of isFlood ? unproven : []) if (!losers.has(mac)) this.#doubtful.add(mac);
    for (const mac of newcomers.filter((mac) => !losers.has(mac))) {
      this.#refresh(neverSeen(mac), join);
      hasChanged = true;
    }
    const isOverfull = [...losers].some((mac) => join.reading.entries.has(mac));
    hasChanged ||= dropped.length > 0 || isOverfull !== this.isOverfull;
    this.isOverfull = isOverfull;
    return { dropped, hasChanged };
  }

  /** Lists devices that no reading has shown yet. Returns those that had to give way. */
  addConfigured(macs: readonly string[], configured: MacSet): string[] {
    const losers = this.#chooseLosers(macs, configured);
    for (const mac of macs) if (!losers.has(mac)) this.sightings.set(mac, neverSeen(mac));
    return [...losers].filter((mac) => this.remove(mac));
  }

  /** Changes the sighting in place, since a copy every few seconds would grow the heap. */
  noteFrame(mac: string, seconds: number): void {
    const sighting: { online: boolean; last_seen?: number } | undefined = this.sightings.get(mac);
    if (sighting?.online) sighting.last_seen = seconds;
  }

  /** Returns whether it was listed. */
  remove(mac: string): boolean {
    this.#registered.delete(mac);
    this.#doubtful.delete(mac);
    return this.sightings.delete(mac);
  }

  /** Keeps `last_seen` true when the date is set, as NTP does some time after a boot. */
  shiftDates(seconds: number): void {
    for (const [mac, sighting] of this.sightings) {
      if (sighting.last_seen === undefined) continue;
      this.sightings.set(mac, { ...sighting, last_seen: sighting.last_seen + seconds });
    }
  }

  save(): SavedRoster {
    return {
      sightings: [...this.sightings.values()],
      registered: [...this.#registered],
      doubtful: [...this.#doubtful],
      unlisted: [...this.#leaseEnds].filter(([mac]) => !this.sightings.has(mac)),
    };
  }

  restore({ sightings, registered, doubtful, unlisted }: SavedRoster): void {
    for (const sighting of sightings) this.sightings.set(sighting.mac, sighting);
    this.#registered = new Set(registered);
    this.#doubtful = new Set(doubtful);
    this.#leaseEnds = new Map(unlisted);
  }

  #refresh(before: Sighting, join: Join): Sighting {
    const { mac } = before;
    const after = join.update(before);
    this.sightings.set(mac, after);
    if (join.isRegistered(mac)) this.#registered.add(mac);
    if (join.isRegistered(mac) || join.hasAddress(mac)) this.#doubtful.delete(mac);
    return after;
  }

  /** Whether it came in a flood, or was listed only for a row that has since been deleted. */
  #isPhantom({ mac, last_seen }: Sighting): boolean {
    return this.#doubtful.has(mac) || (last_seen === undefined && !this.#registered.has(mac));
  }

  /** A lease lists its device only once, so that one that was forgotten or evicted stays away. */
  #newcomers(join: Join, configured: MacSet): string[] {
    const macs = new Set<string>();
    const offer = (mac: string) => this.sightings.has(mac) || macs.add(mac);
    for (const mac of configured.keys()) offer(mac);
    for (const mac of join.reading.entries.keys()) offer(mac);
    const leaseEnds = new Map<string, number>();
    for (const { mac, expires } of join.leases.values()) {
      if (this.#leaseEnds.get(mac) !== expires) offer(mac);
      leaseEnds.set(mac, expires);
    }
    if (join.reading.leases !== undefined) this.#leaseEnds = leaseEnds;
    return [...macs];
  }

  /** Within a rank, offline devices go oldest first, and online ones keep their places. */
  #chooseLosers(newcomers: readonly string[], configured: MacSet, join?: Join): Set<string> {
    if (this.sightings.size + newcomers.length <= MAX_DEVICES) return new Set();
    const candidates = [...this.sightings.keys(), ...newcomers].map((mac) => ({
      mac,
      rank: this.#rankOf(mac, configured, join),
      seen: this.#isOnline(mac, join) ? 0 : this.sightings.get(mac)?.last_seen ?? 0,
    }));
    candidates.sort((a, b) => b.rank - a.rank || b.seen - a.seen);
    return new Set(candidates.slice(MAX_DEVICES).map(({ mac }) => mac));
  }

  #rankOf(mac: string, configured: MacSet, join?: Join): number {
    if (configured.has(mac)) return RANK.configured;
    const isRegistered = this.#registered.has(mac) || join?.isRegistered(mac);
    const { ipv4 = [], ipv6 = [] } = this.sightings.get(mac) ?? {};
    const hadAddress = ipv4.length + ipv6.length > 0;
    if (this.#isOnline(mac, join)) {
      if (isRegistered) return RANK.onlineRegistered;
      // The kernel bounds its neighbour tables, but not the addresses that we remember.
      if (join?.hasAddress(mac) ?? hadAddress) return RANK.onlineWithAddress;
      return hadAddress ? RANK.offlineWithAddress : RANK.online;
    }
    if (isRegistered) return RANK.offlineRegistered;
    return hadAddress ? RANK.offlineWithAddress : RANK.offline;
  }

  #isOnline(mac: string, join?: Join): boolean {
    return join?.reading.entries.has(mac) ?? this.sightings.get(mac)?.online ?? false;
  }
}

function differs(a: Sighting, b: Sighting): boolean {
  return a.online !== b.online || a.hostname !== b.hostname || a.bridge !== b.bridge ||
    a.port !== b.port || a.link !== b.link || !isSameSet(a.ipv4, b.ipv4) ||
    !isSameSet(a.ipv6, b.ipv6);
}

function isSameSet(a: readonly string[], b: readonly string[]): boolean {
  return a === b || (a.length === b.length && a.every((it) => b.includes(it)));
}
