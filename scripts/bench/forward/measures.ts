/**
 * What is measured of a switch: its rates, its delay after a commit, and its agent's costs.
 * @module
 */
import { UserError } from "../../../src/base/errors.ts";
import type { OvsdbClient } from "../../../src/client/client.ts";
import type { JsonObject } from "../../../src/base/json/json.ts";
import { runTool } from "../../build/task.ts";
import { type Network, RIGHT_ADDRESS } from "./contenders.ts";
import { Wire } from "./wire.ts";

const TCP_BYTES = "768M";
const WARM_UP_MS = 10;
const ROUND_MS = 80;
const FLOWS = 64;
const COMMITS = 500;
const MIB = 1024 * 1024;

export async function tcpGigabits({ left }: Network): Promise<number> {
  const command = ["iperf3", "--client", RIGHT_ADDRESS, "--bytes", TCP_BYTES, "--json"];
  const { end, error } = JSON.parse(await runTool(left.wrap(...command)));
  if (error !== undefined) throw new UserError(`iperf3: ${error}`);
  return end.sum_received.bits_per_second / 1e9;
}

/**
 * UDP, 64 bytes with the checksum that a wire would add, from MAC address 02:00:00:00:00:`from`.
 */
export function udpFrame(from: number, to: number, sourcePort: number): Uint8Array {
  const frame = new Uint8Array(60);
  frame.set([2, 0, 0, 0, 0, to, 2, 0, 0, 0, 0, from, 8, 0]);
  frame.set([0x45, 0, 0, 46, 0, 0, 0, 0, 64, 17, 0, 0, 10, 0, 1, from, 10, 0, 1, to], 14);
  frame.set([sourcePort >> 8, sourcePort & 0xff, 0, 9, 0, 26], 34);
  return frame;
}

export const FLOW_FRAMES = Array.from({ length: FLOWS }, (_, flow) => udpFrame(1, 2, 1024 + flow));

/** The rate in thousands of frames a second. One core sends, and the far host counts arrivals. */
export function smallFrames(
  { left, right }: Network,
  frames: readonly Uint8Array[],
  nowMs = () => performance.now(),
): number {
  {
    using answerer = new Wire(right);
    answerer.send([udpFrame(2, 1, 9)]); // So that the destination is learnt.
  }
  using wire = new Wire(left);
  const sendFor = (ms: number) => {
    for (const end = performance.now() + ms; performance.now() < end;) wire.send(frames);
    return { atMs: nowMs(), packets: right.receivedPackets("eth0") };
  };
  const start = sendFor(WARM_UP_MS);
  const end = sendFor(ROUND_MS);
  return (end.packets - start.packets) / (end.atMs - start.atMs);
}

/**
 * Microseconds from sending each transaction until a frame that was sent after its reply arrives,
 * changed by it.
 */
export async function commitToEffect(network: Network, client: OvsdbClient): Promise<number[]> {
  using sender = new Wire(network.left);
  using receiver = new Wire(network.right);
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
    const mark = round & 0xff;
    const action = `mod_dl_src:2:0:0:0:1:${mark.toString(16)},output:2`;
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
  return microseconds;
}

/** The processor time of all the process's threads. */
export function cpuMs(pid: number): number {
  const fields = Deno.readTextFileSync(`/proc/${pid}/stat`).split(") ")[1].split(" ");
  return 10 * (Number(fields[11]) + Number(fields[12]));
}

export function anonymousMib(pid: number): number {
  return Number(/^RssAnon:\s*(\d+)/m.exec(Deno.readTextFileSync(`/proc/${pid}/status`))![1]) / 1024;
}

/** The kernel memory of the process's BPF maps and programs. */
export function bpfMib(pid: number): number {
  let bytes = 0;
  for (const { name } of Deno.readDirSync(`/proc/${pid}/fdinfo`)) {
    const info = Deno.readTextFileSync(`/proc/${pid}/fdinfo/${name}`);
    bytes += Number(/^memlock:\s*(\d+)/m.exec(info)?.[1] ?? 0);
  }
  return bytes / MIB;
}
