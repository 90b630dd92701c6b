/** Reads the two tables, and finds which rows are a device's. @module */
import { normalMac } from "../../../base/mac.ts";
import type { ManagerDatabase } from "../../../manager/manager.ts";
import type {
  DeviceSettings,
  ForwardReport,
  ReservationReport,
  SettingsReport,
} from "./reports.ts";

export const FORWARD_TABLE = "IP_Port_Forward";
export const RESERVATION_TABLE = "DHCP_reserved_IP";

type Row<Report> = Partial<Report> & { readonly _uuid: string };

export function readSettings(db: ManagerDatabase): SettingsReport {
  const common = (
    { _uuid, os_persist, status, reason }: Row<ForwardReport | ReservationReport>,
  ) => (
    { uuid: _uuid, os_persist: os_persist ?? false, status: status ?? null, reason: reason ?? "" }
  );
  const forwards = db.rows<Row<ForwardReport>>(FORWARD_TABLE).map((row) => {
    const { protocol = "tcp", src_ifname = "", dst_ipaddr = "", nat_loopback = false } = row;
    // A bad row's port may be a bigint.
    const [src_port, dst_port] = [Number(row.src_port ?? 0), Number(row.dst_port ?? 0)];
    return { protocol, src_ifname, src_port, dst_ipaddr, dst_port, nat_loopback, ...common(row) };
  });
  const reservations = db.rows<Row<ReservationReport>>(RESERVATION_TABLE).map((row) => {
    const { hw_addr = "", ip_addr = "", hostname = "" } = row;
    return { hw_addr: normalMac(hw_addr) ?? hw_addr, ip_addr, hostname, ...common(row) };
  });
  const sortKey = ({ ip_addr }: ReservationReport) =>
    ip_addr.split(".").reduce((sum, byte) => 256 * sum + (Number(byte) || 0), 0);
  return {
    forwards: forwards.sort((a, b) => a.src_port - b.src_port),
    reservations: reservations.sort((a, b) => sortKey(a) - sortKey(b)),
  };
}

/**
 * A forward names only an address. It is a device's if that address is reserved for the device, or if
 * the device has it now and it is reserved for no other.
 */
export function settingsOf(
  db: ManagerDatabase,
  { mac, ipv4 }: { readonly mac: string; readonly ipv4: readonly string[] },
): DeviceSettings {
  const { forwards, reservations } = readSettings(db);
  const sound = reservations.filter((row) => !isRefused(row));
  const isOwn = ({ hw_addr }: ReservationReport) => hw_addr === mac;
  return {
    reservation: sound.find(isOwn) ?? reservations.find(isOwn) ?? null,
    forwards: forwards.filter(({ dst_ipaddr }) => {
      const reserved = sound.find(({ ip_addr }) => ip_addr === dst_ipaddr);
      return reserved === undefined ? ipv4.includes(dst_ipaddr) : isOwn(reserved);
    }),
  };
}

/** Returns a list such as `tcp 80, udp 53`. */
export function portsOf(forwards: readonly ForwardReport[]): string {
  return forwards.map(({ protocol, src_port }) => `${protocol} ${src_port}`).join(", ");
}

/** Whether the row itself is at fault, and not a program that is missing. */
function isRefused(row: ReservationReport): boolean {
  return Object.hasOwn(row, row.reason.split(": ")[0]);
}
