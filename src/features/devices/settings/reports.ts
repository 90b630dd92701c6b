/** What the commands for port forwards and reserved addresses return. @module */

interface RowReport {
  readonly uuid: string;
  readonly os_persist: boolean;
  /** Null until the outcome is known, and while the feature is off. */
  readonly status: "success" | "error" | null;
  /** Why the status is `error`, or "". It starts with `COLUMN: ` if one column is at fault. */
  readonly reason: string;
}

/** A row of `IP_Port_Forward`. */
export interface ForwardReport extends RowReport {
  readonly protocol: "tcp" | "udp";
  readonly src_ifname: string;
  readonly src_port: number;
  readonly dst_ipaddr: string;
  readonly dst_port: number;
  readonly nat_loopback: boolean;
}

/** A row of `DHCP_reserved_IP`. */
export interface ReservationReport extends RowReport {
  /** In lower case with colons, if it is a MAC address at all. */
  readonly hw_addr: string;
  readonly ip_addr: string;
  readonly hostname: string;
}

/** The result of `settings`. Forwards are sorted by port, and reservations by address. */
export interface SettingsReport {
  readonly forwards: ForwardReport[];
  readonly reservations: ReservationReport[];
}

/** A device's settings, as they appear in the result of `device`. */
export interface DeviceSettings {
  readonly reservation: ReservationReport | null;
  readonly forwards: ForwardReport[];
}

/** The result of `reserve`, `forward` and `unforward`: the device's settings afterwards. */
export interface SettingsChange extends DeviceSettings {
  readonly mac: string;
  /** Anything more that the user should know, or "". */
  readonly note: string;
}
