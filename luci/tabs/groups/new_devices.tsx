/** The group `new`, which contains every device that nobody has approved. @module */
import type { VNode } from "preact";
import type { DeviceReport, GroupReport } from "../../../src/features/devices/reports.ts";
import { NEW_GROUP } from "../../../src/features/devices/tables.ts";
import { count } from "../../text/amounts.ts";
import type { RouterClock } from "../../text/router_clock.ts";
import { Fold, Hint } from "../../widgets/layout.tsx";
import { describeLink } from "../devices/link.ts";
import { GroupAccess, GroupCard, type GroupProps } from "./group.tsx";
import { MemberList } from "./members.tsx";

const WELCOMES = {
  full: "Gets the Internet at once",
  local: "Waits, with the home network only",
  none: "Waits, blocked",
};

function needsApproval({ name, access }: GroupReport): boolean {
  return name === NEW_GROUP && (access === "local" || access === "none");
}

function Unapproved({ devices, clock }: { devices: DeviceReport[]; clock: RouterClock }): VNode {
  const remark = (device: DeviceReport) => (
    <Hint>
      {[describeLink(device, clock), device.ipv4[0], device.mac].filter(Boolean).join(" · ")}
    </Hint>
  );
  return <MemberList devices={devices} remark={remark} verb="Approve" />;
}

type WaitingProps = Omit<GroupProps, "group"> & { readonly groups: readonly GroupReport[] };

export function Waiting({ groups, devices, clock }: WaitingProps): VNode | null {
  const waiting = devices.filter(({ group }) => group === NEW_GROUP);
  if (waiting.length === 0 || !groups.some(needsApproval)) return null;
  return (
    <section class="ovs-health ovs-warning" aria-label="Waiting for approval">
      <h3>{count(waiting.length, "device")} waiting for approval</h3>
      <Unapproved devices={waiting} clock={clock} />
    </section>
  );
}

export function NewDevices({ group, devices, clock }: GroupProps): VNode {
  const members = devices.filter((device) => device.group === NEW_GROUP);
  return (
    <GroupCard title="New devices" {...{ group, clock }}>
      <h4>Approval</h4>
      <Hint>A device is new until you approve it or put it in a group.</Hint>
      <GroupAccess group={group} label="A new device" names={WELCOMES} />
      {!needsApproval(group) && members.length > 0 && (
        <Fold summary={`${count(members.length, "device")} would have to wait`}>
          <Unapproved devices={members} clock={clock} />
        </Fold>
      )}
    </GroupCard>
  );
}
