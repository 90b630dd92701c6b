/** Keeps the gate's maps true to the policy and to the router's own addresses. @module */
import { formatMac } from "../../../base/address_text.ts";
import { thisBoot } from "../../../base/boot.ts";
import { libc } from "../../../base/libc.ts";
import type { LinkInfo } from "../../../base/netlink/links.ts";
import type { Netlink } from "../../../base/netlink/socket.ts";
import type { Problem } from "../../../manager/manager.ts";
import { findBypasses } from "../bypasses.ts";
import type { AccessPolicy, Counts, Gate, Timeline } from "../gate_types.ts";
import { macNumber } from "./macs.ts";
import { GateMaps } from "./maps.ts";
import { occupantOf } from "./occupants.ts";
import {
  learntAddresses,
  macAddress,
  type OwnAddress,
  ownMacs,
  readOwnIps,
} from "./own_addresses.ts";
import { type Moment, PolicyPacker } from "./policy.ts";
import { accessAt } from "./timeline.ts";
import type { GateView } from "./verdict.ts";

export interface GateOptions {
  readonly bridgeNames: readonly string[];
  /** Why the program is not on every port, if it is not. */
  failure(): string | undefined;
}

const CLOCK_TAI = 11;

export class KernelGate implements Gate {
  /** Undefined until `open` has succeeded. */
  maps: GateMaps | undefined;
  /** Until there is one, an earlier run's stays in force. */
  #policy: AccessPolicy | undefined;
  /** Whether the kernel has `#policy`, with `#ownMacs` and `#taiOffset` in it. */
  #isPublished = false;
  readonly #packer = new PolicyPacker();
  #taiOffset = 0;
  #links: readonly LinkInfo[] = [];
  #ownMacs: readonly string[] = [];
  #ownIps: readonly OwnAddress[] = [];

  constructor(private readonly options: GateOptions) {}

  /** Whether a program that is loaded with `maps` would have the policy. */
  get isReady(): boolean {
    return this.maps !== undefined && (this.#isPublished || this.#policy === undefined);
  }

  /** Creates the maps, or takes them over from an earlier run's program. Call `follow` next. */
  open(earlierProgramId: number | undefined): void {
    this.maps = new GateMaps(earlierProgramId);
  }

  /** Call this whenever the interfaces or their addresses may have changed. */
  follow(links: readonly LinkInfo[], netlink: Netlink): void {
    this.#links = links;
    const earlier = [...this.#ownIps, ...this.#ownMacs.map(macAddress)];
    const macs = ownMacs(this.options.bridgeNames, links);
    if (macs.join() !== this.#ownMacs.join()) this.#isPublished = false;
    // chrony sets the offset some time after a boot.
    if (readMoment().taiOffset !== this.#taiOffset) this.#isPublished = false;
    this.#ownMacs = macs;
    if (!this.#isPublished && this.#policy !== undefined) this.setPolicy(this.#policy);
    this.#ownIps = readOwnIps(netlink);
    const set = this.maps?.ownAddresses;
    set?.replace([...this.#ownIps, ...learntAddresses(set.keys(), earlier)]);
  }

  setPolicy(policy: AccessPolicy): void {
    const moment = readMoment();
    const half = this.#packer.pack(policy, this.#ownMacs, moment);
    this.maps?.publish(half);
    this.#taiOffset = moment.taiOffset;
    this.#policy = policy;
    this.#isPublished = this.maps !== undefined;
    this.maps?.usage.pin(new Set([...policy.devices.keys()].map(macNumber)));
  }

  readCounts(macs?: Iterable<string>): Map<string, Counts> {
    const counts = new Map<string, Counts>();
    const usage = this.maps?.usage;
    if (usage === undefined) return counts;
    for (const mac of macs ?? usage.macs().map((it) => formatMac(BigInt(it)))) {
      const found = usage.read(macNumber(mac));
      if (found !== undefined) counts.set(mac, found);
    }
    return counts;
  }

  forgetCounts(macs: Iterable<string>): void {
    for (const mac of macs) this.maps?.usage.forget(macNumber(mac));
  }

  failure(): string | undefined {
    return this.options.failure();
  }

  problems(): Problem[] {
    return findBypasses(this.options.bridgeNames, this.#links);
  }

  /** Returns what the program now goes by, or undefined if it restricts nobody. */
  view(): GateView | undefined {
    const policy = this.#policy;
    if (policy === undefined) return undefined;
    const { now } = readMoment();
    const uptime = thisBoot.uptimeMs() / 1000;
    const isTrusted = uptime >= policy.trustClockFrom;
    const present = (it: Timeline) => isTrusted ? accessAt(it, now).access : it.unsetClock;
    const ownIps = new Set(this.#ownIps.map((it) => it.join()));
    const timelines = new Set([policy.others, ...policy.devices.values()]);
    if ([...timelines].every((it) => present(it) === "full")) return undefined;
    return {
      accessOf: (mac) => present(policy.devices.get(mac) ?? policy.others),
      othersAccess: present(policy.others),
      isOwnMac: (mac) => this.#ownMacs.includes(mac),
      isOwnIp: (address) => ownIps.has(address.join()),
      occupantOf: (portKey) => this.maps && occupantOf(this.maps.occupants.words, portKey, uptime),
    };
  }

  /** Closes our descriptors. Where the program is attached, the policy stays in force. */
  close(): void {
    this.maps?.close();
    this.maps = undefined;
  }
}

export function readMoment(): Moment {
  const timespec = new BigInt64Array(2);
  libc.clock_gettime(CLOCK_TAI, timespec);
  const now = Date.now() / 1000;
  const taiOffset = Math.round(Number(timespec[0]) + Number(timespec[1]) / 1e9 - now);
  return { now: Math.floor(now), taiOffset };
}
