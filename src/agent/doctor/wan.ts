/** Checks of the WAN, and of the owner's settings that do not follow it to `ovswan`. @module */
import ipaddr from "ipaddr.js";
import { exists } from "../../base/files.ts";
import { SystemError } from "../../base/linux.ts";
import { type LinkInfo, readLinks } from "../../base/netlink/links.ts";
import { findNextHop } from "../../base/netlink/neighbours.ts";
import { withNetlink } from "../../base/netlink/socket.ts";
import { wanCommand } from "../../features/wan/commands.ts";
import type { WanRow } from "../../features/wan/plan.ts";
import { TABLE, type WanReport } from "../../features/wan/status.ts";
import { OUR_INTERFACE, OWN_WAN } from "../../features/wan/view.ts";
import { readUci, type UciSection } from "../../openwrt/uci.ts";
import type { PlainRow } from "../../ovsdb/plain_row.ts";
import { failed, faultsOr, skipped, type Verdict, warning } from "./finding.ts";
import { isOpenWrt, type Router, rowsOf, systemFile } from "./router.ts";

/** These stand for the Internet in route lookups and traces. Nothing is ever sent to them. */
export const INTERNET_ADDRESSES = { 4: "1.1.1.1", 6: "2606:4700:4700::1111" };

const IN_INTERFACES = "under Network, Interfaces";
const CHECK_CABLE = "check the cable and the modem";

/** Returns the device of the router's IPv4 route to the Internet, if it has one. */
export function uplinkDevice(): string | undefined {
  return uplinkLink()?.name;
}

function uplinkLink(): LinkInfo | undefined {
  return routeTo(INTERNET_ADDRESSES[4])?.link;
}

/** Returns the link by which the router reaches `address`, and its own address there. */
export function routeTo(address: string): { link: LinkInfo; source?: string } | undefined {
  const bytes = Uint8Array.from(ipaddr.parse(address).toByteArray());
  try {
    return withNetlink((netlink) => {
      const { linkIndex, source } = findNextHop(netlink, { bytes, linkIndex: 0 });
      const link = readLinks(netlink).find(({ index }) => index === linkIndex);
      return link && { link, source: source && `${ipaddr.fromByteArray([...source])}` };
    });
  } catch (error) {
    if (error instanceof SystemError) return undefined;
    throw error;
  }
}

/** A PC that only serves a database needs no way to the Internet. */
export function checkWanIfRouter(router: Router): Verdict | Promise<Verdict[]> {
  if (isOpenWrt(router) || router.config.wan) return checkWan(router);
  return unusedRows(router) || skipped('This is not OpenWrt, and the configuration has no "wan"');
}

/** The WAN's address is left out, since this goes into reports. */
export async function checkWan(router: Router): Promise<Verdict[]> {
  const report = router.config.wan && await router.agent?.call(wanCommand);
  const ofRows = report ? judgeRows(router, report) : [unusedRows(router)];
  // The devices' stand-in for the kernel has no routes, and this machine's are not the home's.
  if ("home" in router.config) {
    return faultsOr(ofRows, "The made-up home has a way to the Internet");
  }
  const uplink = uplinkLink();
  // netifd keeps a static interface up without a cable, and so its route too.
  const ofRoute = uplink === undefined
    ? await explainNoRoute(router, report || undefined)
    : !uplink.hasCarrier &&
      failed(`The router's way to the Internet, ${uplink.name}, has no link`, CHECK_CABLE);
  return faultsOr([...ofRows, ofRoute], `The way to the Internet is ${uplink?.name}`);
}

/** OpenWrt's default routes for IPv6 each have a source, so a lookup without one finds none. */
export function ipv6UplinkDevice(router: Router): string | undefined {
  const routes = systemFile(router, "/proc/net/ipv6_route").matchAll(/^0{32} 00 .* (\S+)$/gm);
  return Array.from(routes, ([, device]) => device).find((device) => device !== "lo");
}

/** With a schema of their own, the rows are for OpenSync's WAN manager. */
function unusedRows(router: Router): Verdict | false {
  const { wan, schema } = router.config;
  return !wan && !schema && rowsOf<WanRow>(router, TABLE).some(({ enable }) => enable) &&
    warning(
      `${TABLE} has rows, which are not applied`,
      'add "wan": {} to the configuration',
      "whoever set up ovsagent must turn its WAN on",
    );
}

function judgeRows(router: Router, { state, problems, rows }: WanReport): (Verdict | false)[] {
  const persistent = rowsOf<PlainRow>(router, TABLE).filter((row) => row.os_persist).map((row) =>
    row._uuid
  );
  const faulty = rows.filter((row) => row.state === "failed" || row.state === "invalid");
  return [
    // When every row has failed, the rows' own reasons say more.
    ...(state === "failed" ? [] : problems).map((text) =>
      failed(
        text,
        "start netifd and ubusd, or correct the port in the configuration",
        "reboot the router",
      )
    ),
    ...faulty.map(({ type, priority, state: rowState, reason }) =>
      (state === "failed" ? failed : warning)(
        `The WAN's ${type} row of priority ${priority} ${
          rowState === "failed" ? "has failed" : "is invalid"
        }: ${reason}`,
        `correct or disable the row. \`ovsagent wan\` lists them`,
        `${CHECK_CABLE}, or ask whoever set up the WAN`,
      )
    ),
    rows.some(({ uuid, state }) => state === "up" && !persistent.includes(uuid)) &&
    warning(
      "The WAN row in use will be gone after a reboot",
      "set its os_persist to true",
      "ask whoever set up the WAN to store it",
    ),
  ];
}

type InterfaceStatus = { interface: string; up: boolean; pending: boolean; device?: string };

async function interfaces({ bus }: Router): Promise<InterfaceStatus[]> {
  return ((await bus.call("network.interface", "dump")).interface ?? []) as InterfaceStatus[];
}

async function explainNoRoute(router: Router, report?: WanReport): Promise<Verdict> {
  const ipv6Uplink = ipv6UplinkDevice(router);
  if (ipv6Uplink !== undefined) {
    return warning(
      `Only IPv6 has a way to the Internet, by ${ipv6Uplink}`,
      "if the ISP offers IPv4 too, restart the modem, and check the WAN's settings",
    );
  }
  const noRoute = "The router has no way to the Internet";
  if (!isOpenWrt(router)) return failed(noRoute, "add a default route");
  const all = await interfaces(router);
  const link = [OUR_INTERFACE, OWN_WAN].map((name) => all.find((it) => it.interface === name))
    .find(Boolean);
  if (link === undefined) {
    return warning(`${noRoute}, and no interface "wan"`, "give its LAN a gateway, if it needs one");
  }
  const device = report?.device ?? link.device;
  const { carrier } = await router.bus.call("network.device", "status", { name: device ?? "" })
    .catch(() => ({ carrier: undefined }));
  if (carrier === false) {
    return failed(`${noRoute}: ${device} has no link`, CHECK_CABLE);
  }
  if (link.up) {
    return failed(
      `${noRoute}: ${link.interface} has no gateway`,
      "check its `defaultroute` option",
      `turn on "Use default gateway" for it, ${IN_INTERFACES}`,
    );
  }
  if (link.pending || link.interface === OUR_INTERFACE) {
    const fix = "restart the modem, and check the login and the VLAN that the ISP gave you";
    return failed(`${noRoute}: the ISP has not given ${link.interface} an address`, fix);
  }
  return failed(
    `${noRoute}: ${link.interface} is down`,
    `run \`ifup ${link.interface}\``,
    `restart it ${IN_INTERFACES}`,
  );
}

/** The options in which packages name an interface or a device. */
const NAMING_OPTION = /^(in|out|dev|device|ifname|tunlink)$|(interface|iface|network|_ifv4)$/i;
/** The firewall goes by zones, and the DHCP server's only word on `wan` is to ignore it. */
const FOLLOWING_FILES = ["firewall", "dhcp"];

export async function checkWanNames(router: Router): Promise<Verdict | Verdict[]> {
  if (!isOpenWrt(router)) return skipped("This is not OpenWrt");
  if (!(await interfaces(router)).some((it) => it.interface === OUR_INTERFACE)) {
    return skipped(`The router's own "${OWN_WAN}" is in use`);
  }
  // On many boards the port itself is named "wan", and that name stays right.
  const isPortName = exists(`${router.root}/sys/class/net/${OWN_WAN}`);
  const places: string[] = [];
  for (const { name: file } of Deno.readDirSync(`${router.root}/etc/config`)) {
    if (FOLLOWING_FILES.includes(file) || !/^[\w-]+$/.test(file) || file.endsWith("-opkg")) {
      continue;
    }
    for (const [name, section] of Object.entries(await readUci(router.bus, file) ?? {})) {
      const options = staleOptions(file, name, section!, isPortName);
      places.push(...options.map((option) => `${file}.${name}.${option}`));
    }
  }
  return faultsOr(
    places.sort().map((place) =>
      warning(
        `${place} names "${OWN_WAN}", which is down while a ${TABLE} row is in use`,
        `name "${OUR_INTERFACE}" there, or its device ${uplinkDevice() ?? "once it is up"}`,
      )
    ),
    `Nothing in /etc/config needs "${OWN_WAN}"`,
  );
}

function staleOptions(file: string, name: string, section: UciSection, isPortName: boolean) {
  const isOff = section.enabled === "0" || section.disabled === "1";
  // The agent replaces a `wan6` that is on `@wan`.
  if (isOff || (file === "network" && [OWN_WAN, "wan6"].includes(name))) return [];
  return Object.keys(section).filter((option) => {
    const takesDevice = /^(dev|device|ifname)$/.test(option) || file === "sqm";
    const stale = [
      `@${OWN_WAN}`,
      `pppoe-${OWN_WAN}`,
      ...takesDevice && isPortName ? [] : [OWN_WAN],
    ];
    const values = [section[option]].flat().flatMap((value) => String(value).split(" "));
    return NAMING_OPTION.test(option) && values.some((value) => stale.includes(value));
  });
}
