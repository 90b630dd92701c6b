/** Time as a parameter, so that back-offs, probes and time-outs can be tested on fake time. @module */

/** Harmless once the timer has fired. */
export type CancelTimer = () => void;

export interface Clock {
  /** Milliseconds since some fixed moment. Setting the date does not move it. */
  now(): number;
  /** Runs `action` once, `delayMs` from now. */
  after(delayMs: number, action: () => void): CancelTimer;
}

/** `setTimeout` fires at once when given more. */
const MAX_DELAY_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  after(delayMs, action) {
    const timer = setTimeout(action, Math.max(0, Math.min(delayMs, MAX_DELAY_MS)));
    return () => clearTimeout(timer);
  },
};

/**
 * For the short timers that every agent sets. The first use of `setTimeout` loads Node's timers,
 * which takes 1 MiB and a quarter of a bare Deno's start. A cancelled one is kept until it is due.
 */
export const leanClock: Clock = {
  now: systemClock.now,
  after(delayMs, action) {
    const signal = AbortSignal.timeout(delayMs);
    signal.addEventListener("abort", action);
    return () => signal.removeEventListener("abort", action);
  },
};

export function sleep(clock: Clock, delayMs: number): Promise<void> {
  return new Promise((resolve) => clock.after(delayMs, resolve));
}

/** One timer at a time: starting it again cancels the last start. */
export class Timer {
  #cancel: CancelTimer | undefined;

  constructor(private readonly clock: Clock) {}

  get isRunning(): boolean {
    return this.#cancel !== undefined;
  }

  start(delayMs: number, action: () => void): void {
    this.cancel();
    this.#cancel = this.clock.after(delayMs, () => {
      this.#cancel = undefined;
      action();
    });
  }

  cancel(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }
}

/**
 * Times a spell of work that must soon give way to others. It reads the date, which takes a fraction
 * of the time of `performance.now`. Setting the date can only end one spell early.
 */
export class Stopwatch {
  #startMs = Date.now();

  get elapsedMs(): number {
    return Math.abs(Date.now() - this.#startMs);
  }

  restart(): void {
    this.#startMs = Date.now();
  }
}
