/** A rule's action text becomes a program (see opcodes.ts). @module */
import { didYouMean } from "../../base/text.ts";
import { isConfiguredPort, type PortNames } from "../bridge.ts";
import { PORT, VLAN_ID_MASK } from "../datapath/key.ts";
import { LAST_TABLE, MAX_ACTION_WORDS } from "../limits.ts";
import { instruction, Op, SAME_TABLE } from "../datapath/opcodes.ts";
import { quote, RuleError } from "./error.ts";
import { splitTerms, type Term } from "./terms.ts";
import { parseInteger, parseMac, parsePort } from "./values.ts";

/** Where the rule is. */
export interface ActionContext {
  readonly table: number;
  readonly portNames: PortNames;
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
  ["mod_dl_src", (term) => setMac(Op.setSource, term)],
  ["mod_dl_dst", (term) => setMac(Op.setDestination, term)],
  ["mod_vlan_vid", (term) => [instruction(Op.setVlanId, readNumber(term, VLAN_ID_MASK))]],
  ["mod_vlan_pcp", (term) => [instruction(Op.setVlanPriority, readNumber(term, 7))]],
  ["strip_vlan", (term) => bare(term, [instruction(Op.stripVlan, 0)])],
  ["pop_vlan", (term) => bare(term, [instruction(Op.stripVlan, 0)])],
  ["dec_ttl", (term) => bare(term, [instruction(Op.decrementTtl, 0)])],
]);

/** Open vSwitch's other actions, which get a better message than a misspelt one. */
const UNSUPPORTED = new RegExp(
  "^(ct|ct_clear|controller|learn|load|move|set_field|set_queue|set_tunnel|enqueue|group|meter|" +
    "clone|conjunction|note|exit|sample|table|push_vlan|(push|pop)_mpls|write_(actions|metadata)|" +
    "clear_actions|mod_(nw|tp)_(src|dst)|mod_nw_(tos|ecn|ttl))$",
);

/** Throws a RuleError. No actions at all, like `drop`, give an empty program. */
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
  if (program.length > MAX_ACTION_WORDS) {
    throw new RuleError(`the rule has more than the limit of ${MAX_ACTION_WORDS} actions`);
  }
  return program;
}

function parseAction(term: Term, context: ActionContext): number[] {
  const name = term.name.toLowerCase();
  const parser = ACTIONS.get(name);
  if (parser !== undefined) return parser({ name, value: term.value }, context);
  if (UNSUPPORTED.test(name)) throw new RuleError(`the action ${name} is not supported`);
  const port = RESERVED_PORTS.get(name) ?? parseBarePort(term.name, context);
  if (port !== undefined) return bare({ ...term, name: "a port" }, [instruction(Op.output, port)]);
  const hint = didYouMean(name, [...ACTIONS.keys(), ...RESERVED_PORTS.keys()]);
  throw new RuleError("unknown action", `${quote(term.name)}${hint}`);
}

/** A name that the configuration lacks is likelier to be a misspelt action than a port. */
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

function readNumber(term: Term, most: number): number {
  const value = parseInteger(term.value);
  if (value === undefined || value > most) throw expected(term, `a number from 0 to ${most}`);
  return Number(value);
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

function setMac(op: number, term: Term): number[] {
  const mac = parseMac(term.value);
  if (mac === undefined) throw expected(term, "a MAC address");
  return [instruction(op, Number(mac >> 32n)), Number(BigInt.asIntN(32, mac))];
}

function parseResubmit(term: Term, { portNames }: ActionContext): number[] {
  const [portText, tableText, extra] = term.value.split(",").map((part) => part.trim());
  if (extra === "ct") throw new RuleError("resubmit with ct is not supported");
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
