/** The value of `--for`. @module */
import { usageError } from "../../../base/tool.ts";
import { MAX_PAUSE_SECONDS } from "../commands.ts";

const UNIT_SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, d: 24 * 3600 };
const PART =
  /(\d+(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)\s*/gy;

/** Reads a time such as `90m`, `1h30m` or `2 days`. Throws a UserError. */
export function parseDuration(typed: string): number {
  const text = typed.trim().toLowerCase();
  const parts = [...text.matchAll(PART)];
  if (text === "" || parts.map(([whole]) => whole).join("") !== text) {
    throw usageError(
      `--for takes a number with s, m, h or d, such as 30m or 1h30m, not "${typed}"`,
    );
  }
  const seconds = parts.reduce((sum, [, count, unit]) => sum + +count * UNIT_SECONDS[unit[0]], 0);
  if (seconds >= 1 && seconds <= MAX_PAUSE_SECONDS) return Math.round(seconds);
  throw usageError(`--for must be from 1s to ${MAX_PAUSE_SECONDS / UNIT_SECONDS.d}d`);
}
