/** Answers the read commands, from the LAN's sightings and the present plan. @module */
import type { ManagerDatabase } from "../../manager/manager.ts";
import type { Decider } from "./deciding/decider.ts";
import type { Row } from "./deciding/registry.ts";
import { spansOf } from "./deciding/week.ts";
import type {
  ColumnsReport,
  DeviceDetails,
  DeviceReport,
  GroupReport,
  TrafficReport,
} from "./reports.ts";
import type { Lan, Series } from "./seeing/lan_types.ts";
import { averaged } from "./rates.ts";
import { settingsOf } from "./settings/rows.ts";
import type { DevicesStatus } from "./status.ts";
import { NEW_GROUP } from "./tables.ts";
import { type Candidate, foldName, resolveByRows, resolveWho, type Target } from "./who.ts";

const CHART_POINTS = 20;

export class Queries {
  constructor(
    private readonly db: ManagerDatabase,
    private readonly decider: Decider,
    private readonly lan: Lan,
    /** Returns why access is not in force, if it is not. */
    private readonly failure: () => string | undefined,
  ) {}

  /** Throws a CommandError unless `who` means one device or one group. */
  find(who: string): Target {
    let target = resolveByRows(who, this.decider.registry.devices);
    if (target === undefined) {
      this.lan.catchUp();
      target = resolveWho(who, this.candidates(), this.decider.registry.groupNames());
    }
    return target.kind === "group" ? { kind: "group", name: this.groupNamed(target.name) } : target;
  }

  /** Returns the spelling of the group that `typed` means, or `typed` for a new group. */
  groupNamed(typed: string): string {
    const names = this.decider.registry.groupNames();
    if (names.includes(typed)) return typed;
    return names.find((name) => foldName(name) === foldName(typed)) ?? typed;
  }

  candidates(): Candidate[] {
    const sightings = this.lan.sightings();
    return this.#macs().map((mac) => {
      const { hostname = "", ipv4 = [], ipv6 = [], online = false } = sightings.get(mac) ?? {};
      const givenName = this.decider.registry.devices.get(mac)?.name ?? "";
      return { mac, givenName, hostname, ipv4, ipv6, online };
    });
  }

  isKnown(mac: string): boolean {
    return this.lan.sightings().has(mac) || this.decider.registry.devices.has(mac);
  }

  /** The columns of `Device_State` that follow from the rows. */
  standing(mac: string) {
    const { registry, plan } = this.decider;
    const name = registry.devices.get(mac)?.name ?? "";
    return { name, group: registry.groupOf(mac), ...plan.ofDevice(mac).report };
  }

  /** In the order of their MAC addresses. */
  devices({ limit, after = "", chart }: { limit?: number; after?: string; chart?: boolean }) {
    const macs = this.#macs().filter((mac) => mac > after).sort().slice(0, limit);
    return this.reports(macs).map((report): DeviceReport =>
      chart ? { ...report, chart: chartOf(this.lan.series(report.mac, "recent")) } : report
    );
  }

  reports(macs: readonly string[]): DeviceReport[] {
    const sightings = this.lan.sightings();
    return macs.map((mac) => this.device(mac, sightings));
  }

  device(mac: string, sightings = this.lan.sightings()): DeviceReport {
    const seen = sightings.get(mac);
    const { name, group, access, reason, until } = this.standing(mac);
    const { up_bytes, down_bytes, up_rate, down_rate } = this.lan.usage(mac);
    const hostname = seen?.hostname ?? "";
    return {
      mac,
      name: name || hostname,
      hostname,
      ipv4: seen?.ipv4 ?? [],
      ipv6: seen?.ipv6 ?? [],
      bridge: seen?.bridge ?? "",
      port: seen?.port ?? "",
      link: seen?.link ?? null,
      signal: seen?.signal ?? null,
      random_mac: seen?.random_mac ?? false,
      online: seen?.online ?? false,
      last_seen: seen?.last_seen ?? null,
      group,
      access,
      reason,
      until,
      ...this.#notInForce(),
      up_bytes,
      down_bytes,
      up_rate,
      down_rate,
    };
  }

  details(mac: string): DeviceDetails {
    const { registry } = this.decider;
    const row = registry.devices.get(mac);
    const device = this.device(mac);
    return {
      ...device,
      config: row ? { name: row.name ?? "", group: row.group ?? "", ...this.#columns(row) } : null,
      week: spansOf(registry.weekOf(registry.rowsOfDevice(mac))),
      lease: this.lan.sightings().get(mac)?.lease ?? null,
      recent: this.lan.series(mac, "recent"),
      day: this.lan.series(mac, "day"),
      ...settingsOf(this.db, device),
    };
  }

  groups(): GroupReport[] {
    const members = this.#membersByGroup();
    return this.decider.registry.groupNames().map((name) => this.group(name, members));
  }

  group(name: string, members = this.#membersByGroup()): GroupReport {
    const { registry, plan } = this.decider;
    return {
      name,
      ...this.#columns(registry.groups.get(name)),
      members: members.get(name) ?? [],
      now: { ...plan.ofGroup(name).report, ...this.#notInForce() },
      week: spansOf(registry.weekOf(registry.rowsOfGroup(name))),
    };
  }

  traffic(): TrafficReport {
    const { up_rate, down_rate } = this.lan.usage(undefined);
    const { now, zone } = this.decider.clock.read();
    const [recent, day] = [this.lan.series(undefined, "recent"), this.lan.series(undefined, "day")];
    return { up_rate, down_rate, recent, day, now, utc_offset: zone.offsetAt(now) };
  }

  /** A clock that is not set matters only if a row depends on the time. */
  clockState(): DevicesStatus["clock"] {
    const { reading, dependsOnTime } = this.decider.plan;
    if (reading.isSet || !dependsOnTime) return "fine";
    return reading.trustedAtUptime > 0 ? "waiting" : "unset";
  }

  status(): DevicesStatus {
    const standings = this.#macs().map((mac) => this.standing(mac));
    return {
      devices: standings.length,
      online: [...this.lan.sightings().values()].filter(({ online }) => online).length,
      new: standings.filter(({ group }) => group === NEW_GROUP).length,
      restricted: standings.filter(({ access }) => access !== "full").length,
      clock: this.clockState(),
      ...this.#notInForce(),
    };
  }

  #notInForce(): { not_in_force?: string } {
    const failure = this.failure();
    return failure === undefined ? {} : { not_in_force: failure };
  }

  #macs(): string[] {
    return [...new Set([...this.decider.registry.devices.keys(), ...this.lan.sightings().keys()])];
  }

  #membersByGroup(): Map<string, string[]> {
    return Map.groupBy(this.#macs().sort(), (mac) => this.decider.registry.groupOf(mac));
  }

  #columns(row: Row | undefined): ColumnsReport {
    const pause = row && this.decider.plan.pauseOf(row);
    return {
      access: row?.access ?? null,
      schedule: row?.schedule ?? [],
      paused: pause?.paused ?? null,
      until: pause === undefined || pause.until === Infinity ? null : pause.until,
      os_persist: row?.os_persist ?? false,
    };
  }
}

function chartOf({ up, down }: Series): number[] {
  return averaged(up.map((rate, i) => rate + down[i]), CHART_POINTS);
}
