/** The switch's commands on the control socket. Each answers in JSON (see reports.ts). @module */
import { UserError } from "../../base/errors.ts";
import type { ControlCommand } from "../../base/control_command.ts";
import type { ManagerDatabase } from "../../manager/manager.ts";
import type { Bridge } from "../bridge.ts";
import { type BridgeView, viewOfPorts } from "../datapath/bridge_view.ts";
import { ETHERNET_BYTES } from "../datapath/frame.ts";
import type { Step, Trace, TracedPacket } from "../datapath/tracer.ts";
import { dumpPage } from "./dump.ts";
import { describeRule, readAddresses, readStats } from "./inspect.ts";
import { PORT_WORD, toWords } from "../datapath/key.ts";
import { MAX_FRAME_BYTES } from "../limits.ts";
import type { CapturedFrame } from "../datapath/pcap.ts";
import type { ReplayReport, TraceReport } from "./reports.ts";
import type { Rule } from "../rule_set.ts";
import { quote, RuleError } from "../rules/error.ts";
import { parsePacketText } from "../rules/match.ts";
import { parsePort } from "../rules/values.ts";
import type { Switch } from "../switch.ts";

type RuleIn = (slot: number) => Rule;

/** A loop makes a trace thousands of steps long, so the size of one answer is bounded by these. */
const MAX_TRACES_PER_CALL = 16;
const MAX_STEPS_SHOWN = 200;
const MAX_PACKET_TEXT = 2048;

export function flowCommands(datapath: Switch, db: ManagerDatabase): ControlCommand[] {
  const command = (
    name: string,
    usage: string,
    [minArgs, maxArgs]: [number, number],
    answer: (args: string[]) => unknown,
  ): ControlCommand => {
    const run = async (args: string[]) => `${JSON.stringify(await answer(args))}\n`;
    return { name, usage, minArgs, maxArgs, run };
  };
  return [
    command("flow/trace", "BRIDGE PACKET...", [1, Infinity], ([bridge, ...packets]) => {
      return traceAll(datapath, datapath.bridgeNamed(bridge), packets);
    }),
    command("flow/dump", "[BRIDGE [AFTER-UUID]]", [0, 2], ([bridge, after = ""]) => {
      return dumpPage(datapath, db, bridge, after);
    }),
    command("flow/macs", "[BRIDGE]", [0, 1], ([name]) => {
      const bridges = name ? [datapath.bridgeNamed(name)] : datapath.bridges;
      return bridges.flatMap((bridge) => readAddresses(datapath, bridge));
    }),
    command("flow/stats", "", [0, 0], () => readStats(datapath)),
    command(
      "flow/replay",
      "BRIDGE PORT LENGTH:HEX...",
      [2, Infinity],
      ([bridge, port, ...rest]) => {
        return replayAll(datapath, datapath.bridgeNamed(bridge), port, rest.map(parseCaptured));
      },
    ),
  ];
}

/** Answers for the first packets only, if there are many. The caller asks again for the rest. */
function traceAll(datapath: Switch, bridge: Bridge, texts: readonly string[]) {
  const parsed = texts.slice(0, MAX_TRACES_PER_CALL).map((text) => {
    try {
      return parseTraced(text, bridge);
    } catch (error) {
      if (error instanceof RuleError) return { error: error.message };
      throw error;
    }
  });
  const packets = parsed.filter((packet): packet is TracedPacket => !("error" in packet));
  return datapath.ruleSet.withSlotsHeld(async (ruleIn) => {
    const traces = await datapath.pool.ask("trace", { bridge: viewOf(bridge), packets });
    return parsed.map((packet) => "error" in packet ? packet : report(traces.shift()!, ruleIn));
  });
}

function viewOf({ index, ports }: Bridge): BridgeView {
  return viewOfPorts(index, ports.length);
}

/** Fields as in a rule, or a whole frame in hexadecimal after an optional `in_port`. */
function parseTraced(text: string, { portNames }: Bridge): TracedPacket {
  const [, fields, hex] = /^\s*(?:(in_port[=:][^,\s]+)[,\s]+)?([\da-f]{8,})\s*$/i.exec(text) ?? [];
  if (hex === undefined) {
    if (text.length <= MAX_PACKET_TEXT) return { key: toWords(parsePacketText(text, portNames)) };
    throw new RuleError(`a packet's description has at most ${MAX_PACKET_TEXT} characters`);
  }
  if (hex.length % 2 !== 0 || hex.length < 2 * ETHERNET_BYTES || hex.length > 2 * MAX_FRAME_BYTES) {
    throw new RuleError(`a frame has ${ETHERNET_BYTES} to ${MAX_FRAME_BYTES} whole bytes`);
  }
  return {
    inPort: toWords(parsePacketText(fields ?? "", portNames))[PORT_WORD],
    bytes: fromHex(hex),
  };
}

function fromHex(hex: string): Uint8Array {
  const bytes = new Uint8Array(hex.length >> 1);
  return bytes.map((_, index) => parseInt(hex.slice(2 * index, 2 * index + 2), 16));
}

function report({ steps, outputs }: Trace, ruleIn: RuleIn): TraceReport {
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

function replayAll(datapath: Switch, bridge: Bridge, portText: string, frames: CapturedFrame[]) {
  const inPort = parsePort(portText, bridge.portNames);
  if (inPort === undefined) throw new UserError(`${bridge.name} has no port ${quote(portText)}`);
  return datapath.ruleSet.withSlotsHeld(async (ruleIn): Promise<ReplayReport> => {
    const job = { bridge: viewOf(bridge), inPort, frames: frames.reverse() };
    const { bySlot, byPort, undelivered, dropped } = await datapath.pool.ask("replay", job);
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
