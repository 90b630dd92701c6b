/** Evaluates a timeline, as program/policy.h does. @module */
import { type Access, type Timeline, WEEK_SECONDS } from "../gate_types.ts";

/** Returns the access at `now`, in Unix seconds, and a time before which it does not change. */
export function accessAt(timeline: Timeline, now: number): { access: Access; until: number } {
  const { first, changes, repeatsFrom, repeatsBefore } = timeline;
  let moment = now;
  if (repeatsFrom !== undefined && (now >= repeatsFrom || repeatsBefore)) {
    moment -= Math.floor((now - repeatsFrom) / WEEK_SECONDS) * WEEK_SECONDS;
  }
  const passed = changes.findLastIndex(({ at }) => at <= moment) + 1;
  const end = Math.min(changes[passed]?.at ?? Infinity, (repeatsFrom ?? Infinity) + WEEK_SECONDS);
  return { access: changes[passed - 1]?.access ?? first, until: now + end - moment };
}
