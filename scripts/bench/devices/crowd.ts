/** A bridge in a network namespace, with any number of devices behind its ports. @module */
import { formatMac } from "../../../src/base/address_text.ts";
import { runTool, scratchFolder } from "../../build/task.ts";
import { Namespace } from "../forward/namespace.ts";
import { Wire } from "../forward/wire.ts";

const ROUTER_MAC = 0x0200_0000_00fe;
export const FIRST_DEVICE = 0x0016_3e00_0000;
export const FIRST_STRANGER = 0x0666_0000_0000;
const PORTS = 4;
/** An EtherType that is set aside for experiments, so the router ignores the frames. */
const EXPERIMENTAL = 0x88b5;
/** Fewer than the kernel queues between two veth ends. */
const BURST_FRAMES = 250;

export function frameBetween(source: number, destination: number): Uint8Array {
  const frame = new DataView(new ArrayBuffer(64));
  frame.setBigUint64(0, BigInt(destination) << 16n);
  frame.setBigUint64(6, BigInt(source) << 16n | BigInt(EXPERIMENTAL));
  return new Uint8Array(frame.buffer);
}

/** Sends one frame from each of `count` addresses, starting at `first`. */
export function speak(wire: Wire, first: number, count: number, step = 1): void {
  for (let done = 0; done < count; done += BURST_FRAMES) {
    const length = Math.min(BURST_FRAMES, count - done);
    const sources = Array.from({ length }, (_, index) => first + step * (done + index));
    wire.send(sources.map((source) => frameBetween(source, ROUTER_MAC)));
  }
}

/** Each device has a lease with a name, an IPv4 neighbour entry and two IPv6 ones. */
export class Crowd extends AsyncDisposableStack {
  readonly wires: Wire[] = [];
  readonly leaseFile = `${scratchFolder()}/dhcp.leases`;
  router!: Namespace;

  private constructor(readonly size: number) {
    super();
  }

  static async create(size: number): Promise<Crowd> {
    const crowd = new Crowd(size);
    const router = crowd.router = crowd.use(await Namespace.create({ ipv6: true }));
    await router.ip(
      `link add br-lan up address ${formatMac(BigInt(ROUTER_MAC))} type bridge`,
      "address add 10.0.255.254/16 dev br-lan",
    );
    for (let port = 0; port < PORTS; port++) {
      const host = crowd.use(await Namespace.create());
      await router.plug(`lan${port}`, host);
      await router.ip(`link set lan${port} master br-lan`);
      crowd.wires.push(crowd.use(new Wire(host)));
    }
    const expires = Math.floor(Date.now() / 1000) + 12 * 3600;
    let leases = "", commands = "";
    for (let index = 0; index < size; index++) {
      const mac = formatMac(BigInt(FIRST_DEVICE + index));
      const ipv4 = `10.0.${index >> 7}.${1 + (index & 127)}`;
      leases += `${expires} ${mac} ${ipv4} device-${index} 01:${mac}\n`;
      // Permanent entries do not count against the limit that all namespaces share.
      for (const address of [ipv4, `fd00::3e:${index}`, `fe80::216:3eff:fe00:${index}`]) {
        commands += `neighbour add ${address} lladdr ${mac} dev br-lan nud permanent\n`;
      }
    }
    Deno.writeTextFileSync(crowd.leaseFile, leases);
    Deno.writeTextFileSync(`${crowd.leaseFile}.ip`, commands);
    await runTool(router.wrap("ip", "-batch", `${crowd.leaseFile}.ip`));
    crowd.chatter();
    return crowd;
  }

  /** Has each device send a frame. */
  chatter(): void {
    this.wires.forEach((wire, port) => {
      speak(wire, FIRST_DEVICE + port, Math.ceil((this.size - port) / PORTS), PORTS);
    });
  }

  /** Causes a notice, as a neighbour entry does each time that it goes stale or is confirmed. */
  async stir(): Promise<void> {
    const mac = formatMac(BigInt(FIRST_STRANGER + Math.floor(Math.random() * 2 ** 24)));
    await this.router.ip(`neighbour replace 10.0.255.1 lladdr ${mac} dev br-lan`);
  }
}
