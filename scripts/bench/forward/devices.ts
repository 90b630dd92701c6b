/** A home of devices on the bridge, for the agent and for nftables, and what is measured of it. @module */
import { callAgent } from "../../../src/client/commands.ts";
import { DEVICE_COMMANDS } from "../../../src/features/devices/commands.ts";
import type { Network, RunningAgent } from "./contenders.ts";
import { udpFrame } from "./measures.ts";
import { Wire } from "./wire.ts";

export const DEVICES = 250;
/** The first devices send. The rest are paused. */
const SENDERS = 200;
/** Devices are numbered from this, after the two hosts. */
const FIRST = 3;
const COUNTED_ROUNDS = 500;

const numbers = Array.from({ length: DEVICES }, (_, index) => FIRST + index);
const macOf = (number: number) => `02:00:00:00:00:${number.toString(16).padStart(2, "0")}`;
const isPaused = (number: number) => number >= FIRST + SENDERS;
const hasBedtime = (number: number) => number % 2 === 0;

/** One frame from each device that sends. */
export const DEVICE_FRAMES = numbers.slice(0, SENDERS).map((number) => udpFrame(number, 2, 1024));

/** The ends of a bedtime that does not fall within the run. */
function bedtime(): string[] {
  const hour = new Date().getHours();
  return [hour + 3, hour + 11].map((it) => `${String(it % 24).padStart(2, "0")}:00`);
}

export async function addDeviceRows({ client }: RunningAgent): Promise<void> {
  const inserts = numbers.map((number) => ({
    op: "insert",
    table: "Device_Config",
    row: {
      mac: macOf(number),
      ...isPaused(number) && { paused: true },
      ...hasBedtime(number) && { schedule: bedtime().join("-") },
    },
  }));
  await client.transact("Open_vSwitch", inserts);
}

/** The same pauses, bedtime and counts. The time is tested first, which spares it two lookups. */
export function nftablesDevices(): string {
  const set = (name: string, members: number[], options = "") =>
    `set ${name} { type ether_addr; ${options} elements = { ${members.map(macOf).join(", ")} } }`;
  const atNight = `meta hour "${bedtime().join('"-"')}"`;
  return `table bridge home {
    ${set("paused", numbers.filter(isPaused))}
    ${set("bedtime", numbers.filter(hasBedtime))}
    ${set("sent", numbers, "flags dynamic; size 8192; counter;")}
    ${set("received", numbers, "flags dynamic; size 8192; counter;")}
    chain gate {
      type filter hook prerouting priority -10
      ether saddr @paused drop
      ether daddr @paused drop
      ${atNight} ether saddr @bedtime drop
      ${atNight} ether daddr @bedtime drop
      add @sent { ether saddr }
      add @received { ether daddr }
    }
  }\n`;
}

/** Returns the bytes that the agent counts for a device, over those that the device has sent. */
export async function countedShare(network: Network, agent: RunningAgent): Promise<number> {
  const counted = async () => {
    const who = macOf(FIRST);
    return (await callAgent(agent.controlSocket, DEVICE_COMMANDS.device, { who })).up_bytes;
  };
  using wire = new Wire(network.left);
  const before = await counted();
  for (let round = 0; round < COUNTED_ROUNDS; round++) wire.send(DEVICE_FRAMES);
  return (await counted() - before) / (COUNTED_ROUNDS * DEVICE_FRAMES[0].length);
}
