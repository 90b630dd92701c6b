/** The waits between attempts: a second, then doubling up to a limit. @module */

export const MIN_BACKOFF_MS = 1000;
/** Each wait is up to this much shorter, so that a fleet does not redial in step. */
const JITTER = 0.25;

export class Backoff {
  #delayMs = 0;
  #maxMs = MIN_BACKOFF_MS;
  #timer?: ReturnType<typeof setTimeout>;

  constructor(private readonly attempt: () => void) {}

  /** The last wait, before jitter. */
  get delayMs(): number {
    return this.#delayMs;
  }

  /** A wait that is longer than the new limit starts again. */
  setMax(maxMs: number): void {
    this.#maxMs = maxMs;
    if (this.#timer !== undefined && this.#delayMs > maxMs) this.wait();
  }

  wait(): void {
    this.cancel();
    this.#delayMs = Math.min(Math.max(MIN_BACKOFF_MS, 2 * this.#delayMs), this.#maxMs);
    this.#timer = setTimeout(() => this.#fire(), this.#delayMs * (1 - JITTER * Math.random()));
  }

  /** The next wait is the shortest again. */
  reset(): void {
    this.#delayMs = 0;
  }

  /** Ends the present wait, if there is one. */
  skip(): void {
    this.reset();
    if (this.#timer !== undefined) this.#fire();
  }

  cancel(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #fire(): void {
    this.cancel();
    this.attempt();
  }
}
