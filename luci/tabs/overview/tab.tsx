import type { VNode } from "preact";
import { useQuery } from "../../agent/hooks.ts";
import { useRouterClock } from "../../text/router_clock.ts";
import { Charts, Rates } from "../../widgets/chart.tsx";
import { Loaded, Section } from "../../widgets/layout.tsx";
import { Controllers, Wan } from "./connections.tsx";
import { Health } from "./health.tsx";

export function OverviewTab(): VNode {
  return (
    <Loaded answer={useQuery("status", { plain: true })}>
      {(status) => (
        <>
          <Health status={status} />
          <HomeTraffic />
          <div class="ovs-columns">
            <Wan wan={status.wan} />
            <Controllers remotes={status.remotes ?? []} />
          </div>
        </>
      )}
    </Loaded>
  );
}

function HomeTraffic(): VNode {
  const clock = useRouterClock();
  return (
    <Section title="Traffic">
      <Loaded answer={useQuery("traffic", {})}>
        {(traffic) => (
          <>
            <p class="ovs-now">
              <Rates of={traffic} />
            </p>
            <Charts {...{ traffic, clock }} />
          </>
        )}
      </Loaded>
    </Section>
  );
}
