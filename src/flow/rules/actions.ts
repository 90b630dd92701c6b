/** Compiles a rule's action text to a program (see opcodes.ts). @module */
import { didYouMean } from "../../base/text.ts";
import { isConfiguredPort, type PortNames } from "../bridge.ts";
import { isVlanType, PORT } from "../packet/key.ts";
import { LAST_TABLE, MAX_ACTION_WORDS } from "../limits.ts";
import { FIRST_QUEUE_CLASS, instruction, Op, SAME_TABLE } from "../packet/opcodes.ts";
import { quote, RuleError } from "./error.ts";
import type { Prerequisite } from "./fields.ts";
import { compileAssignment, neededToSet, splitAssignment } from "./set_field.ts";
import { splitTerms, type Term } from "./terms.ts";
import { unsupportedAction } from "./unsupported.ts";
import { parseInteger, parsePort } from "./values.ts";

/** The rule's table, and what the parser needs to know about its bridge. */
export interface ActionContext {
  readonly table: number;
  readonly portNames: PortNames;
  readonly isKernel?: boolean;
}

type ActionParser = (term: Term, context: ActionContext) => number[];

const RESERVED_PORTS = new Map<string, number>([
  ["in_port", PORT.inPort],
  ["normal", PORT.normal],
  ["flood", PORT.flood],
  ["all", PORT.flood],
]);

const ACTIONS = new Map<string, ActionParser>([
  ["drop", (term) => bare(term, [])],
  ["output", (term, context) => [instruction(Op.output, readOutputPort(term, context))]],
  ["resubmit", parseResubmit],
  ["goto_table", parseGotoTable],
  ["mod_dl_src", assignTo("dl_src")],
  ["mod_dl_dst", assignTo("dl_dst")],
  ["mod_vlan_vid", assignTo("dl_vlan")],
  ["set_vlan_vid", assignTo("dl_vlan")],
  ["mod_vlan_pcp", assignTo("vlan_pcp")],
  ["set_vlan_pcp", assignTo("vlan_pcp")],
  ["mod_nw_src", assignTo("nw_src")],
  ["mod_nw_dst", assignTo("nw_dst")],
  ["mod_nw_tos", assignTo("nw_tos")],
  ["mod_nw_ecn", assignTo("nw_ecn")],
  ["mod_nw_ttl", assignTo("nw_ttl")],
  ["mod_tp_src", assignTo("tp_src")],
  ["mod_tp_dst", assignTo("tp_dst")],
  ["set_field", parseSetField],
  ["push_vlan", parsePushVlan],
  ["strip_vlan", (term) => bare(term, [instruction(Op.stripVlan, 0)])],
  ["pop_vlan", (term) => bare(term, [instruction(Op.stripVlan, 0)])],
  ["dec_ttl", (term) => bare(term, [instruction(Op.decrementTtl, 0)])],
  ["set_queue", parseSetQueue],
  ["note", parseNote],
]);

/** Open vSwitch has no traffic class for a higher queue. */
const LAST_QUEUE = 0xefff;
const WHOLE_MARK = 0xffffffffn;

/** Returns the program, which is empty for `drop` or for no actions. Throws a RuleError. */
export function parseActions(text: string, context: ActionContext): number[] {
  const terms = splitTerms(text);
  const program = terms.flatMap((term) => parseAction(term, context));
  const names = terms.map(({ name }) => name.toLowerCase());
  if (names.includes("drop") && program.length > 0) {
    throw new RuleError("drop cannot be combined with other actions");
  }
  if (names.slice(0, -1).includes("goto_table")) {
    throw new RuleError("goto_table must be the last action");
  }
  if (context.isKernel && terms.filter(isNormal).length > 1) {
    throw new RuleError("a kernel bridge takes a packet only once, so normal cannot come twice");
  }
  if (program.length > MAX_ACTION_WORDS) {
    throw new RuleError(`the rule has more than the limit of ${MAX_ACTION_WORDS} actions`);
  }
  return program;
}

function isNormal({ name, value }: Term): boolean {
  return /^(normal:|output:normal)$/i.test(`${name}:${value}`);
}

/** Returns the prerequisites that the rule's match must meet for its `set_field` actions. */
export function prerequisitesOf(text: string): { name: string; needs: Prerequisite }[] {
  if (!/set_field/i.test(text)) return [];
  return splitTerms(text).flatMap(({ name, value }) => {
    if (name.toLowerCase() !== "set_field") return [];
    const { field } = splitAssignment(value);
    const needs = neededToSet(field);
    return needs === undefined ? [] : { name: `set_field on ${field}`, needs };
  });
}

function parseAction(term: Term, context: ActionContext): number[] {
  const name = term.name.toLowerCase();
  const parser = ACTIONS.get(name);
  if (parser !== undefined) return parser({ name, value: term.value }, context);
  const refusal = unsupportedAction(name);
  if (refusal !== undefined) throw refusal;
  const port = RESERVED_PORTS.get(name) ?? parseBarePort(term.name, context);
  if (port !== undefined) return bare({ ...term, name: "a port" }, [instruction(Op.output, port)]);
  const hint = didYouMean(name, [...ACTIONS.keys(), ...RESERVED_PORTS.keys()]);
  throw new RuleError("unknown action", `${quote(term.name)}${hint}`);
}

/** A name that the configuration lacks is more likely to be a misspelt action than a port. */
function parseBarePort(text: string, { portNames }: ActionContext): number | undefined {
  const isName = text.startsWith('"') || isConfiguredPort(portNames, text);
  return parsePort(text, isName ? portNames : []);
}

function expected({ name, value }: Term, description: string): RuleError {
  return new RuleError(`${name} takes ${description}`, `got ${quote(value)}`);
}

function bare(term: Term, words: number[]): number[] {
  if (term.value !== "") throw expected(term, "no value");
  return words;
}

function readOutputPort(term: Term, { portNames }: ActionContext): number {
  const port = RESERVED_PORTS.get(term.value.toLowerCase()) ?? parsePort(term.value, portNames);
  if (port === undefined) throw expected(term, "a port's number or name, in_port, normal or flood");
  return port;
}

function readTable(name: string, value: string): number {
  if (/^\d+$/.test(value) && Number(value) <= LAST_TABLE) return Number(value);
  throw expected({ name, value }, `a table from 0 to ${LAST_TABLE}`);
}

/**
 * Returns the parser of an action such as `mod_nw_dst`. Unlike `set_field`, it takes no mask and
 * has no prerequisite.
 */
function assignTo(field: string): ActionParser {
  return (term) => {
    if (term.value.includes("/")) throw expected(term, "no mask; set_field does");
    return compileAssignment(term.name, { field, text: term.value });
  };
}

function parseSetField({ value }: Term, context: ActionContext): number[] {
  const assignment = splitAssignment(value);
  if (assignment.field === "pkt_mark") return parseMark(assignment.text, context);
  return compileAssignment(`set_field on ${assignment.field}`, assignment);
}

function parseMark(text: string, context: ActionContext): number[] {
  requireKernel("pkt_mark", context);
  const parts = text.split("/").map(parseInteger);
  if (parts.length > 2 || parts.some((it) => it === undefined || it > WHOLE_MARK)) {
    throw expected({ name: "pkt_mark", value: text }, "a 32-bit number, with an optional /MASK");
  }
  const [mark, mask = WHOLE_MARK] = parts as bigint[];
  return [instruction(Op.setMark, 0), Number(mark & mask) | 0, Number(mask) | 0];
}

function parseSetQueue(term: Term, context: ActionContext): number[] {
  requireKernel(term.name, context);
  const queue = Number(parseInteger(term.value));
  if (queue <= LAST_QUEUE) return [instruction(Op.setPriority, FIRST_QUEUE_CLASS + queue)];
  throw expected(term, `a number from 0 to ${LAST_QUEUE}`);
}

/** The Workers send a copy of the frame's bytes, which has none of the kernel's metadata. */
function requireKernel(name: string, { isKernel }: ActionContext): void {
  if (!isKernel) throw new RuleError(`${name} needs a Linux bridge with "kernel": true`);
}

function parsePushVlan(term: Term): number[] {
  const type = Number(parseInteger(term.value));
  if (!isVlanType(type)) throw expected(term, "0x8100 or 0x88a8");
  return [instruction(Op.pushVlan, type)];
}

function parseNote(term: Term): number[] {
  if (/^(\.?[\da-f]{2})*\.?$/i.test(term.value)) return [];
  throw expected(term, "pairs of hexadecimal digits, as in note:01.ab");
}

function parseResubmit(term: Term, { portNames }: ActionContext): number[] {
  const [portText, tableText, extra] = term.value.split(",").map((part) => part.trim());
  if (extra === "ct") throw unsupportedAction("ct");
  const port = /^(in_port)?$/i.test(portText) ? PORT.inPort : parsePort(portText, portNames);
  const table = tableText ? readTable(term.name, tableText) : SAME_TABLE;
  if (port === undefined || extra !== undefined || (port === PORT.inPort && !tableText)) {
    throw expected(term, "a port, a table or both, as in resubmit(,7)");
  }
  return [instruction(Op.resubmit, table << 16 | port)];
}

function parseGotoTable({ name, value }: Term, context: ActionContext): number[] {
  const table = readTable(name, value);
  if (table <= context.table) throw new RuleError("goto_table must name a later table");
  return [instruction(Op.resubmit, table << 16 | PORT.inPort)];
}
