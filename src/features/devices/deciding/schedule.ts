/** One entry of the column `schedule`, such as `sun-thu 21:00-07:00`, read as people type it. @module */

export const DAY_MINUTES = 24 * 60;

/** A time of no access, on some days of the week. */
export interface Period {
  /** The days on which it starts, in order, where Monday is 0. */
  readonly days: readonly number[];
  /** Minutes since the start of such a day. `to` is later than `from`, by a day at most. */
  readonly from: number;
  readonly to: number;
}

const FORMS = "21:00-07:00, 9pm-7am, sun-thu 21:00-07:00, sat,sun 22:30-08:00, or sun all day";

/** Its message quotes nothing of the schedule, so that it can go into a log. */
export class ScheduleError extends Error {
  constructor(index: number, fault: string) {
    super(`at column ${index + 1}, ${fault}; these forms work: ${FORMS}`);
  }
}

const DAY_NAMES = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const EVERY_DAY = [0, 1, 2, 3, 4, 5, 6];
const DAY_SETS: readonly [RegExp, number[]][] = [
  [/weekdays?\b/y, [0, 1, 2, 3, 4]],
  [/weekends?\b/y, [5, 6]],
  [/daily\b|nightly\b|every\s*(?:day|night)\b/y, EVERY_DAY],
];
/** Any dash, since word processors and phones replace the hyphen. */
const UP_TO = /[-\u2010-\u2015\u2212~]+|(?:to|until|till|through|thru)(?![a-z])/y;
const AND = /,\s*and\b|[,/&+]|and\b/y;
const TIME = /(\d\d?)(?:[:.h]?(\d\d)(?::00)?|(h))?(?![\d:]|\.\d)(?:\s*([ap])(?:\.?m)?\b\.?)?/y;

/** Reads lower-case text piece by piece, and skips the spaces in between. */
class Reader {
  #at = 0;

  constructor(private readonly text: string) {}

  get at(): number {
    while (/\s/.test(this.text.charAt(this.#at))) this.#at++;
    return this.#at;
  }

  peek(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.at;
    return pattern.exec(this.text);
  }

  take(pattern: RegExp): RegExpExecArray | null {
    const match = this.peek(pattern);
    if (match !== null) this.#at += match[0].length;
    return match;
  }

  error(fault: string): ScheduleError {
    return new ScheduleError(this.at, fault);
  }
}

/** Throws a ScheduleError. */
export function parsePeriod(text: string): Period {
  const reader = new Reader(text.toLowerCase());
  let days = readDays(reader);
  if (days !== undefined) reader.take(/[:,]/y);
  reader.take(/from\b/y);
  const { from, to } = readTimes(reader);
  if (days === undefined) {
    reader.take(/,/y);
    days = readDays(reader);
  }
  if (reader.peek(/$/y) === null) {
    throw reader.error("the schedule should end, since each has one range of times");
  }
  return { days: days ?? EVERY_DAY, from, to };
}

/** Returns the form that the commands store. */
export function formatPeriod({ days, from, to }: Period): string {
  const time = (minutes: number) =>
    [Math.floor(minutes / 60), minutes % 60].map((part) => `${part}`.padStart(2, "0")).join(":");
  const times = `${time(from)}-${time(to > DAY_MINUTES ? to - DAY_MINUTES : to)}`;
  if (days.length === 7) return times;
  const name = (day: number) => DAY_NAMES[day % 7].slice(0, 3);
  const runs = days.filter((day) => !days.includes((day + 6) % 7)).map((first) => {
    let last = first;
    while (days.includes((last + 1) % 7)) last++;
    return last === first ? name(first) : name(first) + (last > first + 1 ? "-" : ",") + name(last);
  });
  return `${runs.join(",")} ${times}`;
}

/** Returns undefined if no day comes next. */
function readDays(reader: Reader): number[] | undefined {
  const days = new Set<number>();
  while (reader.peek(/(?!from\b|all\b|noon|midday|midnight)[a-z]/y) !== null) {
    for (const day of readRangeOfDays(reader)) days.add(day);
    reader.take(AND);
  }
  return days.size === 0 ? undefined : EVERY_DAY.filter((day) => days.has(day));
}

function readRangeOfDays(reader: Reader): number[] {
  reader.take(/(?:on|every)\s+(?!day\b|night\b)/y);
  const named = DAY_SETS.find(([pattern]) => reader.take(pattern));
  if (named !== undefined) return named[1];
  const first = readDay(reader);
  const last = reader.take(UP_TO) === null ? first : readDay(reader);
  return EVERY_DAY.slice(0, (last - first + 7) % 7 + 1).map((step) => (first + step) % 7);
}

function readDay(reader: Reader): number {
  const { at } = reader;
  const word = reader.take(/([a-z]{2,})\.?/y)?.[1] ?? "?";
  const stem = word.length > 3 ? word.replace(/s$/, "") : word;
  const day = DAY_NAMES.findIndex((name) => name.startsWith(stem));
  if (day < 0) throw new ScheduleError(at, "expected a day such as mon, or a time such as 21:00");
  return day;
}

interface Time {
  /** Minutes since midnight: one reading, or two if the time could be on a 12-hour clock. */
  readonly readings: readonly number[];
  readonly hasHalfOfDay: boolean;
  readonly hasMinutes: boolean;
}

function readTimes(reader: Reader): Pick<Period, "from" | "to"> {
  if (reader.take(/all[-\s]*day\b/y) !== null) return { from: 0, to: DAY_MINUTES };
  const { at } = reader;
  const start = readTime(reader);
  if (reader.take(UP_TO) === null) throw reader.error("expected a dash and the time of the end");
  const end = readTime(reader);
  const times = [start, end];
  if (times.every(({ readings, hasMinutes }) => readings.length > 1 && !hasMinutes)) {
    throw new ScheduleError(at, "these hours could be am or pm");
  }
  // In `9-11pm` and `9pm-7`, people mean the shortest range that the times could stand for.
  const count = times.some(({ hasHalfOfDay }) => hasHalfOfDay) ? 2 : 1;
  const [shortest] = start.readings.slice(0, count).flatMap((from) =>
    end.readings.slice(0, count).map((to) => ({ from, to: to < from ? to + DAY_MINUTES : to }))
  ).filter(({ from, to }) => to > from).sort((a, b) => (a.to - a.from) - (b.to - b.from));
  if (shortest !== undefined) return shortest;
  throw new ScheduleError(at, "the start and the end are the same; a whole day is 00:00-24:00");
}

function readTime(reader: Reader): Time {
  const { at } = reader;
  const word = reader.take(/(?:12\s*)?(noon|midday|midnight)\b/y)?.[1];
  if (word !== undefined) {
    return { readings: [word === "midnight" ? 0 : 720], hasHalfOfDay: true, hasMinutes: true };
  }
  const match = reader.take(TIME);
  if (match === null) throw reader.error("expected a time such as 21:00 or 9pm");
  const [, hourText, minuteText, hourMark, half] = match;
  const [hour, minute] = [Number(hourText), Number(minuteText ?? 0)];
  const asTyped = 60 * hour + minute;
  if (minute > 59 || asTyped > DAY_MINUTES || half !== undefined && (hour < 1 || hour > 12)) {
    throw new ScheduleError(at, "there is no such time of day");
  }
  const hasMinutes = (minuteText ?? hourMark) !== undefined;
  if (half !== undefined) {
    return { readings: [asTyped % 720 + (half === "p" ? 720 : 0)], hasHalfOfDay: true, hasMinutes };
  }
  const isCertain = hour > 12 || hourText.startsWith("0");
  const readings = isCertain ? [asTyped] : [asTyped, (asTyped + 720) % DAY_MINUTES];
  return { readings, hasHalfOfDay: false, hasMinutes };
}
