/** Trying again: with growing waits, or at a steady pace until a deadline. @module */
import { type Clock, sleep, Timer } from "./clock.ts";

export interface BackoffOptions {
  readonly firstMs: number;
  readonly maxMs: number;
  /** Each wait is up to this share shorter, so that a fleet does not try in step. Default: 0. */
  readonly jitter?: number;
}

/** Waits between attempts, which double from `firstMs` up to `maxMs`. */
export class Backoff {
  readonly #timer: Timer;
  #maxMs: number;
  #delayMs = 0;
  #attempt = () => {};

  constructor(clock: Clock, private readonly options: BackoffOptions) {
    this.#timer = new Timer(clock);
    this.#maxMs = options.maxMs;
  }

  /** The last wait, before jitter. */
  get delayMs(): number {
    return this.#delayMs;
  }

  get isWaiting(): boolean {
    return this.#timer.isRunning;
  }

  /** Runs `attempt` after the next wait. Replaces a wait that is under way. */
  wait(attempt: () => void): void {
    const { firstMs, jitter = 0 } = this.options;
    this.#attempt = attempt;
    this.#delayMs = Math.min(Math.max(firstMs, 2 * this.#delayMs), this.#maxMs);
    this.#timer.start(this.#delayMs * (1 - jitter * Math.random()), attempt);
  }

  /** A wait that is longer than the new limit starts again. */
  setMax(maxMs: number): void {
    this.#maxMs = maxMs;
    if (this.isWaiting && this.#delayMs > maxMs) this.wait(this.#attempt);
  }

  /** The next wait is the shortest again. */
  reset(): void {
    this.#delayMs = 0;
  }

  /** Resets, and makes the attempt now if one is being waited for. */
  skip(): void {
    this.reset();
    if (!this.isWaiting) return;
    this.cancel();
    this.#attempt();
  }

  cancel(): void {
    this.#timer.cancel();
  }
}

export interface RetryOptions {
  readonly clock: Clock;
  readonly intervalMs: number;
  /** After this long, the last error is thrown. */
  readonly patienceMs: number;
  /** Any other error is thrown at once. */
  isPassing(error: unknown): boolean;
}

/** Repeats `attempt` while it fails for a passing cause. The first attempt is made at once. */
export async function retry<T>(options: RetryOptions, attempt: () => T | Promise<T>): Promise<T> {
  const { clock } = options;
  const deadline = clock.now() + options.patienceMs;
  while (true) {
    try {
      return await attempt();
    } catch (error) {
      if (!options.isPassing(error) || clock.now() >= deadline) throw error;
    }
    await sleep(clock, options.intervalMs);
  }
}
