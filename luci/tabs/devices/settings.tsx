import type { VNode } from "preact";
import type { GroupReport } from "../../../src/features/devices/reports.ts";
import { NEW_GROUP } from "../../../src/features/devices/tables.ts";
import { ACCESS_NAMES } from "../../access/state.tsx";
import type { Device } from "../../agent/commands.ts";
import { useAction } from "../../agent/hooks.ts";
import { linkTo } from "../../route.ts";
import { Button } from "../../widgets/button.tsx";
import { editOf, useDraft } from "../../widgets/draft.ts";
import { Field, Form, Outcome } from "../../widgets/form.tsx";
import { Removal } from "../../widgets/removal.tsx";

interface Props {
  readonly device: Device;
  readonly groups: readonly GroupReport[];
  readonly staysNew: boolean;
}

/** A device's name, group and access. */
export function Settings({ device, groups, staysNew }: Props): VNode {
  const { mac: who, config, hostname } = device;
  const action = useAction();
  const savedGroup = device.group === NEW_GROUP && !staysNew ? "" : device.group;
  const name = useDraft(`${who} name`, config?.name);
  const group = useDraft(`${who} group`, savedGroup);
  const access = useDraft(`${who} access`, config?.access ?? "");
  const groupNames = new Set([...groups.map(({ name }) => name), group.value]);
  if (!staysNew) groupNames.delete(NEW_GROUP);
  groupNames.delete("");

  async function save(): Promise<void> {
    const edits = { name: editOf(name), group: group.value, access: editOf(access) };
    if (!await action.change("set", { who, ...edits })) return;
    for (const draft of [name, group, access]) draft.settle();
  }

  const isEdited = [name, group, access].some((draft) => draft.isEdited);
  return (
    <>
      <Form label="Settings" onSubmit={save}>
        <Field
          label="Name"
          argument="name"
          progress={action}
          draft={name}
          placeholder={hostname}
          width="full"
        />
        <Field
          label="Group"
          argument="group"
          progress={action}
          draft={group}
          choices={[["", "No group"], ...[...groupNames].map((it) => [it, it] as const)]}
        />
        <Field
          label="Access"
          argument="access"
          progress={action}
          draft={access}
          choices={[
            ["", group.value ? "As its group" : "Default (on)"],
            ...Object.entries(ACCESS_NAMES),
          ]}
        />
        <Button kind="positive" isFilled={isEdited} isBusy={action.isBusy}>Save</Button>
        <Outcome
          progress={action}
          fields={["name", "group", "access"]}
          done={isEdited ? undefined : "Saved."}
        />
      </Form>
      {config !== null && (
        <Removal
          who={who}
          verb="Forget this device"
          onDone={() => location.replace(linkTo("devices"))}
        >
          It loses its name, group, access, schedule and pause, and counts as a new device.
          {device.forwards.length > 0 && " Its port forwards stay open until you remove them."}
        </Removal>
      )}
    </>
  );
}
