/** How long frames still pass after `pause` has been sent to the agent. @module */
import { sleep, systemClock } from "../../../src/base/clock.ts";
import { formatMac } from "../../../src/base/address_text.ts";
import { OvsdbClient } from "../../../src/client/client.ts";
import { AgentConnection } from "../../../src/client/commands.ts";
import { DEVICE_COMMANDS } from "../../../src/features/devices/commands.ts";
import { type Crowd, FIRST_DEVICE, frameBetween } from "./crowd.ts";

const ROUNDS = 9;
const GROUPS = 8;
const FRAME_GAP_MS = 0.1;
const PATIENCE_MS = 5000;

/** Gives each device a stored row with a name, and a group that has a bedtime, or one of its own. */
export async function configure(socket: string, size: number, hasOwn: boolean): Promise<void> {
  const insert = (table: string, row: Record<string, string>) => ({
    op: "insert",
    table,
    row: { ...row, os_persist: true },
  });
  const hour = new Date(Date.now() + 6 * 3600_000).getHours();
  const minute = (number: number) => String(number).padStart(2, "0");
  const groups = Array.from(
    { length: GROUPS },
    (_, at) =>
      insert("Device_Group", { name: `group-${at}`, schedule: `${hour}:0${at}-${hour}:30` }),
  );
  const devices = Array.from({ length: size }, (_, at) =>
    insert("Device_Config", {
      mac: formatMac(BigInt(FIRST_DEVICE + at)),
      name: `named-${at}`,
      group: `group-${at % GROUPS}`,
      ...hasOwn && { schedule: `${hour}:${minute(at % 32)}-${(hour + 1) % 24}:${minute(at >> 5)}` },
    }));
  using client = await OvsdbClient.connect(socket);
  await client.transact("Open_vSwitch", [...groups, ...devices]);
}

/** Returns each round's milliseconds to the first frame that is stopped. The first round has the agent's
 * first write command. */
export async function timePauses(crowd: Crowd, controlSocket: string): Promise<number[]> {
  const [sender, receiver] = crowd.wires;
  const frames = [frameBetween(FIRST_DEVICE, FIRST_DEVICE + 1)];
  const who = "named-0";
  const agent = await AgentConnection.open(controlSocket);
  const nap = new Int32Array(new SharedArrayBuffer(4));
  // A frame crosses the bridge within the call that sends it.
  const passes = () => {
    sender.send(frames);
    return receiver.receive(0).length > 0;
  };
  const times: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    await sleep(systemClock, 300);
    while (receiver.receive(0).length > 0);
    if (!passes()) throw new Error("no frame passes before the pause");
    const startMs = performance.now();
    const reply = agent.call(DEVICE_COMMANDS.pause, { who, seconds: 1800 });
    // The last frame that passes would be too early a time, if the sender stalls after it.
    while (passes()) {
      if (performance.now() - startMs > PATIENCE_MS) {
        throw new Error("the pause has stopped nothing");
      }
      // Without an `await` the request cannot leave.
      await Promise.resolve(Atomics.wait(nap, 0, 0, FRAME_GAP_MS));
    }
    times.push(performance.now() - startMs);
    await reply;
    await agent.call(DEVICE_COMMANDS.resume, { who });
  }
  agent.close();
  return times;
}
