/** The installed agent against ovs-vswitchd's userspace datapath, between network namespaces. @module */
import { UserError } from "../../src/base/errors.ts";
import { print } from "../../src/base/output.ts";
import { parseOptions } from "../../src/cli/command.ts";
import type { OvsdbClient } from "../../src/client/client.ts";
import type { JsonObject } from "../../src/json/json.ts";
import { runTool } from "../build/task.ts";
import * as lab from "./forward/contenders.ts";
import { Wire } from "./forward/wire.ts";
import { median, percentile, tableRow, withSpread } from "./ovsdb/figures.ts";
import { installAgent } from "./ovsdb/servers.ts";

const HELP = `Usage: deno task bench forward [--rounds N] [--workers N] [--only TEXT]

Needs root, iperf3, iproute2 and openvswitch-switch. All traffic stays in namespaces of its own.
`;
const WIDTHS = [38, 7, 21, 10, 14];
const ROUND_SECONDS = 1;
const FLOWS = 64;
const COMMITS = 1000;

interface Workload {
  readonly name: string;
  measure(network: lab.Network): Promise<number> | number;
}

const WORKLOADS: Workload[] = [
  { name: "TCP, 1,000 rules (Gbit/s)", measure: tcpGigabits },
  { name: "64-byte packets delivered (1,000/s)", measure: smallPackets },
];

async function tcpGigabits({ left }: lab.Network): Promise<number> {
  const command = ["iperf3", "--client", lab.RIGHT_ADDRESS, "--time", `${ROUND_SECONDS}`, "--json"];
  const { end, error } = JSON.parse(await runTool(left.wrap(...command)));
  if (error !== undefined) throw new UserError(`iperf3: ${error}`);
  return end.sum_received.bits_per_second / 1e9;
}

/** UDP, 64 bytes with the checksum that a wire would add, from MAC address 02:00:00:00:00:`from`. */
function udpFrame(from: number, to: number, sourcePort: number): Uint8Array {
  const frame = new Uint8Array(60);
  frame.set([2, 0, 0, 0, 0, to, 2, 0, 0, 0, 0, from, 8, 0]);
  frame.set([0x45, 0, 0, 46, 0, 0, 0, 0, 64, 17, 0, 0, 10, 0, 1, from, 10, 0, 1, to], 14);
  frame.set([sourcePort >> 8, sourcePort & 0xff, 0, 9, 0, 26], 34);
  return frame;
}

/** One core sends as fast as it can, and the far host's interface counts what arrives. */
function smallPackets({ left, right }: lab.Network): number {
  {
    using answerer = new Wire(right);
    answerer.send([udpFrame(2, 1, 9)]); // So that the destination is learnt.
  }
  using wire = new Wire(left);
  const frames = Array.from({ length: FLOWS }, (_, flow) => udpFrame(1, 2, 1024 + flow));
  const sendFor = (ms: number) => {
    for (const end = performance.now() + ms; performance.now() < end;) wire.send(frames);
    return { atMs: performance.now(), packets: right.receivedPackets("eth0") };
  };
  const start = sendFor(100), end = sendFor(1000 * ROUND_SECONDS);
  return (end.packets - start.packets) / (end.atMs - start.atMs);
}

/** From sending a transaction until a frame that was sent after its reply arrives, changed by it. */
async function commitToEffect({ left, right }: lab.Network, client: OvsdbClient): Promise<void> {
  using sender = new Wire(left), receiver = new Wire(right);
  const transact = (operation: JsonObject) =>
    client.transact("Open_vSwitch", [{ table: "Openflow_Config", ...operation }]);
  const row = {
    bridge: "br0",
    token: "probe",
    priority: 60_000,
    rule: "in_port=1",
    action: "drop",
  };
  const [{ uuid }] = await transact({ op: "insert", row });
  const microseconds: number[] = [];
  for (let round = 0; round < COMMITS; round++) {
    const mark = round & 0xff, action = `mod_dl_src:2:0:0:0:1:${mark.toString(16)},output:2`;
    const start = performance.now();
    await transact({ op: "update", where: [["_uuid", "==", uuid!]], row: { action } });
    sender.send([udpFrame(1, 3, 9)]);
    let arrived: Uint8Array | undefined;
    while (arrived === undefined) {
      const frames = receiver.receive(1000);
      if (frames.length === 0) throw new UserError("a frame was lost after a commit");
      arrived = frames.find((frame) => frame[5] === 3);
    }
    microseconds.push(1000 * (performance.now() - start));
    if (arrived[11] !== mark) throw new UserError("a frame met the rule from before the commit");
  }
  const [middle, tail] = [0.5, 0.99].map((at) => Math.round(percentile(microseconds, at)));
  print(`\nOne of 1,000 rules changed, commit to effect: median ${middle} us, p99 ${tail} us\n`);
}

export async function run(args: string[]): Promise<void> {
  const { values } = parseOptions(args, {
    rounds: { type: "string", default: "7" },
    workers: { type: "string", default: `${navigator.hardwareConcurrency}` },
    only: { type: "string", default: "" },
    help: { type: "boolean" },
  });
  if (values.help) return print(HELP);
  await using stack = new AsyncDisposableStack();
  const networks = [await lab.makeNetwork(stack), await lab.makeNetwork(stack)];
  for (const { right } of networks) lab.startOn(stack, right.wrap("iperf3", "--server"));
  const client = await lab.startOurs(
    stack,
    networks[0],
    await installAgent(),
    Number(values.workers),
  );
  await lab.startTheirs(stack, networks[1]);
  print(`Medians of ${values.rounds} rounds, after one to warm up; ${values.workers} Workers.\n`);
  print(tableRow(["", "target", "times OVS (min-max)", "ours", "ovs-vswitchd"], WIDTHS));
  for (const { name, measure } of WORKLOADS.filter((it) => it.name.includes(values.only))) {
    for (const network of networks) await measure(network);
    const results: number[][] = [[], []], [ours, theirs] = results;
    for (let round = 0; round < Number(values.rounds); round++) {
      for (const side of round % 2 === 0 ? [0, 1] : [1, 0]) {
        results[side].push(await measure(networks[side]));
      }
    }
    const ratios = withSpread(ours.map((figure, round) => figure / theirs[round]));
    print(tableRow([name, 1, ratios, ...results.map((side) => median(side).toFixed(1))], WIDTHS));
  }
  await commitToEffect(networks[0], client);
}
