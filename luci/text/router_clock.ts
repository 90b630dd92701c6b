/** Times as the router's clock shows them, since that is the clock that schedules follow. @module */
import { useQuery } from "../agent/hooks.ts";

const DAY_SECONDS = 86_400;
export const DAY_NAMES = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

function browserOffset(time: number): number {
  return -60 * new Date(time * 1000).getTimezoneOffset();
}

export function formatMinutes(minutes: number): string {
  return [Math.floor(minutes / 60), minutes % 60].map((n) => `${n}`.padStart(2, "0")).join(":");
}

/** All times are Unix seconds. */
export class RouterClock {
  constructor(readonly now = Date.now() / 1000, private readonly offset = browserOffset(now)) {}

  /** Whether the browser's clock shows another time, by more than a few minutes. */
  get differsFromBrowser(): boolean {
    const now = Date.now() / 1000;
    return Math.abs(this.now + this.offset - now - browserOffset(now)) > 300;
  }

  /** Where `time` is in the week. Monday is day 0. */
  place(time: number): { day: number; minute: number } {
    const date = this.#wallDate(time);
    const minute = 60 * date.getUTCHours() + date.getUTCMinutes();
    return { day: (date.getUTCDay() + 6) % 7, minute };
  }

  timeOfDay(time: number): string {
    return formatMinutes(this.place(time).minute);
  }

  /** Returns the time of day, with as much of the date as it takes to tell which day. */
  describe(time: number): string {
    const dayOf = (time: number) => Math.floor(+this.#wallDate(time) / 1000 / DAY_SECONDS);
    const days = dayOf(time) - dayOf(this.now);
    const hour = this.timeOfDay(time);
    if (days === 0) return hour;
    if (Math.abs(days) === 1) return `${hour} ${days > 0 ? "tomorrow" : "yesterday"}`;
    if (Math.abs(days) < 7) return `${DAY_NAMES[this.place(time).day]} ${hour}`;
    return `${this.#wallDate(time).toISOString().slice(0, 10)} ${hour}`;
  }

  /** Returns a date whose UTC fields are what the router's clock shows at `time`. */
  #wallDate(time: number): Date {
    // A browser with the router's offset is most likely in its zone, and knows when that changes.
    const offset = this.offset === browserOffset(this.now) ? browserOffset(time) : this.offset;
    return new Date((time + offset) * 1000);
  }
}

/** Falls back on the browser's clock while the router's is not known. */
export function useRouterClock(): RouterClock {
  const { result, arrivedMs = 0 } = useQuery("traffic", {});
  if (result === undefined) return new RouterClock();
  // The router's clock runs on while there is no answer.
  return new RouterClock(result.now + (performance.now() - arrivedMs) / 1000, result.utc_offset);
}
