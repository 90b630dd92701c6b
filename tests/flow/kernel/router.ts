// A router in a network namespace of its own: br-lan with hosts behind its ports, and a WAN.
import { Namespace } from "../../../scripts/bench/forward/namespace.ts";
import { OvsdbClient } from "../../../src/client/client.ts";
import { askAgent } from "../ask.ts";
import { needs } from "../../support/needs.ts";
import {
  mustRun,
  OVSAGENT,
  run,
  startProcess,
  startServer,
  tempFolder,
  until,
} from "../../support/processes.ts";
import { hex } from "../frames.ts";

export const ROUTER_NEEDS = [needs.root(), ...["ip", "ping", "ethtool"].map(needs.program)];
export const ROUTER = { address: "192.168.1.254", mac: "02:00:00:00:00:fe" };
export const INTERNET = "203.0.113.1";
export const TAP_PORT = 3001;

const BRIDGES = { "br-lan": { kernel: true, portNumbers: { tap0: TAP_PORT } } };

/** `await using router = await Router.create()`. It has no bridge and no agent yet. */
export class Router extends AsyncDisposableStack {
  static async create() {
    const router = new this();
    router.folder = router.use(tempFolder()).path;
    router.space = router.use(await Namespace.create());
    return router;
  }

  addBridge() {
    return this.space.ip(
      `link add br-lan up address ${ROUTER.mac} type bridge mcast_snooping 0`,
      `address add ${ROUTER.address}/24 dev br-lan`,
    );
  }

  /** Host N is 192.168.1.N behind the port lanN. */
  async addHost(number) {
    const host = this.use(await Namespace.create());
    Object.assign(host, { address: `192.168.1.${number}`, mac: `02:00:00:00:00:0${number}` });
    await this.space.plug(`lan${number}`, host, `${host.address}/24`);
    await host.ip(`link set eth0 address ${host.mac}`, `route add default via ${ROUTER.address}`);
    await this.space.ip(`link set lan${number} master br-lan`);
    return host;
  }

  /** A namespace behind an interface that is not in the bridge. */
  async addOutside(name, ...addresses) {
    const outside = this.use(await Namespace.create());
    await this.space.plug(name, outside, ...addresses);
    return outside;
  }

  async addWan() {
    const internet = await this.addOutside("wan", `${INTERNET}/24`);
    await this.space.ip("address add 203.0.113.2/24 dev wan");
    await internet.ip("route add default via 203.0.113.2");
    await mustRun(this.space.wrap("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward"));
    return internet;
  }

  /** `under` is a command to run it with. */
  async startAgent({ under = [], ...more } = {}) {
    const config = { runDir: "run", stateDir: "state", bridges: BRIDGES, ...more };
    Deno.writeTextFileSync(`${this.folder}/config`, JSON.stringify(config));
    const command = this.space.wrap(...under, ...this.#command("serve"));
    this.agent = this.use(await startServer(command, `${this.folder}/${config.runDir}/db.sock`));
    this.client = this.use(await OvsdbClient.connect(this.agent.socket));
  }

  cli(...args) {
    return run(this.space.wrap(...this.#command(...args)));
  }

  transact(...operations) {
    return this.client.transact("Open_vSwitch", operations.flat(2));
  }

  async ask(name, ...args) {
    return await askAgent(`${this.folder}/run/ovsagent.ctl`, name, ...args);
  }

  async dumped(token) {
    for (let after = "";;) {
      const page = await this.ask("dump", "", after);
      const rule = page.find((it) => it.token === token);
      if (rule !== undefined || page.length === 0) return rule;
      after = page.at(-1).uuid;
    }
  }

  async status() {
    return JSON.parse((await this.cli("status", "--json")).stdout);
  }

  async states() {
    const [{ rows }] = await this.transact({ op: "select", table: "Openflow_State", where: [] });
    return rows;
  }

  /** Resolves to the numbers of the bridge's members, once they are exactly these and are up. */
  untilMembers(...names) {
    return until(`the ports to be ${names}`, async () => {
      const { ports } = await this.ask("stats");
      const members = ports.filter((port) => !port.isOutputOnly && port.state === "up");
      const numbers = Object.fromEntries(members.map(({ name, number }) => [name, number]));
      return `${Object.keys(numbers).sort()}` === `${names}` && numbers;
    });
  }

  /** Has the host send these frames as fast as it can, until the result is disposed of. */
  flood(host, frames) {
    const script = new URL("flooder.ts", import.meta.url).pathname;
    const deno = [Deno.execPath(), "run", "-A", "--no-check", script];
    return startProcess(host.wrap(...deno, ...frames.map(hex)));
  }

  /** Resolves once the port has received this many more frames. */
  untilReceived(port, count) {
    const goal = this.space.receivedPackets(port) + count;
    return until(`frames on ${port}`, () => this.space.receivedPackets(port) >= goal);
  }

  #command(...args) {
    return [...OVSAGENT, "--config", `${this.folder}/config`, ...args];
  }
}
