import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Finding } from "../../../src/agent/doctor/finding.ts";
import { useQuery } from "../../agent/hooks.ts";
import { sentence } from "../../text/words.ts";
import { Button } from "../../widgets/button.tsx";
import { Hint, Loaded, State, type Tone } from "../../widgets/layout.tsx";

const RESULTS: Record<Finding["result"], [Tone, string]> = {
  ok: ["good", "OK"],
  warning: ["warning", "Warning"],
  failed: ["bad", "Failed"],
  skipped: ["idle", "Skipped"],
};

/** What `ovsagent doctor WHO` finds. It tests the network, so it is not polled. */
export function Doctor({ who }: { readonly who: string }): VNode {
  const answer = useQuery("doctor", { who, plain: true }, { isPolled: false });
  const [isBusy, setBusy] = useState(false);
  const check = async () => {
    setBusy(true);
    await answer.refresh();
    setBusy(false);
  };
  return (
    <>
      <Loaded answer={answer}>
        {(findings) => (
          <ul class="ovs-list ovs-findings">
            {withoutRepeats(findings).map((finding, index) => <Item key={index} {...finding} />)}
          </ul>
        )}
      </Loaded>
      <Button isHarmless isBusy={isBusy} onClick={check}>Check again</Button>
    </>
  );
}

/** Several checks are often skipped for one reason. */
function withoutRepeats(findings: readonly Finding[]): Finding[] {
  return findings.filter(({ text }, index) => text !== findings[index - 1]?.text);
}

function Item({ result, text }: Finding): VNode {
  const [, finding = text, fix] = /^(.*) (Fix: .*)$/s.exec(text) ?? [];
  const [tone, word] = RESULTS[result];
  return (
    <li>
      <State tone={tone}>{word}</State>
      <div>
        {sentence(finding)}
        {fix && <Hint>{fix}</Hint>}
      </div>
    </li>
  );
}
