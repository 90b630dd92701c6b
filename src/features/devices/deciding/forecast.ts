/** What a device's access is from now on, and why. Times are Unix seconds. @module */
import type { TimeZone } from "../../../base/time_zone.ts";
import { type Timeline, WEEK_SECONDS } from "../../../flow/kernel/gate_types.ts";
import type { Access, AccessReport, Reason } from "../reports.ts";
import type { Week } from "./week.ts";

const DAY_SECONDS = 24 * 3600;
/** Unix time starts on a Thursday. */
const FIRST_MONDAY = 4 * DAY_SECONDS;

export interface Pause {
  /** False sets the schedule aside. */
  readonly paused: boolean;
  /** Infinity if it never lapses. */
  readonly until: number;
  /** Whether its end is known even while the clock is wrong. */
  readonly isCertain: boolean;
}

/** The columns that apply to a device, from its own row and its group's. */
export interface Terms {
  /** The device's own comes first. The first that has not lapsed applies. */
  readonly pauses: readonly Pause[];
  readonly week: Week;
  readonly access: Access | undefined;
}

export interface Moment {
  readonly now: number;
  /** The time from which the clock is trusted. It is not after `now` if it is trusted already. */
  readonly trustedFrom: number;
  readonly zone: TimeZone;
}

interface Verdict {
  readonly access: Access;
  readonly reason: Reason;
}

interface Phase extends Verdict {
  readonly at: number;
}

export interface Forecast {
  readonly report: AccessReport;
  /** When the access or its reason will next change. Infinity for never. */
  readonly validUntil: number;
  readonly timeline: Timeline;
}

const PAUSED: Verdict = { access: "none", reason: "paused" };
const SCHEDULED: Verdict = { access: "none", reason: "schedule" };

export function forecast(terms: Terms, moment: Moment): Forecast {
  const { now, trustedFrom } = moment;
  const { phases, repeatsFrom } = phasesOf(terms, now, moment.zone);
  const cautious = cautiousVerdict(terms, now);
  const timeline: Timeline = {
    first: phases[0].access,
    changes: phases.filter(({ access }, i) => i > 0 && access !== phases[i - 1].access),
    repeatsFrom,
    repeatsBefore: repeatsFrom === now,
    unsetClock: cautious.access,
  };
  const [present, ...later] = trustedFrom <= now
    ? phases
    : [cautious, ...phasesOf(terms, trustedFrom, moment.zone).phases];
  const changes = later as Phase[];
  const { access, reason } = present;
  const until = changes.find((phase) => phase.access !== access)?.at ?? null;
  const lapses = terms.pauses.map(({ until }) => until).filter((until) => until > now);
  const validUntil = Math.min(changes[0]?.at ?? Infinity, ...lapses);
  return { report: { access, reason, until }, validUntil, timeline };
}

/** Returns the pauses in turn, and then one week of the schedule. The first phase starts at `start`. */
function phasesOf(terms: Terms, start: number, zone: TimeZone) {
  const phases: Phase[] = [];
  const add = (at: number, { access, reason }: Verdict) => {
    const last = phases.at(-1);
    if (last?.access !== access || last.reason !== reason) phases.push({ at, access, reason });
  };
  const usual = usualVerdict(terms);
  let at = start;
  for (const { paused, until } of terms.pauses) {
    if (until <= at) continue;
    add(at, paused ? PAUSED : usual);
    at = until;
  }
  if (at === Infinity) return { phases };
  if (terms.week.length === 0) {
    add(at, usual);
    return { phases };
  }
  for (const { from, to, offset } of stretchesOf(zone, at, at + WEEK_SECONDS)) {
    const weeks = Math.floor((from + offset - FIRST_MONDAY) / WEEK_SECONDS);
    const monday = FIRST_MONDAY + weeks * WEEK_SECONDS - offset;
    let next = from;
    for (const weekStart of [monday, monday + WEEK_SECONDS]) {
      for (const range of terms.week) {
        const first = Math.max(from, weekStart + 60 * range.from);
        const end = Math.min(to, weekStart + 60 * range.to);
        if (first >= end) continue;
        if (next < first) add(next, usual);
        add(first, SCHEDULED);
        next = end;
      }
    }
    if (next < to) add(next, usual);
  }
  return { phases, repeatsFrom: at };
}

function usualVerdict({ access }: Terms): Verdict {
  return access === undefined
    ? { access: "full", reason: "default" }
    : { access, reason: "access" };
}

/**
 * Returns the strictest that could apply if the real time is any time after `now`. OpenWrt boots
 * with the time of its newest file, so a clock that has not been set is behind.
 */
function cautiousVerdict(terms: Terms, now: number): Verdict {
  for (const { paused, until, isCertain } of terms.pauses) {
    if (until <= now) continue;
    if (paused) return PAUSED;
    if (isCertain || until === Infinity) return usualVerdict(terms);
  }
  return terms.week.length > 0 ? SCHEDULED : usualVerdict(terms);
}

/** Cuts a span of time wherever the zone's offset changes, which it does once a day at most. */
export function stretchesOf(zone: TimeZone, start: number, end: number) {
  const stretches = [{ from: start, to: end, offset: zone.offsetAt(start) }];
  for (let day = start; day < end; day += DAY_SECONDS) {
    const last = stretches.at(-1)!;
    let [before, after] = [day, Math.min(day + DAY_SECONDS, end)];
    if (zone.offsetAt(after) === last.offset) continue;
    while (after - before > 1) {
      const middle = Math.floor((before + after) / 2);
      if (zone.offsetAt(middle) === last.offset) before = middle;
      else after = middle;
    }
    last.to = after;
    stretches.push({ from: after, to: end, offset: zone.offsetAt(after) });
  }
  return stretches.filter(({ from, to }) => from < to);
}
