import type { VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { DeviceReport, GroupReport } from "../../../src/features/devices/reports.ts";
import { awaitsApproval, describeAccess } from "../../access/state.tsx";
import { count } from "../../text/amounts.ts";
import type { RouterClock } from "../../text/router_clock.ts";
import { compareText, matches, nameOf } from "../../text/words.ts";
import { useDraft } from "../../widgets/draft.ts";
import { Field } from "../../widgets/form.tsx";
import { Hint, Table, useFirst } from "../../widgets/layout.tsx";
import { DeviceRow } from "./row.tsx";

type Order = (a: DeviceReport, b: DeviceReport) => number;

const FIRST_ROWS = 20;

const recentTraffic = ({ chart = [] }: DeviceReport) => chart.reduce((a, b) => a + b, 0);
const byName: Order = (a, b) => +!a.name - +!b.name || compareText(nameOf(a), nameOf(b));
const emptyLast = (a = "", b = "") => +!a - +!b || compareText(a, b);

const ORDERS: Record<string, Order> = {
  Name: (a, b) => +b.online - +a.online,
  Traffic: (a, b) => recentTraffic(b) - recentTraffic(a),
  Access: (a, b) => compareText(b.access, a.access),
  Group: (a, b) => emptyLast(a.group, b.group),
  Address: (a, b) => emptyLast(a.ipv4[0], b.ipv4[0]),
};

interface Props {
  readonly devices: readonly DeviceReport[];
  readonly groups: readonly GroupReport[];
  readonly clock: RouterClock;
  /** The MAC address of the device whose detail was just closed. */
  readonly focusOn: string | undefined;
}

export function DeviceList({ devices, groups, clock, focusOn }: Props): VNode {
  const search = useDraft("devices search");
  const order = useDraft("devices order", "Name");
  const found = useSteadyOrder(devices, order.value).filter((device) => {
    const { name, hostname, mac, group, ipv4, ipv6 } = device;
    const [, access] = describeAccess(device, awaitsApproval(device, groups));
    return matches(search.value, [name, hostname, mac, group, access, ...ipv4, ...ipv6]);
  });
  const [shown, more] = useFirst(found, 256);
  // The first screenful is drawn before the rest, which takes a slow phone a second or more.
  const [isWhole, setWhole] = useState(focusOn !== undefined);
  useEffect(() => setWhole(true), []);
  if (devices.length === 0) return <Hint>No device has been seen yet.</Hint>;
  const titles = ["Device", "Addresses", "Traffic", "Access", ""];
  return (
    <>
      <div class="ovs-fields ovs-toolbar">
        <Field
          label="Search"
          type="search"
          placeholder="Name, address or group"
          draft={search}
          width="wide"
        />
        <Field
          label="Sort by"
          draft={order}
          choices={Object.keys(ORDERS).map((name) => [name, name])}
          width="narrow"
        />
      </div>
      <Hint>
        {found.length < devices.length && `${found.length} of `}
        {count(devices.length, "device")}, {found.filter(({ online }) => online).length} online
      </Hint>
      <Table class="ovs-devices" label="Devices" titles={titles}>
        {shown.slice(0, isWhole ? undefined : FIRST_ROWS).map((device) => (
          <DeviceRow
            key={device.mac}
            {...{ device, clock }}
            isWaiting={awaitsApproval(device, groups)}
            hasFocus={device.mac === focusOn}
          />
        ))}
      </Table>
      {more}
    </>
  );
}

/**
 * Sorts when the list opens, and when the order is changed. If polls sorted too, a row could move
 * just as a finger comes down on its button. Devices that appear meanwhile go at the end.
 */
function useSteadyOrder(devices: readonly DeviceReport[], order: string): DeviceReport[] {
  const places = useMemo(() => new Map<string, number>(), [order]);
  const newcomers = devices.filter(({ mac }) => !places.has(mac));
  newcomers.sort((a, b) => ORDERS[order]?.(a, b) || byName(a, b));
  for (const { mac } of newcomers) places.set(mac, places.size);
  return [...devices].sort((a, b) => places.get(a.mac)! - places.get(b.mac)!);
}
