/** Finds the ways in which devices' traffic can skip the BPF program. It needs no agent. @module */
import { SystemError } from "../../base/linux.ts";
import { type LinkInfo, readLinks } from "../../base/netlink/links.ts";
import { Attributes, withNetlink, words } from "../../base/netlink/socket.ts";
import type { Problem } from "../../manager/manager.ts";

/** An nftables flowtable, which is what flow offload uses. */
export interface Flowtable {
  readonly isInHardware: boolean;
}

const NETLINK_NETFILTER = 12;
/** NFNL_SUBSYS_NFTABLES, then NFT_MSG_GETFLOWTABLE. */
const GET_FLOWTABLES = 10 << 8 | 23;
const NETFILTER_HEADER_BYTES = 4;
const NFTA_FLOWTABLE_FLAGS = 7;
const NFT_FLOWTABLE_HW_OFFLOAD = 1;

const SOFTWARE_OFFLOAD = "software flow offload can send downloads past the bridge, so they go " +
  "uncounted, and can still reach a paused device: set the flow offloading type to None in LuCI, " +
  "under Network, Firewall (flow_offloading 0)";
const HARDWARE_OFFLOAD = "hardware flow offload takes open connections past the CPU, so they go " +
  "uncounted, and a pause does not stop them: set the flow offloading type to None in LuCI, " +
  "under Network, Firewall (flow_offloading 0 and flow_offloading_hw 0)";

/** Each problem names the setting that fixes it. */
export function findBypasses(
  bridgeNames: readonly string[],
  links: readonly LinkInfo[] = withNetlink(readLinks),
  flowtables: readonly Flowtable[] = readFlowtables(),
): Problem[] {
  const isInHardware = flowtables.some((it) => it.isInHardware);
  const offload = isInHardware ? HARDWARE_OFFLOAD : SOFTWARE_OFFLOAD;
  const texts = [
    ...flowtables.length > 0 ? [offload] : [],
    ...bridgeNames.flatMap((name) => switchChips(name, links)),
  ];
  return texts.map((text) => ({ kind: "bypass", text }));
}

/** A port with no cable carries nothing, so one wired device alone is no problem. */
function switchChips(bridgeName: string, links: readonly LinkInfo[]): string[] {
  const bridge = links.find(({ name, kind }) => name === bridgeName && kind === "bridge");
  const ports = links.filter(({ kind, master, hasCarrier }) =>
    bridge !== undefined && kind === "dsa" && master === bridge.index && hasCarrier
  );
  const joined = ports.filter((port) =>
    ports.some((other) =>
      other !== port && other.lower === port.lower && !(other.isIsolated && port.isIsolated)
    )
  );
  if (joined.length === 0) return [];
  return [
    `the switch chip forwards between ${joined.map(({ name }) => name).join(", ")} by itself, so ` +
    "traffic between their devices goes uncounted, and a pause does not stop it: set port " +
    "isolation on each in LuCI, under Network, Interfaces, Devices (isolate 1), which stops it for all",
  ];
}

/** Returns none if the kernel lacks nftables, or this user may not ask. */
function readFlowtables(): Flowtable[] {
  try {
    const replies = withNetlink((it) => it.dump(GET_FLOWTABLES, words(0)), NETLINK_NETFILTER);
    return replies.map((body) => {
      const flags = new Attributes(body, NETFILTER_HEADER_BYTES).view(NFTA_FLOWTABLE_FLAGS);
      return { isInHardware: ((flags?.getUint32(0) ?? 0) & NFT_FLOWTABLE_HW_OFFLOAD) !== 0 };
    });
  } catch (error) {
    if (error instanceof SystemError) return [];
    throw error;
  }
}
