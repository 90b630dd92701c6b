/** The devices on the LAN, as the rest of the feature sees them. Times are Unix seconds. @module */
import type { Changes, Problem } from "../../../manager/manager.ts";
import type { SeriesReport } from "../reports.ts";

/** Strangers can make up any number of MAC addresses, so the list of devices has a limit. */
export const MAX_DEVICES = 2048;

export interface Sighting {
  readonly mac: string;
  /** The name that it gave to DHCP, or "". It has no control characters, but is a stranger's text. */
  readonly hostname: string;
  /** In each family, the address that it most likely uses comes first. */
  readonly ipv4: readonly string[];
  readonly ipv6: readonly string[];
  /** Where it is, or was last. Both are "" for a configured device that has never been seen. */
  readonly bridge: string;
  readonly port: string;
  readonly link?: "wired" | "wifi";
  /** In dBm, while it is a station of one of the router's access points. */
  readonly signal?: number;
  readonly random_mac: boolean;
  /** Whether a bridge has an entry for it. */
  readonly online: boolean;
  readonly last_seen?: number;
  /** `expires` is 0 for a lease that never does. */
  readonly lease?: { readonly address: string; readonly expires: number };
}

/** Rates are in bytes a second, over the last few seconds. */
export interface Usage {
  readonly up_bytes: number;
  readonly down_bytes: number;
  readonly up_rate: number;
  readonly down_rate: number;
}

/** "recent" is the last ten minutes, in 60 points. "day" is the last 24 hours, in 96. */
export type Span = "recent" | "day";

export type Series = SeriesReport;

/** The columns of `Device_State` that follow from the configuration. */
export interface Standing {
  /** The given name. If it is empty, the row gets the host name. */
  readonly name: string;
  readonly group: string;
  readonly access: string;
  readonly reason: string;
  readonly until?: number | null;
}

/** It wakes its manager whenever `writeRows` or `problems` has something new. */
export interface Lan {
  /** The tables that it writes. The manager watches them, and passes its changes to `changed`. */
  readonly tables: readonly string[];
  changed(changes: Changes): void;
  start(): void;
  stop(): void;
  /**
   * Reads the LAN and the counters now. A command calls this once, so that its answer is live. It
   * costs little if they have just been read.
   */
  refresh(): void;
  /** Like `refresh`, for a command that must act at once: it reads only what is known to have changed. */
  catchUp(): void;
  /** At most `MAX_DEVICES`, by MAC address. Every configured device is among them. */
  sightings(): ReadonlyMap<string, Sighting>;
  /** The router's own gateways on the bridges. It is the same set until they change. */
  gateways(): ReadonlySet<string>;
  /** Without a MAC address, this and `series` describe the whole home. */
  usage(mac: string | undefined): Usage;
  series(mac: string | undefined, span: Span): Series;
  /** Drops its counts and its history. Unless it is online or configured, it leaves the list. */
  forget(mac: string): void;
  /** Writes `Device_State` and `DHCP_leased_IP`. The manager calls it in each `reconcile`. */
  writeRows(standingOf: (mac: string) => Standing): void;
  problems(): Problem[];
}
