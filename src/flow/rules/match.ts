/**
 * Compiles a rule's match text to flows: a value and a mask over the whole key, one for each
 * combination of its tags' values. `parseMatch` counts them, and `expandMatch` makes them.
 *
 * Where `ovs-ofctl` would drop or overwrite a field, and so match more than was written, the rule
 * is refused. If the fault lies in a tag's value, only that value is skipped.
 * @module
 */
import { didYouMean } from "../../base/text.ts";
import type { PortNames } from "../bridge.ts";
import { extract, PORT } from "../packet/key.ts";
import { MAX_FLOWS_PER_RULE, MAX_TAGS_PER_RULE } from "../limits.ts";
import { quote, RuleError } from "./error.ts";
import { type FieldTerm, type FieldValues, literalValues } from "./field_values.ts";
import { type Field, FIELDS, SHORTHANDS } from "./fields.ts";
import {
  decidesProtocol,
  exactly,
  fragmentFault,
  missingPrerequisite,
  type Requirement,
} from "./prerequisites.ts";
import { mergeSkipped, type Skipped, SkippedValues } from "./skipped.ts";
import { referencesIn } from "./tag_reference.ts";
import { splitTerms } from "./terms.ts";
import { unsupportedField } from "./unsupported.ts";
import type { Masked } from "./values.ts";

/** Supplies the values of a match's terms that have tags. */
export interface TagReader {
  /** Whether one of the term's tags has no values. This does not count as reading them. */
  isEmpty(term: FieldTerm): boolean;
  read(term: FieldTerm): FieldValues;
}

/** A term that a packet satisfies with any one of several values. */
interface Clause {
  readonly term: FieldTerm;
  readonly values: FieldValues;
}

export interface Match {
  /** The number of combinations. `expandMatch` makes at most this many flows. */
  readonly count: number;
  readonly requirements: readonly Requirement[];
  /** The terms that have a single value, combined. */
  readonly fixed: Masked;
  readonly ranges: readonly Clause[];
  readonly tagged: readonly Clause[];
}

export interface Expansion {
  readonly flows: readonly Masked[];
  readonly skipped: Skipped | undefined;
}

const ANYTHING: Masked = { value: 0n, mask: 0n };
const IN_PORT = FIELDS.get("in_port")!;
const DL_TYPE = FIELDS.get("dl_type")!;
const NW_PROTO = FIELDS.get("nw_proto")!;

/**
 * Parses and checks a match, or throws a RuleError. A rule with an empty tag has no flows, but the
 * rest of it is still checked. `ofActions` lists the prerequisites of the rule's actions.
 */
export function parseMatch(
  text: string,
  portNames: PortNames,
  tags: TagReader,
  ofActions: readonly Requirement[] = [],
): Match {
  if (referencesIn(text).length > MAX_TAGS_PER_RULE) {
    throw new RuleError(`the rule has more than ${MAX_TAGS_PER_RULE} tags`);
  }
  const { requirements, fixed, ranges, taggedTerms } = parseTerms(text, portNames);
  requirements.push(...ofActions);
  refuseIf(missingPrerequisite(requirements, fixed, taggedTerms));
  refuseIf(fragmentFault(fixed, [...taggedTerms, ...ranges.map(({ term }) => term)]));
  if (taggedTerms.some((term) => tags.isEmpty(term))) {
    return { count: 0, requirements, fixed, ranges, tagged: [] };
  }
  let count = ranges.reduce((product, { values }) => product * values.count, 1);
  const tagged: Clause[] = [];
  for (const term of taggedTerms) {
    if (count > MAX_FLOWS_PER_RULE) break;
    const values = tags.read(term);
    count *= values.count;
    tagged.push({ term, values });
  }
  if (count > MAX_FLOWS_PER_RULE) throw tooManyFlows();
  return { count, requirements, fixed, ranges, tagged };
}

export function tooManyFlows(): RuleError {
  return new RuleError(`the rule expands to more than the limit of ${MAX_FLOWS_PER_RULE} flows`);
}

/** Throws a RuleError if a range contradicts another term. */
export function expandMatch({ count, requirements, fixed, ranges, tagged }: Match): Expansion {
  let unsuitable: Skipped | undefined;
  for (const { values } of tagged) unsuitable = mergeSkipped(unsuitable, values.skipped);
  if (count === 0) return { flows: [], skipped: unsuitable };

  let flows = [fixed];
  for (const { term, values } of ranges) {
    const choices = [...values.choices()];
    flows = flows.flatMap((flow) => choices.map((choice) => combine(flow, choice, term.name)));
  }
  if (tagged.length === 0) return { flows, skipped: undefined };
  // Tags that decide the protocol go last, so that they are blamed for a missing prerequisite.
  const deciding = tagged.filter(({ term }) => decidesProtocol(term.field));
  const others = tagged.filter((clause) => !deciding.includes(clause));
  const impossible = new SkippedValues();
  for (const clause of [...others, ...deciding]) {
    const isLastDeciding = clause === deciding.at(-1);
    flows = multiply(flows, clause, isLastDeciding ? requirements : undefined, impossible);
  }
  return { flows, skipped: mergeSkipped(unsuitable, impossible.summary()) };
}

/** Returns the key of a packet that is described as for `ovs-appctl ofproto/trace`. */
export function parsePacketText(text: string, portNames: PortNames): bigint {
  if (text.includes("$")) throw new RuleError("a packet has no tags or ranges", quote(text));
  const masked = splitTerms(text).find(({ value }) => value.includes("/"));
  if (masked) throw new RuleError("a packet has no masks", quote(`${masked.name}=${masked.value}`));
  const { requirements, fixed } = parseTerms(text, portNames);
  refuseIf(missingPrerequisite(requirements, fixed));
  const hasPort = extract(IN_PORT.bits, fixed.mask) !== 0n;
  return hasPort ? fixed.value : fixed.value | exactly(IN_PORT, PORT.none).value;
}

/** What a valid match, or a packet's description, says in its terms that have a single value. */
export function fixedPartOf(text: string, portNames: PortNames): Masked {
  return parseTerms(text, portNames).fixed;
}

/** The fields that a valid match reads, by name. A word such as `udp` stands for its fields. */
export function fieldsIn(text: string): Map<string, Field> {
  const names = splitTerms(text).flatMap(({ name }) =>
    SHORTHANDS.has(name) ? ["dl_type", "nw_proto"].slice(0, SHORTHANDS.get(name)!.length) : name
  );
  return new Map(names.map((name) => [name, fieldNamed(name)]));
}

/** Reads the terms without tags, and sets those with tags aside. */
function parseTerms(text: string, portNames: PortNames) {
  let fixed = ANYTHING;
  const requirements: Requirement[] = [];
  const ranges: Clause[] = [];
  const taggedTerms: FieldTerm[] = [];
  for (const { name, value } of splitTerms(text)) {
    if (SHORTHANDS.has(name)) {
      fixed = combine(fixed, parseShorthand(name, value), name);
      continue;
    }
    const term = { name, field: fieldNamed(name), text: value, portNames };
    if (value === "*") continue;
    if (term.field.needs !== undefined) requirements.push({ name, needs: term.field.needs });
    if (referencesIn(value).length > 0) {
      taggedTerms.push(term);
      continue;
    }
    const values = literalValues(term);
    if (values.count > 1) {
      ranges.push({ term, values });
      continue;
    }
    const [only] = values.choices();
    fixed = combine(fixed, only, name);
  }
  return { requirements, fixed, ranges, taggedTerms };
}

function parseShorthand(name: string, value: string): Masked {
  if (value !== "") throw new RuleError(`${name} takes no value`, quote(value));
  const [ethernet, ip] = SHORTHANDS.get(name)!;
  return union(exactly(DL_TYPE, ethernet), ip === undefined ? ANYTHING : exactly(NW_PROTO, ip));
}

function fieldNamed(name: string): Field {
  const field = FIELDS.get(name);
  if (field !== undefined) return field;
  throw unsupportedField(name) ?? unknownField(name);
}

function unknownField(name: string): RuleError {
  if (["table", "priority", "action", "actions"].includes(name)) {
    return new RuleError(`${name} is not a match field; a rule has a column for it`);
  }
  if (name.includes("$")) return new RuleError("a tag must be a field's value", quote(name));
  const hint = didYouMean(name, [...FIELDS.keys(), ...SHORTHANDS.keys()]);
  return new RuleError("unknown field", `${quote(name)}${hint}`);
}

/**
 * Combines each flow with each of the clause's values. Skips a combination that is contradictory,
 * or that does not meet `requirements`.
 */
function multiply(
  flows: readonly Masked[],
  { term, values }: Clause,
  requirements: readonly Requirement[] | undefined,
  skipped: SkippedValues,
): Masked[] {
  const product: Masked[] = [];
  let lastSkipped: string | undefined;
  for (const choice of values.choices()) {
    for (const flow of flows) {
      const both = union(flow, choice);
      const fault = contradiction(flow, choice, term.name) ??
        (requirements && (missingPrerequisite(requirements, both) ?? fragmentFault(both)));
      if (fault === undefined) {
        // Flows with the same mask share one copy of it, which halves their memory.
        const previous = product.at(-1)?.mask;
        product.push(both.mask === previous ? { value: both.value, mask: previous } : both);
      } else if (choice.text !== lastSkipped) {
        lastSkipped = choice.text;
        skipped.add(choice.text, term.text, fault);
      }
    }
  }
  return product;
}

function combine(a: Masked, b: Masked, name: string): Masked {
  refuseIf(contradiction(a, b, name));
  return union(a, b);
}

function union(a: Masked, b: Masked): Masked {
  return { value: a.value | b.value, mask: a.mask | b.mask };
}

function contradiction(a: Masked, b: Masked, name: string): string | undefined {
  const shared = a.mask & b.mask;
  if (shared === 0n || (a.value & shared) === (b.value & shared)) return undefined;
  return `${name} contradicts another field`;
}

function refuseIf(fault: string | undefined): void {
  if (fault !== undefined) throw new RuleError(fault);
}
