/** What `ovsagent devices` prints. @module */
import { printable } from "../../../base/text.ts";
import { averaged } from "../rates.ts";
import type {
  AccessReport,
  ChangeReport,
  DeviceDetails,
  DeviceReport,
  GroupReport,
  SeriesReport,
} from "../reports.ts";
import { describeSettings } from "../settings/render.ts";
import { bytes, chart, type LocalTime, rate, shortened, table, when } from "./format.ts";

const NAME_WIDTH = 24;

export function renderDevices(devices: readonly DeviceReport[], time: LocalTime): string[] {
  if (devices.length === 0) return ["No device has been seen yet."];
  const rows = devices.toSorted(byName).map((device) => [
    shortened(device.name, NAME_WIDTH) || "-",
    device.ipv4[0] ?? "-",
    device.mac,
    device.online ? device.link ?? "online" : "offline",
    device.down_rate > 0 ? rate(device.down_rate) : "-",
    device.up_rate > 0 ? rate(device.up_rate) : "-",
    bytes(device.down_bytes + device.up_bytes),
    shortened(device.group, NAME_WIDTH) || "-",
    describeAccess(device, time),
  ]);
  const heads = ["NAME", "ADDRESS", "MAC", "LINK", "DOWN", "UP", "TOTAL", "GROUP", "ACCESS"];
  return [...table([heads, ...rows], [4, 5, 6]), ...warningFor(devices[0])];
}

/** Those that are online come first, and in each part those without a name come last. */
function byName(a: DeviceReport, b: DeviceReport): number {
  const key = ({ online, name, mac }: DeviceReport) =>
    `${Number(!online)}${Number(name === "")}${name.toLowerCase()} ${mac}`;
  return key(a) < key(b) ? -1 : 1;
}

export function renderGroups(groups: readonly GroupReport[], time: LocalTime): string[] {
  const rows = groups.map(({ name, members, schedule, now }) => [
    `@${name}`,
    `${members.length}`,
    describeAccess(now, time),
    schedule.join("; ") || "-",
  ]);
  const heads = ["GROUP", "DEVICES", "ACCESS", "SCHEDULE"];
  return [...table([heads, ...rows], [1]), ...warningFor(groups[0].now)];
}

/** `group` is the one that the device is in, if any. */
export function renderDevice(
  device: DeviceDetails,
  group: GroupReport | undefined,
  time: LocalTime,
): string[] {
  const { config, lease } = device;
  const inherited = group?.schedule.map((entry) => `${entry} (from @${group.name})`) ?? [];
  const leased = (address: string) =>
    address === lease?.address && lease.expires > 0
      ? `${address} (leased until ${when(lease.expires, time)})`
      : address;
  const facts = {
    name: [config?.name ?? ""],
    "host name": [device.hostname],
    mac: [device.mac + (device.random_mac ? " (random)" : "")],
    addresses: [...device.ipv4.map(leased), ...device.ipv6],
    link: [describeLink(device, time)],
    group: [device.group],
    access: [describeAccess(device, time)],
    schedule: config?.schedule.length ? config.schedule : inherited,
    stored: [
      config?.os_persist === false ? "no: its row has no os_persist, so a reboot loses it" : "",
    ],
    ...describeSettings(device),
    now: [`${rate(device.down_rate)} down, ${rate(device.up_rate)} up`],
    total: [`${bytes(device.down_bytes)} down, ${bytes(device.up_bytes)} up`],
    "10 minutes": renderSeries(device.recent, 30),
    "24 hours": renderSeries(device.day, 24),
  };
  const rows = Object.entries(facts).flatMap(([label, lines]) =>
    lines.filter(Boolean).map((line, i) => [i === 0 ? label : "", line])
  );
  return [...table(rows), ...warningFor(device)];
}

export function renderChange(report: ChangeReport, time: LocalTime): string[] {
  const line = "mac" in report
    ? `${report.name ? `${report.name} (${report.mac})` : report.mac}: ` +
      describeAccess(report, time)
    : `@${report.name} (${report.members.length} device${
      report.members.length === 1 ? "" : "s"
    }): ` +
      describeAccess(report.now, time);
  return report.note === "" ? [line] : [line, report.note];
}

function warningFor({ not_in_force }: AccessReport): string[] {
  return not_in_force === undefined
    ? []
    : ["", printable(`Access is not in force: ${not_in_force}.`)];
}

function describeAccess(report: AccessReport, time: LocalTime): string {
  const { access, reason, until, not_in_force } = report;
  const state = reason === "paused" ? reason : reason === "schedule" ? "none (schedule)" : access;
  if (not_in_force !== undefined && access !== "full") return `${state} (not in force)`;
  return until === null ? state : `${state} until ${when(until, time)}`;
}

function describeLink(device: DeviceReport, time: LocalTime): string {
  const { online, link, signal, port, bridge, last_seen } = device;
  if (!online) return last_seen === null ? "not seen" : `offline since ${when(last_seen, time)}`;
  return `${link ?? "online"}, on ${port} of ${bridge}${signal === null ? "" : `, ${signal} dBm`}`;
}

function renderSeries(series: SeriesReport, points: number): string[] {
  return (["down", "up"] as const).map((way) => {
    const rates = averaged(series[way], points);
    const peak = Math.max(...rates);
    const total = bytes(series[`${way}_bytes`]);
    return `${way.padEnd(4)} ${chart(rates, peak).padEnd(30)}  ${total}, peak ${rate(peak)}`;
  });
}
