/** The decisions for one set of rows at one time: each device's access, and the gate's policy. @module */
import {
  type AccessPolicy,
  MAX_POLICY_CHANGES,
  type Timeline,
  WEEK_SECONDS,
} from "../../../flow/kernel/gate_types.ts";
import type { Problem } from "../../../manager/manager.ts";
import { NEW_GROUP } from "../tables.ts";
import { type Forecast, forecast, type Pause, stretchesOf } from "./forecast.ts";
import { hasStepped, type HomeClock, type Reading } from "./home_clock.ts";
import type { Registry, Row } from "./registry.ts";
import type { Week } from "./week.ts";

/** The kernel always has the coming week, less this. */
const RENEWAL_SECONDS = 3600;
/** A controller may write the largest 32-bit time, or a later one, for a pause without an end. */
const NEVER = 2 ** 32 - 1;

/** By a device's own row, or else its group's. It applies while the group's row is the same too. */
type Known = WeakMap<Row, { readonly group: Row | undefined; readonly forecast: Forecast }>;

export class Plan {
  readonly policy: AccessPolicy;
  /** When it must be made again, even if nothing else happens. */
  readonly validUntil: number;
  /** Whether any row has a schedule or an `until`. */
  readonly dependsOnTime: boolean;
  /** All plans for one reading share these. */
  readonly #known: Known;
  /** The forecasts that this plan has made, by the schedule and then by the other terms. */
  readonly #made = new Map<Week, Map<string, Forecast>>();
  readonly #byMac = new Map<string, Forecast>();
  readonly #others: Forecast;
  readonly #offsets: string;
  readonly #isCutShort: boolean;

  constructor(
    readonly registry: Registry,
    readonly reading: Reading,
    private readonly clock: HomeClock,
    earlier?: Plan,
  ) {
    this.#known = earlier === undefined ? new WeakMap() : earlier.#known;
    const byGroup = new Map<string | undefined, Forecast>();
    let dependsOnTime = false;
    registry.groups.forEach((row, name) => {
      byGroup.set(name, this.ofGroup(name));
      dependsOnTime ||= hasTimes(row);
    });
    const unlimited = this.#forecastFor([]);
    const timelines = new Map<string, Timeline>();
    const assign = (mac: string, found: Forecast) => {
      this.#byMac.set(mac, found);
      timelines.set(mac, found.timeline);
    };
    registry.devices.forEach((row, mac) => {
      // Most devices have only a name and a group, and this loop delays every pause.
      const isTimed = hasTimes(row);
      const hasTerms = isTimed || row.paused !== undefined || row.access !== undefined;
      const found = hasTerms
        ? this.#forecastOf(row, registry.groupRow(row.group))
        : byGroup.get(row.group) ?? unlimited;
      assign(mac, found);
      dependsOnTime ||= isTimed;
    });
    for (const mac of registry.gateways) assign(mac, this.#forecastFor(registry.rowsOfDevice(mac)));
    this.#others = this.ofGroup(NEW_GROUP);
    this.dependsOnTime = dependsOnTime;

    const distinct = new Set([this.#others, ...byGroup.values(), ...this.#byMac.values()]);
    let validUntil = dependsOnTime ? reading.now + RENEWAL_SECONDS : Infinity;
    let changeCount = 0;
    distinct.forEach((found) => {
      validUntil = Math.min(validUntil, found.validUntil);
      changeCount += found.timeline.changes.length;
    });
    this.validUntil = validUntil;
    this.#isCutShort = changeCount > MAX_POLICY_CHANGES;
    const others = this.#others.timeline;
    const policy = { devices: timelines, others, trustClockFrom: reading.trustedAtUptime };
    this.policy = this.#isCutShort ? cutShort(policy) : policy;
    this.#offsets = earlier === undefined ? this.#offsetsIn(reading) : earlier.#offsets;
  }

  /** Returns the plan for other rows at the same time, so only changed rows need a forecast. */
  withRows(registry: Registry): Plan {
    return new Plan(registry, this.reading, this.clock, this);
  }

  ofDevice(mac: string): Forecast {
    return this.#byMac.get(mac) ?? this.#others;
  }

  /** For a member that has no columns of its own. */
  ofGroup(name: string): Forecast {
    const row = this.registry.groupRow(name);
    return row === undefined ? this.#forecastFor([]) : this.#forecastOf(row, undefined);
  }

  /** Returns a row's `paused`, unless it has none or that has lapsed. */
  pauseOf(row: Row): Pause | undefined {
    const corrected = this.clock.corrected(row._uuid, row.until ?? -1, this.reading);
    const until = corrected ?? Number(row.until ?? Infinity);
    if (row.paused === undefined || until <= this.reading.now) return undefined;
    return {
      paused: row.paused,
      until: until < NEVER ? until : Infinity,
      isCertain: corrected !== undefined,
    };
  }

  /** False once a phase has ended, the clock has been set, or the time zone has changed. */
  isValidAt(later: Reading): boolean {
    const { reading } = this;
    return later.now < this.validUntil && !hasStepped(reading, later) &&
      later.isSet === reading.isSet && later.trustedAtUptime === reading.trustedAtUptime &&
      this.#offsetsIn(later) === this.#offsets;
  }

  problems(): Problem[] {
    if (!this.#isCutShort) return this.registry.problems();
    const text = "the schedules are too many for the kernel to have a whole week of them, " +
      "so they need the agent running";
    return [...this.registry.problems(), { kind: "devices", text }];
  }

  #offsetsIn({ zone }: Reading): string {
    const { now } = this.reading;
    return JSON.stringify(stretchesOf(zone, now, now + WEEK_SECONDS));
  }

  #forecastOf(row: Row, group: Row | undefined): Forecast {
    const known = this.#known.get(row);
    if (known !== undefined && known.group === group) return known.forecast;
    const forecast = this.#forecastFor(group === undefined ? [row] : [row, group]);
    this.#known.set(row, { group, forecast });
    return forecast;
  }

  /** Devices with the same terms share one forecast. */
  #forecastFor(rows: readonly Row[]): Forecast {
    const week = this.registry.weekOf(rows);
    const pauses = rows.flatMap((row) => this.pauseOf(row) ?? []);
    const access = rows.find(({ access }) => access)?.access;
    const withWeek = this.#made.get(week) ?? new Map<string, Forecast>();
    const key = JSON.stringify([access, pauses]);
    const found = withWeek.get(key) ?? forecast({ pauses, week, access }, this.reading);
    this.#made.set(week, withWeek.set(key, found));
    return found;
  }
}

/** An import can bring more schedules than a transaction may. Then each keeps its next changes. */
function cutShort({ devices, others, trustClockFrom }: AccessPolicy): AccessPolicy {
  const all = new Set([others, ...devices.values()]);
  const share = Math.floor(MAX_POLICY_CHANGES / all.size);
  const cut = (timeline: Timeline): Timeline =>
    timeline.changes.length > share
      ? { ...timeline, changes: timeline.changes.slice(0, share), ...NO_REPEATS }
      : timeline;
  const fitted = new Map(Array.from(all, (timeline) => [timeline, cut(timeline)]));
  return {
    devices: new Map(Array.from(devices, ([mac, timeline]) => [mac, fitted.get(timeline)!])),
    others: fitted.get(others)!,
    trustClockFrom,
  };
}

function hasTimes(row: Row): boolean {
  return row.schedule.length > 0 || row.until !== undefined;
}

const NO_REPEATS = { repeatsFrom: undefined, repeatsBefore: false };
