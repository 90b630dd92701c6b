import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { renderTrace } from "../../../src/flow/cli/render.ts";
import type { TraceReport } from "../../../src/flow/control/reports.ts";
import { useAction } from "../../agent/hooks.ts";
import { Button } from "../../widgets/button.tsx";
import { useDraft } from "../../widgets/draft.ts";
import { Field, Form, Outcome } from "../../widgets/form.tsx";
import { Hint } from "../../widgets/layout.tsx";

export function Trace({ bridges }: { readonly bridges: readonly string[] }): VNode {
  const action = useAction();
  const bridge = useDraft("trace bridge", bridges[0]);
  const packet = useDraft("trace packet");
  const [report, setReport] = useState<TraceReport>();
  const trace = async () =>
    setReport(await action.ask("trace", { bridge: bridge.value, packet: packet.value.trim() }));
  return (
    <>
      <Hint>
        Describe a packet as in a rule, such as{" "}
        <code>in_port=1,udp,udp_dst=53</code>, and see which rules it meets. Nothing is sent.
      </Hint>
      <Form label="Trace a packet" isHarmless onSubmit={trace}>
        <Field
          label="Packet"
          argument="packet"
          progress={action}
          draft={packet}
          isRequired
          width="full"
        />
        <Field
          label="Bridge"
          argument="bridge"
          progress={action}
          draft={bridge}
          choices={bridges.map((name) => [name, name])}
          width="narrow"
        />
        <Button isHarmless kind="action" isBusy={action.isBusy}>Trace</Button>
        <Outcome progress={action} fields={["bridge", "packet"]} />
      </Form>
      {report && <pre role="status">{renderTrace(report).join("\n")}</pre>}
    </>
  );
}
