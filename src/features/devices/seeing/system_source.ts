/** The real LAN: the kernel's tables, dnsmasq's leases, odhcpd's names and hostapd's stations. @module */
import { type Clock, Timer } from "../../../base/clock.ts";
import type { Logger } from "../../../base/logger.ts";
import { watchNetlink } from "../../../base/netlink/watcher.ts";
import type { Problem } from "../../../manager/manager.ts";
import { findLeaseFiles } from "../../../openwrt/dnsmasq.ts";
import { HOSTAPD_PREFIX, readStations } from "../../../openwrt/hostapd.ts";
import { ODHCPD_OBJECT, readDhcpv6Names } from "../../../openwrt/odhcpd.ts";
import type { Bus } from "../../../openwrt/ubus/bus.ts";
import { BridgeReader } from "./bridge_reader.ts";
import { Gateways } from "./gateways.ts";
import type { BridgeEntry, LanReading, LanSource, Lease, Neighbour } from "./lan_source.ts";
import { LeaseFile } from "./lease_file.ts";
import { PolledObject } from "./polled_object.ts";

export interface SystemSourceOptions {
  /** The names of the bridges to follow. They need not exist yet. */
  readonly bridges: readonly string[];
  /** The lease file. By default, those of the dnsmasq instances that are running. */
  readonly leases: string | undefined;
  readonly bus: Bus;
  readonly clock: Clock;
  readonly logger?: Logger;
}

/** How often to look for dnsmasq, which tells nobody that it has started unless it has ubus. */
const FIND_MS = { none: 5000, some: 60_000 };

export class SystemSource implements LanSource {
  #wake = () => {};
  #stops: (() => void)[] = [];
  #stopWatchingNeighbours: (() => void) | undefined;
  /** Undefined once an interface or its addresses have changed. */
  #reader: BridgeReader | undefined;
  /** Undefined once the kernel has sent a notice about any neighbour. */
  #neighbours: Neighbour[] | undefined;
  /** Undefined until they have been looked for. */
  #leaseFiles: LeaseFile[] | undefined;
  /** Undefined once a file or an interface has changed. */
  #leases: { readonly list: Lease[]; readonly firstEnd: number } | undefined;
  readonly #gateways = new Gateways();
  readonly #findTimer: Timer;
  /** By port. Most turn out to be no access point. */
  readonly #accessPoints = new Map<string, PolledObject<number | undefined>>();
  readonly #odhcpd: PolledObject<string>;
  #lastEntries: ReadonlyMap<string, BridgeEntry> = new Map();

  constructor(private readonly options: SystemSourceOptions) {
    this.#findTimer = new Timer(options.clock);
    this.#odhcpd = new PolledObject(
      () => readDhcpv6Names(options.bus),
      options,
      () => this.#wake(),
    );
  }

  start(wake: () => void): void {
    const { bus, leases } = this.options;
    this.#wake = wake;
    // `gateways` may have read these before there were notices.
    this.#reader = undefined;
    this.#gateways.routesChanged();
    this.#stops.push(
      watchNetlink(["links", "addresses", "routes"], () => {
        this.#gateways.routesChanged();
        wake();
      }),
      watchNetlink(["links", "addresses"], () => {
        this.#reader = this.#neighbours = this.#leases = undefined;
        wake();
      }),
      bus.listen(["ubus.object.add", "ubus.object.remove"], (_, { path }) => {
        this.#objectChanged(String(path));
      }),
      bus.onConnection((isUp) => {
        if (!isUp) return;
        for (const port of this.#accessPoints.keys()) this.#objectChanged(HOSTAPD_PREFIX + port);
        for (const path of [ODHCPD_OBJECT, "dnsmasq"]) this.#objectChanged(path);
      }),
    );
    if (leases === undefined) this.#findDnsmasq();
    else this.#followLeaseFiles([leases]);
  }

  stop(): void {
    this.#wake = () => {};
    for (const stop of this.#stops.splice(0)) stop();
    this.#stopWatchingNeighbours?.();
    this.#findTimer.cancel();
    this.#followLeaseFiles([]);
  }

  dateMs(): number {
    return Date.now();
  }

  problems(): Problem[] {
    return (this.#leaseFiles ?? []).flatMap(({ problem }) =>
      problem ? { kind: "devices", text: problem } : []
    );
  }

  gateways(): string[] {
    const reader = this.#reader ??= new BridgeReader(this.options.bridges);
    return this.#gateways.read((linkIndex) => reader.isOnLan(linkIndex));
  }

  read(known: Iterable<string>): LanReading {
    this.#watchNeighboursOnce();
    const reader = this.#reader ??= new BridgeReader(this.options.bridges);
    const neighbours = this.#neighbours ??= reader.neighbours();
    const leases = this.#currentLeases(reader);
    let macs: Set<string> | undefined;
    const entries = reader.entries(() =>
      macs ??= new Set([...known, ...[...leases ?? [], ...neighbours].map(({ mac }) => mac)])
    );
    this.#odhcpd.refresh(false);
    const stations = this.#stations(entries);
    return { entries, neighbours, leases, namesByIpv6: this.#odhcpd.answer, stations };
  }

  /** After one notice a read is due, so the rest, of which a flood sends thousands, are not wanted. */
  #watchNeighboursOnce(): void {
    this.#stopWatchingNeighbours ??= watchNetlink(["neighbours"], () => {
      this.#stopWatchingNeighbours?.();
      this.#stopWatchingNeighbours = this.#neighbours = undefined;
      this.#wake();
    });
  }

  #stations(entries: ReadonlyMap<string, BridgeEntry>): Map<string, number | undefined> {
    const stations = new Map<string, number | undefined>();
    const portsWithNews = new Set<string>();
    entries.forEach(({ port }, mac) => {
      if (this.#lastEntries.get(mac)?.port !== port) portsWithNews.add(port);
      const answer = this.#accessPoint(port).answer;
      // An access point that a station has roamed from lists it for some minutes more.
      if (answer.has(mac)) stations.set(mac, answer.get(mac));
    });
    this.#lastEntries = entries;
    const ports = new Set(Array.from(entries.values(), ({ port }) => port));
    for (const [port, accessPoint] of this.#accessPoints) {
      if (ports.has(port)) accessPoint.refresh(portsWithNews.has(port));
      else this.#accessPoints.delete(port);
    }
    return stations;
  }

  #accessPoint(port: string): PolledObject<number | undefined> {
    let accessPoint = this.#accessPoints.get(port);
    if (accessPoint === undefined) {
      const ask = () => readStations(this.options.bus, port);
      accessPoint = new PolledObject(ask, this.options, () => this.#wake());
      this.#accessPoints.set(port, accessPoint);
    }
    return accessPoint;
  }

  #objectChanged(path: string): void {
    if (path === "dnsmasq" && this.options.leases === undefined) return void this.#findDnsmasq();
    const object = path.startsWith(HOSTAPD_PREFIX)
      ? this.#accessPoints.get(path.slice(HOSTAPD_PREFIX.length))
      : path === ODHCPD_OBJECT
      ? this.#odhcpd
      : undefined;
    object?.reset();
    if (object !== undefined) this.#wake();
  }

  /** While dnsmasq is stopped its leases still stand, so the last files stay. */
  async #findDnsmasq(): Promise<void> {
    const { bus, logger } = this.options;
    const paths = await findLeaseFiles(bus).catch((error) => void logger?.bug("devices", error));
    if (this.#stops.length === 0) return;
    if (paths?.length || this.#leaseFiles === undefined) this.#followLeaseFiles(paths ?? []);
    this.#findTimer.start(paths?.length ? FIND_MS.some : FIND_MS.none, () => this.#findDnsmasq());
  }

  #followLeaseFiles(paths: readonly string[]): void {
    const before = this.#leaseFiles;
    if (before?.map(({ path }) => path).join("\0") === paths.join("\0")) return;
    const changed = () => {
      this.#leases = undefined;
      this.#wake();
    };
    this.#leaseFiles = paths.map((path) => new LeaseFile(path, this.options.clock, changed));
    for (const file of before ?? []) file.close();
    changed();
  }

  /** Returns the same list until something has changed. A stopped dnsmasq removes no lease. */
  #currentLeases(reader: BridgeReader): Lease[] | undefined {
    if (this.#leaseFiles === undefined) return undefined;
    const now = Date.now() / 1000;
    if (this.#leases === undefined || now >= this.#leases.firstEnd) {
      const list = this.#leaseFiles.flatMap(({ leases }) => [...leases.values()])
        .filter(({ expires }) => expires === 0 || expires > now)
        .map((lease) => ({ ...lease, isElsewhere: reader.isElsewhere(lease.mac, lease.address) }));
      const firstEnd = list.reduce((end, { expires }) => Math.min(end, expires || end), Infinity);
      this.#leases = { list, firstEnd };
    }
    return this.#leases.list;
  }
}
