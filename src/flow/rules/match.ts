/**
 * A rule's match text becomes flows: a value and a mask over the whole key, one for each
 * combination of its tags' values. Where `ovs-ofctl` would drop or overwrite a field, and so match
 * more than was written, the rule is refused.
 * @module
 */
import { didYouMean } from "../../base/text.ts";
import type { PortNames } from "../bridge.ts";
import { extract, LATER_FRAGMENT, place, PORT } from "../datapath/key.ts";
import { MAX_FLOWS_PER_RULE, MAX_TAGS_PER_RULE } from "../limits.ts";
import { quote, RuleError } from "./error.ts";
import { type Field, FIELDS, type Protocols, SHORTHANDS, UNSUPPORTED_FIELD } from "./fields.ts";
import type { TagResolver } from "./tags.ts";
import { splitTerms, type Term } from "./terms.ts";
import { coverRange, type Masked, ones } from "./values.ts";

/** One term of a match. A packet must satisfy one of its choices. */
interface Clause {
  readonly name: string;
  readonly field?: Field;
  readonly choices: readonly Masked[];
}

const TAG = /\$\{[^}]+\}|\$\[[^\]]+\]/g;
const RANGE = /^\$<([^-]+)-([^-]+)>$/;
const ANYTHING: Masked = { value: 0n, mask: 0n };
const IN_PORT = FIELDS.get("in_port")!;
const DL_TYPE = FIELDS.get("dl_type")!;
const NW_PROTO = FIELDS.get("nw_proto")!;
const ICMP_TYPE = FIELDS.get("icmp_type")!;
const IN_LATER_FRAGMENT = exactly(FIELDS.get("ip_frag")!, LATER_FRAGMENT).value;
const TRANSPORT_BITS = bitsOf("tp_src", "tp_dst", "tcp_flags");
const PROTOCOL_BITS = bitsOf("dl_type", "nw_proto", "icmp_type");

/**
 * Throws a RuleError. A rule with an empty tag has no flows, but the rest of it is checked.
 * `checkRoom` gets the number of flows before the work of making them is done.
 */
export function parseMatch(
  text: string,
  portNames: PortNames,
  tags: TagResolver,
  checkRoom: (flows: number) => void = () => {},
): Masked[] {
  if ((text.match(TAG)?.length ?? 0) > MAX_TAGS_PER_RULE) {
    throw new RuleError(`the rule has more than ${MAX_TAGS_PER_RULE} tags`);
  }
  const clauses = splitTerms(text).map((term) => parseClause(term, portNames, tags));
  const count = clauses.reduce((count, { choices }) => count * choices.length, 1);
  checkFlowCount(count);
  // Most faults show in any one flow. An empty tag may be what would have named the protocol.
  const sample = firstFlow(clauses);
  if (!clauses.some((it) => it.choices.length === 0 && mayNameProtocol(it))) {
    checkPrerequisites(clauses, sample);
  }
  if (count === 0) return [];
  checkRoom(count);
  const flows = clauses.reduce(
    (flows, { name, choices }) =>
      flows.flatMap((flow) => choices.map((choice) => combine(flow, choice, name))),
    [ANYTHING],
  );
  const protocolVaries = clauses.some((it) => it.choices.length > 1 && mayNameProtocol(it));
  for (const flow of flows) {
    if (protocolVaries) checkPrerequisites(clauses, flow);
    if ((flow.value & IN_LATER_FRAGMENT) === 0n || (flow.mask & TRANSPORT_BITS) === 0n) continue;
    throw new RuleError("ip_frag=later leaves no TCP, UDP or ICMP header to match");
  }
  return flows;
}

/** The key of a packet that is described as for `ovs-appctl ofproto/trace`. */
export function parsePacketText(text: string, portNames: PortNames): bigint {
  if (text.includes("$")) throw new RuleError("a packet has no tags or ranges", quote(text));
  const terms = splitTerms(text), masked = terms.find(({ value }) => value.includes("/"));
  if (masked) throw new RuleError("a packet has no masks", quote(`${masked.name}=${masked.value}`));
  const clauses = terms.map((term) => parseClause(term, portNames, () => []));
  const packet = firstFlow(clauses);
  checkPrerequisites(clauses, packet);
  const hasPort = extract(IN_PORT.bits, packet.mask) !== 0n;
  return hasPort ? packet.value : packet.value | exactly(IN_PORT, PORT.none).value;
}

function firstFlow(clauses: readonly Clause[]): Masked {
  return clauses.reduce(
    (flow, { name, choices: [choice = ANYTHING] }) => combine(flow, choice, name),
    ANYTHING,
  );
}

function mayNameProtocol({ field }: Clause): boolean {
  return field !== undefined && (exactly(field, 0).mask & PROTOCOL_BITS) !== 0n;
}

function parseClause(term: Term, portNames: PortNames, tags: TagResolver): Clause {
  const { name, value } = term;
  const shorthand = SHORTHANDS.get(name);
  if (shorthand !== undefined) {
    if (value !== "") throw new RuleError(`${name} takes no value`, quote(value));
    const [ethernet, ip] = shorthand;
    const protocol = ip === undefined ? ANYTHING : exactly(NW_PROTO, ip);
    return { name, choices: [combine(exactly(DL_TYPE, ethernet), protocol, name)] };
  }
  const field = FIELDS.get(name);
  if (field === undefined) throw unknownField(name);
  if (value === "*") return { name, choices: [ANYTHING] };
  const choices: Masked[] = [];
  for (const text of substitute(value, tags)) {
    const parsed = parseValue(field, text, portNames);
    if (parsed === undefined) {
      const origin = text === value ? "" : ` from ${quote(value)}`;
      const { description } = field.syntax;
      throw new RuleError(`${name} takes ${description}`, `got ${quote(text)}${origin}`);
    }
    for (const { value, mask } of parsed) {
      choices.push({ value: place(field.bits, value), mask: place(field.bits, mask) });
    }
    checkFlowCount(choices.length);
  }
  return { name, field, choices };
}

function unknownField(name: string): RuleError {
  if (UNSUPPORTED_FIELD.test(name)) return new RuleError(`the field ${name} is not supported`);
  if (["table", "priority", "action", "actions"].includes(name)) {
    return new RuleError(`${name} is not a match field; a rule has a column for it`);
  }
  if (name.includes("$")) return new RuleError("a tag must be a field's value", quote(name));
  const hint = didYouMean(name, [...FIELDS.keys(), ...SHORTHANDS.keys()]);
  return new RuleError("unknown field", `${quote(name)}${hint}`);
}

/** Tags are filled in after the text is split, so a tag's value cannot add terms or more tags. */
function substitute(value: string, tags: TagResolver): string[] {
  const [first, ...literals] = value.split(TAG);
  let texts = [first];
  for (const [index, reference] of (value.match(TAG) ?? []).entries()) {
    const values = tags(reference);
    checkFlowCount(texts.length * values.length);
    texts = texts.flatMap((start) => values.map((it) => start + it + literals[index]));
  }
  return texts;
}

function parseValue(field: Field, text: string, ports: PortNames): Masked[] | undefined {
  const { syntax, bits: { width } } = field;
  const range = RANGE.exec(text);
  if (range === null) {
    const parsed = syntax.parse(text, width, ports);
    return parsed && [parsed];
  }
  const first = syntax.parseBound?.(range[1]), last = syntax.parseBound?.(range[2]);
  if (first === undefined || last === undefined || last > ones(width)) return undefined;
  if (first > last) throw new RuleError("a range ends before it starts", quote(text));
  return coverRange(first, last, width);
}

function checkFlowCount(count: number): void {
  if (count <= MAX_FLOWS_PER_RULE) return;
  throw new RuleError(`the rule expands to more than the limit of ${MAX_FLOWS_PER_RULE} flows`);
}

function exactly({ bits }: Field, value: number): Masked {
  return { value: place(bits, BigInt(value)), mask: place(bits, ones(bits.width)) };
}

function bitsOf(...names: string[]): bigint {
  return names.reduce((bits, name) => bits | exactly(FIELDS.get(name)!, 0).mask, 0n);
}

function combine(a: Masked, b: Masked, name: string): Masked {
  if (((a.value ^ b.value) & a.mask & b.mask) !== 0n) {
    throw new RuleError(`${name} contradicts an earlier field`);
  }
  return { value: a.value | b.value, mask: a.mask | b.mask };
}

function checkPrerequisites(clauses: readonly Clause[], flow: Masked): void {
  const read = ({ bits }: Field) =>
    extract(bits, flow.mask) === ones(bits.width) ? Number(extract(bits, flow.value)) : -1;
  const protocols: Protocols = {
    ethernet: read(DL_TYPE),
    ip: read(NW_PROTO),
    icmpType: read(ICMP_TYPE),
  };
  for (const { name, field } of clauses) {
    if (field?.needs === undefined || field.needs.holds(protocols)) continue;
    throw new RuleError(`${name} lacks its prerequisite: add ${field.needs.description}`);
  }
}
