/** Answers questions about the running switch. None of them changes it, or sends a packet. @module */
import { UserError } from "../../base/errors.ts";
import { CommandError } from "../../manager/command.ts";
import type { ManagerDatabase } from "../../manager/manager.ts";
import { type Bridge, isConfiguredPort } from "../bridge.ts";
import { viewOfPorts } from "../packet/bridge_view.ts";
import { ETHERNET_BYTES } from "../packet/frame.ts";
import type { Step, Trace, TracedPacket } from "../packet/tracer.ts";
import type { ReplayTally } from "../packet/replayer.ts";
import { KernelModel, viewOfKernelBridge } from "./kernel_model.ts";
import { dumpRules, type RuleChoice } from "./dump.ts";
import { missingFields } from "./missing_fields.ts";
import { describeRule, readAddresses, readStats } from "./inspect.ts";
import { PORT_WORD, toWords } from "../packet/key.ts";
import { MAX_FRAME_BYTES } from "../limits.ts";
import type { CapturedFrame } from "../packet/pcap.ts";
import type {
  AddressReport,
  DumpedRule,
  ReplayReport,
  StatsReport,
  TraceReport,
} from "./reports.ts";
import type { Rule } from "../rule_set.ts";
import { quote, RuleError } from "../rules/error.ts";
import { bitsOf, FIELDS } from "../rules/fields.ts";
import { fixedPartOf, parsePacketText } from "../rules/match.ts";
import { parsePort } from "../rules/values.ts";
import type { Switch } from "../switch.ts";

type RuleIn = (slot: number) => Rule;

interface Described {
  readonly packet: TracedPacket;
  /** The bits of the key that the description sets. */
  readonly given: bigint;
}

/** A frame has every field but the port by which it came. */
const FRAME_BITS = ~bitsOf(FIELDS.get("in_port")!);

/** A loop makes a trace thousands of steps long, so the size of one answer is bounded by these. */
const MAX_TRACES_PER_CALL = 16;
const MAX_STEPS_SHOWN = 200;
const MAX_PACKET_TEXT = 2048;

/** A bridge's way to run frames through its rules without sending them. */
interface Simulator {
  trace(packets: TracedPacket[]): Trace[] | Promise<Trace[]>;
  replay(inPort: number, frames: CapturedFrame[]): ReplayTally | Promise<ReplayTally>;
}

export class FlowQueries {
  readonly #model: KernelModel | undefined;

  constructor(private readonly flowSwitch: Switch, private readonly db: ManagerDatabase) {
    const { kernel, ruleSet } = flowSwitch;
    this.#model = kernel &&
      new KernelModel(ruleSet.classifier, kernel.publisher.pastCounters, kernel.gate);
  }

  rules(choice: RuleChoice): DumpedRule[] {
    return dumpRules(this.flowSwitch, this.db, choice);
  }

  async trace(bridge: string, packet: string): Promise<TraceReport> {
    const [answer] = await this.traceEach(bridge, [packet]);
    if (!("error" in answer)) return answer;
    throw new CommandError("command failed", answer.error, { argument: "packet" });
  }

  /** Answers for the first packets only, if there are many. The caller asks again for the rest. */
  traceEach(
    name: string,
    packets: readonly string[],
  ): Promise<(TraceReport | { error: string })[]> {
    const bridge = this.flowSwitch.bridgeNamed(name);
    return traceAll(this.flowSwitch, bridge, this.#simulatorOf(bridge), packets);
  }

  macs(name: string | undefined): AddressReport[] {
    const { flowSwitch } = this;
    const bridges = name === undefined ? flowSwitch.bridges : [flowSwitch.bridgeNamed(name)];
    return bridges.flatMap((bridge) => readAddresses(flowSwitch, bridge));
  }

  stats(): StatsReport {
    return readStats(this.flowSwitch);
  }

  replay(name: string, port: string | undefined, frames: string[]): Promise<ReplayReport> {
    const bridge = this.flowSwitch.bridgeNamed(name);
    const inPort = port === undefined
      ? firstPortOf(this.flowSwitch, bridge)
      : parsePort(port, bridge.portNames);
    if (inPort === undefined) throw new UserError(`${name} has no port ${quote(port!)}`);
    return replayAll(this.flowSwitch, this.#simulatorOf(bridge), inPort, frames.map(parseCaptured));
  }

  #simulatorOf(bridge: Bridge): Simulator {
    return simulatorOf(this.flowSwitch, this.#model, bridge);
  }
}

function simulatorOf(
  flowSwitch: Switch,
  model: KernelModel | undefined,
  bridge: Bridge,
): Simulator {
  if (bridge.kernel) {
    const view = viewOfKernelBridge(bridge.index, flowSwitch.kernel!.portsOf(bridge));
    return {
      trace: (packets) => model!.trace({ bridge: view, packets }),
      replay: (inPort, frames) => model!.replay({ bridge: view, inPort, frames }),
    };
  }
  const { pool, portSet } = flowSwitch.workers!;
  const ports = portSet.ports.filter((port) => port.bridge === bridge);
  const view = viewOfPorts(bridge.index, ports.length, ports.map((port) => port.stackedVlans));
  return {
    trace: (packets) => pool.ask("trace", { bridge: view, packets }),
    replay: (inPort, frames) => pool.ask("replay", { bridge: view, inPort, frames }),
  };
}

function firstPortOf({ kernel }: Switch, bridge: Bridge): number {
  return kernel?.portsOf(bridge).find((port) => port.isMember)?.number ?? 1;
}

function traceAll(
  flowSwitch: Switch,
  bridge: Bridge,
  simulator: Simulator,
  texts: readonly string[],
) {
  const parsed = texts.slice(0, MAX_TRACES_PER_CALL).map((text) => {
    try {
      return parseTraced(text, bridge);
    } catch (error) {
      if (error instanceof RuleError) return { error: error.message };
      throw error;
    }
  });
  const packets = parsed.flatMap((it) => "error" in it ? [] : it.packet);
  return flowSwitch.ruleSet.withSlotsHeld(async (ruleIn) => {
    const traces = await simulator.trace(packets);
    const failure = flowSwitch.failureOf(bridge);
    const warning = failure === undefined ? [] : [`These rules are not in force: ${failure}`];
    const portNames = hashedPortNames(flowSwitch, bridge);
    const limitationsOf = flowSwitch.limitations();
    return parsed.map((described) => {
      if ("error" in described) return described;
      const trace = traces.shift()!;
      const traced = report(trace, ruleIn);
      const { classifier } = flowSwitch.ruleSet;
      const missing = missingFields(classifier, bridge, described.given, trace.steps, ruleIn);
      const hits = new Set(
        trace.steps.flatMap((it) => "slot" in it && it.slot ? ruleIn(it.slot) : []),
      );
      const limitations = [...hits].flatMap((rule) =>
        limitationsOf(rule).map((text) => `In rule ${quote(rule.row.token)}, ${text}`)
      );
      return {
        ...traced,
        portNames,
        missingFields: missing.length > 0 ? missing : undefined,
        steps: [...warning, ...limitations, ...traced.steps],
      };
    });
  });
}

function hashedPortNames({ kernel }: Switch, bridge: Bridge): TraceReport["portNames"] {
  if (!bridge.kernel) return undefined;
  const hashed = kernel!.portsOf(bridge).filter((it) =>
    !isConfiguredPort(bridge.portNames, it.name)
  );
  return Object.fromEntries(hashed.map(({ number, name }) => [number, name]));
}

/** Fields as in a rule, or a whole frame in hexadecimal after an optional `in_port`. */
function parseTraced(text: string, { portNames }: Bridge): Described {
  const [, fields, hex] = /^\s*(?:(in_port[=:][^,\s]+)[,\s]+)?([\da-f]{8,})\s*$/i.exec(text) ?? [];
  if (hex === undefined) {
    if (text.length > MAX_PACKET_TEXT) {
      throw new RuleError(`a packet's description has at most ${MAX_PACKET_TEXT} characters`);
    }
    const key = toWords(parsePacketText(text, portNames));
    return { packet: { key }, given: fixedPartOf(text, portNames).mask };
  }
  if (hex.length % 2 !== 0 || hex.length < 2 * ETHERNET_BYTES || hex.length > 2 * MAX_FRAME_BYTES) {
    throw new RuleError(`a frame has ${ETHERNET_BYTES} to ${MAX_FRAME_BYTES} whole bytes`);
  }
  const inPort = toWords(parsePacketText(fields ?? "", portNames))[PORT_WORD];
  const given = FRAME_BITS | fixedPartOf(fields ?? "", portNames).mask;
  return { packet: { inPort, bytes: fromHex(hex) }, given };
}

function fromHex(hex: string): Uint8Array {
  const bytes = new Uint8Array(hex.length >> 1);
  return bytes.map((_, index) => parseInt(hex.slice(2 * index, 2 * index + 2), 16));
}

function report({ steps, outputs, isLeftAlone }: Trace, ruleIn: RuleIn): TraceReport {
  const lines = (part: readonly Step[]) => part.flatMap((step) => explain(step, ruleIn));
  const hidden = steps.length - MAX_STEPS_SHOWN;
  return {
    flows: steps.flatMap((step) => {
      if (!("slot" in step) || step.slot === 0) return [];
      const { table, priority, token } = ruleIn(step.slot).row;
      return { table, priority, token };
    }),
    outputs: outputs.map(({ port }) => port),
    undelivered: outputs.filter((it) => !it.isDelivered).map(({ port }) => port),
    rewrites: outputs.map(({ rewritten }) => rewritten),
    isLeftAlone,
    steps: hidden <= 0 ? lines(steps) : [
      ...lines(steps.slice(0, MAX_STEPS_SHOWN - 1)),
      `... ${hidden} more steps ...`,
      ...lines(steps.slice(-1)),
    ],
  };
}

function explain(step: Step, ruleIn: RuleIn): string[] {
  const indent = "  ".repeat(Math.min(step.depth, 16));
  if ("text" in step) return [indent + step.text];
  if (step.slot === 0) {
    const outcome = step.table === 0 ? "normal" : "drop";
    return [`${indent}table ${step.table}: no rule matches, which means ${outcome}`];
  }
  const { token, priority, match, actions } = ruleIn(step.slot).row;
  const head = `${indent}table ${step.table}: rule "${token}", priority ${priority}`;
  const isDrop = /^([\s,]|drop)*$/i.test(actions);
  return [`${head}, matches ${match || "everything"}`, ...isDrop ? [`${indent}  drop`] : []];
}

function parseCaptured(text: string): CapturedFrame {
  const [, length, hex] = /^(\d{1,10}):([\da-f]*)$/.exec(text) ?? [];
  if (hex === undefined) throw new UserError(`expected LENGTH:HEX, not ${quote(text)}`);
  return { length: Number(length), bytes: fromHex(hex) };
}

function replayAll(
  flowSwitch: Switch,
  simulator: Simulator,
  inPort: number,
  frames: CapturedFrame[],
) {
  return flowSwitch.ruleSet.withSlotsHeld(async (ruleIn): Promise<ReplayReport> => {
    const { bySlot, byPort, undelivered, dropped } = await simulator.replay(
      inPort,
      frames.reverse(),
    );
    return {
      rules: [...bySlot].map(([slot, [packets, bytes]]) => (
        { rule: slot === 0 ? undefined : describeRule(ruleIn(slot)), packets, bytes }
      )),
      outputs: [...byPort].map(([port, packets]) => ({ port, packets })),
      undelivered: [...undelivered],
      dropped,
    };
  });
}
