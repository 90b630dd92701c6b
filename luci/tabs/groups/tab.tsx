import type { VNode } from "preact";
import { NEW_GROUP } from "../../../src/features/devices/tables.ts";
import { useAction, useQuery } from "../../agent/hooks.ts";
import { ClockWarning } from "../../banners/clock.tsx";
import { useRouterClock } from "../../text/router_clock.ts";
import { compareText, nameOf } from "../../text/words.ts";
import { Button } from "../../widgets/button.tsx";
import { useDraft } from "../../widgets/draft.ts";
import { Field, Form, Outcome } from "../../widgets/form.tsx";
import { Hint, Loaded, Section } from "../../widgets/layout.tsx";
import { Group } from "./group.tsx";
import { NewDevices, Waiting } from "./new_devices.tsx";

export function GroupsTab(): VNode {
  const clock = useRouterClock();
  const devices = [...useQuery("devices", {}).result ?? []]
    .sort((a, b) => compareText(nameOf(a), nameOf(b)));
  return (
    <Loaded answer={useQuery("groups", {})}>
      {(groups) => (
        <>
          <ClockWarning clock={clock} />
          <Waiting {...{ groups, devices, clock }} />
          {groups.filter(({ name }) => name !== NEW_GROUP).map((group) => (
            <Group key={group.name} {...{ group, devices, clock }} />
          ))}
          <AddGroup />
          {groups.filter(({ name }) => name === NEW_GROUP).map((group) => (
            <NewDevices key={group.name} {...{ group, devices, clock }} />
          ))}
        </>
      )}
    </Loaded>
  );
}

function AddGroup(): VNode {
  const action = useAction();
  const name = useDraft("group name");
  const add = async () => {
    if (await action.change("set", { who: `@${name.value}` })) name.settle();
  };
  return (
    <Section title="Add a group">
      <Hint>The devices of a group share one schedule, and can be paused together.</Hint>
      <Form label="Add a group" onSubmit={add}>
        <Field
          label="Name"
          argument="who"
          progress={action}
          draft={name}
          isRequired
        />
        <Button kind="positive" isBusy={action.isBusy}>Add</Button>
        <Outcome progress={action} fields={["who"]} />
      </Form>
    </Section>
  );
}
