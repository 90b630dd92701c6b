/** Traffic as charts. The drawings stretch to any width, so their labels are outside them. @module */
import type { VNode } from "preact";
import type { SeriesReport } from "../../src/features/devices/reports.ts";
import { formatBytes, formatRate } from "../text/amounts.ts";
import type { RouterClock } from "../text/router_clock.ts";

/** The lowest top of a chart, in bytes a second. Without it, idle chatter would look like a peak. */
const LEAST_TOP = 12_500;
const SIZE = 100;

function line(rates: readonly number[], top: number): string {
  const x = (index: number) => (SIZE * index / (rates.length - 1)).toFixed(1);
  return rates.map((rate, i) => `${x(i)},${(SIZE - SIZE * rate / top).toFixed(1)}`).join(" ");
}

function Area({ rates, top }: { rates: readonly number[]; top: number }): VNode {
  const points = line(rates, top);
  return (
    <>
      <polygon class="ovs-down" points={`0,${SIZE} ${points} ${SIZE},${SIZE}`} />
      <polyline class="ovs-down" points={points} />
    </>
  );
}

const STRETCHED = { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" };

export function Sparkline({ rates }: { readonly rates: readonly number[] }): VNode {
  return (
    <svg class="ovs-sparkline" {...STRETCHED} aria-hidden="true">
      <Area rates={rates} top={Math.max(LEAST_TOP, ...rates)} />
    </svg>
  );
}

/** Returns a rate of at least `peak` that is a round number of bits, as is its half. */
function roundTop(peak: number): number {
  const bits = 8 * Math.max(peak, LEAST_TOP);
  const power = 10 ** Math.floor(Math.log10(bits));
  return [1, 2, 4, 6, 10].map((factor) => factor * power).find((top) => top >= bits)! / 8;
}

interface ChartProps {
  readonly title: string;
  readonly series: SeriesReport;
  readonly clock: RouterClock;
}

function Chart({ title, series, clock }: ChartProps): VNode {
  const { up, down, step, end } = series;
  const peak = Math.max(...up, ...down);
  const top = roundTop(peak);
  const span = step * down.length;
  return (
    <figure class="ovs-chart">
      <figcaption>
        <strong>{title}</strong>
        <span class="ovs-key ovs-down">{formatBytes(series.down_bytes)} down</span>
        <span class="ovs-key ovs-up">{formatBytes(series.up_bytes)} up</span>
      </figcaption>
      <div class="ovs-plot">
        <svg {...STRETCHED} role="img" aria-label={`${title}: at most ${formatRate(peak)}`}>
          <Area rates={down} top={top} />
          <polyline class="ovs-up" points={line(up, top)} />
        </svg>
        <span>{formatRate(top)}</span>
        <span>{formatRate(top / 2)}</span>
      </div>
      <div class="ovs-axis">
        <span>{clock.timeOfDay(end - span)}</span>
        <span>{clock.timeOfDay(end - span / 2)}</span>
        <span>now</span>
      </div>
    </figure>
  );
}

interface ChartsProps {
  readonly traffic: { readonly recent: SeriesReport; readonly day: SeriesReport };
  readonly clock: RouterClock;
}

export function Charts({ traffic, clock }: ChartsProps): VNode {
  return (
    <div class="ovs-columns">
      <Chart title="Last ten minutes" series={traffic.recent} clock={clock} />
      <Chart title="Last 24 hours" series={traffic.day} clock={clock} />
    </div>
  );
}

export function Rates({ of }: { readonly of: { up_rate: number; down_rate: number } }): VNode {
  return (
    <span class="ovs-rates">
      <span title="Download">↓ {formatRate(of.down_rate)}</span>
      <span title="Upload">↑ {formatRate(of.up_rate)}</span>
    </span>
  );
}
