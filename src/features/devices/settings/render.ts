/** Port forwards and reserved addresses, as text for a terminal. @module */
import { table } from "../cli/format.ts";
import type {
  DeviceSettings,
  ForwardReport,
  ReservationReport,
  SettingsChange,
  SettingsReport,
} from "./reports.ts";

export function renderSettings({ forwards, reservations }: SettingsReport): string[] {
  const section = <Row extends ForwardReport | ReservationReport>(
    rows: readonly Row[],
    heads: string[],
    cellsOf: (row: Row) => string[],
  ) =>
    table([
      [...heads, "ROW", "STATUS"],
      ...rows.map((it) => [...cellsOf(it), it.uuid.slice(0, 8), outcomeOf(it)]),
    ]);
  return [
    ...forwards.length === 0 ? ["No port is forwarded."] : section(
      forwards,
      ["FROM", "PORT", "TO"],
      (it) => [it.src_ifname, `${it.protocol} ${it.src_port}`, `${it.dst_ipaddr}:${it.dst_port}`],
    ),
    "",
    ...reservations.length === 0 ? ["No address is reserved."] : section(
      reservations,
      ["ADDRESS", "MAC", "NAME"],
      (it) => [it.ip_addr, it.hw_addr, it.hostname || "-"],
    ),
  ];
}

/** Returns lines by their label, as in `devices show`. */
export function describeSettings({ reservation, forwards }: DeviceSettings) {
  return {
    reserved: reservation === null ? [] : [`${reservation.ip_addr}: ${outcomeOf(reservation)}`],
    forwards: forwards.map((it) =>
      `${it.src_ifname} ${it.protocol} ${it.src_port} to ${it.dst_ipaddr}:${it.dst_port}: ${
        outcomeOf(it)
      }`
    ),
  };
}

export function renderSettingsChange(change: SettingsChange): string[] {
  const rows = Object.entries(describeSettings(change)).flatMap(([label, lines]) =>
    (lines.length > 0 ? lines : ["none"]).map((line, i) => [i === 0 ? label : "", line])
  );
  return [...table(rows), ...change.note === "" ? [] : [change.note]];
}

function outcomeOf({ status, reason, os_persist }: ForwardReport | ReservationReport): string {
  const outcome = status === "error" ? `error: ${reason}` : status ?? "not applied";
  return os_persist ? outcome : `${outcome} (a reboot loses it)`;
}
