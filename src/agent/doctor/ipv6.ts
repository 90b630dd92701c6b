/** Follows a device's IPv6 to the Internet. @module */
import ipaddr from "ipaddr.js";
import { checkRules, type Device, lanLinks } from "./device.ts";
import { failed, ok, skipped, type Verdict } from "./finding.ts";
import type { Router } from "./router.ts";
import { checkForwarding } from "./routing.ts";
import { ipv6UplinkDevice, routeTo, uplinkDevice } from "./wan.ts";
import { type Gateway, readWay } from "./way.ts";

/** The block from which ISPs give prefixes. */
const PUBLIC = ipaddr.IPv6.parseCIDR("2000::/3");

export async function checkIpv6(router: Router, device: Device): Promise<Verdict | Verdict[]> {
  const uplink = "home" in router.config ? undefined : ipv6UplinkDevice(router);
  if (uplink === undefined) return skipped("The router has no IPv6 route to the Internet");
  const addresses = device.ipv6.filter((it) => ipaddr.IPv6.parse(it).match(PUBLIC));
  if (addresses.length === 0) return skipped("It has not been seen with a public IPv6 address");
  const verdicts = await follow(router, device, addresses, uplink);
  // A device falls back on IPv4, after a delay.
  const hasIpv4 = device.ipv4.length > 0 && uplinkDevice() !== undefined;
  return verdicts.map((it) =>
    it.result === "failed" && hasIpv4 ? { ...it, result: "warning" } : it
  );
}

async function follow(router: Router, device: Device, addresses: string[], uplink: string) {
  const lan = lanLinks(router, device);
  // The route decides, and not the router's own prefix: a router that relays has none on its LAN.
  const routed = addresses.flatMap((address) => {
    const route = routeTo(address);
    return lan.some(({ index }) => index === route?.link.index) ? { address, ...route! } : [];
  });
  if (routed.length === 0) {
    return [failed(
      `Its IPv6 address ${addresses[0]} is not in a prefix of the LAN, so answers cannot reach it`,
      "disconnect it and connect it again. If the address stays, another router announces it",
    )];
  }
  const { link, source = "fe80::1" } = routed[0];
  const gateway: Gateway = { family: 6, device: link.name, mac: link.mac!, address: source };
  const sender = { ...device, ipv6: routed.map(({ address }) => address) };
  const verdicts = [
    await checkRules(router, sender, gateway),
    checkForwarding(router, await readWay(router, gateway, uplink), sender),
  ].flat();
  const faults = verdicts.filter(({ result }) => result === "warning" || result === "failed");
  const overIpv6 = (text: string) =>
    `Over IPv6, ${text.replace(/^(Its|The) /, (it) => it.toLowerCase())}`;
  if (faults.length > 0) return faults.map((it) => ({ ...it, text: overIpv6(it.text) }));
  return [ok(`It has the IPv6 address ${sender.ipv6[0]}, and the router has a route by ${uplink}`)];
}
