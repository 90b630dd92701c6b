import type { VNode } from "preact";
import type { WeekSpan } from "../../src/features/devices/reports.ts";
import { DAY_NAMES, formatMinutes, type RouterClock } from "../text/router_clock.ts";

const DAY_MINUTES = 1440;
const HOURS = [0, 6, 12, 18, 24];

const share = (minutes: number) => `${100 * minutes / DAY_MINUTES}%`;
const describe = ({ from, to }: WeekSpan) => `${formatMinutes(from)} to ${formatMinutes(to)}`;

/** Draws the times of no access, a row for each day, with a mark for now. */
export function Week({ week, clock }: { week: readonly WeekSpan[]; clock: RouterClock }): VNode {
  const now = clock.place(clock.now);
  return (
    <div class="ovs-week">
      {DAY_NAMES.map((name, day) => {
        const spans = week.filter((span) => span.day === day);
        const times = spans.length > 0 ? `off ${spans.map(describe).join(", ")}` : "always on";
        return (
          <div key={name} class="ovs-day" role="img" aria-label={`${name}: ${times}`}>
            {day === now.day ? <strong>{name}</strong> : <span>{name}</span>}
            <div>
              {spans.map((span) => (
                <i
                  key={span.from}
                  title={describe(span)}
                  style={{ left: share(span.from), width: share(span.to - span.from) }}
                />
              ))}
              {day === now.day && <b title="Now" style={{ left: share(now.minute) }} />}
            </div>
          </div>
        );
      })}
      <div class="ovs-axis" aria-hidden="true">
        {HOURS.map((hour) => <span key={hour}>{formatMinutes(60 * hour)}</span>)}
      </div>
    </div>
  );
}
