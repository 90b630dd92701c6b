/** The frame around every tab. @module */
import type { VNode } from "preact";
import { useAgent, useWatched } from "./agent/hooks.ts";
import { CheckpointBanner } from "./banners/checkpoint.tsx";
import { NtpBanner } from "./banners/clock.tsx";
import { OutageBanner } from "./banners/outage.tsx";
import { linkTo, useRoute } from "./route.ts";
import { DevicesTab } from "./tabs/devices/tab.tsx";
import { GroupsTab } from "./tabs/groups/tab.tsx";
import { HistoryTab } from "./tabs/history.tsx";
import { OverviewTab } from "./tabs/overview/tab.tsx";
import { RulesTab } from "./tabs/rules/tab.tsx";
import { ignoreSecondTap } from "./widgets/double_tap.ts";
import { Hint } from "./widgets/layout.tsx";

const TABS = [
  { name: "overview", title: "Overview", Tab: OverviewTab },
  { name: "devices", title: "Devices", Tab: DevicesTab },
  { name: "groups", title: "Groups", Tab: GroupsTab },
  { name: "rules", title: "Rules", Tab: RulesTab },
  { name: "history", title: "History", Tab: HistoryTab },
];

export function App(): VNode {
  const agent = useAgent();
  const outage = useWatched(agent.outage);
  const route = useRoute();
  const current = TABS.find(({ name }) => name === route.tab) ?? TABS[0];
  return (
    <div class="cbi-map ovs" onClickCapture={ignoreSecondTap}>
      <h2>Home network</h2>
      <nav aria-label="Home network">
        <ul class="cbi-tabmenu">
          {TABS.map((tab) => (
            <li key={tab.name} class={tab === current ? "cbi-tab" : "cbi-tab-disabled"}>
              <a href={linkTo(tab.name)} aria-current={tab === current ? "page" : undefined}>
                {tab.title}
              </a>
            </li>
          ))}
        </ul>
      </nav>
      {outage && <OutageBanner kind={outage} />}
      {!agent.host.canWrite && <Hint>Your login can look, but cannot change anything.</Hint>}
      <div class={outage ? "ovs-stale" : undefined}>
        <CheckpointBanner />
        <NtpBanner />
        <current.Tab mac={route.mac} />
      </div>
    </div>
  );
}
