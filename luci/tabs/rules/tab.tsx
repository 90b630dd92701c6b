import type { VNode } from "preact";
import { byPlace, type DumpedRule } from "../../../src/flow/control/reports.ts";
import { useQuery } from "../../agent/hooks.ts";
import { count, formatBytes } from "../../text/amounts.ts";
import { matches, sentence } from "../../text/words.ts";
import { useDraft } from "../../widgets/draft.ts";
import { Field } from "../../widgets/form.tsx";
import { Hint, Loaded, Section, State, Table, useFirst } from "../../widgets/layout.tsx";
import { Trace } from "./trace.tsx";

export function RulesTab(): VNode {
  const bridges = useQuery("status", { plain: true }).result?.flows?.bridges ?? [];
  return (
    <>
      <Loaded answer={useQuery("rules", {})}>{(rules) => <Rules rules={rules} />}</Loaded>
      {bridges.length > 0 && (
        <Section title="Trace a packet">
          <Trace bridges={bridges} />
        </Section>
      )}
    </>
  );
}

function Rules({ rules }: { readonly rules: readonly DumpedRule[] }): VNode {
  const search = useDraft("rules search");
  const found = rules.filter(({ token, bridge, rule, action, reason = "" }) =>
    matches(search.value, [token, bridge, rule, action, reason])
  ).sort(byPlace);
  const [shown, more] = useFirst(found, 100);
  const refused = rules.filter(({ success }) => !success).length;
  if (rules.length === 0) {
    return (
      <Hint>
        There are no rules. A controller or a script adds them; pauses and schedules need none.
      </Hint>
    );
  }
  return (
    <>
      <div class="ovs-fields">
        <Field label="Search" type="search" draft={search} width="wide" />
      </div>
      <Hint>
        {found.length < rules.length && `${found.length} of `}
        {count(rules.length, "rule")}, in the order in which a packet meets them.
        {refused > 0 && ` ${refused} ${refused === 1 ? "is" : "are"} not in force.`}
      </Hint>
      <Table class="ovs-rules" label="Rules" titles={["Rule", "Matches", "Does", "Hits"]}>
        {shown.map((rule) => <RuleRow key={rule.uuid} rule={rule} />)}
      </Table>
      {more}
    </>
  );
}

function RuleRow({ rule }: { readonly rule: DumpedRule }): VNode {
  const { bridge, table, priority, success, packets, bytes } = rule;
  const remarks = [
    rule.reason,
    rule.missingPort && `${bridge} has no port ${rule.missingPort}`,
    ...rule.missingTags?.map((tag) => `${tag} does not exist`) ?? [],
    ...rule.limitations ?? [],
  ].flatMap((remark) => remark || []);
  return (
    <tr class="tr">
      <td class="td">
        <strong>{rule.token || "(no name)"}</strong>
        <Hint>{bridge}, table {table}, priority {priority}</Hint>
      </td>
      <td class="td" data-label="Matches">
        {rule.rule ? <code>{rule.rule}</code> : <span>every packet</span>}
      </td>
      <td class="td" data-label="Does">
        <code>{rule.action || "drop"}</code>
      </td>
      <td class="td">
        {success
          ? (
            <State tone={remarks.length > 0 ? "warning" : "good"}>
              {count(packets, "packet")}, {formatBytes(bytes)}
            </State>
          )
          : <State tone="bad">Not in force</State>}
        {remarks.map((remark) => <Hint key={remark}>{sentence(remark)}</Hint>)}
      </td>
    </tr>
  );
}
