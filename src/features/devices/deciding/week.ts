/** A whole schedule, as the minutes of a week in which there is no access. @module */
import type { WeekSpan } from "../reports.ts";
import { DAY_MINUTES, type Period } from "./schedule.ts";

export const WEEK_MINUTES = 7 * DAY_MINUTES;

/** Sorted ranges that do not touch, in minutes since Monday 00:00. A range excludes its `to`. */
export type Week = readonly { readonly from: number; readonly to: number }[];

export function weekOf(periods: readonly Period[]): Week {
  const ranges = periods.flatMap(({ days, from, to }) =>
    // Sunday's night runs on into Monday, so each range is also tried a week earlier.
    days.flatMap((day) => [day, day - 7]).map((day) => ({
      from: Math.max(0, day * DAY_MINUTES + from),
      to: Math.min(WEEK_MINUTES, day * DAY_MINUTES + to),
    }))
  ).filter(({ from, to }) => from < to).sort((a, b) => a.from - b.from);
  const merged: typeof ranges = [];
  for (const range of ranges) {
    const last = merged.at(-1);
    if (last === undefined || last.to < range.from) merged.push(range);
    else last.to = Math.max(last.to, range.to);
  }
  return merged;
}

/** Cuts the ranges at midnight, for drawing. */
export function spansOf(week: Week): WeekSpan[] {
  const spans: WeekSpan[] = [];
  for (const { from, to } of week) {
    for (let day = Math.floor(from / DAY_MINUTES); day * DAY_MINUTES < to; day++) {
      const start = day * DAY_MINUTES;
      spans.push({ day, from: Math.max(0, from - start), to: Math.min(DAY_MINUTES, to - start) });
    }
  }
  return spans;
}
