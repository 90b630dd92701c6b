/** Amounts, times, charts and tables, as text for a terminal. @module */
import { displayWidth } from "../../../base/display_width.ts";
import { printable } from "../../../base/text.ts";
import type { TimeZone } from "../../../base/time_zone.ts";

/** The router's present time, in Unix seconds, and its zone. */
export interface LocalTime {
  readonly now: number;
  readonly zone: TimeZone | undefined;
}

const DAY_SECONDS = 24 * 3600;
const BARS = "▁▂▃▄▅▆▇█";

function scaled(amount: number, unit: string): string {
  let step = 0;
  for (; amount >= 999.5 && step < 4; step++) amount /= 1000;
  const digits = amount < 9.95 && step > 0 ? 1 : 0;
  return `${amount.toFixed(digits)} ${["", "k", "M", "G", "T"][step]}${unit}`;
}

export function bytes(count: number): string {
  return scaled(count, "B");
}

/** In bits, as ISPs state their speeds. */
export function rate(bytesPerSecond: number): string {
  return scaled(8 * bytesPerSecond, "bit/s");
}

/** Returns `21:00` for today, `Mon 07:00` within a week, and else the date too. */
export function when(time: number, { now, zone }: LocalTime): string {
  const local = (seconds: number) => new Date(1000 * (seconds + (zone?.offsetAt(seconds) ?? 0)));
  const [date, clock] = local(time).toISOString().split(/T|:\d\d\./);
  if (local(now).toISOString().startsWith(date)) return clock;
  const isNear = Math.abs(time - now) < 6 * DAY_SECONDS;
  return `${isNear ? local(time).toUTCString().slice(0, 3) : date} ${clock}`;
}

/** One character for each rate, scaled to `peak`. Only a rate of zero is a dot. */
export function chart(rates: readonly number[], peak: number): string {
  return rates.map((it) => it > 0 ? BARS[Math.ceil(BARS.length * it / peak) - 1] : "·").join("");
}

/** Cuts a stranger's text down to `width` columns. */
export function shortened(text: string, width: number): string {
  const whole = printable(text);
  if (displayWidth(whole) <= width) return whole;
  const characters = [...whole];
  while (displayWidth(characters.join("")) >= width) characters.pop();
  return `${characters.join("")}…`;
}

/** Aligns the cells in columns. `right` has the indexes of the columns that contain numbers. */
export function table(rows: readonly string[][], right: readonly number[] = []): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths = cells[0].map((_, i) => Math.max(...cells.map((row) => displayWidth(row[i]))));
  return cells.map((row) =>
    row.map((cell, i) => {
      const padding = " ".repeat(widths[i] - displayWidth(cell));
      return right.includes(i) ? padding + cell : cell + padding;
    }).join("  ").trimEnd()
  );
}
