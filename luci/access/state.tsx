/** A device's or a group's access, in words. @module */
import type { VNode } from "preact";
import type {
  Access,
  AccessReport,
  DeviceReport,
  GroupReport,
} from "../../src/features/devices/reports.ts";
import { NEW_GROUP } from "../../src/features/devices/tables.ts";
import type { RouterClock } from "../text/router_clock.ts";
import { State, type Tone } from "../widgets/layout.tsx";

export const ACCESS_NAMES: Record<Access, string> = {
  full: "Internet on",
  local: "Home network only",
  none: "Blocked",
};

/** Whether the group `new` is what keeps it from the Internet. */
export function awaitsApproval(device: DeviceReport, groups: readonly GroupReport[]): boolean {
  const { group, access, reason } = device;
  return group === NEW_GROUP && reason === "access" && access !== "full" &&
    groups.some((it) => it.name === NEW_GROUP && it.access === access);
}

/** `set` takes a device out of the group `new`. It must stay there if that would lift a limit. */
export function mustStayNew(device: DeviceReport, groups: readonly GroupReport[]): boolean {
  const isOpen = ({ name, access, now, week }: GroupReport) =>
    name === NEW_GROUP && (access ?? "full") === "full" && now.access === "full" &&
    week.length === 0;
  return device.group === NEW_GROUP && !groups.some(isOpen);
}

export function describeAccess(
  { access, reason, not_in_force }: AccessReport,
  isWaiting = false,
): [Tone, string] {
  if (not_in_force !== undefined && access !== "full") return ["warning", "Limit not in force"];
  if (isWaiting) return ["warning", "Waits for approval"];
  if (access === "none" && reason === "paused") return ["bad", "Paused"];
  if (access === "none" && reason === "schedule") return ["bad", "Off by schedule"];
  return [({ full: "good", local: "warning", none: "bad" } as const)[access], ACCESS_NAMES[access]];
}

interface Props {
  readonly now: AccessReport;
  readonly isWaiting?: boolean;
  readonly clock: RouterClock;
}

export function AccessState({ now, isWaiting, clock }: Props): VNode {
  const [tone, text] = describeAccess(now, isWaiting);
  return (
    <span class="ovs-access">
      <State tone={tone}>{text}</State> {now.until !== null && (
        <span class="ovs-muted">
          until {clock.describe(now.until)}
          {clock.differsFromBrowser && ", router time"}
        </span>
      )}
    </span>
  );
}
