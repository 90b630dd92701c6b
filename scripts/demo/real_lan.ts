/** A router, a few devices and "the Internet", each in a network namespace with no way out. @module */
import { Namespace } from "../bench/forward/namespace.ts";
import { runTool } from "../build/task.ts";
import { startChild } from "./child.ts";

const GATEWAY = "192.168.1.1";
const INTERNET = "203.0.113.1";

/** A host name, a MAC address, and the bytes a second that it downloads at its busiest. */
const DEVICES = [
  ["living-room-tv", "a8:23:fe:41:07:c2", 1_200_000],
  ["tablet", "5c:e9:1e:9b:52:3a", 500_000],
  ["work-laptop", "3c:22:fb:d0:6e:15", 250_000],
  ["PS5", "78:c8:81:2f:b4:e8", 120_000],
] as const;

/** Writes a lease file as dnsmasq would, and resolves to the router's namespace. */
export async function makeRealLan(leaseFile: string): Promise<Namespace> {
  const router = await Namespace.create();
  await router.ip(
    "link set lo up",
    "link add br-lan up type bridge",
    `address add ${GATEWAY}/24 dev br-lan`,
  );
  await runTool(router.wrap("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward"));
  const internet = await Namespace.create();
  await router.plug("eth1", internet, `${INTERNET}/24`);
  await router.ip("address add 203.0.113.2/24 dev eth1", `route add default via ${INTERNET}`);
  await internet.ip("route add default via 203.0.113.2");
  startChild("traffic.ts", [INTERNET], { space: internet });

  const expires = Math.floor(Date.now() / 1000) + 12 * 3600;
  const leases = await Promise.all(DEVICES.map(async ([name, mac, rate], index) => {
    const device = await Namespace.create();
    const port = `lan${index + 1}`;
    const address = `192.168.1.${101 + index}`;
    await router.plug(port, device, `${address}/24`);
    await device.ip(`link set eth0 address ${mac}`, `route add default via ${GATEWAY}`);
    await router.ip(`link set ${port} master br-lan`);
    startChild("traffic.ts", [INTERNET, `${rate}`], { space: device });
    return `${expires} ${mac} ${address} ${name} *\n`;
  }));
  Deno.writeTextFileSync(leaseFile, leases.join(""));
  return router;
}
