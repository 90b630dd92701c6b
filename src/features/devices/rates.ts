/** Arithmetic on a series of rates. @module */

export function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}

/** Returns `count` points, each the average of its share of `rates`. `count` divides their number. */
export function averaged(rates: readonly number[], count: number): number[] {
  const share = rates.length / count;
  return Array.from(
    { length: count },
    (_, i) => Math.round(sum(rates.slice(i * share, (i + 1) * share)) / share),
  );
}
