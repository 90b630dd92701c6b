/**
 * Both datapaths against a plain bridge, nftables and ovs-vswitchd, between network namespaces.
 * @module
 */
import { print } from "../../src/base/output.ts";
import { parseOptions } from "../../src/base/options.ts";
import type { JsonObject } from "../../src/base/json/json.ts";
import * as lab from "./forward/contenders.ts";
import * as home from "./forward/devices.ts";
import * as measures from "./forward/measures.ts";
import { Namespace } from "./forward/namespace.ts";
import { uncoveredTimes } from "./forward/new_port.ts";
import { mixOfRules, nftablesRuleset } from "./forward/rule_mix.ts";
import { median, percentile, tableRow, withSpread } from "./ovsdb/figures.ts";
import { installAgent } from "./ovsdb/servers.ts";
import { threadCpuMs } from "./machine/clock.ts";

const HELP = `Usage: deno task bench forward [--rounds N] [--workers N] [--only PATTERN] [--tune]
                               [--devices]

--only keeps the plain bridge and the switches whose names match, such as "nft|kernel$".
--devices compares the kernel bridge and nftables with ${home.DEVICES} devices' access and counts as well.
--tune measures only small frames, by the sender's processor time, which other load disturbs less.
Needs root, iperf3, iproute2, nftables and openvswitch-switch. All traffic stays in namespaces of
its own.
`;
const RULES = 1000;
const MASKS = 8;
/**
 * Small frames get this many short rounds for each of TCP's, so that the machine drifts less in
 * one.
 */
const SHORT_ROUNDS = 3;
const WITH_DEVICES = "kernel with devices";
const RATE_WIDTHS = [22, 20, 10, 12];
const COST_WIDTHS = [22, 12, 10, 12, 12];

interface Contender {
  readonly name: string;
  readonly network: lab.Network;
  readonly agent?: lab.RunningAgent;
  /** An agent with the same rows and no bridge. */
  readonly idleAgent?: lab.RunningAgent;
}

type Starter = (network: lab.Network) => Promise<Partial<Contender> | void>;

function nftables(ruleset: string): Starter {
  return async (network) => {
    await lab.addLinuxBridge(network);
    await lab.addNftables(network, ruleset);
  };
}

/** The plain bridge comes first. */
function starters(stack: AsyncDisposableStack, program: string, workers: number) {
  const idleAgents = new Map<number, lab.RunningAgent>();
  const ours = (bridge: JsonObject, count: number, masks: number): Starter => async (network) => {
    const rules = mixOfRules(count, masks);
    if (bridge.kernel) await lab.addLinuxBridge(network);
    if (!idleAgents.has(count)) {
      const empty = stack.use(await Namespace.create());
      idleAgents.set(count, await lab.startAgent(stack, empty, program, {}, rules));
    }
    const settings = { bridges: { br0: bridge }, workers };
    const agent = await lab.startAgent(stack, network.middle, program, settings, rules);
    return { agent, idleAgent: idleAgents.get(count) };
  };
  return new Map<string, Starter>([
    ["plain bridge", lab.addLinuxBridge],
    ["nftables with sets", nftables(nftablesRuleset(RULES))],
    ["kernel", ours(lab.KERNEL_BRIDGE, RULES, MASKS)],
    ["kernel, 10,000 rules", ours(lab.KERNEL_BRIDGE, 10 * RULES, MASKS)],
    ["kernel, 80 masks", ours(lab.KERNEL_BRIDGE, RULES, 10 * MASKS)],
    ["Workers", ours(lab.WORKERS_BRIDGE, RULES, MASKS)],
    ["ovs-vswitchd", (network) => lab.startVswitchd(stack, network, mixOfRules(RULES, MASKS))],
  ]);
}

function deviceStarters(stack: AsyncDisposableStack, program: string) {
  const ours = (more: JsonObject): Starter => async (network) => {
    await lab.addLinuxBridge(network);
    const settings = { bridges: { br0: lab.KERNEL_BRIDGE }, ...more };
    const rules = mixOfRules(RULES, MASKS);
    const agent = await lab.startAgent(stack, network.middle, program, settings, rules);
    if (more.devices) await home.addDeviceRows(agent);
    return { agent };
  };
  return new Map<string, Starter>([
    ["plain bridge", lab.addLinuxBridge],
    ["nftables with devices", nftables(nftablesRuleset(RULES) + home.nftablesDevices())],
    ["kernel", ours({})],
    [WITH_DEVICES, ours({ devices: { leases: "leases" } })],
  ]);
}

async function compareRates(
  title: string,
  measure: (network: lab.Network) => Promise<number> | number,
  contenders: readonly Contender[],
  rounds: number,
): Promise<void> {
  for (const { network } of contenders) await measure(network);
  const results = contenders.map(() => ({ rates: [] as number[], agentMs: 0, elapsedMs: 0 }));
  for (let round = 0; round < rounds; round++) {
    const order = [...contenders.keys()];
    for (const index of round % 2 === 0 ? order : order.reverse()) {
      const { network, agent } = contenders[index];
      const agentMs = () => agent ? measures.cpuMs(agent.pid) : 0;
      const before = { agentMs: agentMs(), atMs: performance.now() };
      results[index].rates.push(await measure(network));
      results[index].agentMs += agentMs() - before.agentMs;
      results[index].elapsedMs += performance.now() - before.atMs;
    }
  }
  print(`\n${tableRow([title, "of plain (min-max)", "rate", "agent CPU"], RATE_WIDTHS)}`);
  for (const [index, { name, agent }] of contenders.entries()) {
    const { rates, agentMs, elapsedMs } = results[index];
    const ratios = withSpread(rates.map((rate, round) => rate / results[0].rates[round]));
    const cpu = agent ? `${(100 * agentMs / elapsedMs).toFixed(0)}%` : "";
    print(tableRow([name, ratios, median(rates).toFixed(1), cpu], RATE_WIDTHS));
  }
}

async function reportCosts(contenders: readonly Contender[]): Promise<void> {
  print(`\n${tableRow(["", "commit us", "p99", "added MiB", "of it BPF"], COST_WIDTHS)}`);
  for (const { name, network, agent, idleAgent } of contenders) {
    if (agent === undefined || idleAgent === undefined) continue;
    const bpf = measures.bpfMib(agent.pid);
    const added = measures.anonymousMib(agent.pid) - measures.anonymousMib(idleAgent.pid) + bpf;
    const delays = await measures.commitToEffect(network, agent.client);
    const [middle, tail] = [0.5, 0.99].map((at) => Math.round(percentile(delays, at)));
    print(tableRow([name, middle, tail, added.toFixed(1), bpf.toFixed(1)], COST_WIDTHS));
  }
}

async function reportNewPort(contenders: readonly Contender[]): Promise<void> {
  const contender = contenders.find(({ name }) => name === "kernel");
  if (contender === undefined) return;
  const times = await uncoveredTimes(contender.network);
  const [middle, most] = [median(times), Math.max(...times)].map(Math.round);
  print(`\nA new port of the kernel bridge is uncovered for ${middle} us, at most ${most}.\n`);
}

async function reportDevices(contenders: readonly Contender[]): Promise<void> {
  const { network, agent } = contenders.find(({ name }) => name === WITH_DEVICES) ?? {};
  if (network === undefined || agent === undefined) return;
  const share = await home.countedShare(network, agent);
  print(`\nThe agent counted ${(100 * share).toFixed(2)}% of the bytes that a device sent.\n`);
  print(
    `The kernel uses ${measures.bpfMib(agent.pid).toFixed(1)} MiB for the maps and programs.\n`,
  );
}

export async function run(args: string[]): Promise<void> {
  const { values } = parseOptions(args, {
    rounds: { type: "string", default: "11" },
    workers: { type: "string", default: `${navigator.hardwareConcurrency}` },
    only: { type: "string", default: "" },
    devices: { type: "boolean" },
    tune: { type: "boolean" },
    help: { type: "boolean" },
  });
  if (values.help) return print(HELP);
  await using stack = new AsyncDisposableStack();
  const contenders: Contender[] = [];
  const program = await installAgent();
  const candidates = values.devices
    ? deviceStarters(stack, program)
    : starters(stack, program, Number(values.workers));
  const frames = values.devices ? home.DEVICE_FRAMES : measures.FLOW_FRAMES;
  for (const [name, start] of candidates) {
    if (contenders.length > 0 && !new RegExp(values.only).test(name)) continue;
    const network = await lab.makeNetwork(stack);
    const started = await start(network);
    contenders.push({ name, network, ...started ?? {} });
  }
  const rounds = Number(values.rounds);
  print(
    `Medians of ${rounds} rounds (${
      SHORT_ROUNDS * rounds
    } for small frames), after one to warm up; ${values.workers} Workers.\n`,
  );
  if (values.tune) {
    // A frame crosses a Linux bridge on its sender's thread.
    const measure = (network: lab.Network) => measures.smallFrames(network, frames, threadCpuMs);
    return await compareRates("64 bytes, per CPU ms", measure, contenders, SHORT_ROUNDS * rounds);
  }
  await compareRates("TCP, Gbit/s", measures.tcpGigabits, contenders, rounds);
  const smallFrames = (network: lab.Network) => measures.smallFrames(network, frames);
  await compareRates("64 bytes, 1,000/s", smallFrames, contenders, SHORT_ROUNDS * rounds);
  if (values.devices) return await reportDevices(contenders);
  await reportCosts(contenders);
  await reportNewPort(contenders);
}
