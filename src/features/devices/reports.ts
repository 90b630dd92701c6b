/**
 * The JSON that the devices' commands return. An empty optional column is `null` for a number or an
 * enum, and "" for text. Times are Unix seconds, and rates are bytes a second.
 * @module
 */
import type { DeviceSettings } from "./settings/reports.ts";

export type Access = "full" | "local" | "none";
/** The column that decided a device's access, or `default` if none is set. */
export type Reason = "paused" | "schedule" | "access" | "default";

export interface AccessReport {
  readonly access: Access;
  readonly reason: Reason;
  /** When `access` will next change by itself. */
  readonly until: number | null;
  /** Why the kernel does not enforce `access`. Absent while it does. */
  readonly not_in_force?: string;
}

/** One of the list that `devices` returns: the columns of `Device_State`, and the live rates. */
export interface DeviceReport extends AccessReport {
  readonly mac: string;
  /** The given name, or else the host name. */
  readonly name: string;
  readonly hostname: string;
  readonly ipv4: readonly string[];
  readonly ipv6: readonly string[];
  readonly bridge: string;
  readonly port: string;
  readonly link: "wired" | "wifi" | null;
  readonly signal: number | null;
  readonly random_mac: boolean;
  readonly online: boolean;
  readonly last_seen: number | null;
  readonly group: string;
  readonly up_bytes: number;
  readonly down_bytes: number;
  readonly up_rate: number;
  readonly down_rate: number;
  /** On request: 20 rates over the last ten minutes, up plus down, oldest first. */
  readonly chart?: readonly number[];
}

/** Rates over time, oldest first. Each covers `step` seconds, and the last one ends at `end`. */
export interface SeriesReport {
  readonly step: number;
  readonly end: number;
  readonly up: readonly number[];
  readonly down: readonly number[];
  /** The bytes of the whole span. The last point is still being filled, so it covers less. */
  readonly up_bytes: number;
  readonly down_bytes: number;
}

/** A time of no access within one day. `day` is 0 for Monday, and the rest are minutes, 0 to 1440. */
export interface WeekSpan {
  readonly day: number;
  readonly from: number;
  readonly to: number;
}

/** The columns that a device's or a group's own row has. */
export interface ColumnsReport {
  readonly access: Access | null;
  readonly schedule: readonly string[];
  readonly paused: boolean | null;
  readonly until: number | null;
  /** False for a row that a reboot will lose. */
  readonly os_persist: boolean;
}

/** What `device` returns. */
export interface DeviceDetails extends DeviceReport, DeviceSettings {
  /** Null if the device has no row. */
  readonly config: ColumnsReport & { readonly name: string; readonly group: string } | null;
  /** The schedule that applies to it, which is its own or else its group's. */
  readonly week: readonly WeekSpan[];
  readonly lease: { readonly address: string; readonly expires: number } | null;
  /** The last ten minutes. */
  readonly recent: SeriesReport;
  /** The last 24 hours. */
  readonly day: SeriesReport;
}

/** One of the list that `groups` returns. */
export interface GroupReport extends ColumnsReport {
  readonly name: string;
  /** MAC addresses. */
  readonly members: readonly string[];
  /** For a member that has no columns of its own. */
  readonly now: AccessReport;
  readonly week: readonly WeekSpan[];
}

/** What `traffic` returns, for the whole home. */
export interface TrafficReport {
  readonly up_rate: number;
  readonly down_rate: number;
  readonly recent: SeriesReport;
  readonly day: SeriesReport;
  /** The router's time. */
  readonly now: number;
  /** The seconds by which the router's local time is ahead of UTC. */
  readonly utc_offset: number;
}

/** What `set`, `pause`, `resume` and `forget` return. `note` is whatever else the user should know. */
export type ChangeReport = (DeviceReport | GroupReport) & { readonly note: string };
