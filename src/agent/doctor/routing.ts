/** Checks that the router forwards a LAN's traffic, translates its addresses and answers its DNS. @module */
import type { FirewallConfig } from "../../openwrt/firewall.ts";
import { flagOf, type UciSection } from "../../openwrt/uci.ts";
import type { Device } from "./device.ts";
import { failed, ok, skipped, type Verdict, warning } from "./finding.ts";
import { appliesTo, isNarrow } from "./firewall_rules.ts";
import { isTranslatedOn } from "./nftables.ts";
import { isOpenWrt, type Machine, restartInLuci, systemFile } from "./router.ts";
import type { Way } from "./way.ts";

/** It is reserved for examples, and always has an address. */
const TEST_NAME = "example.net";
const DNS_MS = 4000;
const IN_LUCI = "in LuCI, under Network, Firewall";

export function checkForwarding(
  machine: Machine,
  { gateway: { family, device: lan }, networks, uplink, isAccessPoint, firewall }: Way,
  device: Device,
): Verdict {
  if (isAccessPoint) return skipped("Another router on the LAN leads to the Internet");
  // For IPv6, an interface's own setting does not decide whether it forwards.
  const [folder, setting] = family === 4
    ? [`ipv4/conf/${lan}`, "net.ipv4.ip_forward"]
    : ["ipv6/conf/all", "net.ipv6.conf.all.forwarding"];
  if (systemFile(machine, `/proc/sys/net/${folder}/forwarding`) !== "1") {
    return failed(
      `The kernel forwards nothing from ${lan}`,
      `run \`sysctl -w ${setting}=1\``,
      "reboot the router",
    );
  }
  if (!firewall || uplink === undefined) return ok(`The kernel forwards from ${lan}`);
  const [from, to] = [lan, uplink].map((it) => firewall.findZone(it));
  const isOnWay = ({ src, dest }: UciSection) =>
    (src === "*" || src === from) && dest !== undefined && (dest === "*" || dest === to);
  const sender = { mac: device.mac, addresses: device[`ipv${family}`], networks };
  const rules = firewall.enabled("rule").filter((it) =>
    isOnWay(it) && appliesTo(it, sender, family)
  );
  const targetOf = ({ target }: UciSection) => String(target).toUpperCase();
  const first = rules.find((it) =>
    /^(ACCEPT|REJECT|DROP)$/.test(targetOf(it)) && !isNarrow(it, family)
  );
  if (first !== undefined && targetOf(first) !== "ACCEPT") {
    const text = `The firewall's rule "${first.name ?? first[".name"]}" blocks it`;
    const fix = `change or disable that rule ${IN_LUCI}, Traffic Rules`;
    const isTimed = Object.keys(first).some((name) => /^(start_|stop_|weekdays)/.test(name));
    return isTimed ? warning(`${text} at certain times`, fix) : failed(text, fix);
  }
  const isAllowed = first !== undefined || firewall.enabled("forwarding").some(isOnWay) ||
    firewall.enabled("defaults").some(({ forward }) => forward === "ACCEPT");
  if (isAllowed) return ok(`The firewall forwards from ${from ?? lan} to ${to ?? uplink}`);
  const fix = `set that ${IN_LUCI}`;
  if (from === undefined || to === undefined) {
    return failed(`${from === undefined ? lan : uplink} is in no zone of the firewall`, fix);
  }
  return rules.some((it) => targetOf(it) === "ACCEPT")
    ? warning(`The firewall forwards only some traffic from ${from} to ${to}`, fix)
    : failed(`The firewall's zone ${from} may not forward to ${to}`, fix);
}

function zoneOf(firewall: FirewallConfig | undefined, device: string): UciSection | undefined {
  const name = firewall?.findZone(device);
  return firewall?.enabled("zone").find((zone) => zone.name === name);
}

export async function checkNat({ uplink, isAccessPoint, firewall }: Way): Promise<Verdict> {
  if (isAccessPoint) return skipped("Another router on the LAN does it");
  if (uplink === undefined) return skipped("IPv4 has no way to the Internet");
  if (await isTranslatedOn(uplink)) return ok(`Addresses are translated on ${uplink}`);
  const text =
    `No rule of nftables translates addresses on ${uplink}, so answers may not come back`;
  if (flagOf(zoneOf(firewall, uplink)?.masq, false)) {
    return failed(text, "run `/etc/init.d/firewall restart`", restartInLuci("firewall"));
  }
  const fix = firewall ? `turn masquerading on ${IN_LUCI}` : "add a masquerade rule";
  return warning(text, `${fix}, unless the next router has a route to the LAN`);
}

/** Asks the router's own DNS server, as the device would. No other server is asked. */
export async function checkDns(machine: Machine, way: Way): Promise<Verdict> {
  const { gateway: { address, device }, uplink, servesDhcp, dnsServers, firewall } = way;
  if (!servesDhcp) return skipped("Another DHCP server tells it which DNS server to use");
  if (!dnsServers.includes(address)) {
    return skipped(`Its lease names another DNS server: ${dnsServers.join(", ") || "none"}`);
  }
  // The router's own query does not pass the zone's rules, so those are read instead.
  const zone = zoneOf(firewall, device);
  const input = zone?.input ?? firewall?.enabled("defaults")[0]?.input;
  if (zone && input !== "ACCEPT" && !firewall?.findUserOfPort(`${zone.name}`, "udp", 53)) {
    return warning(
      `The firewall's zone ${zone.name} has no rule that lets DNS queries reach the router`,
      `accept port 53 from that zone ${IN_LUCI}, Traffic Rules`,
    );
  }
  const options = { nameServer: { ipAddr: address }, signal: AbortSignal.timeout(DNS_MS) };
  const found = await Deno.resolveDns(`${TEST_NAME}.`, "A", options).catch(() => []);
  if (found.length > 0) return ok(`The DNS server at ${address} finds ${TEST_NAME}`);
  const text = `The DNS server at ${address} does not find ${TEST_NAME}`;
  if (uplink === undefined) return failed(text, "bring the WAN up first");
  return isOpenWrt(machine)
    ? failed(
      text,
      "check the WAN and its DNS servers, and run `/etc/init.d/dnsmasq restart`",
      `check the WAN and its DNS servers, and ${restartInLuci("dnsmasq")}`,
    )
    : warning(text, "start it, unless the LAN uses another");
}
