/** Finds the ports that a rule names and its bridge lacks. Each is yet to come, or misspelt. @module */
import type { Bridge } from "./bridge.ts";
import { PORT } from "./packet/key.ts";
import { argumentOf, instructionsOf, Op, opOf } from "./packet/opcodes.ts";
import type { Rule } from "./rule_set.ts";
import { splitTerms } from "./rules/terms.ts";
import { parsePort } from "./rules/values.ts";
import type { Switch } from "./switch.ts";

/** The text of a valid match's `in_port`. This runs for every rule, and `splitTerms` is slower. */
export function inPortOf(match: string): string | undefined {
  return /(?:^|[,\s])in_port(?:_oxm)?[=:(]([^,\s)]+)/.exec(match)?.[1];
}

/** Whether `text` is a valid name or number, of a port by which no frame can enter the bridge. */
export function isAbsentInPort(flowSwitch: Switch, bridge: Bridge, text: string): boolean {
  const number = parsePort(text, bridge.portNames);
  return number !== undefined && isAbsent(flowSwitch, bridge, number, "in");
}

/** The absent ports that a text names, by the index of its bridge. */
type ByBridgeAndText = Map<string, readonly string[]>[];

function remembered(
  known: ByBridgeAndText,
  bridge: Bridge,
  text: string,
  find: () => readonly string[],
): readonly string[] {
  const byText = known[bridge.index] ??= new Map<string, readonly string[]>();
  return byText.get(text) ?? byText.set(text, find()).get(text)!;
}

/** A view of one moment, so make a new one for each report. */
export class AbsentPorts {
  /** By the text of `in_port` and of the actions, since thousands of rules may have the same. */
  readonly #inPorts: ByBridgeAndText = [];
  readonly #outputs: ByBridgeAndText = [];
  #resubmitted: Set<string> | undefined;

  constructor(private readonly flowSwitch: Switch) {}

  /** Returns them as the rule or its tag has them. */
  of(rule: Rule): readonly string[] {
    if (rule.slot === 0) return [];
    const { bridge, actions } = rule.row;
    const inPorts = this.#inPortsOf(rule);
    const outputs = remembered(this.#outputs, bridge, actions, () => this.#outputsOf(rule));
    return outputs.length === 0 ? inPorts : [...inPorts, ...outputs];
  }

  #inPortsOf({ row: { bridge, match }, keys }: Rule): readonly string[] {
    const text = inPortOf(match);
    // The tags of a rule without flows were never read, so their size has no limit.
    if (text === undefined || (keys.length === 0 && text.includes("$"))) return [];
    const isMissing = (port: string) =>
      isAbsentInPort(this.flowSwitch, bridge, port) && !this.isResubmitted(bridge, port);
    const find = () => this.flowSwitch.ruleSet.valuesOf(text).filter(isMissing);
    return remembered(this.#inPorts, bridge, text, find);
  }

  #outputsOf(rule: Rule): string[] {
    const { bridge, actions } = rule.row;
    const absent = this.#argumentsOf(rule, Op.output)
      .filter((number) => isAbsent(this.flowSwitch, bridge, number, "out"));
    return absent.map((number) =>
      splitTerms(actions).map(({ name, value }) => value || name)
        .find((text) => parsePort(text, bridge.portNames) === number) ?? `${number}`
    );
  }

  /** Whether some rule looks packets up as if they came from this port. */
  isResubmitted(bridge: Bridge, port: string): boolean {
    this.#resubmitted ??= new Set(
      [...this.flowSwitch.ruleSet.rules.values()].flatMap((rule) =>
        this.#argumentsOf(rule, Op.resubmit).map((it) => `${rule.row.bridge.index} ${it & 0xffff}`)
      ),
    );
    return this.#resubmitted.has(`${bridge.index} ${parsePort(port, bridge.portNames)}`);
  }

  #argumentsOf({ slot }: Rule, op: number): number[] {
    const program = this.flowSwitch.ruleSet.classifier.programOf(slot);
    return instructionsOf(program).filter((word) => opOf(word) === op).map(argumentOf);
  }
}

/**
 * `status` shows the state of each port that the configuration lists, so an output to one is never
 * taken for a mistake.
 */
function isAbsent({ kernel }: Switch, bridge: Bridge, number: number, way: "in" | "out"): boolean {
  if (number >= PORT.firstReserved) return number === PORT.local && !bridge.kernel;
  if (!bridge.kernel) return number === 0 || number > bridge.ports.length;
  return !kernel!.ports.some((port) =>
    port.number === number && port.bridge === bridge && (port.isMember || way === "out")
  );
}
