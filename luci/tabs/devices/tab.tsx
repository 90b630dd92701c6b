import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { useQuery } from "../../agent/hooks.ts";
import { useRouterClock } from "../../text/router_clock.ts";
import { Loaded } from "../../widgets/layout.tsx";
import { DeviceDetail } from "./detail.tsx";
import { DeviceList } from "./list.tsx";

export function DevicesTab({ mac }: { readonly mac: string | undefined }): VNode {
  const lastOpened = useRef<string | undefined>(undefined);
  if (mac === undefined) return <AllDevices focusOn={lastOpened.current} />;
  lastOpened.current = mac;
  return <DeviceDetail key={mac} mac={mac} />;
}

function AllDevices({ focusOn }: { readonly focusOn: string | undefined }): VNode {
  const groups = useQuery("groups", {}).result ?? [];
  const clock = useRouterClock();
  return (
    <Loaded answer={useQuery("devices", { chart: true })}>
      {(devices) => <DeviceList {...{ devices, groups, clock, focusOn }} />}
    </Loaded>
  );
}
