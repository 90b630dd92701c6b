/**
 * All that `Lan` learns from outside the process comes through these interfaces, so that tests and
 * the demo can play a home to it without root.
 * @module
 */
import type { Problem } from "../../../manager/manager.ts";

export interface LanSource {
  /** `wake` is called when `read` may have something new. */
  start(wake: () => void): void;
  stop(): void;
  /**
   * Returns the LAN as it is now. If the bridges have too many entries to read them all, the
   * reading still has those of `known`, and of each device with a lease or a neighbour entry.
   */
  read(known: Iterable<string>): LanReading;
  /** The MAC addresses of the router's default gateways on the bridges. It works before `start` too. */
  gateways(): readonly string[];
  /** The date, in milliseconds. */
  dateMs(): number;
  problems(): Problem[];
}

/** MAC addresses are lower case with colons. No entry or neighbour is the router's own or the WAN's. */
export interface LanReading {
  readonly entries: ReadonlyMap<string, BridgeEntry>;
  /** The one that has answered last comes first. */
  readonly neighbours: readonly Neighbour[];
  /** Undefined just after the start, until the lease files have been looked for. */
  readonly leases: readonly Lease[] | undefined;
  /** The names that DHCPv6 clients gave, by their addresses. */
  readonly namesByIpv6: ReadonlyMap<string, string>;
  /** The Wi-Fi stations, each with its signal in dBm if the driver reports one. */
  readonly stations: ReadonlyMap<string, number | undefined>;
}

export interface BridgeEntry {
  readonly bridge: string;
  readonly port: string;
  readonly isWifi: boolean;
  /** The time since its last frame. */
  readonly ageMs: number;
}

export interface Neighbour {
  readonly mac: string;
  readonly address: string;
  /** Whether it has answered at this address lately. */
  readonly isReachable: boolean;
}

export interface Lease {
  readonly mac: string;
  readonly address: string;
  /** The client's text, or "". */
  readonly hostname: string;
  /** In Unix seconds, or 0 for never. */
  readonly expires: number;
  /** Whether its address belongs to a network whose devices are not followed, such as the guests'. */
  readonly isElsewhere: boolean;
}
