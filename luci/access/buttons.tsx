import type { VNode } from "preact";
import type { AccessReport } from "../../src/features/devices/reports.ts";
import type { Action } from "../agent/hooks.ts";
import { Button } from "../widgets/button.tsx";

type Time = readonly [seconds: number, short: string, long: string];

const HOUR: Time = [3600, "1 h", "1 hour"];
const HALF_HOUR: Time = [1800, "30 min", "30 minutes"];
const TWO_HOURS: Time = [7200, "2 h", "2 hours"];
const DAY: Time = [86_400, "24 h", "24 hours"];

interface Props {
  readonly who: string;
  readonly name: string;
  readonly now: AccessReport;
  readonly isWaiting?: boolean;
  /** A row of a list has space for one length of time. */
  readonly isBrief?: boolean;
  readonly action: Action;
}

/** What can be done to a device or a group in one tap. The first button keeps its place and focus. */
export function AccessButtons({ who, name, now, isWaiting, isBrief, action }: Props): VNode {
  const { isBusy } = action;
  const button = (command: "set" | "pause" | "resume", verb: string, text = verb, time?: Time) => (
    <Button
      kind={command === "pause" ? "action" : "positive"}
      isFilled={command !== "pause" && time === undefined}
      isBusy={isBusy}
      label={`${verb} ${name}${time ? ` for ${time[2]}` : ""}`}
      onClick={() => action.change(command, { who, seconds: time?.[0] })}
    >
      {text}
    </Button>
  );
  const allow = (time: Time, index: number) =>
    button("resume", "Allow", index === 0 ? `Allow ${time[1]}` : time[1], time);
  const pause = (time: Time, index: number) =>
    button("pause", "Pause", index === 0 ? `for ${time[1]}` : time[1], time);

  let buttons: VNode[] = [];
  if (isWaiting) buttons = [button("set", "Approve")];
  else if (now.access !== "none") {
    buttons = [
      button("pause", "Pause"),
      ...(isBrief ? [HOUR] : [HALF_HOUR, HOUR, TWO_HOURS, DAY]).map(pause),
    ];
  } else if (now.reason === "paused") buttons = [button("resume", "Resume")];
  else if (now.reason === "schedule") {
    buttons = (isBrief ? [HALF_HOUR] : [HALF_HOUR, HOUR, TWO_HOURS]).map(allow);
  }
  return <div class="ovs-buttons ovs-joined">{buttons}</div>;
}
