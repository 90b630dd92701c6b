/**
 * Finds the router's own gateways among the devices. An access point has one on its bridge, and so
 * does a router whose WAN is a VLAN of the bridge.
 * @module
 */
import { checkNeighbour, macOf } from "../../../base/netlink/neighbours.ts";
import { type Gateway, readDefaultGateways } from "../../../base/netlink/routes.ts";
import { withNetlink } from "../../../base/netlink/socket.ts";

export class Gateways {
  /** Undefined once a route or an interface has changed. */
  #hops: readonly Gateway[] | undefined;
  /** By interface and IP address. A gateway stays known while the kernel has no entry for it. */
  #macs = new Map<string, string>();

  routesChanged(): void {
    this.#hops = undefined;
  }

  /** Returns their MAC addresses. Throws a SystemError. */
  read(isOnLan: (linkIndex: number) => boolean): string[] {
    const hops = this.#hops ??= withNetlink(readDefaultGateways);
    // A DHCP client may take the route away for a while, and the gateway serves others meanwhile.
    if (hops.length > 0) this.#macs = this.#macsOf(hops.filter((it) => isOnLan(it.linkIndex)));
    return [...this.#macs.values()];
  }

  #macsOf(hops: readonly Gateway[]): Map<string, string> {
    const macs = new Map<string, string>();
    for (const { linkIndex, address } of hops) {
      const key = `${linkIndex} ${address}`;
      const mac = withNetlink((it) => macOf(it, linkIndex, address)) ?? this.#macs.get(key);
      if (mac !== undefined) macs.set(key, mac);
      // An access point may have had no reason to ask yet. The answer will cause a notice.
      else withNetlink((it) => checkNeighbour(it, linkIndex, address));
    }
    return macs;
  }
}
