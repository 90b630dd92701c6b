/** A kernel bridge's ports: their present state, and the addresses learnt on them. @module */
import { readForwardingTable } from "../../base/netlink/forwarding.ts";
import type { LinkInfo } from "../../base/netlink/links.ts";
import { withNetlink } from "../../base/netlink/socket.ts";
import type { Bridge } from "../bridge.ts";
import type { PortAddress } from "../datapath.ts";
import { PORT } from "../packet/key.ts";
import { stackedVlanTags } from "../stacked_vlans.ts";
import type { PortStatus } from "../status.ts";
import type { PortNumbers } from "./port_numbers.ts";

export interface KernelPort {
  readonly bridge: Bridge;
  readonly name: string;
  /** The bridge's own device is LOCAL. */
  readonly number: number;
  /** 0 if there is no such interface. */
  readonly linkIndex: number;
  /**
   * Whether the port is a member of the bridge, or its own device. Any other port is for output
   * only.
   */
  readonly isMember: boolean;
  /** Whether a frame can be sent there: it is up, and STP does not block it. */
  readonly isForwarding: boolean;
  /**
   * Whether the port is down, but will forward as soon as it is up because there is no STP. The
   * program tries to send to such a port anyway, since the agent may not be running when it comes
   * up.
   */
  readonly isDormant: boolean;
  /** Whether the bridge keeps its frames from other isolated ports. */
  readonly isIsolated: boolean;
  /** The tags whose frames are not for this bridge. See stacked_vlans.ts. */
  readonly stackedVlans: readonly number[];
}

/**
 * Returns the bridge's device, its members and the interfaces in `portNumbers`, sorted by port
 * number. `bridges` are all that are configured.
 */
export function findPorts(
  bridge: Bridge,
  links: readonly LinkInfo[],
  bridges: readonly Bridge[],
): KernelPort[] {
  const numbers = bridge.portNames as PortNumbers;
  const device = links.find(({ name, kind }) => name === bridge.name && kind === "bridge");
  const members = links.filter((link) =>
    device && (link === device || link.master === device.index)
  );
  const names = new Set([...numbers.fixed.keys(), ...members.map(({ name }) => name)]);
  const ports = [...names].sort().map((name): KernelPort => {
    const link = links.find((it) => it.name === name);
    const isMember = link !== undefined && members.includes(link);
    const number = numbers.assign(name);
    const isPort = isMember && link !== device;
    return {
      bridge,
      name,
      number,
      linkIndex: link?.index ?? 0,
      isMember,
      ...stateOf(link, isPort ? device : undefined),
      isIsolated: isPort && link.isIsolated,
      stackedVlans: isPort ? stackedVlanTags(link, links, bridges) : [],
    };
  });
  return ports.sort((a, b) => a.number - b.number);
}

/** `master` is the bridge, if the link is its port. */
function stateOf(link: LinkInfo | undefined, master: LinkInfo | undefined) {
  if (link === undefined) return { isForwarding: false, isDormant: false };
  if (master === undefined) {
    const isForwarding = link.isUp && (link.hasCarrier || link.kind === "bridge");
    return { isForwarding, isDormant: !isForwarding };
  }
  const isDown = !link.isUp || !link.hasCarrier || !master.isUp;
  return { isForwarding: link.isForwarding && !isDown, isDormant: isDown && !master.hasStp };
}

/** `problem` is why the BPF program is not attached to the port, if it is not. */
export function statusOf(port: KernelPort, problem: string | undefined): PortStatus {
  let state = port.isForwarding ? "up" : "down";
  if (port.linkIndex === 0) state = "absent";
  if (problem !== undefined) state = "failed";
  const isOutputOnly = port.isMember ? undefined : true;
  const { bridge, number, name } = port;
  return { bridge: bridge.name, number, name, state, problem, isOutputOnly };
}

/** Reads the MAC table of the bridge that has `ports`. The router's own addresses are on LOCAL. */
export function readLearntAddresses(ports: readonly KernelPort[]): PortAddress[] {
  const local = ports.find((port) => port.number === PORT.local);
  if (local === undefined) return [];
  const byLinkIndex = new Map(ports.map((port) => [port.linkIndex, port]));
  const { entries } = withNetlink((netlink) => readForwardingTable(netlink, local.linkIndex));
  return entries.flatMap(({ mac, vlan, ageMs, isLocal, linkIndex }) => {
    const ageSeconds = Math.floor(ageMs / 1000);
    const port = isLocal ? local : byLinkIndex.get(linkIndex);
    return port ? { mac, vlan, port: port.number, ageSeconds, portName: port.name } : [];
  });
}
