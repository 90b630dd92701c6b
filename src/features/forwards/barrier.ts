/**
 * Keeps a device from carrying on a connection that the kernel has been made to forget. Its next
 * packet would otherwise open an outgoing one, and NAT keeps the port where it can.
 * @module
 */
import { UserError } from "../../base/errors.ts";
import { runNft } from "../../openwrt/firewall.ts";
import type { Bus } from "../../openwrt/ubus/bus.ts";

/** A connection, as the device sends on it. */
export interface Connection {
  readonly protocol: string;
  readonly address: string;
  readonly port: number;
  readonly peer: string;
  readonly peerPort: number;
}

/** Not the firewall's own table, which each reload empties. */
const TABLE = "ip ovsagent";
/** As long as OpenWrt tracks a connection that is idle. */
const SECONDS: Record<string, number> = { tcp: 7440, udp: 180 };
/** It lets replies pass, so the forward works again at once if it comes back. */
const IS_BARRED = "ct state new meta l4proto . ip saddr . th sport . ip daddr . th dport @closed";
const SET_UP = [
  `add table ${TABLE}`,
  `add set ${TABLE} closed { type inet_proto . ipv4_addr . inet_service . ipv4_addr . inet_service; flags timeout; }`,
  `add chain ${TABLE} forward { type filter hook forward priority -1; }`,
  `flush chain ${TABLE} forward`,
  `add rule ${TABLE} forward ${IS_BARRED} meta l4proto tcp reject with tcp reset`,
  `add rule ${TABLE} forward ${IS_BARRED} reject`,
];
/** The command line's length is limited. */
const PER_CALL = 1000;

/** The entries expire in the kernel, so nothing has to remove them. Rejects if nft fails. */
export async function bar(bus: Bus, connections: readonly Connection[]): Promise<void> {
  for (let start = 0; start < connections.length; start += PER_CALL) {
    const elements = connections.slice(start, start + PER_CALL).map(elementOf);
    const script = [...SET_UP, `add element ${TABLE} closed { ${elements.join(", ")} }`].join("; ");
    const { success, stderr } = await runNft(bus, script);
    if (!success) throw new UserError(`nft: ${new TextDecoder().decode(stderr).split("\n")[0]}`);
  }
}

function elementOf({ protocol, address, port, peer, peerPort }: Connection): string {
  return `${[protocol, address, port, peer, peerPort].join(" . ")} timeout ${SECONDS[protocol]}s`;
}
