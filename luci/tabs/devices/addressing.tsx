/** A device's fixed address, and the ports that are forwarded to it. @module */
import type { VNode } from "preact";
import { withPlainAdvice } from "../../../src/agent/plain_problems.ts";
import type { ReservationReport } from "../../../src/features/devices/settings/reports.ts";
import type { Device } from "../../agent/commands.ts";
import { useAction } from "../../agent/hooks.ts";
import { sentence } from "../../text/words.ts";
import { Button } from "../../widgets/button.tsx";
import { useDraft } from "../../widgets/draft.ts";
import { Field, Form, Outcome } from "../../widgets/form.tsx";
import { Fold, Hint, State } from "../../widgets/layout.tsx";

type Props = { readonly device: Device };

function RowState(
  { row, text }: { row: Pick<ReservationReport, "status" | "reason">; text: string },
): VNode {
  const { status, reason } = row;
  return (
    <div>
      <State tone={status === null ? "idle" : status === "success" ? "good" : "bad"}>{text}</State>
      {status !== "success" && (
        <Hint>
          {reason ? `Not in force: ${sentence(withPlainAdvice(reason))}` : "Not yet in force."}
        </Hint>
      )}
    </div>
  );
}

export function FixedAddress({ device: { mac: who, reservation, ipv4 } }: Props): VNode {
  const action = useAction();
  const address = useDraft(`${who} address`, reservation?.ip_addr ?? ipv4[0]);
  const reserve = async (ip_addr: string | undefined) => {
    if (await action.change("reserve", { who, ip_addr })) address.settle();
  };
  return (
    <>
      {reservation === null
        ? <Hint>None. The router may give it another address.</Hint>
        : (
          <ul class="ovs-list">
            <li>
              <RowState row={reservation} text={reservation.ip_addr} />
              <Button
                label="Remove the fixed address"
                isBusy={action.isBusy}
                onClick={() => reserve("")}
              >
                Remove
              </Button>
            </li>
          </ul>
        )}
      {/* An empty address would free it, and a missing one means the present one. */}
      <Form label="Fixed address" onSubmit={() => reserve(address.value.trim() || undefined)}>
        <Field label="IPv4 address" argument="ip_addr" progress={action} draft={address} />
        <Button kind="positive" isBusy={action.isBusy}>{reservation ? "Change" : "Reserve"}</Button>
        <Outcome progress={action} fields={["ip_addr"]} />
      </Form>
    </>
  );
}

const asPort = (text: string) => /^\s*\d{1,9}\s*$/.test(text) ? Number(text) : text;

export function Forwards({ device: { mac: who, forwards } }: Props): VNode {
  const action = useAction();
  const outside = useDraft(`${who} outside port`);
  const inside = useDraft(`${who} inside port`);
  const protocol = useDraft(`${who} protocol`, "tcp");
  const drafts = [outside, inside, protocol];

  async function add(): Promise<void> {
    const ports = {
      src_port: asPort(outside.value),
      dst_port: inside.value.trim() === "" ? undefined : asPort(inside.value),
    };
    if (!await action.change("forward", { who, protocol: protocol.value, ...ports })) return;
    for (const draft of drafts) draft.settle();
  }

  const port = { progress: action, inputMode: "numeric", width: "narrow" } as const;
  return (
    <>
      {forwards.length === 0 && <Hint>No port is forwarded to it from the Internet.</Hint>}
      <ul class="ovs-list">
        {forwards.map((row) => {
          const { uuid, protocol, src_port, dst_port } = row;
          const name = `${protocol.toUpperCase()} port ${src_port}`;
          return (
            <li key={uuid}>
              <RowState row={row} text={`${name} to its port ${dst_port}`} />
              <Button
                label={`Remove ${name}`}
                onClick={() => action.change("unforward", { who, protocol, src_port })}
              >
                Remove
              </Button>
            </li>
          );
        })}
      </ul>
      <Fold summary="Forward a port" isOpenAtFirst={drafts.some(({ isEdited }) => isEdited)}>
        <Form label="Forward a port" onSubmit={add}>
          <Field label="Outside port" argument="src_port" draft={outside} isRequired {...port} />
          <Field label="Its port" argument="dst_port" draft={inside} placeholder="same" {...port} />
          <Field
            label="Protocol"
            draft={protocol}
            choices={[["tcp", "TCP"], ["udp", "UDP"]]}
            width="narrow"
          />
          <Button kind="positive" isBusy={action.isBusy}>Forward</Button>
        </Form>
        <Hint>Anyone on the Internet can then connect to that port of this device.</Hint>
      </Fold>
      <Outcome progress={action} fields={["src_port", "dst_port"]} />
    </>
  );
}
