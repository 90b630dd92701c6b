// A router that follows its devices: a tablet and a laptop on the LAN, and the Internet, all with
// IPv4 and IPv6.
import assert from "node:assert/strict";
import { callAgent } from "../../../src/client/commands.ts";
import { DEVICE_COMMANDS } from "../../../src/features/devices/commands.ts";
import { mustRun, run, startProcess, until } from "../../support/processes.ts";
import { assertPing } from "../network.ts";
import { INTERNET, ROUTER, Router } from "./router.ts";

export const AT_ROUTER = [ROUTER.address, "fd01::fe"];
export const ON_INTERNET = [INTERNET, "2001:db8::1"];

function sysctl(space, ...settings) {
  const lines = settings.map(([name, value]) => `echo ${value} > /proc/sys/net/${name}`);
  return mustRun(space.wrap("sh", "-ec", lines.join("\n")));
}

function enableIpv6(space) {
  const settings = [["accept_dad", 0], ["disable_ipv6", 0]].flatMap(([name, value]) =>
    ["default", "all"].map((scope) => [`ipv6/conf/${scope}/${name}`, value])
  );
  return sysctl(space, ...settings);
}

export class Home extends Router {
  static async create() {
    const home = await super.create();
    await home.addBridge();
    await enableIpv6(home.space);
    await sysctl(home.space, ["ipv6/conf/all/forwarding", 1]);
    home.tablet = await home.addDevice(1);
    home.laptop = await home.addDevice(2);
    home.internet = await home.addWan();
    await enableIpv6(home.internet);
    await home.space.ip("address add fd01::fe/64 dev br-lan", "address add 2001:db8::2/64 dev wan");
    await home.internet.ip(
      "address add 2001:db8::1/64 dev eth0 nodad",
      "route add ::/0 via 2001:db8::2",
    );
    await home.startAgent();
    return home;
  }

  async addDevice(number) {
    const host = await this.addHost(number);
    await enableIpv6(host);
    host.addresses = [host.address, `fd01::${number}`];
    await host.ip(`address add fd01::${number}/64 dev eth0 nodad`, "route add ::/0 via fd01::fe");
    return host;
  }

  startAgent(more = { devices: { leases: "leases" } }) {
    return super.startAgent(more);
  }

  call(name, args) {
    return callAgent(`${this.folder}/run/ovsagent.ctl`, DEVICE_COMMANDS[name], args);
  }

  /** Resolves to the number of echo requests that have reached the host so far. */
  async #echoes(host) {
    const table = await mustRun(host.wrap("cat", "/proc/net/snmp", "/proc/net/snmp6"));
    const [names, values] = table.match(/^Icmp: .*/gm).map((line) => line.split(" "));
    return Number(values[names.indexOf("InEchos")]) + Number(/Icmp6InEchos\s+(\d+)/.exec(table)[1]);
  }

  /** Where it should be cut off, not even a request may arrive. Large pings go in fragments. */
  async assertReach(from, to, addresses, isOpen) {
    if (isOpen) {
      for (const address of addresses) await assertPing(from, address);
      return;
    }
    const before = await this.#echoes(to);
    const pings = addresses.flatMap((address) =>
      [56, 4000].map((size) => from.wrap("ping", "-c1", "-W0.3", `-s${size}`, address))
    );
    for (const { code, stdout } of await Promise.all(pings.map((it) => run(it)))) {
      assert.notEqual(code, 0, stdout);
    }
    assert.equal(await this.#echoes(to), before, `a request reached ${addresses}`);
  }

  async assertAccess(device, access, atRouter = AT_ROUTER) {
    const { laptop, internet, space } = this;
    await this.assertReach(device, space, atRouter, true);
    await this.assertReach(space, device, device.addresses, true);
    await this.assertReach(device, internet, ON_INTERNET, access === "full");
    await this.assertReach(internet, device, device.addresses, access === "full");
    await this.assertReach(device, laptop, laptop.addresses, access !== "none");
    await this.assertReach(laptop, device, device.addresses, access !== "none");
  }

  /** Opens a TCP connection. The server can `send` a byte, and counts those that are `echoed`. */
  async connect(client, server, address, port) {
    using listener = server.enter(() => Deno.listen({ hostname: address, port }));
    const script = `exec 3<>/dev/tcp/${address}/${port}; exec cat <&3 >&3`;
    this.use(startProcess(client.wrap("bash", "-c", script)));
    const connection = await listener.accept();
    const link = { echoed: 0, send: () => connection.write(new Uint8Array(1)) };
    const reading = (async () => {
      for await (const bytes of connection.readable) link.echoed += bytes.length;
    })().catch(() => {});
    this.defer(() => (connection.close(), reading));
    await link.send();
    await until("the echo", () => link.echoed === 1);
    return link;
  }
}
