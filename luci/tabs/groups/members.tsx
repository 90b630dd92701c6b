import type { ComponentChildren, VNode } from "preact";
import type { DeviceReport, GroupReport } from "../../../src/features/devices/reports.ts";
import { AccessState } from "../../access/state.tsx";
import { useAction } from "../../agent/hooks.ts";
import { linkTo } from "../../route.ts";
import type { RouterClock } from "../../text/router_clock.ts";
import { nameOf } from "../../text/words.ts";
import { Button } from "../../widgets/button.tsx";
import { useDraft } from "../../widgets/draft.ts";
import { Field, Form, Outcome } from "../../widgets/form.tsx";
import { Hint, useFirst } from "../../widgets/layout.tsx";

interface ListProps {
  readonly devices: readonly DeviceReport[];
  /** Returns what goes under a device's name. */
  readonly remark: (device: DeviceReport) => ComponentChildren;
  /** The button beside each device, which moves it to no group. */
  readonly verb: "Remove" | "Approve";
}

export function MemberList({ devices, remark, verb }: ListProps): VNode {
  const action = useAction();
  const [shown, more] = useFirst(devices, 12);
  return (
    <>
      <ul class="ovs-list">
        {shown.map((device) => (
          <li key={device.mac}>
            <div>
              <a href={linkTo("devices", device.mac)}>
                <bdi>{nameOf(device)}</bdi>
              </a>
              <div>{remark(device)}</div>
            </div>
            <Button
              kind={verb === "Approve" ? "positive" : "neutral"}
              label={`${verb} ${nameOf(device)}`}
              onClick={() => action.change("set", { who: device.mac, group: "" })}
            >
              {verb}
            </Button>
          </li>
        ))}
      </ul>
      <Outcome progress={action} />
      {more}
    </>
  );
}

interface Props {
  readonly group: GroupReport;
  readonly devices: readonly DeviceReport[];
  readonly clock: RouterClock;
}

export function Members({ group, devices, clock }: Props): VNode {
  const action = useAction();
  const choice = useDraft(`@${group.name} member`);
  const members = devices.filter((device) => device.group === group.name);
  const others = devices.filter((device) => device.group !== group.name);
  const add = async () => {
    if (await action.change("set", { who: choice.value, group: group.name })) choice.settle();
  };
  // A member's own settings win over the group's, so one that differs says so.
  const remark = (device: DeviceReport) =>
    device.access !== group.now.access && <AccessState now={device} clock={clock} />;
  return (
    <>
      <h4>Members</h4>
      {members.length === 0 && <Hint>None yet.</Hint>}
      <MemberList devices={members} remark={remark} verb="Remove" />
      <Form label="Add a member" onSubmit={add}>
        <Field
          label="Add a device"
          argument="who"
          progress={action}
          draft={choice}
          choices={[["", "Choose…"], ...others.map((it) => [it.mac, nameOf(it)] as const)]}
          isRequired
        />
        <Button kind="positive" isBusy={action.isBusy}>Add</Button>
        <Outcome progress={action} fields={["who"]} />
      </Form>
    </>
  );
}
