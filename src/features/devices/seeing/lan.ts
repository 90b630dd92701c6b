/** Follows the LAN: it decides when to read it, when to sample the counters, and when to save. @module */
import { Timer } from "../../../base/clock.ts";
import { libc } from "../../../base/libc.ts";
import { isExpected } from "../../../base/linux.ts";
import type { Gate } from "../../../flow/kernel/gate_types.ts";
import type { Changes, ManagerContext, Problem } from "../../../manager/manager.ts";
import { OvsdbError } from "../../../ovsdb/error.ts";
import { Join } from "./join.ts";
import type { LanSource, Lease } from "./lan_source.ts";
import {
  type Lan,
  MAX_DEVICES,
  type Series,
  type Sighting,
  type Span,
  type Standing,
  type Usage,
} from "./lan_types.ts";
import { type MacSet, Roster } from "./roster.ts";
import { SavedLan } from "./saved_lan.ts";
import { StateRows } from "./state_rows.ts";
import { Traffic } from "./traffic.ts";

export interface LanOptions {
  readonly source: LanSource;
  counters(): Pick<Gate, "readCounts" | "forgetCounts">;
  /** The devices that have a row in `Device_Config`. */
  configured(): MacSet;
  readonly runDir: string;
  /** A schema other than the built-in one has a manager of its own for `DHCP_leased_IP`. */
  readonly fillsLeases: boolean;
}

/** When a step last ended, and how long it took. */
interface Run {
  readonly endMs: number;
  readonly costMs: number;
}

const SAMPLE_MS = 2000;
/** The least time between two writes of the paced columns. */
const PACE_MS = 10_000;
/** A stop saves everything, so these bound only what a kill loses. A change to the list is saved sooner. */
const SAVE_ROSTER_MS = 60_000;
const SAVE_TRAFFIC_MS = 300_000;
/** Gathers the notices of one event, such as a device that joins. */
const SETTLE_MS = 50;
/**
 * A busy LAN sends notices without end, so the scans that they cause have a quota of table entries.
 * Once that is used up, a notice waits for it to refill, or for the next paced write.
 */
const QUOTA = { entries: 2000, entriesPerMs: 0.05 };
/** Catches what sends no notice, such as a DHCPv6 name. */
const RESCAN_MS = 60_000;
/** Commands repeat a step only after this many times as long as it took, which bounds their cost. */
const COMMAND_REST_FACTOR = 5;
/** A smaller difference between the date and our own clock is drift. */
const DATE_STEP_MS = 2000;

export class LanWatcher implements Lan {
  readonly #roster = new Roster();
  readonly #rows: StateRows;
  readonly #saved: SavedLan;
  readonly #tickTimer: Timer;
  readonly #scanTimer: Timer;
  /** By what failed, why. */
  readonly #failures = new Map<string, string>();
  #traffic!: Traffic;
  #leases: readonly Lease[] | undefined;
  #gateways: ReadonlySet<string> = new Set();
  #isStarted = false;
  #isRosterSaved = true;
  #hasPacedNews = false;
  /** A station's signal changes with no notice. */
  #hasStations = false;
  /** How many entries the last scan read, and when the quota will be full again. */
  #entryCount = 0;
  #quotaFullMs = -Infinity;
  /** Our own time is the manager's clock plus this. It goes on from the last run's, and never jumps. */
  #originMs = 0;
  /** The date is our own time plus this. */
  #dateOffsetMs = 0;
  #scan: Run = { endMs: -Infinity, costMs: 0 };
  #sampling: Run = { endMs: -Infinity, costMs: 0 };
  readonly #lastMs = { pace: 0, roster: 0, traffic: 0 };

  constructor(private readonly context: ManagerContext, private readonly options: LanOptions) {
    this.#rows = new StateRows(context.db, options.fillsLeases);
    this.#saved = new SavedLan(options.runDir);
    this.#tickTimer = new Timer(context.clock);
    this.#scanTimer = new Timer(context.clock);
  }

  get tables(): readonly string[] {
    return this.#rows.tables;
  }

  changed({ cause, rows }: Changes): void {
    if (cause === "load" || rows.some(({ table }) => this.tables.includes(table))) {
      this.#rows.distrust();
    }
  }

  start(): void {
    this.#restore();
    this.#isStarted = true;
    this.options.source.start(() => this.#scanSoon());
    this.#scanNow();
    this.#traffic.retain(this.#roster.sightings);
    this.#sample();
    this.#saveRoster();
    this.#lastMs.pace = this.#lastMs.traffic = this.#nowMs;
    this.#tickTimer.start(SAMPLE_MS, () => this.#tick());
  }

  stop(): void {
    if (!this.#isStarted) return;
    this.#isStarted = false;
    this.#tickTimer.cancel();
    this.#scanTimer.cancel();
    this.options.source.stop();
    this.#saveRoster();
    this.#saveTraffic();
  }

  refresh(): void {
    if (this.#mayRepeat(this.#scan)) this.#scanNow();
    if (this.#mayRepeat(this.#sampling)) this.#sample();
  }

  catchUp(): void {
    if (this.#scanTimer.isRunning && this.#mayRepeat(this.#scan)) this.#scanNow();
  }

  sightings(): ReadonlyMap<string, Sighting> {
    if (this.#isStarted) this.#followConfigured();
    return this.#roster.sightings;
  }

  gateways(): ReadonlySet<string> {
    // The first policy is due before the first scan.
    if (!this.#isStarted) this.#readGateways();
    return this.#gateways;
  }

  usage(mac: string | undefined): Usage {
    return this.#traffic.usage(mac);
  }

  series(mac: string | undefined, span: Span): Series {
    const end = Math.floor((this.#traffic.sampledMs + this.#dateOffsetMs) / 1000);
    return { ...this.#traffic.series(mac, span), end };
  }

  forget(mac: string): void {
    if (!this.#roster.sightings.get(mac)?.online) this.#roster.remove(mac);
    this.#forgetTraffic([mac]);
    this.#isRosterSaved = false;
    this.#hasPacedNews = true;
    this.context.wake();
  }

  writeRows(standingOf: (mac: string) => Standing): void {
    if (this.#rows.isPacedDue) this.#lastMs.pace = this.#nowMs;
    this.#attempt("cannot write the devices' rows", () => {
      this.#rows.writeDevices(this.sightings().values(), (mac) => this.usage(mac), standingOf);
      if (this.#leases === undefined) return;
      this.#rows.writeLeases(this.#leases, Math.floor(this.options.source.dateMs() / 1000));
    });
  }

  problems(): Problem[] {
    const texts = [...this.#failures].map(([what, why]) => `${what}: ${why}`);
    if (this.#roster.isOverfull) {
      texts.push(
        `the LAN has more than ${MAX_DEVICES} MAC addresses, so some are not listed; ` +
          "a device may be making them up",
      );
    }
    return [...texts.map((text) => ({ kind: "devices", text })), ...this.options.source.problems()];
  }

  get #nowMs(): number {
    return this.context.clock.now() + this.#originMs;
  }

  #mayRepeat({ endMs, costMs }: Run): boolean {
    return this.#nowMs >= endMs + COMMAND_REST_FACTOR * costMs;
  }

  #restore(): void {
    const dateMs = this.options.source.dateMs();
    const saved = this.#saved.readTraffic();
    // The kernel's counts outlast a factory reset, which shows as the lack of an earlier run's list.
    if (!this.#saved.roster.exists) {
      this.#attempt("cannot read the devices' counters", () => {
        const counters = this.options.counters();
        counters.forgetCounts(counters.readCounts().keys());
      });
    }
    const nowMs = saved ? saved[0].timeMs + Math.max(0, dateMs - saved[0].dateMs) : dateMs;
    this.#originMs = nowMs - this.context.clock.now();
    this.#dateOffsetMs = dateMs - nowMs;
    this.#traffic = saved ? Traffic.restore(...saved) : new Traffic(nowMs);
    this.#attempt("cannot save the list of devices", () => {
      const roster = this.#saved.roster.read();
      if (roster !== undefined) this.#roster.restore(roster);
    });
  }

  #tick(): void {
    const isPacedDue = this.#isDue(this.#lastMs.pace, PACE_MS);
    if (isPacedDue) this.#lastMs.pace = this.#nowMs;
    const untilPacedMs = Math.ceil(this.#lastMs.pace + PACE_MS - this.#nowMs);
    this.#tickTimer.start(Math.min(SAMPLE_MS, untilPacedMs), () => this.#tick());
    const needsScan = this.#scanTimer.isRunning || this.#hasStations ||
      this.#isDue(this.#scan.endMs, RESCAN_MS);
    if (isPacedDue && needsScan) this.#scanNow();
    this.#sample();
    // The agent returns free memory after a client's request, and none may come for days. Most is
    // freed by V8's compilers, some time after a scan or a write has set them to work.
    libc.malloc_trim(0);
    if (!isPacedDue) return;
    if (this.#hasPacedNews || this.#failures.size > 0) {
      this.#hasPacedNews = false;
      this.#rows.isPacedDue = true;
      this.context.wake();
    }
    if (!this.#isRosterSaved || this.#isDue(this.#lastMs.roster, SAVE_ROSTER_MS)) {
      this.#saveRoster();
    }
    if (this.#isDue(this.#lastMs.traffic, SAVE_TRAFFIC_MS)) this.#saveTraffic();
  }

  #isDue(lastMs: number, periodMs: number): boolean {
    return this.#nowMs - lastMs >= periodMs;
  }

  #scanSoon(): void {
    if (!this.#isStarted || this.#scanTimer.isRunning) return;
    const costMs = this.#entryCount / QUOTA.entriesPerMs;
    const fullMs = QUOTA.entries / QUOTA.entriesPerMs;
    const spentUntilMs = Math.max(this.#quotaFullMs, this.#nowMs) + Math.min(costMs, fullMs);
    const waitMs = Math.min(spentUntilMs - fullMs - this.#nowMs, PACE_MS);
    this.#scanTimer.start(Math.max(SETTLE_MS, waitMs), () => {
      this.#quotaFullMs = spentUntilMs;
      this.#scanNow();
    });
  }

  #scanNow(): void {
    const { source, configured } = this.options;
    const startMs = this.#nowMs;
    this.#scanTimer.cancel();
    this.#attempt("cannot read the LAN", () => {
      const reading = source.read(this.#knownMacs());
      const join = new Join(reading, this.#readDate());
      const { dropped, hasChanged } = this.#roster.update(join, configured());
      const hasNews = hasChanged || reading.leases !== this.#leases;
      this.#leases = reading.leases;
      this.#entryCount = reading.entries.size + reading.neighbours.length;
      this.#hasStations = reading.stations.size > 0;
      this.#hasPacedNews = true;
      this.#forgetTraffic(dropped);
      if (hasChanged) this.#isRosterSaved = false;
      if (hasNews) this.context.wake();
    });
    this.#readGateways();
    this.#scan = { endMs: this.#nowMs, costMs: this.#nowMs - startMs };
  }

  #readGateways(): void {
    this.#attempt("cannot find the router's gateways", () => {
      const macs = new Set(this.options.source.gateways());
      if ([...macs].join() === [...this.#gateways].join()) return;
      this.#gateways = macs;
      this.context.wake();
    });
  }

  *#knownMacs(): Iterable<string> {
    yield* this.#roster.sightings.keys();
    yield* this.options.configured().keys();
  }

  /** A device that has just been given a row is listed at once. */
  #followConfigured(): void {
    const { sightings } = this.#roster;
    const configured = this.options.configured();
    const missing = [...configured.keys()].filter((mac) => !sightings.has(mac));
    if (missing.length > 0) this.#forgetTraffic(this.#roster.addConfigured(missing, configured));
  }

  #readDate(): number {
    const dateMs = this.options.source.dateMs();
    const stepMs = dateMs - this.#nowMs - this.#dateOffsetMs;
    if (Math.abs(stepMs) >= DATE_STEP_MS) {
      this.#dateOffsetMs += stepMs;
      this.#roster.shiftDates(Math.round(stepMs / 1000));
      this.#isRosterSaved = false;
      this.#hasPacedNews = true;
      this.#lastMs.traffic = -Infinity;
    }
    return dateMs;
  }

  #sample(): void {
    const startMs = this.#nowMs;
    this.#attempt("cannot read the devices' counters", () => {
      const counts = this.options.counters().readCounts(this.#roster.sightings.keys());
      const seconds = Math.floor(this.#readDate() / 1000);
      // The kernel sends no notice when a frame renews a bridge's entry, but the counts show it.
      const hasMoved = this.#traffic.sample(this.#nowMs, counts, (mac) => {
        this.#roster.noteFrame(mac, seconds);
      });
      this.#hasPacedNews ||= hasMoved;
    });
    this.#sampling = { endMs: this.#nowMs, costMs: this.#nowMs - startMs };
  }

  #forgetTraffic(macs: readonly string[]): void {
    if (macs.length === 0) return;
    for (const mac of macs) this.#traffic.forget(mac);
    this.#attempt("cannot read the devices' counters", () => {
      this.options.counters().forgetCounts(macs);
    });
  }

  #saveRoster(): void {
    this.#lastMs.roster = this.#nowMs;
    this.#isRosterSaved = true;
    this.#attempt("cannot save the list of devices", () => {
      this.#saved.roster.write(this.#roster.save());
    });
  }

  #saveTraffic(): void {
    this.#lastMs.traffic = this.#nowMs;
    const [traffic, history] = this.#traffic.save();
    this.#attempt("cannot save the devices' traffic", () => {
      this.#saved.writeTraffic(
        { ...traffic, dateMs: traffic.timeMs + this.#dateOffsetMs },
        history,
      );
    });
  }

  /** Each step is repeated anyway, so one that fails is only a problem until it next works. */
  #attempt(what: string, step: () => void): void {
    try {
      step();
      this.#failures.delete(what);
    } catch (error) {
      const isBug = !isExpected(error) && !(error instanceof OvsdbError);
      if (isBug && !this.#failures.has(what)) this.context.logger.bug("devices", error);
      this.#failures.set(what, (error as Error).message);
    }
  }
}
