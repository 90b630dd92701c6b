// A router in network namespaces with Debian's dnsmasq on br-lan, and devices that ask it for their
// addresses with busybox's udhcpc.
import { Namespace } from "../../scripts/bench/forward/namespace.ts";
import { ROUTER, Router, ROUTER_NEEDS } from "../flow/kernel/router.ts";
import { needs } from "../support/needs.ts";
import { mustRun, startProcess, until } from "../support/processes.ts";

export const DHCP_LAN_NEEDS = [...ROUTER_NEEDS, ...["dnsmasq", "busybox"].map(needs.program)];

/** udhcpc leaves setting the address to a script. */
const CLIENT_SCRIPT = `#!/bin/sh
case "$1" in bound | renew)
  ip -4 address flush dev "$interface"
  ip address add "$ip/$mask" dev "$interface"
  ip route replace default via "$router"
  echo "address $ip"
esac
`;

/**
 * `await using lan = await DhcpLan.create()` is a Router with its bridge, and with dnsmasq running.
 * `lines` are more of dnsmasq's configuration.
 */
export class DhcpLan extends Router {
  #portCount = 0;

  static async create(...lines) {
    const lan = await super.create();
    lan.leaseFile = `${lan.folder}/dhcp.leases`;
    lan.confDir = `${lan.folder}/dnsmasq.d`;
    Deno.mkdirSync(lan.confDir);
    Deno.writeTextFileSync(`${lan.folder}/udhcpc.sh`, CLIENT_SCRIPT, { mode: 0o755 });
    await lan.addBridge();
    await lan.startDnsmasq(...lines);
    return lan;
  }

  /** Stops the one that is running first. It answers DNS too, but only for its own leases. */
  async startDnsmasq(...lines) {
    await this.dnsmasq?.stop();
    const settings = [
      "interface=br-lan",
      "bind-dynamic",
      "no-resolv",
      "no-hosts",
      "no-ping",
      "user=root",
      "pid-file=",
      "log-facility=-",
      "dhcp-authoritative",
      "dhcp-range=192.168.1.100,192.168.1.199,12h",
      `dhcp-leasefile=${this.leaseFile}`,
      `conf-dir=${this.confDir}`,
      ...lines,
    ];
    Deno.writeTextFileSync(`${this.folder}/dnsmasq.conf`, `${settings.join("\n")}\n`);
    const command = this.space.wrap("dnsmasq", "-k", "-C", `${this.folder}/dnsmasq.conf`);
    const dnsmasq = this.dnsmasq = this.use(startProcess(command));
    await until("dnsmasq", () => {
      if (!dnsmasq.running) throw new Error(`dnsmasq has exited: ${dnsmasq.stderr}`);
      return dnsmasq.stderr.includes("DHCP, IP range");
    });
  }

  /**
   * Plugs a device into a new port, and resolves once it has its lease. It is a Namespace with `mac`,
   * `hostname`, `port` and `address`.
   */
  async addDevice(hostname, { mac, ipv6 = false } = {}) {
    const number = ++this.#portCount;
    const device = this.use(await Namespace.create({ ipv6 }));
    mac ??= `00:16:3e:00:00:${number.toString(16).padStart(2, "0")}`;
    Object.assign(device, { hostname, mac, port: `port${number}` });
    await this.space.ip(
      `link add name ${device.port} up type veth peer name eth0 netns ${device.pid}`,
    );
    await device.ip(`link set eth0 address ${mac} up`);
    await this.space.ip(`link set ${device.port} master br-lan`);
    await this.askForLease(device);
    return device;
  }

  /** Has the device ask again, under its present `hostname`. Resolves to its address. */
  async askForLease(device) {
    const name = device.hostname ? ["-x", `hostname:${device.hostname}`] : [];
    const client = ["busybox", "udhcpc", "-i", "eth0", "-f", "-q", "-n", "-t", "20", "-T", "1"];
    const output = await mustRun(device.wrap(...client, "-s", `${this.folder}/udhcpc.sh`, ...name));
    return device.address = /^address (\S+)/m.exec(output)[1];
  }

  /** Pulls the device's cable, or plugs it in again and lets it speak. */
  async setCable(device, isPlugged) {
    await device.ip(`link set eth0 ${isPlugged ? "up" : "down"}`);
    if (!isPlugged) return;
    await device.ip(`route replace default via ${ROUTER.address}`);
    await mustRun(device.wrap("ping", "-c", "1", "-w", "20", "-i", "0.1", ROUTER.address));
  }
}
