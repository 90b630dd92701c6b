import type { VNode } from "preact";
import { useQuery } from "../../agent/hooks.ts";
import { useRouterClock } from "../../text/router_clock.ts";
import { sentence } from "../../text/words.ts";
import { Charts, Rates } from "../../widgets/chart.tsx";
import { Hint, Loaded, Section } from "../../widgets/layout.tsx";
import { Controllers, Wan } from "./connections.tsx";
import { Health } from "./health.tsx";

export function OverviewTab(): VNode {
  return (
    <Loaded answer={useQuery("status", {})}>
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
  const { result, refusal } = useQuery("traffic", {});
  const clock = useRouterClock();
  return (
    <Section title="Traffic">
      {refusal && <Hint>{sentence(refusal.message)}</Hint>}
      {result && (
        <>
          <p class="ovs-now">
            <Rates of={result} />
          </p>
          <Charts traffic={result} clock={clock} />
        </>
      )}
    </Section>
  );
}
