/** Hands the hosts file to each instance of dnsmasq, and restarts one only if it must. @module */
import { sha256Hex } from "../../base/digest.ts";
import { UserError } from "../../base/errors.ts";
import { RunFile } from "../../base/run_file.ts";
import type { Applier, ApplierContext } from "../../manager/appliers/applier.ts";
import type { Round } from "../../manager/appliers/round.ts";
import { type DnsmasqInstance, findDnsmasq } from "../../openwrt/dnsmasq.ts";
import {
  contains,
  type Network,
  parseAddress,
  readNetworks,
  watchNetworks,
} from "../../openwrt/networks.ts";
import { signalInstance, spawnInstances, watchService } from "../../openwrt/procd.ts";
import { requireUci } from "../../openwrt/uci.ts";
import { hasHook, hostsPath, isInRam, removeFiles, writeFiles } from "./hosts_file.ts";
import { readOwnHosts } from "./own_hosts.ts";
import { findColumnFault, planHosts, type ReservationRow } from "./plan.ts";

const SERVICE = "dnsmasq";
const RESTART_MS = 15_000;
/** A SIGHUP kills a dnsmasq that is still starting, and procd respawns it only after 5 s. */
const STARTING_MS = 1000;

/** What we know of one instance. */
interface Progress {
  readonly confDir: string;
  /** The last process known to have read the hook. It goes on using the hosts file without it. */
  hookedPid?: number;
  /** The process that was running when the hook was written, or "unknown" until we have looked. */
  deafPid?: number | "unknown";
  /** A digest of the hosts that it was last told to read. */
  told?: string;
}

export class Reservations implements Applier<ReservationRow> {
  /** By section. It outlasts `unhook`, so that turning the feature on again needs no restart. */
  readonly #file: RunFile<Record<string, Progress>>;
  /** When we last saw a process for the first time. */
  #newPidMs = -Infinity;

  constructor(private readonly context: ApplierContext) {
    this.#file = new RunFile(`${context.runDir}/reservations.dnsmasq`);
  }

  watch(wake: () => void): () => void {
    const { bus } = this.context;
    const stops = [watchNetworks(bus, wake), watchService(bus, SERVICE, wake)];
    return () => stops.forEach((stop) => stop());
  }

  async plan(round: Round<ReservationRow>): Promise<() => Promise<void>> {
    const { bus } = this.context;
    round.refuse(findColumnFault);
    if (round.rows.length === 0) return () => this.#apply(round, "", [], []);
    const instances = await findDnsmasq(bus);
    const networks = await readNetworks(bus);
    const ownHosts = readOwnHosts(await requireUci(bus, "dhcp"), instances);
    const hosts = planHosts(round, networks, ownHosts);
    return () => this.#apply(round, hosts, round.rows.length > 0 ? instances : [], networks);
  }

  /** The hook stays while there are no rows, or the next row could need a second restart. */
  unhook(): void {
    for (const { confDir } of Object.values(this.#file.read() ?? {})) removeFiles(confDir);
  }

  async #apply(
    round: Round<ReservationRow>,
    hosts: string,
    toHook: readonly DnsmasqInstance[],
    networks: readonly Network[],
  ): Promise<void> {
    const progress = this.#write(hosts, toHook);
    // Only a look after the write shows which processes started too early to see it.
    const running = (await findDnsmasq(this.context.bus)).filter(({ isRunning }) => isRunning);
    const serves = (instance: DnsmasqInstance, { ip_addr }: ReservationRow) =>
      rangeStartsOf(instance).some((start) =>
        networks.some((network) => contains(network, start) && contains(network, ip_addr))
      );
    for (const [section, own] of Object.entries(progress)) {
      const instance = running.find((it) => it.section === section);
      const isNeeded = instance !== undefined && round.rows.some((row) => serves(instance, row));
      try {
        await this.#tell(instance, own, sha256Hex(hosts), isNeeded);
      } finally {
        this.#file.write(progress);
      }
    }
    if (round.rows.length > 0 && running.length === 0) {
      throw new UserError("dnsmasq is not running");
    }
    round.block((row) => {
      const server = running.find((instance) => serves(instance, row));
      if (server === undefined) return "dnsmasq does not serve DHCP on the address's network";
      return readsOurHosts(server)
        ? undefined
        : 'dnsmasq needs a "confdir" in /tmp from which it reads *.conf; see /etc/config/dhcp';
    });
  }

  #write(hosts: string, toHook: readonly DnsmasqInstance[]): Record<string, Progress> {
    const progress = this.#file.read() ?? {};
    const folders = new Set<string>();
    for (const { section, confDir } of toHook) {
      // Files on flash would wear it, and stay in force after a reboot that has lost their rows.
      if (confDir === undefined || !isInRam(confDir, this.context.runDir)) continue;
      const old: Progress | undefined = progress[section];
      if (old?.confDir !== confDir) {
        if (old !== undefined) removeFiles(old.confDir);
        progress[section] = { confDir, deafPid: "unknown" };
      }
      if (!hasHook(confDir)) progress[section].deafPid = "unknown";
      folders.add(confDir);
    }
    this.#file.write(progress);
    for (const { confDir } of Object.values(progress)) {
      if (folders.has(confDir) || hasHook(confDir)) writeFiles(confDir, hosts);
    }
    return progress;
  }

  /** An instance that is not running reads both files when it starts. */
  async #tell(
    instance: DnsmasqInstance | undefined,
    progress: Progress,
    digest: string,
    isNeeded: boolean,
  ): Promise<void> {
    const pid = instance?.pid;
    if (progress.deafPid === "unknown") {
      progress.deafPid = pid === progress.hookedPid ? undefined : pid;
    }
    if (instance !== undefined && readsOurHosts(instance)) {
      if (pid !== progress.deafPid) {
        if (pid !== progress.hookedPid) this.#newPidMs = this.context.clock.now();
        progress.hookedPid = pid;
        if (progress.told !== digest) await this.#reload(instance);
      } else if (isNeeded) progress.hookedPid = await this.#restart(instance);
    }
    progress.told = digest;
  }

  async #reload({ section, pid }: DnsmasqInstance): Promise<void> {
    const { bus, clock, pause } = this.context;
    while (clock.now() < this.#newPidMs + STARTING_MS) await pause();
    // A process that has taken its place meanwhile has read the file by itself.
    const isThere = (await findDnsmasq(bus)).some((it) => it.isRunning && it.pid === pid);
    if (isThere) await signalInstance(bus, SERVICE, section, "SIGHUP");
  }

  /**
   * Returns the new pid. The init script would probe for other DHCP servers, with DNS down for
   * seconds, and apply the owner's uncommitted edits. If we are killed halfway, procd respawns it.
   */
  async #restart({ section, pid }: DnsmasqInstance): Promise<number | undefined> {
    const { bus, clock, logger, pause } = this.context;
    logger.info("reservations: restarting dnsmasq, so that it reads them from now on");
    await signalInstance(bus, SERVICE, section, "SIGTERM");
    for (const deadlineMs = clock.now() + RESTART_MS; clock.now() < deadlineMs; await pause()) {
      this.#newPidMs = clock.now();
      const now = (await findDnsmasq(bus)).find((it) => it.section === section);
      if (!now?.isRunning) await spawnInstances(bus, SERVICE);
      else if (now.pid !== pid) return now.pid;
    }
    throw new UserError("dnsmasq has not restarted");
  }
}

function readsOurHosts({ options, confDir = "" }: DnsmasqInstance): boolean {
  return options.some(([name, value]) => name === "dhcp-hostsfile" && value === hostsPath(confDir));
}

function rangeStartsOf({ options }: DnsmasqInstance): string[] {
  return options.filter(([name]) => name === "dhcp-range")
    .flatMap(([, value]) => value.split(/[,\s]+/).find(parseAddress) ?? []);
}
