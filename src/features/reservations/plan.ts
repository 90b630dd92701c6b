/** Turns rows into a hosts file. dnsmasq skips a bad line in silence, so each is checked here. @module */
import { isDeviceMac, normalMac } from "../../base/mac.ts";
import type { Fault, Round } from "../../manager/appliers/round.ts";
import { type Network, parseAddress, whyNotOnLan } from "../../openwrt/networks.ts";
import type { OwnHost } from "./own_hosts.ts";

export interface ReservationRow {
  readonly _uuid: string;
  readonly hw_addr: string;
  readonly ip_addr: string;
  readonly hostname?: string;
}

const HOST_NAME = /^[a-z\d][\w-]{0,62}$/i;
/** dnsmasq reads these as a lease time, or as an order to ignore the device. */
const NOT_A_NAME = /^(?:\d+[smhdw]?|infinite|ignore)$/i;

/** Finds the faults that show without a look at the router. A foreign schema may allow any value. */
export function findColumnFault({ hw_addr, ip_addr, hostname }: ReservationRow): Fault | undefined {
  const mac = normalMac(String(hw_addr));
  if (mac === undefined || !isDeviceMac(mac)) return "hw_addr: must be one device's MAC address";
  if (parseAddress(ip_addr) === undefined) return "ip_addr: must be an IPv4 address";
  if (!hostname) return undefined;
  if (!HOST_NAME.test(hostname)) {
    return "hostname: must start with a letter or digit, and have only those, - and _";
  }
  return NOT_A_NAME.test(hostname) ? `hostname: "${hostname}" is a keyword to dnsmasq` : undefined;
}

/** The order of the lines does not depend on that of the rows, so equal rows cause no reload. */
export function planHosts(
  round: Round<ReservationRow>,
  networks: readonly Network[],
  ownHosts: readonly OwnHost[],
): string {
  const lan = networks.filter(({ name }) => !["loopback", "wan", "ovswan"].includes(name));
  const macOf = ({ hw_addr }: ReservationRow) => normalMac(String(hw_addr))!;
  // A row that repeats the owner's own entry is in force already, and must not replace its options.
  const isOwn = (row: ReservationRow) =>
    ownHosts.some(({ macs, address, name }) =>
      address === row.ip_addr && macs.includes(macOf(row)) &&
      (!row.hostname || row.hostname.toLowerCase() === name)
    );

  round.refuse((row) => {
    const whyNot = whyNotOnLan(row.ip_addr, lan, networks);
    if (whyNot !== undefined) return `ip_addr: ${whyNot}`;
    return isOwn(row) ? undefined : findClash(macOf(row), row, ownHosts);
  });
  round.settleClaims((row) => [
    { column: "hw_addr", what: `the device ${macOf(row)}` },
    { column: "ip_addr", what: `the address ${row.ip_addr}` },
    ...row.hostname ? [{ column: "hostname", what: `the name ${row.hostname.toLowerCase()}` }] : [],
  ]);
  return round.rows.filter((row) => !isOwn(row))
    .map((row) => `${[macOf(row), row.ip_addr, row.hostname].filter(Boolean).join()}\n`)
    .sort().join("");
}

function findClash(
  mac: string,
  { ip_addr, hostname }: ReservationRow,
  ownHosts: readonly OwnHost[],
): Fault | undefined {
  for (const { file, macs, address, name } of ownHosts) {
    if (macs.includes(mac)) return `hw_addr: ${file} already has the device ${mac}`;
    if (address === ip_addr) return `ip_addr: ${file} already has the address ${address}`;
    if (name && name === hostname?.toLowerCase()) {
      return `hostname: ${file} already has the name ${name}`;
    }
  }
}
