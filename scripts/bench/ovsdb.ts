/**
 * The installed agent against Debian's ovsdb-server, each freshly started, on the client's core.
 * @module
 */
import type { Json } from "../../src/base/json/json.ts";
import { print } from "../../src/base/output.ts";
import { parseOptions } from "../../src/base/options.ts";
import { runTool, scratchFolder } from "../build/task.ts";
import { pinToOneCore } from "./machine/cores.ts";
import { median, tableRow, withSpread } from "./ovsdb/figures.ts";
import { fill } from "./ovsdb/leases.ts";
import * as servers from "./ovsdb/servers.ts";
import { FIRST_ROWS, MONITOR, type Workload, WORKLOADS } from "./ovsdb/workloads.ts";

const HELP = `Usage: deno task bench ovsdb [--schema FILE] [--rounds N] [--against FILE]

Needs cc and openvswitch-switch. --against puts another installed ovsagent in ovsdb-server's place.
`;
const WARM_UP_MS = 300;
const TIMED_MS = 600;
const WIDTHS = [38, 22, 9, 9, 9, 9];

interface Measurement {
  readonly perSecond: number;
  readonly p99Us: number;
}

function requestText([method, params]: [string, Json[]]): string {
  return JSON.stringify({ id: 0, method, params });
}

/**
 * Writes the workload's requests to `file`, and returns the player's arguments after the socket.
 */
function prepare(workload: Workload, file: string): string[] {
  const { request, count, needle, isPlayedOnce, window = 1, reconnects, watchers = 0 } = workload;
  const requests = Array.from({ length: count }, (_, i) => requestText(request(i)));
  Deno.writeTextFileSync(file, requests.join("\n"));
  const times = isPlayedOnce ? [0, 0] : [WARM_UP_MS, TIMED_MS];
  return [file, needle, window, reconnects ? 1 : 0, ...times, watchers, requestText(MONITOR)]
    .map(String);
}

/** Plays every workload, and stops the server. */
async function playRound(
  player: string,
  plays: string[][],
  server: servers.RunningServer,
): Promise<Measurement[]> {
  fill(server.socket, FIRST_ROWS);
  const measurements: Measurement[] = [];
  for (const args of plays) {
    const figures = await runTool([player, server.socket, ...args]);
    const [perSecond, p99Us] = figures.split(" ").map(Number);
    measurements.push({ perSecond, p99Us });
  }
  await server.stop();
  return measurements;
}

export async function run(args: string[]): Promise<void> {
  const { values } = parseOptions(args, {
    schema: { type: "string" },
    rounds: { type: "string", default: "3" },
    against: { type: "string" },
    help: { type: "boolean" },
  });
  if (values.help) return print(HELP);
  const schema = servers.chooseSchema(values.schema);
  const program = await servers.installAgent();
  const folder = scratchFolder();
  const player = `${folder}/player`;
  await runTool(["cc", "-O2", "-o", player, `${import.meta.dirname}/ovsdb/player.c`]);
  const plays = WORKLOADS.map((workload, i) => prepare(workload, `${folder}/${i}.jsonl`));
  await pinToOneCore();

  const { against } = values;
  const startPeer = () =>
    against ? servers.startAgent(against, schema) : servers.startOvsdbServer(schema);
  const ours: Measurement[][] = [];
  const theirs: Measurement[][] = [];
  for (let round = 0; round < Number(values.rounds); round++) {
    ours.push(await playRound(player, plays, servers.startAgent(program, schema)));
    theirs.push(await playRound(player, plays, await startPeer()));
  }
  print(`Medians of ${values.rounds} rounds. C is ${against ?? "ovsdb-server"}.\n`);
  print(tableRow(["", "times C (min-max)", "ours/s", "C/s", "p99 us", "C p99"], WIDTHS));
  WORKLOADS.forEach(({ name }, i) => {
    const ratios = ours.map((round, n) => round[i].perSecond / theirs[n][i].perSecond);
    const middle = (key: keyof Measurement) =>
      [ours, theirs].map((side) => Math.round(median(side.map((round) => round[i][key]))));
    print(tableRow([name, withSpread(ratios), ...middle("perSecond"), ...middle("p99Us")], WIDTHS));
  });
}
