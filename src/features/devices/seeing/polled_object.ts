/** The last answer of a ubus object that has no events for us, such as hostapd's. @module */
import type { Clock } from "../../../base/clock.ts";
import type { Logger } from "../../../base/logger.ts";
import { STATUS, UbusError } from "../../../openwrt/ubus/error.ts";

/** The LAN is read every ten seconds at least, and each such read finds the answer this old. */
const MAX_AGE_MS = 5000;

export class PolledObject<V> {
  answer: ReadonlyMap<string, V> = new Map();
  /** An object that ubusd does not have is not asked again until `reset`. */
  #isAbsent = false;
  #isAsking = false;
  #isOutdated = false;
  #askedMs = -Infinity;

  /** `wake` is called when an answer has other keys than the last. Values wait for the next read. */
  constructor(
    private readonly ask: () => Promise<ReadonlyMap<string, V>>,
    private readonly context: { clock: Clock; logger?: Logger },
    private readonly wake: () => void,
  ) {}

  /** Asks again if the answer is old, or if `isOutdated`. It does not wait for the object. */
  refresh(isOutdated: boolean): void {
    const nowMs = this.context.clock.now();
    this.#isOutdated ||= isOutdated;
    if (this.#isAbsent || this.#isAsking) return;
    if (!this.#isOutdated && nowMs - this.#askedMs < MAX_AGE_MS) return;
    this.#isOutdated = false;
    this.#askedMs = nowMs;
    this.#isAsking = true;
    this.ask().catch((error) => {
      if (!(error instanceof UbusError)) this.context.logger?.bug("devices", error);
      this.#isAbsent = error.status === STATUS.notFound && !this.#isOutdated;
      return new Map<string, V>();
    }).then((answer) => {
      const before = this.answer;
      this.answer = answer;
      this.#isAsking = false;
      const isSame = answer.size === before.size &&
        [...answer.keys()].every((it) => before.has(it));
      if (!isSame || this.#isOutdated) this.wake();
    });
  }

  /** The object may have appeared or gone. */
  reset(): void {
    this.#isAbsent = false;
    this.#isOutdated = true;
  }
}
