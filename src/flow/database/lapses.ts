/**
 * Refuses a client's transaction that would take a rule out of force without deleting it. A rule
 * often protects something, and whoever mistypes an edit would not otherwise learn that it is gone.
 * @module
 */
import type { Changes } from "../../manager/manager.ts";
import { OvsdbError } from "../../ovsdb/error.ts";
import type { RowDelta } from "../../ovsdb/plain_row.ts";
import { AbsentPorts, inPortOf, isAbsentInPort } from "../absent_ports.ts";
import { type Bridge, isConfiguredPort, isFixedNumber } from "../bridge.ts";
import type { Rule, RuleRow } from "../rule_set.ts";
import { isSameRow } from "../rule_set/rule.ts";
import { quote } from "../rules/error.ts";
import { referencesIn } from "../rules/tag_reference.ts";
import type { Tags } from "../rules/tags.ts";
import type { Switch } from "../switch.ts";
import { applyChange, emptiesTag, renamedReference, ruleRowOf, textOf } from "./rule_rows.ts";
import { CONFIG_TABLE } from "./tables.ts";

/** A `resubmit` that names a port. */
const RESUBMIT = /resubmit[:=(]\s*[^\s,]/i;

/** Throws an OvsdbError, and changes nothing. The switch must have committed all earlier changes. */
export function refuseLapses(
  flowSwitch: Switch,
  bridges: ReadonlyMap<string, Bridge>,
  { rows, author, isBatch }: Changes,
): void {
  const { ruleSet } = flowSwitch;
  if (!isBatch && (ruleSet.rules.size === 0 || rows.every(emptiesTag))) return;
  const forecastOf = (changes: readonly RowDelta[]) => {
    const forecast = ruleSet.forecast();
    for (const change of changes) applyChange(forecast, bridges, change);
    return forecast;
  };
  const refusal = ({ uuid, row }: Rule, reason: string) => {
    // A client with a role may not be allowed to read the rule.
    const name = author.role === undefined ? `rule ${quote(row.token)}` : `${CONFIG_TABLE} ${uuid}`;
    return new OvsdbError(
      "constraint violation",
      `this would take ${name} out of force: ${reason}`,
    );
  };

  const forecast = forecastOf(rows);
  const lapses = forecast.lapses(isBatch);
  // One transaction of a batch may put a rule in force, and a later one take it out. If that one
  // only undoes the first, their net changes do not even show the rule.
  if (isBatch && (lapses.size > 0 || forecast.repairsRule)) throw mustRunAlone();
  if (lapses.size > 0) {
    // An emptied tag frees quota for a rule that was waiting, which may then displace a lower one.
    const excused = forecastOf(rows.filter(emptiesTag)).lapses();
    for (const [uuid, { message, reason }] of lapses) {
      if (excused.has(uuid)) continue;
      // Unlike the reason, the message may quote the rule or its other tags.
      throw refusal(ruleSet.rules.get(uuid)!, author.role === undefined ? message : reason);
    }
  }

  const renamed = new Set(rows.flatMap((change) => renamedReference(change) ?? []));
  for (const { rule, row, whollySkipped } of forecast.changedRules()) {
    if (whollySkipped !== undefined && row.match !== rule.row.match) {
      const { reason, detail } = whollySkipped;
      const example = author.role === undefined ? `: ${detail}` : "";
      throw refusal(rule, `it would skip every tag value: ${reason}${example}`);
    }
    if (renamed.size === 0) continue;
    const lost = referencesIn(row.match).flatMap((it) => forecast.tags.summaryOf(it).missing)
      .find((it) => renamed.has(it));
    if (lost === undefined) continue;
    throw refusal(
      rule,
      `it still needs ${quote(lost)}; insert a tag of the new name, and edit the rule first`,
    );
  }

  // A number may stand for no port at all, and be reached by `resubmit`.
  const absentPorts = new AbsentPorts(flowSwitch);
  let addsResubmit: boolean | undefined;
  const isResubmitted = (bridge: Bridge, port: string) => {
    if (isBatch) throw mustRunAlone(); // The batch may have removed the rule that resubmits.
    addsResubmit ??= rows.some(({ after }) => after && RESUBMIT.test(textOf(after, "action")));
    return addsResubmit || absentPorts.isResubmitted(bridge, port);
  };
  for (const change of rows) {
    const rule = change.table === CONFIG_TABLE ? ruleSet.rules.get(change.uuid) : undefined;
    if (rule === undefined || rule.error !== undefined || change.after === undefined) continue;
    const name = textOf(change.after, "bridge");
    const bridge = bridges.get(name);
    const reason = bridge === undefined ? whyUnconfigured(name, flowSwitch) : whyEditIsInert(
      flowSwitch,
      forecast.tags,
      rule.row,
      ruleRowOf(change.after, bridge),
      isResubmitted,
    );
    if (reason !== undefined) throw refusal(rule, reason);
  }
}

/** No client sees this, since a transaction that a batch refuses runs again by itself. */
function mustRunAlone(): OvsdbError {
  return new OvsdbError("constraint violation", "this cannot be judged as part of a batch");
}

/**
 * Whether `refuseLapses` can judge the changes without knowing of the earlier ones in their batch.
 * It compares an edited rule with the one that it knows, and a renamed tag with the rules that it
 * knows. It lets any edit of a rule without flows pass, though the batch may have given it some.
 */
export function canJudgeInBatch(
  { ruleSet }: Switch,
  bridges: ReadonlyMap<string, Bridge>,
  { rows }: Changes,
): boolean {
  return rows.every((change) => {
    if (change.kind !== "update") return true;
    if (change.table !== CONFIG_TABLE) return renamedReference(change) === undefined;
    const known = ruleSet.rules.get(change.uuid);
    const bridge = bridges.get(textOf(change.before!, "bridge"));
    if (known === undefined || known.keys.length === 0 || bridge === undefined) return false;
    return isSameRow(known.row, ruleRowOf(change.before!, bridge));
  });
}

export function whyUnconfigured(bridge: string, { bridges }: Switch): string {
  const names = bridges.map(({ name }) => name).join(", ");
  return `the bridge ${quote(bridge)} is not configured; the configuration has ${names}`;
}

/**
 * A new rule may name a tag or a port that is yet to come. An edit that does so makes a working rule
 * match nothing, and is far more likely to be a typo.
 */
function whyEditIsInert(
  flowSwitch: Switch,
  tags: Tags,
  before: RuleRow,
  after: RuleRow,
  isResubmitted: (bridge: Bridge, port: string) => boolean,
): string | undefined {
  if (before.match === after.match && before.bridge === after.bridge) return undefined;
  const absentTag = ({ match }: RuleRow) => referencesIn(match).find((it) => !tags.has(it));
  const absentPort = ({ match, bridge }: RuleRow) => {
    const port = inPortOf(match);
    if (port === undefined || isConfiguredPort(bridge.portNames, port)) return undefined;
    if (!isAbsentInPort(flowSwitch, bridge, port)) return undefined;
    if (!/^\d+$/.test(port)) return port;
    const mayBeMeant = !bridge.kernel || isFixedNumber(bridge.portNames, Number(port));
    return mayBeMeant || isResubmitted(bridge, port) ? undefined : port;
  };
  if ((absentTag(before) ?? absentPort(before)) !== undefined) return undefined;

  const failure = flowSwitch.failureOf(after.bridge);
  if (failure !== undefined && flowSwitch.failureOf(before.bridge) === undefined) return failure;
  const tag = absentTag(after);
  if (tag !== undefined) return `${quote(tag)} does not exist; insert it first`;
  const port = absentPort(after);
  return port &&
    `${after.bridge.name} has no port ${quote(port)}; only a new rule may wait for one`;
}
