/**
 * Bytes over time, for each device and for the home. Each has a _slot_ of fixed size, with a ring of
 * points for each span. Times are milliseconds on a clock that never jumps.
 * @module
 */
import { MAX_DEVICES, type Series, type Span } from "./lan_types.ts";

interface Ring {
  readonly stepMs: number;
  readonly points: number;
  /** Where it starts in a slot. A point is two numbers: bytes up, and bytes down. */
  readonly offset: number;
}

const RECENT: Ring = { stepMs: 10_000, points: 60, offset: 0 };
const DAY: Ring = { stepMs: 900_000, points: 96, offset: 2 * RECENT.points };
const RINGS = [RECENT, DAY];
const SLOT_LENGTH = 2 * (RECENT.points + DAY.points);

export class History {
  /** The system backs only the pages that are written, so unused slots cost nothing. */
  readonly #bytes = new Float32Array((MAX_DEVICES + 1) * SLOT_LENGTH);
  #slotCount = 0;
  #freeSlots: number[] = [];
  /** `add` covers the time between these two. */
  #fromMs: number;
  #toMs: number;

  constructor(nowMs: number) {
    this.#fromMs = this.#toMs = nowMs;
  }

  /** The slots that have been used, for saving. */
  get contents(): Uint8Array {
    return new Uint8Array(this.#bytes.buffer, 0, 4 * SLOT_LENGTH * this.#slotCount);
  }

  restore(contents: Uint8Array, usedSlots: ReadonlySet<number | undefined>): void {
    new Uint8Array(this.#bytes.buffer).set(contents);
    this.#slotCount = Math.floor(contents.length / (4 * SLOT_LENGTH));
    for (let slot = 0; slot < this.#slotCount; slot++) if (!usedSlots.has(slot)) this.free(slot);
  }

  allocate(): number {
    return this.#freeSlots.pop() ?? this.#slotCount++;
  }

  free(slot: number): void {
    this.#bytes.fill(0, slot * SLOT_LENGTH, (slot + 1) * SLOT_LENGTH);
    this.#freeSlots.push(slot);
  }

  /** Starts the next interval, which ends at `nowMs`, and clears the points that it reuses. */
  advance(nowMs: number): void {
    this.#fromMs = this.#toMs;
    this.#toMs = nowMs;
    for (const ring of RINGS) {
      const last = pointAt(ring, nowMs);
      const first = Math.max(pointAt(ring, this.#fromMs), last - ring.points) + 1;
      for (let point = first; point <= last; point++) {
        for (let slot = 0; slot < this.#slotCount; slot++) {
          const at = indexOf(slot, ring, point);
          this.#bytes[at] = this.#bytes[at + 1] = 0;
        }
      }
    }
  }

  /** Spreads the bytes evenly over the interval, which is long if the agent was not running. */
  add(slot: number, up: number, down: number): void {
    const fromMs = Math.min(this.#fromMs, this.#toMs - 1), toMs = this.#toMs;
    for (const ring of RINGS) {
      const last = pointAt(ring, toMs);
      const first = Math.max(Math.floor(fromMs / ring.stepMs), last - ring.points + 1);
      for (let point = first; point <= last; point++) {
        const startMs = Math.max(fromMs, point * ring.stepMs);
        const share = (Math.min(toMs, (point + 1) * ring.stepMs) - startMs) / (toMs - fromMs);
        const at = indexOf(slot, ring, point);
        this.#bytes[at] += share * up;
        this.#bytes[at + 1] += share * down;
      }
    }
  }

  /** Without a slot, every point is 0. */
  series(slot: number | undefined, span: Span): Omit<Series, "end"> {
    const ring = span === "recent" ? RECENT : DAY;
    const last = pointAt(ring, this.#toMs);
    const up: number[] = [], down: number[] = [];
    let upBytes = 0, downBytes = 0;
    for (let point = last - ring.points + 1; point <= last; point++) {
      const seconds = Math.min(ring.stepMs, this.#toMs - point * ring.stepMs) / 1000;
      const at = slot === undefined ? undefined : indexOf(slot, ring, point);
      const sent = at === undefined ? 0 : this.#bytes[at];
      const received = at === undefined ? 0 : this.#bytes[at + 1];
      up.push(Math.round(sent / seconds));
      down.push(Math.round(received / seconds));
      upBytes += sent;
      downBytes += received;
    }
    const totals = { up_bytes: Math.round(upBytes), down_bytes: Math.round(downBytes) };
    return { step: ring.stepMs / 1000, up, down, ...totals };
  }
}

/** The number of the point that ends at or after that time, so that the last one is never empty. */
function pointAt({ stepMs }: Ring, timeMs: number): number {
  return Math.ceil(timeMs / stepMs) - 1;
}

function indexOf(slot: number, { offset, points }: Ring, point: number): number {
  return slot * SLOT_LENGTH + offset + 2 * ((point % points + points) % points);
}
