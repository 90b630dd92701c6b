import type { DeviceReport } from "../../../src/features/devices/reports.ts";
import type { RouterClock } from "../../text/router_clock.ts";

/** How a device is connected, or when it last was. */
export function describeLink(device: DeviceReport, clock: RouterClock): string {
  const { online, link, port, signal, last_seen } = device;
  if (!online) {
    return last_seen === null ? "Offline" : `Offline since ${clock.describe(last_seen)}`;
  }
  if (link === "wifi") return signal === null ? "Wi-Fi" : `Wi-Fi, ${signal}\u00a0dBm`;
  return link === "wired" ? `Wired, ${port}` : "Online";
}
