/** Summaries of repeated measurements. @module */

export function percentile(values: ArrayLike<number>, fraction: number): number {
  return Float64Array.from(values).sort()[Math.floor(fraction * (values.length - 1) + 0.5)];
}

export function median(values: ArrayLike<number>): number {
  return percentile(values, 0.5);
}

/** The median, then the least and the greatest. */
export function withSpread(values: number[]): string {
  const [middle, low, high] = [0.5, 0, 1].map((at) => percentile(values, at).toFixed(2));
  return `${middle} (${low}-${high})`;
}

/** A row of a table whose first column is text and whose others are figures. */
export function tableRow([first, ...rest]: (string | number)[], widths: number[]): string {
  const figures = rest.map((cell, i) => `${cell}`.padStart(widths[i + 1]));
  return `${`${first}`.padEnd(widths[0])}${figures.join("")}\n`;
}
