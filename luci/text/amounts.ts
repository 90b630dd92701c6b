/** Numbers with their units. @module */

const PREFIXES = ["", "k", "M", "G", "T"];
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

function scaled(amount: number, unit: string): string {
  const rounded = Number(Math.round(amount).toPrecision(3));
  const power = Math.min(Math.floor(Math.log10(Math.max(rounded, 1)) / 3), PREFIXES.length - 1);
  return `${THREE_DIGITS.format(rounded / 1000 ** power)}\u00a0${PREFIXES[power]}${unit}`;
}

export function formatBytes(bytes: number): string {
  return scaled(bytes, "B");
}

/** In bits, as an Internet provider states a line's speed. */
export function formatRate(bytesPerSecond: number): string {
  return scaled(8 * bytesPerSecond, "bit/s");
}

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
}

/** In the largest unit of which there are at least two. */
export function formatDuration(seconds: number): string {
  const units = [[86_400, "day"], [3600, "hour"], [60, "minute"]] as const;
  const [size, name] = units.find(([size]) => seconds >= 2 * size) ?? [1, "second"];
  return count(Math.floor(seconds / size), name);
}
