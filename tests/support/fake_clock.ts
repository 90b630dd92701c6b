import { setImmediate } from "node:timers";

/** A Clock that moves only when told. */
export class FakeClock {
  #nowMs = 0;
  #timers = new Set();

  now() {
    return this.#nowMs;
  }

  after(delayMs, action) {
    const timer = { atMs: this.#nowMs + Math.max(0, delayMs), action };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** How many timers are running. */
  get pending() {
    return this.#timers.size;
  }

  /** Fires the timers that fall due, in order. */
  advance(ms) {
    const endMs = this.#nowMs + ms;
    while (this.#fireNext(endMs));
    this.#nowMs = endMs;
  }

  /** The same, and lets promises settle before and after each timer. */
  async advanceAsync(ms) {
    const endMs = this.#nowMs + ms;
    do await new Promise((resolve) => setImmediate(resolve)); while (this.#fireNext(endMs));
    this.#nowMs = endMs;
  }

  #fireNext(endMs) {
    const [next] = [...this.#timers].sort((a, b) => a.atMs - b.atMs);
    if (next === undefined || next.atMs > endMs) return false;
    this.#timers.delete(next);
    this.#nowMs = next.atMs;
    next.action();
    return true;
  }
}
