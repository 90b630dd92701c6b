/**
 * The options of the interfaces that we add: a row's own, over those that carry over from the
 * owner's `wan` and `wan6` in `/etc/config/network`.
 *
 * UCI has only text, and netifd ignores an option of the wrong type, so each option is listed with
 * its type. The lists follow netifd and its scripts dhcp.sh, ppp.sh and dhcpv6.sh. They leave out
 * what a row decides, such as the login, and what would keep the link down, such as `demand`.
 * @module
 */
import { sha256Hex } from "../../base/digest.ts";
import { FirewallConfig } from "../../openwrt/firewall.ts";
import type { Table, Value } from "../../openwrt/ubus/bus.ts";
import { type UciConfig, type UciSection, wordsOf } from "../../openwrt/uci.ts";
import type { Link } from "./plan.ts";
import { OUR_INTERFACE, OWN_WAN } from "./view.ts";

const DEFAULT_ZONE = "wan";
const OWN_WAN6 = "wan6";

/** The names of options, separated by spaces, for each type. */
type OptionNames = Partial<Record<keyof typeof CONVERT, string>>;

const BOOLEANS = new Map([["1", true], ["true", true], ["0", false], ["false", false]]);

/** Each returns undefined for a value that netifd would ignore. */
const CONVERT = {
  text: (value) => [value].flat().join(" "),
  list: (value) => typeof value === "string" ? value.split(/[ \t]+/).filter(Boolean) : value,
  boolean: (value) => BOOLEANS.get(String(value)),
  integer: (value) => Number.isInteger(Number(value)) ? Number(value) : undefined,
} satisfies Record<string, (value: string | readonly string[]) => Value>;

const ANY_PROTO: OptionNames = {
  text: "ip4table ip6table ip6hint ip6ifaceid",
  list: "dns dns_search ip6class",
  boolean: "peerdns defaultroute delegate renew",
  integer: "metric dns_metric ip6assign ip6weight",
};

const BY_PROTO: Record<Link["proto"] | "dhcpv6", OptionNames> = {
  dhcp: {
    text: "hostname clientid sendclientid vendorid reqopts customroutes iface6rd zone6rd mtu6rd",
    list: "sendopts",
    boolean: "broadcast norelease defaultreqopts classlessroute",
    integer: "timeout retry tryagain",
  },
  pppoe: {
    text: "service ac host_uniq keepalive pppd_options pppname",
    boolean: "keepalive_adaptive sourcefilter persist",
    integer: "padi_attempts padi_timeout maxfail holdoff",
  },
  static: { text: "ip6gw", list: "ip6addr ip6prefix" },
  dhcpv6: {
    text: "reqaddress reqprefix clientid reqopts defaultreqopts noslaaconly forceprefix " +
      "extendprefix norelease noserverunicast noclientfqdn noacceptreconfig ifaceid userclass " +
      "vendorclass iface_dslite zone_dslite encaplimit_dslite iface_map zone_map encaplimit_map " +
      "iface_464xlat zone_464xlat",
    list: "ip6prefix sendopts",
    boolean: "fakeroutes sourcefilter keep_ra_dnslifetime",
    integer: "skpriority soltimeout ra_holdoff",
  },
};

/** These mean something else under another protocol, so they carry over only within one. */
const WITHIN_PROTO: Record<string, OptionNames> = {
  dhcp: { text: "ipaddr" },
  pppoe: { integer: "mtu" },
};

/** The options of `wan` that also apply to its IPv6, as under pppd's own script. */
const FROM_WAN_TO_IPV6: OptionNames = {
  text: "ip6table",
  boolean: "peerdns delegate sourcefilter",
};

export interface Interfaces {
  readonly main: Table;
  /** Undefined if the link needs no DHCPv6 client of ours. */
  readonly ipv6: Table | undefined;
  /** Changes whenever an option does. */
  readonly digest: string;
}

export function interfacesFor(link: Link, own: UciConfig = {}): Interfaces {
  const wan = own[OWN_WAN] ?? {};
  const sameProto = wan.proto === link.proto && WITHIN_PROTO[link.proto] || {};
  const main = {
    ...pick(wan, ANY_PROTO, BY_PROTO[link.proto], sameProto),
    ...link,
    // "1" negotiates IPv6 but keeps pppd's script from adding a DHCPv6 client. On a first link, that
    // client would be in no firewall zone.
    ...link.proto === "pppoe" && { ipv6: wan.ipv6 === "0" ? "0" : "1" },
    zone: zoneOf(wan),
    // Otherwise a static interface would stay up with no cable.
    force_link: false,
  };
  const ipv6 = needsIpv6Client(link, own) ? ipv6Client(wan, own[OWN_WAN6]) : undefined;
  return { main, ipv6, digest: sha256Hex(JSON.stringify([main, ipv6])) };
}

/** Returns `own` with the option `zone` of `wan` and `wan6` set to the zone that each is in. */
export function withZones(own: UciConfig, firewall: UciConfig): UciConfig {
  const zones = new FirewallConfig(firewall, []);
  const sections = { ...own };
  for (const name of [OWN_WAN, OWN_WAN6]) {
    const zone = zones.zoneOf({ name, devices: wordsOf(deviceOf(own[name])), subnets: [] });
    if (own[name] !== undefined && zone !== undefined) sections[name] = { ...own[name], zone };
  }
  return sections;
}

function needsIpv6Client(link: Link, own: UciConfig): boolean {
  const hasClientOn = (device: string) =>
    Object.values(own).some((item) => item?.proto === "dhcpv6" && deviceOf(item) === device);
  if (own[OWN_WAN]?.ipv6 === "0" || hasClientOn(`@${OUR_INTERFACE}`)) return false;
  if (link.proto === "pppoe") return true;
  if (hasClientOn(link.device) || isSwitchedOff(own[OWN_WAN6])) return false;
  // On the device of the owner's `wan`, IPv6 is as the owner has it, unless it went down with `wan`.
  return link.device !== deviceOf(own[OWN_WAN]) || hasClientOn(`@${OWN_WAN}`);
}

function ipv6Client(wan: UciSection, wan6: UciSection | undefined): Table {
  return {
    ...pick(wan, FROM_WAN_TO_IPV6),
    ...wan6?.proto === "dhcpv6" && pick(wan6, ANY_PROTO, BY_PROTO.dhcpv6),
    proto: "dhcpv6",
    device: `@${OUR_INTERFACE}`,
    zone: zoneOf(wan6, wan),
  };
}

function zoneOf(...sections: (UciSection | undefined)[]): string {
  return String(sections.find((it) => it?.zone)?.zone ?? DEFAULT_ZONE);
}

function deviceOf(section: UciSection | undefined): UciSection[string] {
  return section?.device ?? section?.ifname;
}

function isSwitchedOff(section: UciSection | undefined): boolean {
  return section?.disabled === "1" || section?.auto === "0";
}

function pick(section: UciSection, ...lists: OptionNames[]): Table {
  const options: Record<string, Value> = {};
  for (const [type, names] of lists.flatMap(Object.entries)) {
    for (const name of names.split(" ")) {
      const text = section[name];
      const value = text ? CONVERT[type as keyof OptionNames](text) : undefined;
      if (value !== undefined) options[name] = value;
    }
  }
  return options;
}
