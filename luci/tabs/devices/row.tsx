import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { DeviceReport } from "../../../src/features/devices/reports.ts";
import { AccessButtons } from "../../access/buttons.tsx";
import { AccessState } from "../../access/state.tsx";
import { useAction } from "../../agent/hooks.ts";
import { linkTo } from "../../route.ts";
import type { RouterClock } from "../../text/router_clock.ts";
import { nameOf } from "../../text/words.ts";
import { Rates, Sparkline } from "../../widgets/chart.tsx";
import { Outcome } from "../../widgets/form.tsx";
import { describeLink } from "./link.ts";

interface Props {
  readonly device: DeviceReport;
  readonly isWaiting: boolean;
  readonly hasFocus: boolean;
  readonly clock: RouterClock;
}

export function DeviceRow({ device, isWaiting, hasFocus, clock }: Props): VNode {
  const { mac, group, online, ipv4, ipv6, chart } = device;
  const name = nameOf(device);
  const action = useAction();
  const link = useRef<HTMLAnchorElement>(null);
  useLayoutEffect(() => {
    if (hasFocus) link.current?.focus();
  }, []);
  return (
    <>
      <tr class={`tr ovs-access-${device.access}${online ? "" : " ovs-offline"}`}>
        <td class="td ovs-who">
          <a ref={link} href={linkTo("devices", mac)}>
            <bdi>{name}</bdi>
          </a>
          {group && <span class="ovs-tag">{group}</span>}
          <p class="ovs-hint">{describeLink(device, clock)}</p>
        </td>
        <td class="td ovs-addresses">
          <span>{ipv4[0] ?? ipv6[0]}</span>
          <span class="ovs-muted">{mac}</span>
        </td>
        <td class="td ovs-traffic">
          <div>
            {chart && <Sparkline rates={chart} />}
            {online && <Rates of={device} />}
          </div>
        </td>
        <td class="td ovs-standing">
          <AccessState now={device} {...{ isWaiting, clock }} />
        </td>
        <td class="td ovs-actions">
          <AccessButtons who={mac} now={device} isBrief {...{ name, isWaiting, action }} />
        </td>
      </tr>
      {(action.refusal || action.note) && (
        <tr class="tr ovs-remark">
          <td class="td" colSpan={5}>
            <Outcome progress={action} />
          </td>
        </tr>
      )}
    </>
  );
}
