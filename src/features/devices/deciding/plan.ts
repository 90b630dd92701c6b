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

/** By the schedule, and then by the other terms. */
type Forecasts = Map<Week, Map<string, Forecast>>;

export class Plan {
  readonly policy: AccessPolicy;
  /** When it must be made again, even if nothing else happens. */
  readonly validUntil: number;
  /** Whether any row has a schedule or an `until`. */
  readonly dependsOnTime: boolean;
  readonly #forecasts: Forecasts = new Map();
  /** Those of the plan that this one follows, while it is being made. */
  #earlier: Forecasts | undefined;
  readonly #byMac = new Map<string, Forecast>();
  readonly #others: Forecast;
  readonly #offsets: string;
  #isCutShort = false;

  constructor(
    readonly registry: Registry,
    readonly reading: Reading,
    private readonly clock: HomeClock,
    earlier?: Plan,
  ) {
    this.#earlier = earlier && earlier.#forecasts;
    const byGroup = new Map<string | undefined, Forecast>();
    let dependsOnTime = false;
    registry.groups.forEach((row, name) => {
      byGroup.set(name, this.ofGroup(name));
      dependsOnTime ||= hasTimes(row);
    });
    const unlimited = this.#forecastFor([]);
    registry.devices.forEach((row, mac) => {
      // Most devices have only a name and a group, and this loop delays every pause.
      const hasTerms = hasTimes(row) || row.paused !== undefined || row.access !== undefined;
      const found = hasTerms
        ? this.#forecastFor(registry.rowsOfDevice(mac))
        : byGroup.get(row.group) ?? unlimited;
      this.#byMac.set(mac, found);
      dependsOnTime ||= hasTerms && hasTimes(row);
    });
    for (const mac of registry.gateways) {
      this.#byMac.set(mac, this.#forecastFor(registry.rowsOfDevice(mac)));
    }
    this.#others = this.ofGroup(NEW_GROUP);
    this.#earlier = undefined;
    this.policy = this.#makePolicy();
    this.dependsOnTime = dependsOnTime;
    const ends = this.#distinct().map(({ validUntil }) => validUntil);
    const renewal = this.dependsOnTime ? reading.now + RENEWAL_SECONDS : Infinity;
    this.validUntil = Math.min(renewal, ...ends);
    this.#offsets = earlier === undefined ? this.#offsetsIn(reading) : earlier.#offsets;
  }

  /** Returns the plan for other rows at the same time, so only new terms need a forecast. */
  withRows(registry: Registry): Plan {
    return new Plan(registry, this.reading, this.clock, this);
  }

  ofDevice(mac: string): Forecast {
    return this.#byMac.get(mac) ?? this.#others;
  }

  /** For a member that has no columns of its own. */
  ofGroup(name: string): Forecast {
    return this.#forecastFor(this.registry.rowsOfGroup(name));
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

  /** Devices with the same terms share one forecast. */
  #forecastFor(rows: readonly Row[]): Forecast {
    const week = this.registry.weekOf(rows);
    const pauses = rows.flatMap((row) => this.pauseOf(row) ?? []);
    const access = rows.find(({ access }) => access)?.access;
    const withWeek = this.#forecasts.get(week) ?? new Map<string, Forecast>();
    const key = JSON.stringify([access, pauses]);
    const found = withWeek.get(key) ?? this.#earlier?.get(week)?.get(key) ??
      forecast({ pauses, week, access }, this.reading);
    this.#forecasts.set(week, withWeek.set(key, found));
    return found;
  }

  #distinct(): Forecast[] {
    return [...this.#forecasts.values()].flatMap((withWeek) => [...withWeek.values()]);
  }

  /** An import can bring more schedules than a transaction may. Then each keeps its next changes. */
  #makePolicy(): AccessPolicy {
    const all = this.#distinct().map(({ timeline }) => timeline);
    this.#isCutShort = all.reduce((sum, it) => sum + it.changes.length, 0) > MAX_POLICY_CHANGES;
    const share = Math.floor(MAX_POLICY_CHANGES / all.length);
    const fitted = ({ timeline }: Forecast): Timeline =>
      this.#isCutShort && timeline.changes.length > share
        ? { ...timeline, changes: timeline.changes.slice(0, share), ...NO_REPEATS }
        : timeline;
    const devices = new Map<string, Timeline>();
    this.#byMac.forEach((found, mac) => devices.set(mac, fitted(found)));
    return {
      devices,
      others: fitted(this.#others),
      trustClockFrom: this.reading.trustedAtUptime,
    };
  }
}

function hasTimes(row: Row): boolean {
  return row.schedule.length > 0 || row.until !== undefined;
}

const NO_REPEATS = { repeatsFrom: undefined, repeatsBefore: false };
