/** Asks odhcpd, OpenWrt's DHCPv6 server, for its leases. It has no event for them. @module */
import type { Bus } from "./ubus/bus.ts";

export const ODHCPD_OBJECT = "dhcp";

type Devices = Record<
  string,
  { leases?: { hostname?: string; "ipv6-addr"?: { address: string }[] }[] }
>;

/** Returns the names that clients gave, by their addresses. Rejects with a UbusError. */
export async function readDhcpv6Names(bus: Bus): Promise<Map<string, string>> {
  const { device } = await bus.call(ODHCPD_OBJECT, "ipv6leases");
  const leases = Object.values(device as Devices ?? {}).flatMap((it) => it.leases ?? []);
  return new Map(
    leases.flatMap(({ hostname, "ipv6-addr": addresses = [] }) =>
      hostname ? addresses.map(({ address }) => [address, hostname]) : []
    ),
  );
}
