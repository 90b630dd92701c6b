/** Checks one device, from its link to the rules that its packets hit. @module */
import ipaddr from "ipaddr.js";
import { readIpv4Subnets } from "../../base/netlink/addresses.ts";
import { type LinkInfo, readLinks } from "../../base/netlink/links.ts";
import { withNetlink } from "../../base/netlink/socket.ts";
import { readTimeZone } from "../../base/time_zone.ts";
import { when } from "../../features/devices/cli/format.ts";
import type { DeviceDetails } from "../../features/devices/reports.ts";
import { NEW_GROUP } from "../../features/devices/tables.ts";
import { FLOW_COMMANDS } from "../../flow/commands.ts";
import { hookedLinks } from "../../flow/kernel/attachments.ts";
import { PORT } from "../../flow/packet/key.ts";
import { failed, faultsOr, ok, skipped, type Verdict, warning } from "./finding.ts";
import { kernelBridges, restartInLuci, restartIt, type Router } from "./router.ts";
import { INTERNET_ADDRESSES } from "./wan.ts";
import type { Gateway, Way } from "./way.ts";

/** What the checks need to know, with or without the agent. */
export type Device =
  & Pick<DeviceDetails, "mac" | "name" | "ipv4" | "ipv6" | "bridge" | "port" | "online">
  & Pick<DeviceDetails, "group" | "access" | "reason" | "until">
  & Partial<Pick<DeviceDetails, "not_in_force" | "link" | "signal" | "last_seen" | "lease">>
  & { readonly hasOwnPause: boolean };

/** Below this, Wi-Fi loses packets and falls back to its slowest rates. */
const WEAK_DBM = -75;
/** Stands for the port that the device picks for a new connection. */
const OWN_PORT = 50_000;

function localTime(seconds: number): string {
  return when(seconds, { now: Date.now() / 1000, zone: readTimeZone() });
}

export function checkPresence(
  { mac, name, online, last_seen, port, link, signal }: Device,
): Verdict {
  const who = name === "" ? mac : `${name} (${mac})`;
  if (!online) {
    const since = last_seen == null
      ? "has never been seen"
      : `was last seen at ${localTime(last_seen)}`;
    return failed(
      `${who} is not on the LAN, and ${since}`,
      "switch it on, and check its cable or its Wi-Fi password. It may also have a new MAC address",
    );
  }
  const text = `${who} is on ${port}, ${link === "wifi" ? "by Wi-Fi" : "by cable"}`;
  if (signal == null) return ok(text);
  if (signal >= WEAK_DBM) return ok(`${text} at ${signal} dBm`);
  return warning(`${text}, with a weak signal of ${signal} dBm`, "move it nearer to the router");
}

export function checkLease({ lease, ipv4 }: Device, way?: Way): Verdict {
  const [address] = ipv4.filter((it) => !it.startsWith("169.254."));
  if (!way?.servesDhcp) {
    return skipped(`The router gives no leases on its LAN${address ? `. It uses ${address}` : ""}`);
  }
  const renew = "disconnect it and connect it again";
  if (address === undefined) {
    return failed("It has no IPv4 address", `${renew}. If that fails, check the DHCP server`);
  }
  if (lease?.address === address) {
    return ok(`It has ${address}${lease.expires > 0 ? ` until ${localTime(lease.expires)}` : ""}`);
  }
  if (lease) return warning(`It uses ${address}, though its lease is for ${lease.address}`, renew);
  return warning(
    `It uses ${address} with no lease, so it has its own gateway and DNS settings`,
    "check those on the device, or set it to use DHCP",
  );
}

/** The fixes name the MAC address, since a name may be a stranger's text. */
export function checkAccess(router: Router, device: Device): Verdict {
  const { mac, group, access, reason, until, hasOwnPause } = device;
  const end = until === null ? "" : ` until ${localTime(until)}`;
  if (access === "full") return ok(`It has full access${end}`);
  const whyNot = router.agent === undefined ? whyNoGate(router, device) : device.not_in_force;
  if (whyNot !== undefined) {
    const text = `Its access should be limited, but that is not in force: ${whyNot}`;
    const fix = router.agent === undefined
      ? "start the agent"
      : `correct that, and ${restartIt(router)}`;
    return warning(text, fix, restartInLuci("ovsagent"));
  }
  const run = (words: string) => `run \`ovsagent devices ${words}\``;
  const inGroup = group === "" ? "" : `, by its own setting or that of the group ${group}`;
  if (reason === "paused" && hasOwnPause) {
    return failed(`It is paused${end}`, run(`resume ${mac}`), "choose Resume above");
  }
  if (reason === "paused") {
    return failed(
      `Its group ${group} is paused${end}`,
      `resume the group, or for this device alone ${run(`resume ${mac} --for 1h`)}`,
      "resume the group, under Groups",
    );
  }
  if (reason === "schedule") {
    const fix = `wait, or ${run(`resume ${mac} --for 1h`)}`;
    return failed(`A schedule blocks it${end}${inGroup}`, fix, "wait, or choose Allow above");
  }
  if (group === NEW_GROUP) {
    return failed("It is new, and waits for approval", run(`set ${mac}`), "choose Approve above");
  }
  return failed(
    `It ${access === "local" ? "may reach only the home network" : "has no access"}${inGroup}`,
    run(`set ${mac} --access full`),
    "change its access, under Settings above",
  );
}

/** The program outlasts the agent, but not a reboot or `flow detach`. */
function whyNoGate(router: Router, device: Device): string | undefined {
  const hooked = hookedLinks();
  const bare = bridgesOf(router, device).find((name) => !hooked.has(name));
  return bare && `the rules' program is not on ${bare}`;
}

/** A device that has never been seen may be on any of them. */
function bridgesOf(router: Router, { bridge }: Device): string[] {
  return kernelBridges(router).filter((name) => bridge === "" || name === bridge);
}

/** Returns the links on which the router can meet the device: its bridge, and VLAN devices on that. */
export function lanLinks(router: Router, device: Device): LinkInfo[] {
  const bridges = bridgesOf(router, device);
  const links = withNetlink(readLinks);
  return links.filter((link) => {
    const base = link.kind === "vlan" ? links.find(({ index }) => index === link.lower) : link;
    return bridges.includes(base?.name ?? "");
  });
}

/** Returns the router's IPv4 address on the device's subnet, or else the first on its bridge. */
export function gatewayOf(router: Router, device: Device): Gateway | undefined {
  const links = lanLinks(router, device);
  const gateways = withNetlink(readIpv4Subnets).flatMap(({ linkIndex, address, prefixLength }) => {
    const link = links.find(({ index }) => index === linkIndex);
    if (link === undefined) return [];
    const own = ipaddr.IPv4.parse(String(address));
    const isNear = device.ipv4.some((it) => ipaddr.IPv4.parse(it).match(own, prefixLength));
    return { family: 4 as const, device: link.name, mac: link.mac!, address: `${own}`, isNear };
  });
  return gateways.find(({ isNear }) => isNear) ?? gateways[0];
}

export async function checkRules(
  { agent }: Router,
  device: Device,
  gateway: Gateway,
): Promise<Verdict | Verdict[]> {
  const { mac, bridge, port, online, access } = device;
  const [address] = device[`ipv${gateway.family}`];
  if (agent === undefined) return skipped("Only the agent can trace the rules");
  if (!online || address === undefined) return skipped("It sends no traffic to trace");
  if (access !== "full" && device.not_in_force === undefined) {
    return skipped("Its access stops its traffic before any rule");
  }
  const internet = INTERNET_ADDRESSES[gateway.family];
  const [tcp, udp, ip] = gateway.family === 4 ? ["tcp", "udp", "nw"] : ["tcp6", "udp6", "ipv6"];
  const sent =
    `in_port=${port},dl_src=${mac},dl_dst=${gateway.mac},${ip}_src=${address},tp_src=${OWN_PORT}`;
  const packets = {
    "Its DNS query": `${udp},${sent},${ip}_dst=${gateway.address},tp_dst=53`,
    "Its request to the Internet": `${tcp},${sent},${ip}_dst=${internet},tp_dst=443,tcp_flags=syn`,
    "The answer":
      `${tcp},in_port=LOCAL,dl_src=${gateway.mac},dl_dst=${mac},${ip}_src=${internet},` +
      `${ip}_dst=${address},tp_src=443,tp_dst=${OWN_PORT},tcp_flags=syn|ack`,
  };
  const verdicts = Object.entries(packets).map(async ([what, fields]) => {
    const packet = `${fields},nw_ttl=64`;
    const { flows, outputs, undelivered } = await agent.call(FLOW_COMMANDS.trace, {
      bridge,
      packet,
    });
    if (flows.length === 0) return undefined;
    const hit = `${what} hits the rule ${flows.map(({ token }) => `"${token}"`).join(", then ")}`;
    const delivered = outputs.filter((output) => !undelivered.includes(output));
    const fixes = [
      "change or delete that rule. `ovsagent flow dump` shows it",
      "whoever added that rule must change it. It is listed under Rules",
    ] as const;
    if (delivered.length === 0) return failed(`${hit}, and is dropped`, ...fixes);
    const isDiverted = what !== "The answer" && !delivered.includes(PORT.local);
    return isDiverted
      ? warning(`${hit}, and is sent elsewhere`, ...fixes)
      : ok(`${hit}, and passes`);
  });
  return faultsOr(await Promise.all(verdicts), "No rule applies to its traffic");
}
