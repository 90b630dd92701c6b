/** Turns readings of the kernel's counters into totals, rates and a history. @module */
import type { Counts } from "../../../flow/kernel/gate_types.ts";
import { History } from "./history.ts";
import type { Series, Span, Usage } from "./lan_types.ts";

interface Meter {
  /** The kernel's last counts. They start again from 0 if it evicts them, and our totals do not. */
  countedUp: number;
  countedDown: number;
  up: number;
  down: number;
  /** The totals at the two latest marks. A rate covers the time since the older one. */
  olderUp: number;
  olderDown: number;
  newerUp: number;
  newerDown: number;
  slot: number | undefined;
}

type SavedMeter = [
  key: string,
  countedUp: number,
  countedDown: number,
  up: number,
  down: number,
  slot: number | null,
];

export interface SavedTraffic {
  readonly timeMs: number;
  readonly meters: readonly SavedMeter[];
}

/** The key of the whole home's meter. */
const HOME = "";
/** The least time between two marks, and so the shortest that a rate covers. */
const MARK_MS = 1500;
/** After a longer gap between samples, as at a restart, bytes do not show when their sender was there. */
const RECENT_MS = 5000;

export class Traffic {
  readonly #meters = new Map<string, Meter>();
  readonly #history: History;
  #olderMs: number;
  #newerMs: number;
  #sampledMs: number;
  /** Until there is an earlier reading to compare with, nobody knows when the bytes were sent. */
  #hasBaseline = false;

  constructor(nowMs: number) {
    this.#olderMs = this.#newerMs = this.#sampledMs = nowMs;
    this.#history = new History(nowMs);
  }

  static restore({ timeMs, meters }: SavedTraffic, history: Uint8Array): Traffic {
    const traffic = new Traffic(timeMs);
    for (const [key, countedUp, countedDown, up, down, slot] of meters) {
      const marks = { olderUp: up, olderDown: down, newerUp: up, newerDown: down };
      const values = { countedUp, countedDown, up, down, ...marks, slot: slot ?? undefined };
      Object.assign(traffic.#meterOf(key), values);
    }
    traffic.#history.restore(history, new Set([...traffic.#meters.values()].map((it) => it.slot)));
    traffic.#hasBaseline = true;
    return traffic;
  }

  save(): [SavedTraffic, history: Uint8Array] {
    const meters = [...this.#meters].map((
      [key, it],
    ): SavedMeter => [key, it.countedUp, it.countedDown, it.up, it.down, it.slot ?? null]);
    return [{ timeMs: this.#sampledMs, meters }, this.#history.contents];
  }

  get sampledMs(): number {
    return this.#sampledMs;
  }

  /**
   * `counts` has every listed device that the kernel has counts for. `onSender` gets each that has
   * just sent something. Returns whether any total has changed.
   */
  sample(
    nowMs: number,
    counts: ReadonlyMap<string, Counts>,
    onSender: (mac: string) => void,
  ): boolean {
    const isRecent = this.#hasBaseline && nowMs - this.#sampledMs <= RECENT_MS;
    this.#history.advance(nowMs);
    this.#sampledMs = nowMs;
    let homeUp = 0, homeDown = 0;
    counts.forEach(({ up, down }, mac) => {
      const meter = this.#meterOf(mac);
      const wasReset = up < meter.countedUp || down < meter.countedDown;
      const moreUp = wasReset ? up : up - meter.countedUp;
      const moreDown = wasReset ? down : down - meter.countedDown;
      meter.countedUp = up;
      meter.countedDown = down;
      this.#add(meter, moreUp, moreDown);
      if (moreUp > 0 && isRecent) onSender(mac);
      homeUp += moreUp;
      homeDown += moreDown;
    });
    this.#add(this.#meterOf(HOME), homeUp, homeDown);
    if (!this.#hasBaseline) this.#mark();
    if (!this.#hasBaseline || nowMs - this.#newerMs >= MARK_MS) this.#mark();
    this.#hasBaseline = true;
    return homeUp + homeDown > 0;
  }

  usage(mac: string | undefined): Usage {
    const meter = this.#meters.get(mac ?? HOME);
    if (meter === undefined) return { up_bytes: 0, down_bytes: 0, up_rate: 0, down_rate: 0 };
    const seconds = (this.#sampledMs - this.#olderMs) / 1000 || 1;
    return {
      up_bytes: meter.up,
      down_bytes: meter.down,
      up_rate: Math.round((meter.up - meter.olderUp) / seconds),
      down_rate: Math.round((meter.down - meter.olderDown) / seconds),
    };
  }

  series(mac: string | undefined, span: Span): Omit<Series, "end"> {
    return this.#history.series(this.#meters.get(mac ?? HOME)?.slot, span);
  }

  forget(mac: string): void {
    const slot = this.#meters.get(mac)?.slot;
    if (slot !== undefined) this.#history.free(slot);
    this.#meters.delete(mac);
  }

  /** Forgets every device but these. */
  retain(macs: ReadonlyMap<string, unknown>): void {
    for (const key of this.#meters.keys()) if (key !== HOME && !macs.has(key)) this.forget(key);
  }

  #meterOf(key: string): Meter {
    let meter = this.#meters.get(key);
    if (meter === undefined) {
      const marks = { olderUp: 0, olderDown: 0, newerUp: 0, newerDown: 0 };
      meter = { countedUp: 0, countedDown: 0, up: 0, down: 0, ...marks, slot: undefined };
      this.#meters.set(key, meter);
    }
    return meter;
  }

  #add(meter: Meter, up: number, down: number): void {
    if (up === 0 && down === 0) return;
    meter.up += up;
    meter.down += down;
    if (this.#hasBaseline) this.#history.add(meter.slot ??= this.#history.allocate(), up, down);
  }

  #mark(): void {
    this.#olderMs = this.#newerMs;
    this.#newerMs = this.#sampledMs;
    this.#meters.forEach((meter) => {
      meter.olderUp = meter.newerUp;
      meter.olderDown = meter.newerDown;
      meter.newerUp = meter.up;
      meter.newerDown = meter.down;
    });
  }
}
