/** The router's interfaces and their IPv4 subnets, also before netifd has started. @module */
import ipaddr from "ipaddr.js";
import type { Bus, Table } from "./ubus/bus.ts";
import { STATUS, UbusError } from "./ubus/error.ts";
import { requireUci, type UciSection, wordsOf } from "./uci.ts";

/** An interface of netifd, such as `lan`. */
export interface Network {
  readonly name: string;
  /** Its port, and the device above that if there is one, such as `pppoe-wan`. */
  readonly devices: readonly string[];
  readonly subnets: readonly Subnet[];
  /** The firewall zone that a dynamic interface has asked for. */
  readonly zone?: string;
}

/** The router's own address, and the length of its prefix. */
export type Subnet = [ipaddr.IPv4, number];

type InterfaceStatus = {
  interface: string;
  device?: string;
  l3_device?: string;
  "ipv4-address"?: { address: string; mask: number }[];
  data?: { zone?: string };
};

/**
 * An interface that is down has the static addresses that the owner gave it, so a boot or a restart
 * of the network changes nothing here. Rejects with a UserError.
 */
export async function readNetworks(bus: Bus): Promise<Network[]> {
  const live = await bus.call("network.interface", "dump").then(interfacesIn, (error) => {
    if (error instanceof UbusError && error.status === STATUS.notFound) return [];
    throw error;
  });
  const networks = new Map<string, Network>();
  for (const [name, section] of Object.entries(await requireUci(bus, "network"))) {
    if (section?.[".type"] !== "interface") continue;
    networks.set(name, { name, devices: wordsOf(section.device), subnets: staticSubnets(section) });
  }
  for (const { interface: name, device, l3_device, "ipv4-address": addresses, data } of live) {
    const configured = networks.get(name);
    const subnets = (addresses ?? []).flatMap(({ address, mask }) => subnetOf(address, `${mask}`));
    networks.set(name, {
      name,
      devices: [device ?? configured?.devices ?? [], l3_device ?? []].flat(),
      subnets: subnets.length > 0 ? subnets : configured?.subnets ?? [],
      zone: data?.zone,
    });
  }
  return [...networks.values()];
}

/** Calls `wake` when an interface, netifd or ubusd has come or gone. Returns the undo. */
export function watchNetworks(bus: Bus, wake: () => void): () => void {
  const stopEvents = bus.listen(["network.interface", "ubus.object.*"], (name, { path }) => {
    if (name === "network.interface" || String(path).startsWith("network")) wake();
  });
  const stopConnection = bus.onConnection(wake);
  return () => {
    stopEvents();
    stopConnection();
  };
}

/** Takes only four decimal numbers, since programs disagree on what `010` and `1.2.3` mean. */
export function parseAddress(text: unknown): ipaddr.IPv4 | undefined {
  const isValid = typeof text === "string" && ipaddr.IPv4.isValidFourPartDecimal(text);
  return isValid ? ipaddr.IPv4.parse(text) : undefined;
}

export function contains({ subnets }: Network, text: string): boolean {
  const address = parseAddress(text);
  return address !== undefined && subnets.some((subnet) => address.match(subnet));
}

/** Returns why no device on `lan`, a part of `all`, can have this valid address, if none can. */
export function whyNotOnLan(
  text: string,
  lan: readonly Network[],
  all: readonly Network[],
): string | undefined {
  const address = parseAddress(text)!;
  if (all.some(({ subnets }) => subnets.some(([own]) => address.match(own, 32)))) {
    return `${text} is the router's own address`;
  }
  const subnets = lan.flatMap(({ subnets }) => subnets);
  const bits = subnets.find((subnet) => address.match(subnet))?.[1];
  if (bits === undefined) {
    const names = subnets.map(([own, bits]) => `${endsOf(own, bits)[0]}/${bits}`);
    return `${text} is outside the LAN${names.length > 0 ? ` (${names.join(", ")})` : ""}`;
  }
  const isReserved = bits < 31 && endsOf(address, bits).includes(text);
  return isReserved ? `${text} is the first or last address of its subnet` : undefined;
}

function endsOf(address: ipaddr.IPv4, bits: number): string[] {
  const { IPv4 } = ipaddr;
  const cidr = `${address}/${bits}`;
  return [`${IPv4.networkAddressFromCIDR(cidr)}`, `${IPv4.broadcastAddressFromCIDR(cidr)}`];
}

function interfacesIn(dump: Table): InterfaceStatus[] {
  // When its queue is full, ubusd drops a reply's data and still delivers the success.
  if (dump.interface === undefined) throw new UbusError("netifd's list of interfaces was lost");
  return dump.interface as InterfaceStatus[];
}

function staticSubnets({ proto, ipaddr: addresses, netmask = "32" }: UciSection): Subnet[] {
  return (proto === "static" ? wordsOf(addresses) : []).flatMap((word) => {
    const [address, mask = String(netmask)] = word.split("/");
    return subnetOf(address, mask);
  });
}

/** `mask` is dotted, or a length. Returns nothing if either is malformed. */
function subnetOf(text: string, mask: string): Subnet[] {
  const address = parseAddress(text);
  const bits = parseAddress(mask)?.prefixLengthFromSubnetMask() ?? Number(mask);
  return address !== undefined && Number.isInteger(bits) && bits > 0 && bits <= 32
    ? [[address, bits]]
    : [];
}
