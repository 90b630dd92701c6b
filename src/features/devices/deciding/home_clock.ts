/**
 * The time by which access is decided. Until OpenWrt's clock has been set, it may be days behind, so
 * schedules cannot rely on it, and a pause "for 30 minutes" is timed by the uptime.
 * @module
 */
import { UserError } from "../../../base/errors.ts";
import { RunFile } from "../../../base/run_file.ts";
import type { Moment } from "./forecast.ts";
import type { RouterTime } from "./router_time.ts";

/** A router that NTP has not reached by this uptime uses the clock that it has. */
const PATIENCE_SECONDS = 600;
/** If the date has moved by more than this against the uptime, somebody has set it. */
const STEP_SECONDS = 2;
/** For one row. A router with no way to NTP may run for years. */
const MAX_UNTILS = 16;

/** What a restart of the agent must know about a boot whose clock was not set. */
interface Memory {
  readonly bootId: string;
  /** The date of the boot, by the clock that was not set. */
  readonly bootTime: number;
  /**
   * By a row's uuid, the `until`s that commands have worked out from that clock. One that has been
   * corrected or replaced is kept, since a rollback or a refused write can bring it back.
   */
  readonly untils: Partial<Record<string, number[]>>;
}

export interface Reading extends Moment {
  readonly bootTime: number;
  readonly isSet: boolean;
  /** `trustedFrom` as an uptime, or 0 if the clock is trusted already. */
  readonly trustedAtUptime: number;
}

export class HomeClock {
  readonly #file: RunFile<Memory>;
  #memory: Memory | undefined;
  #isLoaded = false;
  #isSet = false;

  constructor(private readonly time: RouterTime, runDir: string) {
    this.#file = new RunFile(`${runDir}/devices-clock`);
  }

  read(): Reading {
    const before = this.exactly();
    const uptime = this.time.uptimeMs() / 1000;
    const exactly = this.exactly();
    // A stall between the two readings would look like a step of the date.
    if (exactly - before > STEP_SECONDS / 2) return this.read();
    const bootTime = exactly - uptime;
    if (!this.#isLoaded) this.#load(bootTime);
    const memory = this.#memory;
    // Busybox's ntpd sets a clock that is far off in one step, and reports a stratum only later.
    this.#isSet ||= memory === undefined || hasStepped(memory, { bootTime }) || this.time.isSet();
    const isTrusted = this.#isSet || uptime >= PATIENCE_SECONDS;
    const now = Math.floor(exactly);
    return {
      now,
      bootTime,
      zone: this.time.zone(),
      isSet: this.#isSet,
      trustedFrom: isTrusted ? now : Math.ceil(bootTime + PATIENCE_SECONDS),
      trustedAtUptime: isTrusted ? 0 : PATIENCE_SECONDS,
    };
  }

  /** The date, with its fraction of a second. Unlike `read`, this opens no file. */
  exactly(): number {
    return this.time.dateMs() / 1000;
  }

  /** Notes that a command has just given this row its `until`, as a number of seconds from now. */
  noteUntil(uuid: string, until: number): void {
    if (this.#isSet || this.#memory === undefined) return;
    const { untils } = this.#memory;
    untils[uuid] = [...untils[uuid] ?? [], until].slice(-MAX_UNTILS);
    this.#save();
  }

  /** Returns what a noted `until` is by today's clock, or undefined for any other. */
  corrected(uuid: string, until: number, reading: Reading): number | undefined {
    const memory = this.#memory;
    if (!memory?.untils[uuid]?.includes(until)) return undefined;
    const shift = hasStepped(memory, reading) ? reading.bootTime - memory.bootTime : 0;
    return until + Math.round(shift);
  }

  #load(bootTime: number): void {
    this.#isLoaded = true;
    const bootId = this.time.bootId();
    const saved = orNothing(() => this.#file.read());
    if (saved?.bootId === bootId) this.#memory = saved;
    else if (!this.time.isSet()) {
      this.#memory = { bootId, bootTime, untils: {} };
      this.#save();
    }
  }

  #save(): void {
    orNothing(() => this.#file.write(this.#memory!));
  }
}

export function hasStepped(a: { bootTime: number }, b: { bootTime: number }): boolean {
  return Math.abs(a.bootTime - b.bootTime) > STEP_SECONDS;
}

/** A full `runDir` must not stop a pause. Only a restart before the clock is set needs the file. */
function orNothing<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (error instanceof UserError) return undefined;
    throw error;
  }
}
