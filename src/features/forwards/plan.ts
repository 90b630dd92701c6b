/** Turns rows into redirects. firewall4 skips a bad one in silence, so each is checked here. @module */
import { didYouMean } from "../../base/text.ts";
import type { Fault, Round } from "../../manager/appliers/round.ts";
import { FirewallConfig, type Protocol } from "../../openwrt/firewall.ts";
import { contains, type Network, parseAddress, whyNotOnLan } from "../../openwrt/networks.ts";
import type { UciConfig } from "../../openwrt/uci.ts";

export interface ForwardRow {
  readonly _uuid: string;
  readonly protocol: Protocol;
  readonly src_ifname: string;
  readonly src_port: number;
  readonly dst_ipaddr: string;
  readonly dst_port: number;
  readonly nat_loopback?: boolean;
}

/** A `redirect` section of firewall4. */
export type Redirect = ReturnType<typeof redirectFor>;

/** The names that the WAN has only at times, depending on its protocol and on `WAN_Config`. */
const WAN_ALIAS = /^(?:ovswan|pppoe-(?:ovs)?wan)$/;

const WAN_NETWORK = /^(?:ovs)?wan6?$|^ovsport$/;
/** The ports on which the router itself serves the devices. */
const SERVICES: Record<string, string> = { "tcp 53": "DNS", "udp 53": "DNS", "udp 67": "DHCP" };

/** Finds the faults that show without a look at the router. A foreign schema may allow any value. */
export function findColumnFault(row: ForwardRow): Fault | undefined {
  if (row.protocol !== "tcp" && row.protocol !== "udp") return "protocol: must be tcp or udp";
  if (typeof row.src_ifname !== "string") return "src_ifname: must be a name";
  for (const column of ["src_port", "dst_port"] as const) {
    const port = row[column];
    const isPort = Number.isInteger(port) && port >= 1 && port <= 65_535;
    if (!isPort) return `${column}: must be a port from 1 to 65535`;
  }
  return parseAddress(row.dst_ipaddr) ? undefined : "dst_ipaddr: must be an IPv4 address";
}

/** The order of the result does not depend on that of the rows, so equal rows cause no reload. */
export function planRedirects(round: Round<ForwardRow>, config: UciConfig, networks: Network[]) {
  const firewall = new FirewallConfig(config, networks);
  const ownWan = networks.find(({ name }) => name === "wan");
  const wanZone = (ownWan && firewall.zoneOf(ownWan)) ?? firewall.findZone("wan");
  const lan = networks.filter((it) => ![undefined, wanZone].includes(firewall.zoneOf(it)));
  const sourceOf = ({ src_ifname: name }: ForwardRow) =>
    firewall.findZone(name) ?? (WAN_ALIAS.test(name) ? wanZone : undefined);
  const destinationOf = ({ dst_ipaddr }: ForwardRow) =>
    firewall.zoneOf(lan.find((it) => contains(it, dst_ipaddr))!)!;
  // A redirect takes its port in the whole zone, and for every destination. That suits an uplink, whose
  // device and address change. Any other is limited to the router's addresses on what its row names.
  const addressesOf = (row: ForwardRow): (string | undefined)[] => {
    const [zone, named] = [sourceOf(row)!, firewall.findNetworks(row.src_ifname)];
    const isWholeZone = firewall.findNetworks(zone).every((it) => named.includes(it));
    const isUplink = named.some(({ name }) => WAN_NETWORK.test(name)) ||
      (isWholeZone && firewall.masquerades(zone));
    if (isUplink || named.length === 0) return [undefined];
    return [...new Set(named.flatMap(({ subnets }) => subnets.map(([own]) => `${own}`)))].sort();
  };

  round.refuse((row) => {
    const { protocol, src_ifname, src_port, dst_ipaddr } = row;
    const zone = sourceOf(row);
    if (zone === undefined) {
      const hint = didYouMean(src_ifname, firewall.zoneNames);
      return `src_ifname: no firewall zone has that name, or an interface or device with it${hint}`;
    }
    const whyNot = whyNotOnLan(dst_ipaddr, lan, networks);
    if (whyNot !== undefined) return `dst_ipaddr: ${whyNot}`;
    // The device's replies would go straight to the client, which expects them from the router.
    if (destinationOf(row) === zone) return `src_ifname: ${dst_ipaddr} is itself in zone ${zone}`;
    const service = zone === wanZone ? undefined : SERVICES[`${protocol} ${src_port}`];
    if (service !== undefined) return `src_port: that would take ${service} away from zone ${zone}`;
    const own = firewall.findUserOfPort(zone, protocol, src_port);
    if (own === undefined) return undefined;
    const section = `${own[".type"]} "${own.name ?? own[".name"]}"`;
    return `src_port: the ${section} in /etc/config/firewall already has ${protocol} port ${src_port}`;
  });
  round.settleClaims((row) => [
    { column: "src_port", what: `${row.protocol} port ${row.src_port} of zone ${sourceOf(row)}` },
  ]);
  round.block((row) =>
    addressesOf(row).length > 0 ? undefined : "the interface in src_ifname has no IPv4 address"
  );
  return round.rows.flatMap((row) =>
    addressesOf(row).map((it) => redirectFor(row, sourceOf(row)!, destinationOf(row), it))
  ).sort((a, b) => `${pathOf(a)} ${a.src_dip}` < `${pathOf(b)} ${b.src_dip}` ? -1 : 1);
}

/** Two redirects with the same path carry the same connections. */
export function pathOf({ src, proto, src_dport, dest_ip, dest_port }: Redirect): string {
  return [src, proto, src_dport, dest_ip, dest_port].join();
}

function redirectFor(row: ForwardRow, src: string, dest: string, src_dip: string | undefined) {
  return {
    type: "redirect",
    target: "DNAT",
    family: "ipv4",
    proto: row.protocol,
    src,
    ...src_dip !== undefined && { src_dip },
    src_dport: String(row.src_port),
    dest,
    dest_ip: row.dst_ipaddr,
    dest_port: String(row.dst_port),
    reflection: row.nat_loopback ? "1" : "0",
  };
}
