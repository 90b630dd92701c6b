import type { ComponentChildren, VNode } from "preact";
import type { DeviceReport, GroupReport } from "../../../src/features/devices/reports.ts";
import { AccessButtons } from "../../access/buttons.tsx";
import { Schedule } from "../../access/schedule.tsx";
import { ACCESS_NAMES, AccessState } from "../../access/state.tsx";
import { useAction } from "../../agent/hooks.ts";
import type { RouterClock } from "../../text/router_clock.ts";
import { Button } from "../../widgets/button.tsx";
import { useDraft } from "../../widgets/draft.ts";
import { Field, Form, Outcome } from "../../widgets/form.tsx";
import { Fold } from "../../widgets/layout.tsx";
import { Removal } from "../../widgets/removal.tsx";
import { Members } from "./members.tsx";

export interface GroupProps {
  readonly group: GroupReport;
  /** All devices, sorted by name. */
  readonly devices: readonly DeviceReport[];
  readonly clock: RouterClock;
}

export function Group({ group, devices, clock }: GroupProps): VNode {
  return (
    <GroupCard title={group.name} {...{ group, clock }}>
      <Members {...{ group, devices, clock }} />
      <GroupAccess group={group} label="The group's usual access" names={ACCESS_NAMES} />
      <Rename group={group} />
      {/* A group lasts for as long as a device names it. */}
      {group.members.length === 0 && (
        <Removal who={`@${group.name}`} verb="Delete this group">Its schedule is lost.</Removal>
      )}
    </GroupCard>
  );
}

function Rename({ group }: { readonly group: GroupReport }): VNode {
  const who = `@${group.name}`;
  const action = useAction();
  const name = useDraft(`${who} name`, group.name);
  const rename = async () => {
    if (await action.change("set", { who, name: name.value })) name.settle();
  };
  return (
    <Fold summary="Rename this group" isOpenAtFirst={name.isEdited}>
      <Form label="Rename this group" onSubmit={rename}>
        <Field label="New name" argument="name" progress={action} draft={name} isRequired />
        <Button kind="positive" isFilled={name.isEdited} isBusy={action.isBusy}>Rename</Button>
        <Outcome progress={action} fields={["name"]} />
      </Form>
    </Fold>
  );
}

interface CardProps extends Omit<GroupProps, "devices"> {
  readonly title: string;
  /** These go beside its schedule. */
  readonly children: ComponentChildren;
}

export function GroupCard({ title, group, clock, children }: CardProps): VNode {
  const { now, schedule, week } = group;
  const who = `@${group.name}`;
  const action = useAction();
  return (
    <section class="ovs-card" aria-label={title}>
      <div class="ovs-heading">
        <div>
          <h3>{title}</h3>
          <AccessState {...{ now, clock }} />
        </div>
        <AccessButtons name={title} {...{ who, now, action }} />
        <Outcome progress={action} />
      </div>
      <div class="ovs-columns">
        <div>
          <h4>Schedule</h4>
          <Schedule {...{ who, schedule, week, clock }} />
        </div>
        <div>{children}</div>
      </div>
    </section>
  );
}

interface AccessProps {
  readonly group: GroupReport;
  readonly label: string;
  readonly names: typeof ACCESS_NAMES;
}

export function GroupAccess({ group, label, names }: AccessProps): VNode {
  const who = `@${group.name}`;
  const action = useAction();
  const access = useDraft(`${who} access`, group.access ?? "full");
  const save = async () => {
    if (await action.change("set", { who, access: access.value })) access.settle();
  };
  return (
    <Form label={label} onSubmit={save}>
      <Field
        label={label}
        argument="access"
        progress={action}
        draft={access}
        choices={Object.entries(names)}
      />
      <Button kind="positive" isFilled={access.isEdited} isBusy={action.isBusy}>Save</Button>
      <Outcome
        progress={action}
        fields={["access"]}
        done={access.isEdited ? undefined : "Saved."}
      />
    </Form>
  );
}
