/** What following the devices costs: at rest, for the command `devices`, and in a flood. @module */
import { dirname } from "node:path";
import { sleep, systemClock } from "../../src/base/clock.ts";
import { parseOptions } from "../../src/base/options.ts";
import { print } from "../../src/base/output.ts";
import { callAgent } from "../../src/client/commands.ts";
import { DEVICE_COMMANDS } from "../../src/features/devices/commands.ts";
import { runTool } from "../build/task.ts";
import { Crowd, FIRST_STRANGER, speak } from "./devices/crowd.ts";
import { configure, timePauses } from "./devices/pause.ts";
import { allowCores, pinToOneCore } from "./machine/cores.ts";
import { median, percentile, tableRow } from "./ovsdb/figures.ts";
import { LoadClient, Requests } from "./ovsdb/load_client.ts";
import * as servers from "./ovsdb/servers.ts";

const HELP =
  `Usage: deno task bench devices [--only idle,list,pause,flood] [--seconds N] [--program FILE]

Needs root, for network namespaces. --seconds is how long the agents stay idle; by default 120.
--program is an installed ovsagent; by default the checkout is installed.
`;
const HOME_SIZE = 250;
const SETTLE_MS = 5000;
const LIST_SIZES = [250, 500, 1000, 2000];
const LIST_ROUNDS = 9;
/** The number of devices, and whether each has a schedule of its own. */
const PAUSE_HOMES = [[25, false], [250, false], [1024, false], [1024, true]] as const;
const STRANGERS = 50_000;
const WIDTHS = [52, 14, 14, 14];

type Rig = Awaited<ReturnType<typeof startRig>>;

async function startRig(program: string, size: number, followsDevices = true) {
  const crowd = await Crowd.create(size);
  const bridges = { "br-lan": { kernel: true } };
  const more = { bridges, ...followsDevices ? { devices: { leases: crowd.leaseFile } } : {} };
  const agent = crowd.router.enter(() => servers.startAgent(program, undefined, { more }));
  crowd.defer(() => agent.stop());
  const folder = dirname(agent.socket);
  return {
    crowd,
    agent,
    count: async () =>
      (await callAgent(`${folder}/ovsagent.ctl`, DEVICE_COMMANDS.devices, {})).length,
    runTool: (...args: string[]) =>
      runTool([program, "--config", `${folder}/ovsagent.jsonc`, ...args]),
    [Symbol.asyncDispose]: () => crowd.disposeAsync(),
  };
}

/** The three agents run at the same time. The memory is the median of a reading each second. */
async function measureIdle(program: string, seconds: number): Promise<void> {
  await using without = await startRig(program, HOME_SIZE, false);
  await using quiet = await startRig(program, HOME_SIZE);
  await using busy = await startRig(program, HOME_SIZE);
  const rigs: [string, Rig][] = [
    ['without "devices"', without],
    [`${HOME_SIZE} silent devices`, quiet],
    [`${HOME_SIZE} that all talk, with 5 kernel notices a second`, busy],
  ];
  await sleep(systemClock, SETTLE_MS);
  const cpuBefore = rigs.map(([, { agent }]) => servers.cpuMsOf(agent.pid));
  const memory = rigs.map((): number[] => []);
  const startMs = performance.now();
  for (let step = 0; performance.now() - startMs < 1000 * seconds; step++) {
    await Promise.all([busy.crowd.stir(), sleep(systemClock, 200)]);
    if (step % 5 !== 0) continue;
    busy.crowd.chatter();
    rigs.forEach(([, { agent }], at) => memory[at].push(servers.memoryOf(agent.pid).anonymous));
  }
  const elapsedMs = performance.now() - startMs;
  print(tableRow(["Idle", "% of a core", "anonymous MiB", "at most"], WIDTHS));
  rigs.forEach(([name, { agent }], at) => {
    const share = 100 * (servers.cpuMsOf(agent.pid) - cpuBefore[at]) / elapsedMs;
    const figures = [median(memory[at]), Math.max(...memory[at])].map((it) => it.toFixed(1));
    print(tableRow([name, share.toFixed(2), ...figures], WIDTHS));
  });
  await expectCount(busy, HOME_SIZE);
}

async function measureList(program: string): Promise<void> {
  print(
    tableRow(["\ndevices --json", "ms", "agent's ms", "µs a device"], [53, ...WIDTHS.slice(1)]),
  );
  for (const size of LIST_SIZES) {
    await using rig = await startRig(program, size);
    const times: number[] = [], cpu: number[] = [];
    for (let round = 0; round < LIST_ROUNDS; round++) {
      await sleep(systemClock, 200);
      const startMs = performance.now(), cpuMs = servers.cpuMsOf(rig.agent.pid);
      const { length } = JSON.parse(await rig.runTool("devices", "--json"));
      times.push(performance.now() - startMs);
      cpu.push(servers.cpuMsOf(rig.agent.pid) - cpuMs);
      if (length !== size) throw new Error(`${length} of ${size} devices are listed`);
    }
    const figures = [median(times), median(cpu), 1000 * median(cpu) / size];
    print(tableRow([`${size} devices`, ...figures.map((it) => it.toFixed(0))], WIDTHS));
  }
}

async function measurePause(program: string): Promise<void> {
  const heads = ["\nFrom `pause` to a stopped frame, in ms", "the first", "median", "at worst"];
  print(tableRow(heads, [53, ...WIDTHS.slice(1)]));
  for (const [size, hasOwn] of PAUSE_HOMES) {
    await using rig = await startRig(program, size);
    await configure(rig.agent.socket, size, hasOwn);
    // At rest the agent collects its garbage, and with it the code that it has compiled.
    await sleep(systemClock, SETTLE_MS);
    // On the sender's core, the agent would stop the frames just by running.
    await allowCores("0", rig.agent.pid);
    await using _pin = await pinToOneCore();
    const times = await timePauses(rig.crowd, `${dirname(rig.agent.socket)}/ovsagent.ctl`);
    const figures = [times[0], median(times), Math.max(...times)].map((it) => it.toFixed(1));
    const bedtime = hasOwn ? "a bedtime of its own" : "a group's bedtime";
    print(tableRow([`${size} devices, each with ${bedtime}`, ...figures], WIDTHS));
  }
}

/** The strangers come within a few seconds, and stay. All the while a client asks for an echo. */
async function measureFlood(program: string): Promise<void> {
  await using rig = await startRig(program, HOME_SIZE);
  const client = new LoadClient(rig.agent.socket);
  const echo = new Requests(1, () => ["echo", []]);
  const waits: number[] = [];
  let peakMib = 0;
  const cpuBefore = servers.cpuMsOf(rig.agent.pid), startMs = performance.now();
  for (let sent = 0; performance.now() - startMs < 25_000; sent += 100) {
    if (sent < STRANGERS) speak(rig.crowd.wires[0], FIRST_STRANGER + sent, 100);
    const askedMs = performance.now();
    client.run(echo);
    waits.push(performance.now() - askedMs);
    peakMib = Math.max(peakMib, servers.memoryOf(rig.agent.pid).anonymous);
    await sleep(systemClock, sent < STRANGERS ? 5 : 20);
  }
  client.close();
  const share = 100 * (servers.cpuMsOf(rig.agent.pid) - cpuBefore) / (performance.now() - startMs);
  const rows = await rig.count();
  peakMib = Math.max(peakMib, servers.memoryOf(rig.agent.pid).anonymous);
  print(
    `\n${STRANGERS} made-up addresses: ${rows} devices listed, at most ${peakMib.toFixed(1)} MiB ` +
      `anonymous, ${share.toFixed(1)}% of a core.\nAn echo took ${
        percentile(waits, 0.99).toFixed(1)
      } ms ` +
      `at the 99th percentile, and ${Math.max(...waits).toFixed(0)} ms at worst.\n`,
  );
}

async function expectCount(rig: Rig, size: number): Promise<void> {
  const count = await rig.count();
  if (count !== size) throw new Error(`${count} of ${size} devices are listed`);
}

export async function run(args: string[]): Promise<void> {
  const { values } = parseOptions(args, {
    only: { type: "string" },
    seconds: { type: "string" },
    program: { type: "string" },
    help: { type: "boolean" },
  });
  if (values.help) return print(HELP);
  const program = values.program ?? await servers.installAgent();
  const isWanted = (part: string) => values.only?.split(",").includes(part) ?? true;
  if (isWanted("idle")) await measureIdle(program, Number(values.seconds ?? 120));
  if (isWanted("list")) await measureList(program);
  if (isWanted("pause")) await measurePause(program);
  if (isWanted("flood")) await measureFlood(program);
}
