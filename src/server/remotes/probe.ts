/**
 * The inactivity probe. A peer that has been silent for an interval is sent an `echo`, and is
 * dropped if it stays silent for another.
 * @module
 */

export interface ProbedPeer {
  /** Whether its silence is our doing, because we have stopped reading. */
  readonly isIgnored: boolean;
  write(text: string): void;
  fail(error: Error): void;
}

const ECHO_REQUEST = '{"id":"echo","method":"echo","params":[]}';
/** After we were held up ourselves, the answer may be waiting to be read. */
const LAST_LOOK_MS = 50;

export class Probe {
  /** Whether an echo is unanswered. */
  asking = false;
  /** Whether it has dropped the peer. */
  expired = false;
  #intervalMs = 0;
  /** When we last heard the peer or, if `asking`, when we asked. */
  #sinceMs = performance.now();
  #timer?: ReturnType<typeof setTimeout>;

  constructor(private readonly peer: ProbedPeer) {}

  /** 0 stops probing. */
  setInterval(intervalMs: number): void {
    if (intervalMs === this.#intervalMs) return;
    this.#intervalMs = intervalMs;
    this.heard();
    clearTimeout(this.#timer);
    if (intervalMs > 0) this.#check();
  }

  heard(): void {
    this.asking = false;
    this.#sinceMs = performance.now();
  }

  #check(isLastLook = false): void {
    if (this.peer.isIgnored) this.heard();
    const remainingMs = this.#sinceMs + this.#intervalMs - performance.now();
    if (remainingMs > 0) {
      this.#timer = setTimeout(() => this.#check(), remainingMs);
    } else if (!this.asking) {
      this.asking = true;
      this.#sinceMs = performance.now();
      this.#timer = setTimeout(() => this.#check(), this.#intervalMs);
      this.peer.write(ECHO_REQUEST);
    } else if (!isLastLook) {
      this.#timer = setTimeout(() => this.#check(true), LAST_LOOK_MS);
    } else {
      this.expired = true;
      const seconds = this.#intervalMs / 1000;
      this.peer.fail(new Error(`no response to inactivity probe after ${seconds} s`));
    }
  }
}
