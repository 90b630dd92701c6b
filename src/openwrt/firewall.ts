/** firewall4: its zones, the ports that its owner uses, and what it has loaded. @module */
import { tryLockFolder } from "../base/file_lock.ts";
import { watchFile } from "../base/file_watcher.ts";
import { exists } from "../base/files.ts";
import { folderOf } from "../base/paths.ts";
import { RunFile } from "../base/run_file.ts";
import type { Network } from "./networks.ts";
import type { Bus, Table } from "./ubus/bus.ts";
import { flagOf, sectionsOf, type UciConfig, type UciSection, wordsOf } from "./uci.ts";

export type Protocol = "tcp" | "udp";

export const PROTOCOL_WORDS: Record<Protocol, string[]> = {
  tcp: ["tcp", "6", "tcpudp", "all", "any", "*"],
  udp: ["udp", "17", "tcpudp", "all", "any", "*"],
};

/** A line of `nft list`, with the names of a redirect's options. A reflection's comment is longer. */
const KERNEL_REDIRECT =
  /(?:daddr (?<src_dip>\S+) )?(?<proto>tcp|udp) dport (?<src_dport>\d+) .*dnat (?:ip )?to (?<dest_ip>[\d.]+):(?<dest_port>\d+) comment "!fw4: ubus:(?<service>[\w-]+)\S* redirect \d+"/g;

/** The owner's `/etc/config/firewall`, read as firewall4 reads it, for one family. */
export class FirewallConfig {
  readonly #zones: UciSection[];
  readonly #redirects: UciSection[];
  readonly #openings: UciSection[];

  constructor(
    private readonly config: UciConfig,
    private readonly networks: readonly Network[],
    private readonly family: 4 | 6 = 4,
  ) {
    const targets = ({ target = "DNAT" }: UciSection, name: string) =>
      String(target).toUpperCase() === name;
    this.#zones = this.enabled("zone");
    this.#redirects = this.enabled("redirect").filter((it) => targets(it, "DNAT"));
    this.#openings = this.enabled("rule").filter((it) => targets(it, "ACCEPT") && !it.dest);
  }

  /** Returns the sections of a type that are in force for the family. */
  enabled(type: string): UciSection[] {
    const other = this.family === 4 ? "6" : "4";
    return sectionsOf(this.config, type)
      .filter((it) => flagOf(it.enabled, true) && !`${it.family}`.endsWith(other));
  }

  get zoneNames(): string[] {
    return this.#zones.map(({ name }) => String(name));
  }

  /** `name` is that of a zone, of an interface, or of a device. They are tried in that order. */
  findZone(name: string): string | undefined {
    if (this.zoneNames.includes(name)) return name;
    const zones = this.findNetworks(name).map((it) => this.zoneOf(it));
    return zones.find(Boolean) ?? this.#zoneOfDevice(name);
  }

  /** Returns the interfaces that `name` stands for, as in `findZone`. */
  findNetworks(name: string): Network[] {
    if (this.zoneNames.includes(name)) {
      return this.networks.filter((it) => this.zoneOf(it) === name);
    }
    return [
      ...this.networks.filter((it) => it.name === name),
      ...this.networks.filter(({ devices }) => devices.includes(name)),
    ];
  }

  masquerades(zone: string): boolean {
    return this.#zones.some(({ name, masq }) => name === zone && flagOf(masq, false));
  }

  zoneOf({ name, zone, devices }: Network): string | undefined {
    const named = this.#zones.find((it) => it.name === zone || wordsOf(it.network).includes(name));
    return named ? String(named.name) : devices.map((it) => this.#zoneOfDevice(it)).find(Boolean);
  }

  /**
   * Returns the owner's section that forwards this port, or opens it on the router itself. One that
   * names no port, such as a DMZ, is meant for the ports that nothing else uses.
   */
  findUserOfPort(zone: string, protocol: Protocol, port: number): UciSection | undefined {
    const covers = ({ src, proto = "tcpudp" }: UciSection, ports: UciSection[string]) =>
      (src === zone || src === "*") &&
      wordsOf(ports).some((range) => isInRange(port, range)) &&
      wordsOf(proto).some((word) => PROTOCOL_WORDS[protocol].includes(word.toLowerCase()));
    return this.#redirects.find((it) => covers(it, it.src_dport)) ??
      this.#openings.find((it) => covers(it, it.dest_port));
  }

  #zoneOfDevice(device: string): string | undefined {
    const matches = (pattern: string) =>
      pattern.endsWith("+") ? device.startsWith(pattern.slice(0, -1)) : device === pattern;
    return this.#zones.find((it) => wordsOf(it.device).some(matches))?.name as string | undefined;
  }
}

/** `range` is `80`, `80-89` or `80:89`. An inverted one names no port of its own. */
function isInRange(port: number, range: string): boolean {
  const [first, last = first] = range.split(/[-:]/).map(Number);
  return port >= first && port <= last;
}

/**
 * Returns the rules that the running firewall has taken from the data of one of procd's services.
 * firewall4 has no process to ask, but it saves them at each load, and locks a file while it loads.
 */
export function readLoadedRules(bus: Bus, service: string): Table[] | "loading" | "stopped" {
  const lockPath = runPath(bus, "fw4.lock");
  const unlock = exists(lockPath) ? tryLockFolder(lockPath) : () => {};
  if (unlock === undefined) return "loading";
  try {
    const state = new RunFile<{ ubus_rules?: Table[] }>(runPath(bus, "fw4.state")).read();
    // Each is named `ubus:SERVICE TYPE INDEX`, with `[*]` after the service on OpenWrt 25.
    const isFromService = ({ name }: Table) => `${name}`.split(/[ []/)[0] === `ubus:${service}`;
    return state === undefined ? "stopped" : (state.ubus_rules ?? []).filter(isFromService);
  } finally {
    unlock();
  }
}

/**
 * Returns the redirects of one of procd's services that are in the kernel, or undefined if nft cannot
 * be run. firewall4 saves its state even if nft then refuses the rules, and the old ones stay.
 */
export async function readKernelRedirects(bus: Bus, service: string): Promise<Table[] | undefined> {
  let listing: Uint8Array;
  try {
    listing = (await runNft(bus, "--terse", "list", "table", "inet", "fw4")).stdout;
  } catch {
    return undefined;
  }
  return [...new TextDecoder().decode(listing).matchAll(KERNEL_REDIRECT)]
    .filter((match) => match.groups!.service === service)
    .map(({ groups }) => ({ ...groups }));
}

/** Runs the router's nft. Rejects if there is none. */
export async function runNft(bus: Bus, ...args: string[]): Promise<Deno.CommandOutput> {
  const nft = `${runPath(bus, "").replace(/(?:\/var\/run)?\/$/, "")}/usr/sbin/nft`;
  return await new Deno.Command(nft, { args }).output();
}

/** Calls `wake` when the firewall starts, stops or reloads. Returns the undo. */
export function watchFirewall(bus: Bus, wake: () => void): () => void {
  return watchFile(runPath(bus, "fw4.state"), wake);
}

/** The router's `/var/run` is the folder that contains `ubus/ubus.sock`. */
function runPath({ path }: Bus, name: string): string {
  return `${folderOf(path).replace(/\/ubus$/, "")}/${name}`;
}
