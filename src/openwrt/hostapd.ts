/**
 * Asks hostapd for its stations. We never subscribe to it: once a steering daemon has asked it to
 * wait for its subscribers, a slow one would delay or refuse every station.
 * @module
 */
import type { Bus } from "./ubus/bus.ts";

/** The start of the name of an access point's object. The interface's name follows. */
export const HOSTAPD_PREFIX = "hostapd.";

type Clients = Record<string, { authorized?: boolean; signal?: number }>;

/**
 * Returns the stations of one access point, each with its signal in dBm if the driver reports one.
 * Rejects with a UbusError, whose status is `notFound` if the interface is no access point.
 */
export async function readStations(
  bus: Bus,
  ifname: string,
): Promise<Map<string, number | undefined>> {
  const { clients } = await bus.call(HOSTAPD_PREFIX + ifname, "get_clients");
  // hostapd also lists stations that have not finished joining, such as those with a wrong password.
  const joined = Object.entries(clients as Clients ?? {}).filter(([, it]) => it?.authorized);
  return new Map(joined.map(([mac, { signal }]) => [
    mac.toLowerCase(),
    typeof signal === "number" && signal < 0 ? signal : undefined,
  ]));
}
