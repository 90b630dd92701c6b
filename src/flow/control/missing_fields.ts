/**
 * A packet that is traced as fields has 0 in those that were not given, which no real packet has.
 * This finds the ones that would change the answer.
 * @module
 */
import * as K from "../packet/key.ts";
import type { Lookup, Step } from "../packet/tracer.ts";
import type { Bridge } from "../bridge.ts";
import type { Rule } from "../rule_set.ts";
import { bitsOf, FIELDS } from "../rules/fields.ts";
import { fieldsIn } from "../rules/match.ts";
import type { ClassifierWriter } from "../tables/classifier_writer.ts";
import { type MaskGroup, mayMatch, type Placed } from "../tables/entries.ts";
import { tableId } from "../tables/layout.ts";
import { precedes } from "../tables/ranking.ts";

/** A loop makes thousands of lookups, and each may take a search of all the flows. */
const MAX_LOOKUPS = 32;

/** `given` has the bits of the key that the packet's description sets. */
export function missingFields(
  classifier: ClassifierWriter,
  bridge: Bridge,
  given: bigint,
  steps: readonly Step[],
  ruleIn: (slot: number) => Rule,
): string[] {
  const lookups = steps.filter((step): step is Step & Lookup => "slot" in step);
  const names = new Set<string>();
  for (const { table, slot, key } of lookups.slice(0, MAX_LOOKUPS)) {
    const known = K.toWords(given | rewrittenBits(lookups[0].key, key));
    const winner = slot === 0 ? undefined : ruleIn(slot);
    for (const group of classifier.groups) {
      if (group.tableId !== tableId(bridge.index, table)) continue;
      if (group.words.every((word, index) => (group.bits[index] & ~known[word]) === 0)) continue;
      const rule = firstContender(group, winner, key, known);
      if (rule === undefined) continue;
      const unknown = maskOf(group) & ~K.fromWords(known);
      for (const [name, field] of fieldsIn(rule.row.match)) {
        if ((bitsOf(field) & unknown) !== 0n) names.add(name);
      }
    }
  }
  for (const name of steps.flatMap((step) => "text" in step ? step.fields ?? [] : [])) {
    if ((bitsOf(FIELDS.get(name)!) & given) === 0n) names.add(name);
  }
  return [...names].sort();
}

/** Finds the winner itself, or a rule that would beat it with other values in the unknown bits. */
function firstContender(
  group: MaskGroup,
  winner: Rule | undefined,
  key: Int32Array,
  known: Int32Array,
): Placed | undefined {
  for (const rule of group.rules.keys()) {
    const isBeaten = winner !== undefined && precedes(winner, rule);
    if (!isBeaten && mayMatch(group, rule, key, known)) return rule;
  }
  return undefined;
}

/** The bits of each field that an action has changed, and so made known. */
function rewrittenBits(original: Int32Array, key: Int32Array): bigint {
  const changed = K.fromWords(key.map((word, index) => word ^ original[index]));
  if (changed === 0n) return 0n;
  return [...FIELDS.values()].map(bitsOf).filter((bits) => (bits & changed) !== 0n)
    .reduce((all, bits) => all | bits, 0n);
}

function maskOf({ words, bits }: MaskGroup): bigint {
  const mask = new Int32Array(K.KEY_WORDS);
  words.forEach((word, index) => mask[word] = bits[index]);
  return K.fromWords(mask);
}
