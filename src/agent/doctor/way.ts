/** What lies between a device's LAN and the Internet: the router's two sides, and its settings. @module */
import { FirewallConfig } from "../../openwrt/firewall.ts";
import { type Network, readNetworks } from "../../openwrt/networks.ts";
import { flagOf, readUci, sectionsOf, type UciConfig, wordsOf } from "../../openwrt/uci.ts";
import { isOpenWrt, type Router } from "./router.ts";

/** The router's own side of a device's LAN. */
export interface Gateway {
  readonly family: 4 | 6;
  /** The interface that has the address: a bridge, or a VLAN device on one. */
  readonly device: string;
  readonly mac: string;
  readonly address: string;
}

export interface Way {
  readonly gateway: Gateway;
  /** The interfaces of netifd that are on the gateway's device. */
  readonly networks: readonly string[];
  /** The device by which the gateway's family leaves for the Internet. */
  readonly uplink: string | undefined;
  /** Whether another router on the LAN leads to the Internet. */
  readonly isAccessPoint: boolean;
  readonly servesDhcp: boolean;
  /** The DNS servers that the router's leases name. */
  readonly dnsServers: readonly string[];
  /** Undefined off OpenWrt, and in an image without a firewall. */
  readonly firewall?: FirewallConfig;
}

interface Settings {
  readonly networks: readonly Network[];
  readonly dhcp?: UciConfig;
  readonly firewall?: UciConfig;
}

export async function readWay(
  router: Router,
  gateway: Gateway,
  uplink: string | undefined,
): Promise<Way> {
  const { bus } = router;
  if (!isOpenWrt(router)) return wayOf(gateway, uplink, { networks: [] });
  const [networks, dhcp, firewall] = await Promise.all([
    readNetworks(bus),
    readUci(bus, "dhcp"),
    readUci(bus, "firewall"),
  ]);
  return wayOf(gateway, uplink, { networks, dhcp, firewall });
}

export function wayOf(
  gateway: Gateway,
  uplink: string | undefined,
  { networks, dhcp, firewall }: Settings,
): Way {
  const names = networks.filter(({ devices }) => devices.includes(gateway.device))
    .map(({ name }) => name);
  const pool = sectionsOf(dhcp ?? {}, "dhcp")
    .find((it) => names.includes(`${it.interface}`) && !flagOf(it.ignore, false));
  const servesDhcp = dhcp === undefined ? uplink !== gateway.device : pool !== undefined;
  const named = wordsOf(pool?.dhcp_option).map((option) => option.split(","))
    .findLast(([code]) => code === "6" || code === "option:dns-server")?.slice(1);
  // To dnsmasq, 0.0.0.0 is its own address.
  const dnsServers = (named ?? ["0.0.0.0"]).map((it) => it === "0.0.0.0" ? gateway.address : it);
  return {
    gateway,
    networks: names,
    uplink,
    isAccessPoint: uplink === undefined ? !servesDhcp : uplink === gateway.device,
    servesDhcp,
    dnsServers,
    firewall: firewall && new FirewallConfig(firewall, networks, gateway.family),
  };
}
