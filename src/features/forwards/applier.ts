/** Hands redirects to firewall4 as procd's service data, and waits until it has loaded them. @module */
import { UserError } from "../../base/errors.ts";
import { RunFile } from "../../base/run_file.ts";
import type { Applier, ApplierContext } from "../../manager/appliers/applier.ts";
import type { Round } from "../../manager/appliers/round.ts";
import { readKernelRedirects, readLoadedRules, watchFirewall } from "../../openwrt/firewall.ts";
import { readNetworks, watchNetworks } from "../../openwrt/networks.ts";
import { announceConfigChange, getServiceData, setServiceData } from "../../openwrt/procd.ts";
import type { Table } from "../../openwrt/ubus/bus.ts";
import { requireUci } from "../../openwrt/uci.ts";
import { cutConnections } from "./connections.ts";
import { findColumnFault, type ForwardRow, pathOf, planRedirects, type Redirect } from "./plan.ts";

/** Not `ovsagent`, since stopping the agent deletes that service. */
const SERVICE = "ovsagent-forwards";
/** procd reloads the firewall 1 s after the data has changed. Past this, it is not going to. */
const TRIGGER_MS = 5000;
/** How long we wait for a load to begin, and for the whole, which is slow with many rules. */
const IDLE_MS = 3 * TRIGGER_MS;
const LOAD_MS = 120_000;

export class Forwards implements Applier<ForwardRow> {
  /** Every redirect through which a connection may be open. */
  readonly #opened: RunFile<Redirect[]>;
  #hasAskedForReload = false;

  constructor(private readonly context: ApplierContext) {
    this.#opened = new RunFile(`${context.runDir}/forwards.opened`);
  }

  watch(wake: () => void): () => void {
    const stops = [watchNetworks, watchFirewall].map((watch) => watch(this.context.bus, wake));
    return () => stops.forEach((stop) => stop());
  }

  async plan(round: Round<ForwardRow>): Promise<() => Promise<void>> {
    const { bus } = this.context;
    round.refuse(findColumnFault);
    if (round.rows.length === 0) return () => this.#apply([]);
    const networks = await readNetworks(bus);
    const redirects = planRedirects(round, await requireUci(bus, "firewall"), networks);
    return () => this.#apply(redirects);
  }

  async #apply(redirects: Redirect[]): Promise<void> {
    const { bus, logger } = this.context;
    const paths = new Set(redirects.map(pathOf));
    const closed = (this.#opened.read() ?? []).filter((it) => !paths.has(pathOf(it)));
    this.#opened.write([...redirects, ...closed]);
    const given = await getServiceData(bus, SERVICE, "firewall") as Table[] | undefined;
    if (!areSame(redirects, given ?? [])) {
      await setServiceData(bus, SERVICE, redirects.length > 0 ? { firewall: redirects } : {});
      this.#hasAskedForReload = false;
    }
    const isRunning = await this.#awaitLoad(redirects);
    // Only now, or the next packet would open the connection again.
    if (closed.length > 0) await cutConnections(closed, bus, logger);
    if (redirects.length === 0) return this.#opened.remove();
    this.#opened.write(redirects);
    if (!isRunning) throw new UserError("the firewall (firewall4) is not running");
  }

  /** Returns false if the firewall is stopped. It will load the data when it starts. */
  async #awaitLoad(redirects: readonly Redirect[]): Promise<boolean> {
    const { bus, clock, pause } = this.context;
    const startMs = clock.now();
    let busyMs = startMs;
    for (; clock.now() < Math.min(busyMs + IDLE_MS, startMs + LOAD_MS); await pause()) {
      const loaded = readLoadedRules(bus, SERVICE);
      if (loaded === "loading") busyMs = clock.now();
      else if (loaded === "stopped" || areSame(redirects, loaded)) {
        this.#hasAskedForReload = false;
        if (loaded === "stopped") return false;
        const inKernel = await readKernelRedirects(bus, SERVICE);
        if (inKernel === undefined || summaryOf(inKernel) === summaryOf(redirects)) return true;
        // Unless it has begun to restart meanwhile.
        if (Array.isArray(readLoadedRules(bus, SERVICE))) {
          throw new UserError('the firewall has failed to load its rules; see "fw4 check"');
        }
      } else if (clock.now() >= busyMs + TRIGGER_MS && !this.#hasAskedForReload) {
        // The firewall was still starting, or it loaded while ubusd was away.
        this.#hasAskedForReload = true;
        await announceConfigChange(bus, "firewall");
      }
    }
    throw new UserError('the firewall has not reloaded; see "fw4 check"');
  }
}

/** `others` may have more members, such as the name that the firewall gives to each. */
function areSame(redirects: readonly Redirect[], others: readonly Table[]): boolean {
  return redirects.length === others.length &&
    redirects.every((it, at) =>
      it.src_dip === others[at].src_dip &&
      Object.entries(it).every(([key, value]) => others[at][key] === value)
    );
}

/** What the kernel shows of these redirects. */
function summaryOf(redirects: readonly (Redirect | Table)[]): string {
  return redirects.map((it) =>
    [it.src_dip, it.proto, it.src_dport, it.dest_ip, it.dest_port].join()
  )
    .sort().join(" ");
}
