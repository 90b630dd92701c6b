/** The kernel's default routes. @module */
import { Attributes, type Netlink, words } from "./socket.ts";

export const RTM_GETROUTE = 26;
export const ROUTE_HEADER_BYTES = 12;
export const RTA_OIF = 4;
const RTA_GATEWAY = 5;
const RTA_MULTIPATH = 9;
/** A gateway of the other address family. Its address follows two bytes that name the family. */
const RTA_VIA = 18;
/** A `struct rtnexthop`: its length with the attributes that follow, and at 4 its interface. */
const HOP_HEADER_BYTES = 8;
/** Lists of networks for a VPN can be long, but a full Internet table is not worth reading. */
const MAX_ROUTES = 50_000;

export interface Gateway {
  readonly address: Uint8Array;
  readonly linkIndex: number;
}

export function gatewayOf(route: Attributes): Uint8Array | undefined {
  return route.bytes(RTA_GATEWAY) ?? route.bytes(RTA_VIA)?.subarray(2);
}

/** Returns the next hops of the default routes, of both families and in every table. */
export function readDefaultGateways(netlink: Netlink): Gateway[] {
  const gateways: Gateway[] = [];
  const add = (hop: Attributes, linkIndex = 0) => {
    const address = gatewayOf(hop)?.slice();
    if (address !== undefined) gateways.push({ address, linkIndex });
  };
  netlink.visit(RTM_GETROUTE, [words(0, 0, 0)], MAX_ROUTES, (body) => {
    const prefixLength = body.getUint8(1);
    if (prefixLength > 0) return;
    const route = new Attributes(body, ROUTE_HEADER_BYTES);
    add(route, route.u32(RTA_OIF));
    const hops = route.view(RTA_MULTIPATH);
    for (let at = 0; hops && at < hops.byteLength; at += hops.getUint16(at, true)) {
      const hop = new DataView(hops.buffer, hops.byteOffset + at, hops.getUint16(at, true));
      add(new Attributes(hop, HOP_HEADER_BYTES), hop.getInt32(4, true));
    }
  });
  return gateways;
}
